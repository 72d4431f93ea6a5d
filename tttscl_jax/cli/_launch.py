"""What only a whole process may decide: its hosts, its compilation cache and its profiler."""

import contextlib
import dataclasses
import logging
import re
from collections.abc import Iterator

import jax

from tttscl_jax.io import check_writable
from tttscl_jax.runtime import InputError, Validated, local_path, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class Launch(Validated):
    cache: bool = setting(True, "Keep compiled programs on disk, in JAX_COMPILATION_CACHE_DIR or ~/.cache/tttscl_jax.")
    profile_dir: str = setting("", "Record a JAX profiler trace in this folder.")
    distributed: bool = setting(False, "Join the other hosts of a Slurm job or a TPU pod, which JAX detects.")
    coordinator_address: str = setting("", "HOST:PORT of process 0, to join hosts by hand.")
    coordinator_bind_address: str = setting("", "ADDRESS:PORT on which process 0 listens. By default, every interface.")
    num_processes: int = setting(1, "With --coordinator_address: how many processes take part.", low=1)
    process_id: int = setting(0, "With --coordinator_address: this process's number, from 0.", low=0)
    local_device_ids: str = setting(
        "", "With --coordinator_address: this process's GPUs, such as 0,1. By default, all."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.process_id >= self.num_processes:
            raise InputError(f"--process_id must be less than --num_processes, which is {self.num_processes}.")
        if self.num_processes > 1 and not self.coordinator_address:
            raise InputError("--num_processes needs --coordinator_address, the HOST:PORT of process 0.")
        if not re.fullmatch(r"(\d+(,\d+)*)?", self.local_device_ids):
            raise InputError(f"--local_device_ids must be numbers, such as 0,1, not {self.local_device_ids!r}.")
        if self.coordinator_address and not self.coordinator_address.rpartition(":")[2].isdigit():
            raise InputError(f"--coordinator_address must be HOST:PORT, not {self.coordinator_address!r}.")


@contextlib.contextmanager
def launched(launch: Launch) -> Iterator[None]:
    """Enter it before anything touches a device."""
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax logs dozens of lines per save
    profile: contextlib.AbstractContextManager = contextlib.nullcontext()
    if launch.profile_dir:
        folder = local_path(launch.profile_dir)
        check_writable(folder, ["plugins/profile/trace"])
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level = 0  # tracing Python while JAX traces would swamp the file
        profile = jax.profiler.trace(folder, profiler_options=options)
    _join_hosts(launch)
    was_caching = jax.config.values["jax_enable_compilation_cache"]
    jax.config.update("jax_enable_compilation_cache", was_caching and launch.cache)
    try:
        with profile:
            yield
    finally:
        jax.config.update("jax_enable_compilation_cache", was_caching)


def _join_hosts(launch: Launch) -> None:
    if launch.coordinator_address or launch.distributed:
        # That service takes SIGTERM for itself, and then nothing would end the job outside our loops.
        jax.config.update("jax_enable_preemption_service", False)
    if launch.coordinator_address:
        jax.distributed.initialize(
            launch.coordinator_address,
            launch.num_processes,
            launch.process_id,
            [int(number) for number in launch.local_device_ids.split(",") if number] or None,
            coordinator_bind_address=launch.coordinator_bind_address or None,
            cluster_detection_method="deactivate",
        )
    elif launch.distributed:
        try:
            jax.distributed.initialize()
        except ValueError as error:
            raise InputError("--distributed found no cluster. Name the hosts with --coordinator_address.") from error
