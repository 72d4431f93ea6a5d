"""Causal discovery in JAX: from a table to edge probabilities and a DAG."""

import importlib
from typing import TYPE_CHECKING, Any

from tttscl_jax.runtime._errors import InputError

if TYPE_CHECKING:
    from tttscl_jax.api import Result, discover

__all__ = ["InputError", "Result", "discover"]


def __getattr__(name: str) -> Any:
    # On demand, so that importing a scorer loads no Flax, pandas or Orbax.
    if name in ("Result", "discover"):
        return getattr(importlib.import_module("tttscl_jax.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
