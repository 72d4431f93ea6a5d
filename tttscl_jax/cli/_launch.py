"""What only a whole process may decide: its hosts, its compilation cache and its profiler."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Iterator
from pathlib import Path

import jax

from tttscl_jax.runtime._errors import InputError
from tttscl_jax.runtime._job import logger
from tttscl_jax.runtime._settings import Validated, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class Launch(Validated):
    cache: bool = setting(True, "Keep compiled programs on disk, in JAX_COMPILATION_CACHE_DIR or ~/.cache/tttscl_jax.")
    profile_dir: str = setting("", "Record a JAX profiler trace in this folder.")
    distributed: bool = setting(False, "Join the other hosts of a Slurm job or a TPU pod, which JAX detects.")
    coordinator_address: str = setting("", "HOST:PORT of process 0, to join hosts by hand.")
    coordinator_bind_address: str = setting("", "ADDRESS:PORT on which process 0 listens. By default, every interface.")
    num_processes: int = setting(1, "With --coordinator_address: how many processes take part.", low=1)
    process_id: int = setting(0, "With --coordinator_address: this process's number, from 0.", low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.process_id >= self.num_processes:
            raise InputError(f"--process_id must be less than --num_processes, which is {self.num_processes}.")
        if self.num_processes > 1 and not self.coordinator_address:
            raise InputError("--num_processes needs --coordinator_address, the HOST:PORT of process 0.")
        if self.coordinator_address and not self.coordinator_address.rpartition(":")[2].isdigit():
            raise InputError(f"--coordinator_address must be HOST:PORT, not {self.coordinator_address!r}.")


@contextlib.contextmanager
def launched(launch: Launch) -> Iterator[None]:
    """Enter it before anything touches a device."""
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax logs dozens of lines per save
    _join_hosts(launch)
    if launch.cache:
        cache_compilations()
    else:
        jax.config.update("jax_enable_compilation_cache", False)
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0  # tracing Python while JAX traces would swamp the file
    with (
        jax.profiler.trace(launch.profile_dir, profiler_options=options)
        if launch.profile_dir
        else contextlib.nullcontext()
    ):
        yield


def _join_hosts(launch: Launch) -> None:
    if launch.coordinator_address:
        jax.distributed.initialize(
            launch.coordinator_address,
            launch.num_processes,
            launch.process_id,
            coordinator_bind_address=launch.coordinator_bind_address or None,
            cluster_detection_method="deactivate",
        )
    elif launch.distributed:
        try:
            jax.distributed.initialize()
        except ValueError as error:
            raise InputError("--distributed found no cluster. Name the hosts with --coordinator_address.") from error


def cache_compilations() -> None:
    if not jax.config.values["jax_compilation_cache_dir"]:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tttscl_jax")
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            logger.warning("Compiling afresh, as %s cannot be made: %s.", folder, error.strerror)
            return
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
