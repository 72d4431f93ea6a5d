"""The Python interface: joins a user's tables to a method."""

from tttscl_jax.api._discover import discover
from tttscl_jax.api._estimator import TTTSCL
from tttscl_jax.api._pretrained import Pretrained, predict, pretrain
from tttscl_jax.io._files import read_table
from tttscl_jax.io._prediction import Prediction
from tttscl_jax.io._result import Result

__all__ = ["TTTSCL", "Prediction", "Pretrained", "Result", "discover", "predict", "pretrain", "read_table"]
