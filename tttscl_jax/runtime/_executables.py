"""From a call's signature to its executable, by way of the cache on disk."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from tttscl_jax.runtime import _cache
from tttscl_jax.runtime._cores import allotted_cores
from tttscl_jax.runtime._mesh import platform
from tttscl_jax.runtime._rehearsal import compilers

# Executables that a process keeps. On a CPU each takes some 350 memory maps, and Linux ends a process at 65,530.
_LOADED = 96

# How hard a CPU's compiler tries. A small table's run is mostly compilation, so each caller says what its work repays.
LIGHT, QUICK, THOROUGH = range(3)
_OLDER_EMITTERS = {"xla_cpu_use_fusion_emitters": False}  # they take half the time, and slow logarithms and cosines
_CPU_OPTIONS: tuple[dict[str, Any], ...] = (
    {"xla_backend_optimization_level": 0, **_OLDER_EMITTERS},  # four times as quick to compile, and as slow to run
    {"xla_backend_optimization_level": 1, "xla_llvm_disable_expensive_passes": True, **_OLDER_EMITTERS},
    {"xla_backend_optimization_level": 1},  # LLVM's higher levels gain nothing on hundreds of small loops
)


class Executable:
    """A program over flat lists of arrays. The first thread to need it compiles it, and any others wait."""

    def __init__(self, outline: tuple[Any, list], build: Callable[[], Any] | None, compiled: Any = None) -> None:
        self.structure, self._types = outline  # of its result
        self._build = build
        self._compiled = compiled
        self._lock = threading.Lock()
        self._pool: Executor | None = None

    @property
    def is_ready(self) -> bool:
        return self._build is None

    def compiled(self) -> Any:
        with self._lock:
            if self._build:
                self._compiled, self._build = self._build(), None
        return self._compiled

    def compile_in(self, pool: Executor) -> None:
        if not self.is_ready and pool is not self._pool:
            self._pool = pool
            pool.submit(self.compiled)

    def zeros(self) -> list[np.ndarray]:
        return [np.zeros(*kind) for kind in self._types]


@functools.lru_cache(_LOADED)
def load(function: Callable, mesh: Mesh, donate: int | None, effort: int, *signature: Any) -> Executable:
    call = _cache.describe((function.__module__, function.__qualname__, effort, signature))
    path = _cache.path_for(function.__name__, call, mesh) if call else None
    if path and (stored := _cache.read(path, mesh)):
        return Executable(stored[1], None, stored[0])
    jitted, placeholders, structures = flat_jit(function, mesh, donate, *signature[:3])
    lowered = jitted.lower(*placeholders)
    outline = structures[0], [(leaf.shape, leaf.dtype) for leaf in lowered.out_info]
    options = _cpu_options(effort, bool(compilers())) if call and platform(mesh) == "cpu" else None

    def build() -> Any:
        with _cache.hits_of_jax() as hits:
            compiled = lowered.compile(options)
        # On a CPU, a program that came from JAX's own cache is saved again without its machine code.
        if path and not hits:
            _cache.write(path, compiled, outline)
        return compiled

    return Executable(outline, build)


@functools.cache
def _cpu_options(effort: int, is_rehearsed: bool) -> dict[str, Any]:
    """A user's own code is compiled without them, as it would be elsewhere."""
    options = dict(_CPU_OPTIONS[effort])
    if is_rehearsed:  # other programs then keep the cores busy, and each part of a split one costs time
        options["xla_cpu_parallel_codegen_split_count"] = max(allotted_cores() // 2, 1)
    return {name: value for name, value in options.items() if _is_known(name, value)}


@functools.cache
def _is_known(option: str, value: Any) -> bool:
    """To this release of XLA."""
    try:
        jax.jit(lambda: None).lower().compile({option: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True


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
