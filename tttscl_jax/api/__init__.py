"""The Python interface: joins a user's tables to a method. `tttscl_jax` itself lists what is public."""

from typing import Any

from tttscl_jax.api._discover import discover, discover_many, plan_runs
from tttscl_jax.api._planning import plan_run
from tttscl_jax.api._pretrained import predict, pretrain
from tttscl_jax.api._stored_model import Pretrained
from tttscl_jax.io import Effect, Prediction, Result, read_table
from tttscl_jax.methods import TrainingSet

__all__ = [
    "TTTSCL",
    "Effect",
    "Prediction",
    "Pretrained",
    "Result",
    "TrainingSet",
    "discover",
    "discover_many",
    "predict",
    "pretrain",
    "read_table",
]


def __getattr__(name: str) -> Any:
    if name == "TTTSCL":  # on demand, since scikit-learn takes a second to import
        from tttscl_jax.api._estimator import TTTSCL

        return TTTSCL
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
