"""The device mesh, compiled programs, resumable loops and settings, shared by every layer. None of it is public."""

from tttscl_jax.runtime._arrays import dot, logaddexp, pad_to, ravel, take, unravel
from tttscl_jax.runtime._devices import announce_devices, hardware
from tttscl_jax.runtime._errors import InputError
from tttscl_jax.runtime._job import Job, logger
from tttscl_jax.runtime._keys import device_key, host_key, host_rng, subkey
from tttscl_jax.runtime._manifest import read_identity
from tttscl_jax.runtime._mesh import (
    chunk_size,
    chunked_map,
    core_shares,
    device_memory,
    make_mesh,
    one_ahead,
    platform,
    replicate,
    require_memory,
    run_each,
    run_together,
    sharded_map,
)
from tttscl_jax.runtime._paths import local_path
from tttscl_jax.runtime._programs import Opaque, program
from tttscl_jax.runtime._settings import MAX_SEED, Validated, require_choice, require_known, setting
from tttscl_jax.runtime._timing import best_time

__all__ = [
    "MAX_SEED",
    "InputError",
    "Job",
    "Opaque",
    "Validated",
    "announce_devices",
    "best_time",
    "chunk_size",
    "chunked_map",
    "core_shares",
    "device_key",
    "device_memory",
    "dot",
    "hardware",
    "host_key",
    "host_rng",
    "local_path",
    "logaddexp",
    "logger",
    "make_mesh",
    "one_ahead",
    "pad_to",
    "platform",
    "program",
    "ravel",
    "read_identity",
    "replicate",
    "require_choice",
    "require_known",
    "require_memory",
    "run_each",
    "run_together",
    "setting",
    "sharded_map",
    "subkey",
    "take",
    "unravel",
]
