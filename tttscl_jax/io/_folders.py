"""Writes a folder of results so that a failure leaves what was there before."""

import io
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from tttscl_jax.runtime._errors import InputError


def check_writable(folder: Path, names: Iterable[str], inputs: Iterable[Path] = ()) -> None:
    """Finds out, before the work is done, whether `write_files` would fail or overwrite an input."""
    protected = {path.resolve() for path in inputs}
    for target in (folder.absolute() / name for name in names):
        nearest = next(parent for parent in target.parents if os.path.lexists(parent))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK) or target.is_dir():
            raise InputError(f"Cannot write {target}. Choose another folder for --out.")
        if target.resolve() in protected:
            raise InputError(f"The output would overwrite the input {target}. Choose another folder for --out.")


def array_file(save: Callable, *arrays: Any, **named: Any) -> bytes:
    """What one of NumPy's savers would write."""
    save(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


def write_files(folder: Path, files: Mapping[str, str | bytes]) -> None:
    """Writes every file aside, and only then moves them into place, in order. Other files are left alone."""
    check_writable(folder, files)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=folder) as aside:
            drafts = {folder / name: Path(aside, str(i)) for i, name in enumerate(files)}
            for (target, draft), content in zip(drafts.items(), files.values(), strict=True):
                draft.write_bytes(content.encode() if isinstance(content, str) else content)
                target.parent.mkdir(exist_ok=True)
            for target, draft in drafts.items():
                draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
