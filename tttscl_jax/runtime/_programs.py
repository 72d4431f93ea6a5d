"""`jit`, with its executables kept on disk.

JAX's own cache is keyed by the lowered program, so a warm run still traces and lowers everything. This one is
keyed by the call, which skips both.
"""

import contextlib
import dataclasses
import functools
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from tttscl_jax.runtime import _cache, _executables
from tttscl_jax.runtime._executables import QUICK
from tttscl_jax.runtime._rehearsal import compilers, start_planned_rehearsal
from tttscl_jax.runtime._tasks import current_task
from tttscl_jax.runtime._timing import record_span, span

_LOADING = threading.Lock()  # so that two cores never trace the same program


class Opaque:
    """Makes any object a static argument. Two wrappers are equal only if their objects compare by value, and agree.

    An object that compares by identity may have changed since it was traced, so a new wrapper traces it again.
    """

    def __init__(self, value: Any) -> None:
        self.value = value
        self._identity: Any = object()
        if type(value).__eq__ is not object.__eq__:
            with contextlib.suppress(TypeError):  # it has no hash, or holds an array
                hash(value)
                self._identity = (type(value), value)

    def __reduce__(self) -> Any:
        raise TypeError("A user's object cannot be described.")

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Opaque) and self._identity == other._identity


class Call(NamedTuple):
    """A program with its arguments."""

    program: "Program"
    mesh: Mesh
    effort: int
    constants: tuple
    structure: Any  # of the other arguments
    leaves: list

    @property
    def signature(self) -> tuple:
        """The arguments of `load`, which are equal for calls that one executable serves."""
        types = tuple((leaf.shape, leaf.dtype) for leaf in self.leaves)
        fixed = self.program.function, self.mesh, self.program.donate, self.effort
        return *fixed, self.constants, self.structure, types, _cache.tracing_settings()


class Answer(NamedTuple):
    """To a call that was made in a batch, with its share of the batch's seconds."""

    result: Any
    compiling: float
    running: float
    is_first: bool  # the device call is counted for this one alone


@dataclasses.dataclass(frozen=True)
class Program:
    """Compiles `function(mesh, *arguments)`, whose inputs and outputs are replicated over the mesh.

    Attributes:
      static: how many arguments after the mesh are fixed at compile time. The rest are pytrees of arrays.
      donate: the position, among those pytrees, of one whose buffers the program may reuse. Such a program is a
        step in a sequence, so the caller does not wait for it.
      is_lean: whether it needs so little memory that an accelerator can vectorise a batch of its calls.
    """

    function: Callable
    static: int = 0
    donate: int | None = None
    is_lean: bool = False

    def __reduce__(self) -> Any:
        """As a static argument, it is described by its name."""
        return str, (f"{self.function.__module__}.{self.function.__qualname__}",)

    def __call__(self, mesh: Mesh, *arguments: Any, effort: int = QUICK) -> Any:
        leaves, structure = jax.tree.flatten(arguments[self.static :])
        if jax.config.values["jax_disable_jit"] or any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            return self.function(mesh, *arguments)
        with jax.enable_x64(False):
            call = Call(self, mesh, effort, arguments[: self.static], structure, [_narrowed(leaf) for leaf in leaves])
        task = current_task()
        if task is None:
            return execute(call)

        start = time.perf_counter()
        answer = task.ask(call)
        record_span("queue", start, time.perf_counter())
        compiled = start + answer.compiling
        record_span("compile", start, compiled)
        record_span("call" if answer.is_first else "device", compiled, compiled + answer.running)
        return answer.result


def program(static: int = 0, donate: int | None = None, is_lean: bool = False) -> Callable[[Callable], Program]:
    return functools.partial(Program, static=static, donate=donate, is_lean=is_lean)


def execute(call: Call) -> Any:
    with jax.enable_x64(False):  # our programs are written for 32 bits, whatever the user's own code needs
        with span("compile"):
            with _LOADING:
                executable = _executables.load(*call.signature)
            if pool := compilers():
                executable.compile_in(pool)
                return jax.tree.unflatten(executable.structure, executable.zeros())
            if not executable.is_ready:
                start_planned_rehearsal(executable)
            compiled = executable.compiled()
        with span("call"):
            results = compiled(*call.leaves)
            if call.program.donate is None:
                jax.block_until_ready(results)
        return jax.tree.unflatten(executable.structure, results)


def _narrowed(leaf: Any) -> Any:
    array = leaf if isinstance(leaf, jax.Array) else np.asarray(leaf)
    dtype: Any = jax.dtypes.canonicalize_dtype(array.dtype, allow_extended_dtype=True)
    return array if dtype == array.dtype else array.astype(dtype)
