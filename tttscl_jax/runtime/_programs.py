"""`jit`, with its executables kept on disk.

JAX's own cache is keyed by the lowered program, so a warm run still traces and lowers everything. This one is
keyed by the call, which skips both.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from tttscl_jax.runtime import _cache
from tttscl_jax.runtime._mesh import platform

_LOADED = 256  # executables that a process keeps
# Our programs are hundreds of small loops. On a CPU, LLVM's higher levels take a quarter longer, for no gain.
_CPU_OPTIONS: dict[str, Any] = {"xla_backend_optimization_level": 1}
# XLA's older code generator compiles in half the time. Its loops over logarithms and cosines run slower.
_QUICK_CPU_OPTIONS = {"xla_cpu_use_fusion_emitters": False}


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


def program(static: int = 0, donate: int | None = None, quick: bool = False) -> Callable[[Callable], Callable]:
    """Compiles `function(mesh, *arguments)`, whose inputs and outputs are replicated over the mesh.

    Args:
      static: how many arguments after the mesh are fixed at compile time. The rest are pytrees of arrays.
      donate: the position, among those pytrees, of one whose buffers the program may reuse.
      quick: whether to favour compiling quickly on a CPU, for a program that then runs about as fast.
    """

    def decorate(function: Callable) -> Callable:
        @functools.wraps(function)
        def call(mesh: Mesh, *arguments: Any) -> Any:
            leaves, structure = jax.tree.flatten(arguments[static:])
            if jax.config.values["jax_disable_jit"] or any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
                return function(mesh, *arguments)
            with jax.enable_x64(False):  # our programs are written for 32 bits, whatever the user's own code needs
                leaves = [_narrowed(leaf) for leaf in leaves]
                types = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
                signature = arguments[:static], structure, types, _cache.tracing_settings()
                executable, outputs = load(function, mesh, donate, quick, *signature)
                return jax.tree.unflatten(outputs, executable(*leaves))

        return call

    return decorate


def _narrowed(leaf: Any) -> Any:
    array = leaf if isinstance(leaf, jax.Array) else np.asarray(leaf)
    dtype: Any = jax.dtypes.canonicalize_dtype(array.dtype, allow_extended_dtype=True)
    return array if dtype == array.dtype else array.astype(dtype)


@functools.lru_cache(_LOADED)
def load(function: Callable, mesh: Mesh, donate: int | None, quick: bool, *signature: Any) -> tuple[Any, Any]:
    """The executable, over flat lists of arrays, and the structure of its result."""
    call = _cache.describe((function.__module__, function.__qualname__, signature))
    path = _cache.path_for(function.__name__, call, mesh) if call else None
    if path and (loaded := _cache.read(path, mesh)):
        return loaded
    jitted, placeholders, outputs = flat_jit(function, mesh, donate, *signature[:3])
    options = _cpu_options(quick) if call and platform(mesh) == "cpu" else None
    with _cache.hits_of_jax() as hits:
        executable = jitted.lower(*placeholders).compile(options)
    # On a CPU, a program that came from JAX's own cache is saved again without its machine code.
    if path and not hits:
        _cache.write(path, executable, outputs[0])
    return executable, outputs[0]


@functools.cache
def _cpu_options(quick: bool) -> dict[str, Any]:
    """Those that this release of XLA knows. A user's own code is compiled without them, as it would be elsewhere."""
    known: dict[str, Any] = {}
    for name, value in (_CPU_OPTIONS | (_QUICK_CPU_OPTIONS if quick else {})).items():
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            jax.jit(lambda: None).lower().compile({name: value})
            known[name] = value
    return known


def flat_jit(
    function: Callable, mesh: Mesh, donate: int | None, constants: tuple, structure: Any, types: tuple
) -> tuple[Any, list, list]:
    """The jitted function over flat arrays; placeholders for those; and a list that gains its result's structure."""
    outputs = []

    def flat(*leaves: jax.Array) -> list[jax.Array]:
        results, tree = jax.tree.flatten(function(mesh, *constants, *jax.tree.unflatten(structure, leaves)))
        outputs.append(tree)
        return results

    flat.__name__ = function.__name__  # for profiles and logs
    owners = [k for k, argument in enumerate(structure.children()) for _ in range(argument.num_leaves)]
    donated = [i for i, owner in enumerate(owners) if owner == donate]
    whole = NamedSharding(mesh, PartitionSpec())
    jitted = jax.jit(flat, in_shardings=whole, out_shardings=whole, donate_argnums=donated)
    return jitted, [jax.ShapeDtypeStruct(*kind) for kind in types], outputs
