"""What every benchmark needs: its hardware, and results that survive an interruption."""

import json
import os
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax


def hardware() -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    processor = next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.processor())
    devices = [device.device_kind for device in jax.devices()]
    return {"processor": processor, "cores": os.cpu_count(), "devices": devices, "jax": jax.__version__}


def remembered(path: Path, compute: Callable[[], Any]) -> Any:
    """The JSON at `path`, computed first if it is not there."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".tmp")
        draft.write_text(json.dumps(compute(), indent=1))
        draft.replace(path)
    return json.loads(path.read_text())


def markdown(rows: list[list[Any]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in rows]
    return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]]) + "\n"
