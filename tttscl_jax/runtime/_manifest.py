"""The file that says whose a checkpoint folder is, and in which format."""

import json
from pathlib import Path
from typing import Any

from tttscl_jax.runtime._errors import InputError

FORMAT_VERSION = 6  # its arrays are stored as in formats 2 to 5, but the loops hold other states
MANIFEST = "manifest.json"


def read_identity(directory: Path) -> dict[str, Any]:
    return read_manifest(directory)[1]


def read_manifest(directory: Path) -> tuple[int, dict[str, Any]]:
    """The format's version, and the identity."""
    try:
        manifest = json.loads((directory / MANIFEST).read_text(encoding="utf-8"))
        version, identity = manifest["format_version"], manifest["identity"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{directory} holds no readable tttscl checkpoint. Check checkpoint_dir.") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{directory} has checkpoint format {version}. Upgrade tttscl_jax to open it.")
    return version, identity


def claim(directory: Path, identity: dict[str, Any]) -> None:
    draft = directory / f"{MANIFEST}.tmp"
    try:
        # Orbax deletes old steps, which must never be someone else's folders.
        if any(path.name.isdigit() for path in directory.glob("*/*")):
            raise InputError(f"checkpoint_dir {directory} holds another program's files. Choose a new folder.")
        draft.write_text(json.dumps({"format_version": FORMAT_VERSION, "identity": identity}, indent=2))
        draft.replace(directory / MANIFEST)
    except OSError as error:
        raise InputError(f"Cannot write to checkpoint_dir {directory}: {error.strerror}.") from error


def require_same(directory: Path, saved: dict[str, Any], identity: dict[str, Any]) -> None:
    # Only saved keys count, so a setting that a later release adds does not orphan the checkpoint.
    differences = [
        f"{key} (saved {saved[key]!r:.60}, now {identity.get(key)!r:.60})"
        for key in saved
        if saved[key] != identity.get(key)
    ]
    if differences:
        raise InputError(
            f"The checkpoint in {directory} was made with different {'; '.join(differences)}. "
            "Repeat the original command, or choose a new checkpoint_dir."
        )
