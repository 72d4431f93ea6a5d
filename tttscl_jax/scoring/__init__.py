"""Jitted scores of graphs, and the structure-induced mechanisms (SIM) behind them.

Every function is pure and has fixed shapes, so it composes with `jit`, `vmap`, `scan` and `grad`.
"""

from tttscl_jax.scoring._noise import GeneralizedNormal
from tttscl_jax.scoring._score import graph_score, local_score, local_scores, rescore
from tttscl_jax.scoring._sim import SIM, fit, sample
from tttscl_jax.scoring._stats import Stats, prepare

__all__ = [
    "SIM",
    "GeneralizedNormal",
    "Stats",
    "fit",
    "graph_score",
    "local_score",
    "local_scores",
    "prepare",
    "rescore",
    "sample",
]
