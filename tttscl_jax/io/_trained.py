"""The finished network in a checkpoint folder, as arrays under their names."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tttscl_jax.io._folders import array_file, write_files
from tttscl_jax.runtime._errors import InputError
from tttscl_jax.runtime._manifest import read_identity

_FILE = "model.npz"


def write_trained(folder: Path, trained: Any) -> None:
    arrays = {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(trained)}
    write_files(folder, {_FILE: array_file(np.savez, **arrays)})


def read_trained(folder: Path) -> tuple[dict[str, Any], Callable[[Any], Any]]:
    """What was trained, and a function that fills an outline of it with the saved arrays."""
    identity = read_identity(folder)
    if identity.get("method") not in ("adag", "avici"):
        raise InputError(f"{folder} is a checkpoint of `discover`, for one table. Give one that `pretrain` made.")
    if not (folder / _FILE).exists():
        raise InputError(f"The pre-training in {folder} is unfinished. Run the same `pretrain` command to finish it.")

    def restore(like: Any) -> Any:
        try:
            with np.load(folder / _FILE) as arrays:
                return jax.tree.map_with_path(lambda path, leaf: arrays[_name(path)].reshape(leaf.shape), like)
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{folder / _FILE} is damaged. Run the same `pretrain` command to rewrite it.") from error

    return identity, restore


def _name(path: tuple) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
