"""Tells the user what a run is running on."""

import shutil
from collections import Counter
from pathlib import Path
from platform import processor
from typing import Any

import jax

from tttscl_jax.runtime._cache import cpu_info
from tttscl_jax.runtime._cores import allotted_cores
from tttscl_jax.runtime._job import Job, logger
from tttscl_jax.runtime._mesh import platform


def announce_devices(job: Job) -> None:
    if job.progress:
        kinds = Counter(device.device_kind for device in job.mesh.devices.flat)
        logger.info("Devices: %s.", ", ".join(f"{count} x {kind}" for kind, count in kinds.items()))
    if platform(job.mesh) == "cpu" and has_nvidia_gpu():
        job.warn(
            "This machine has an NVIDIA GPU, but JAX is running on the CPU. "
            "Install the cuda extra, and check JAX_PLATFORMS and CUDA_VISIBLE_DEVICES."
        )


def hardware() -> dict[str, Any]:
    """What a measurement was made on."""
    name = next(iter(cpu_info("model name")), processor())
    devices = [device.device_kind for device in jax.devices()]
    return {"processor": name, "cores": allotted_cores(), "devices": devices, "jax": jax.__version__}


def has_nvidia_gpu() -> bool:
    under_wsl = Path("/dev/dxg").exists() and shutil.which("nvidia-smi") is not None
    return under_wsl or any(Path("/dev").glob("nvidia[0-9]*"))
