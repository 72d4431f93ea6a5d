"""The finished network in a checkpoint folder, as arrays under their names."""

import functools
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tttscl_jax.io._folders import array_file, write_files
from tttscl_jax.runtime import InputError, read_identity

_FILE = "model.npz"


def write_trained(folder: Path, trained: dict) -> None:
    write_files(folder, {_FILE: nested_file(trained)})


def nested_file(arrays: dict) -> bytes:
    """An .npz archive of a nested dict, with each array under its keys, joined by dots."""
    return array_file(np.savez, **{_name(path): leaf for path, leaf in jax.tree.leaves_with_path(arrays)})


def read_nested(path: Path) -> dict:
    nested: dict = {}
    with np.load(path) as arrays:
        for name, array in arrays.items():
            *groups, last = (int(key) if key.isdigit() else key for key in name.split("."))
            functools.reduce(lambda group, key: group.setdefault(key, {}), groups, nested)[last] = array
    return nested


def read_trained(folder: Path) -> tuple[dict[str, Any], Callable[..., Any]]:
    """What was trained, and a function that fills an outline of it with the saved arrays.

    The function leaves out its `optional` group of the outline, if the file has no such group.
    """
    identity = read_identity(folder)
    if identity.get("method") not in ("adag", "avici", "broad"):
        raise InputError(f"{folder} is a checkpoint of `discover`, for one table. Give one that `pretrain` made.")
    if not (folder / _FILE).exists():
        raise InputError(f"The pre-training in {folder} is unfinished. Run the same `pretrain` command to finish it.")

    def restore(like: Any, optional: str = "") -> Any:
        try:
            with np.load(folder / _FILE) as arrays:
                if optional and not any(name.startswith(f"{optional}.") for name in arrays):
                    like = {group: part for group, part in like.items() if group != optional}
                return jax.tree.map_with_path(lambda path, leaf: arrays[_name(path)].reshape(leaf.shape), like)
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{folder / _FILE} is damaged. Run the same `pretrain` command to rewrite it.") from error

    return identity, restore


def _name(path: tuple) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
