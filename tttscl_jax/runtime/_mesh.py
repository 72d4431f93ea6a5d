"""One mesh axis over every device of every host, and the one way that work is spread along it.

Between calls, state is replicated, so it never depends on the device count.
"""

import json
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import psutil
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from tttscl_jax.runtime._cache import distrust_shared_folder
from tttscl_jax.runtime._errors import InputError
from tttscl_jax.runtime._rehearsal import compilers

_AXIS = "devices"
_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def make_mesh(devices: Sequence[Any] | None = None) -> Mesh:
    distrust_shared_folder()  # all work on a device starts here
    # Explicit axes would reject table look-ups and zero scan carries.
    return Mesh(np.array(devices or jax.devices()), (_AXIS,), axis_types=(AxisType.Auto,))


def platform(mesh: Mesh) -> str:
    return mesh.devices.flat[0].platform


def replicate(tree: Any, mesh: Mesh) -> Any:
    """Puts a pytree that every process holds on every device. Process 0's copy is the one that counts."""
    if compilers():  # a rehearsal touches no device
        return tree
    whole = NamedSharding(mesh, PartitionSpec())
    if jax.process_count() == 1:
        return jax.device_put(tree, whole)
    # `device_put` would insist that the hosts' copies are equal, and NaN differs from NaN.
    shared = from_first_process(jax.device_get(tree))
    return jax.tree.map(lambda leaf: jax.make_array_from_callback(leaf.shape, whole, leaf.__getitem__), shared)


def from_first_process(tree: Any) -> Any:
    """Process 0's values of a pytree of host arrays, in every process."""
    if jax.process_count() == 1:
        return tree
    arrays = jax.tree.map(np.asarray, tree)
    shared = multihost_utils.broadcast_one_to_all(arrays)
    return jax.tree.map(lambda new, old: new.astype(jax.dtypes.canonicalize_dtype(old.dtype)), shared, arrays)


def json_from_first_process(value: Any) -> Any:
    """Process 0's value, which JSON can hold, in every process."""
    if jax.process_count() == 1:
        return value
    text = np.frombuffer(json.dumps(value).encode(), np.uint8)
    length = int(from_first_process(len(text)))
    return json.loads(from_first_process(np.resize(text, length)).tobytes())


def require_same_on_hosts(inputs: dict[str, Any]) -> None:
    """Hosts that read different tables would join their parts into nonsense, or wait for each other for ever."""
    if jax.process_count() == 1:
        return
    hashes = np.array([zlib.crc32(repr(value).encode()) for value in inputs.values()], np.uint32)
    every = multihost_utils.process_allgather(hashes)
    if names := [name for name, column in zip(inputs, every.T, strict=True) if np.ptp(column)]:
        raise InputError(f"The hosts have different {', '.join(names)}. Give each the same files and flags.")


def device_memory(mesh: Mesh) -> int:
    """The bytes that one device may use. CPU devices share the host's, or the container's."""
    if limit := _bytes_limit(mesh):
        return limit
    total = psutil.virtual_memory().total
    if _CGROUP_LIMIT.exists() and (text := _CGROUP_LIMIT.read_text().strip()).isdigit():
        total = min(total, int(text))
    return total // len(mesh.local_devices)


def _bytes_limit(mesh: Mesh) -> int | None:
    return (mesh.local_devices[0].memory_stats() or {}).get("bytes_limit")


def require_memory(mesh: Mesh, needs: dict[str, int]) -> None:
    """Refuses a run in which any need, in bytes, exceeds a device's memory. Each is keyed by its remedy."""
    available = device_memory(mesh)
    for remedy, needed in needs.items():
        if needed > available:
            raise InputError(
                f"This run needs about {needed / 1e9:,.1f} GB on a device that has {available / 1e9:,.1f} GB. {remedy}"
            )


def chunk_size(mesh: Mesh, bytes_each: int) -> int:
    """How many items to vmap at once: a cache's worth on a CPU, a share of the memory elsewhere."""
    budget = 4 << 20 if platform(mesh) == "cpu" else device_memory(mesh) // 16
    return max(1, budget // bytes_each)


def chunked_map(function: Callable, items: Any, chunk: int | None) -> Any:
    """`vmap` over at most `chunk` items at a time.

    `lax.map(batch_size=...)` would compile the function a second time for the remainder.
    """
    count = _length(items)
    if chunk == 1:  # with no vmap, a branch that is not taken costs nothing
        return jax.lax.map(function, items)
    if chunk is None or chunk >= count:
        return jax.vmap(function)(items)
    chunks = -(-count // chunk)
    stacked = jax.tree.map(lambda a: a.reshape(chunks, a.shape[0] // chunks, *a.shape[1:]), _pad(items, chunks))
    results = jax.lax.map(jax.vmap(function), stacked)
    return jax.tree.map(lambda a: jax.lax.collapse(a, 0, 2)[:count], results)


def sharded_map(function: Callable, shared: Any, items: Any, mesh: Mesh, chunk: int | None = None) -> Any:
    """`function(shared, item)` for each item, with the items split over the devices. Call it under `jit`.

    Any number of items will do. Differentiate it from outside, which sums over the devices just once.
    """

    def on_device(shared: Any, items: Any) -> Any:
        return chunked_map(lambda item: function(shared, item), items, chunk)

    if mesh.size == 1:
        return on_device(shared, items)
    whole, split = PartitionSpec(), PartitionSpec(_AXIS)
    mapped = jax.shard_map(on_device, mesh=mesh, in_specs=(whole, split), out_specs=split, check_vma=False)
    results = mapped(shared, _pad(items, mesh.size))
    results = jax.lax.with_sharding_constraint(results, NamedSharding(mesh, whole))
    return jax.tree.map(lambda a: a[: _length(items)], results)


def _length(items: Any) -> int:
    return len(jax.tree.leaves(items)[0])


def _pad(items: Any, multiple: int) -> Any:
    """Repeats items up to a multiple. Real items, unlike zeros, cannot put a NaN in a gradient."""
    count = _length(items)
    extra = jnp.arange(-count % multiple) % count
    return jax.tree.map(lambda a: jnp.concatenate([a, a[extra]]), items) if extra.size else items
