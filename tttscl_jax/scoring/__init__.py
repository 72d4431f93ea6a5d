"""Jitted scores of graphs, and the structure-induced mechanisms (SIM) behind them.

Every function is pure and has fixed shapes, so it composes with `jit`, `vmap`, `scan` and `grad`.

`__all__` is public. The other names here are for the package's own layers.
"""

from tttscl_jax.scoring._additive import Additive
from tttscl_jax.scoring._classes import Classifier
from tttscl_jax.scoring._features import Basis, Categories, Encoder, squash
from tttscl_jax.scoring._gaps import Gaps, fill_gaps, typical_rows
from tttscl_jax.scoring._gram import subset_members
from tttscl_jax.scoring._influence import SIGNS, Influence, influence_of
from tttscl_jax.scoring._linalg import entries, whitener
from tttscl_jax.scoring._link import Link
from tttscl_jax.scoring._mechanism import Continuous, Mechanism, parent_slots
from tttscl_jax.scoring._model import CURVES, FEW_LEVELS, MAX_LEVELS, MECHANISMS, NOISES, Model
from tttscl_jax.scoring._noise import GeneralizedNormal
from tttscl_jax.scoring._problem import MOST_ROWS, SAMPLE_ROWS, Problem, make_problem, standard_length, standard_width
from tttscl_jax.scoring._protocol import CAPABILITIES, RegressionScore, Score, can_sample, capabilities_of
from tttscl_jax.scoring._reach import AGREEING_ROWS, centre_and_scale, reach_of, within_reach
from tttscl_jax.scoring._regression import Regression
from tttscl_jax.scoring._score import alignment_score, graph_score, local_score, local_scores, rescore, soft_graph_score
from tttscl_jax.scoring._scorer import USUAL_SLOTS, Models, RegressionScorer, Scorer, make_scorer, scoring_bytes
from tttscl_jax.scoring._sim import SIM, Conditional, conditional, draw, fit, log_density, sample, with_normal_noise
from tttscl_jax.scoring._sketch import by_slots, sketch_bytes
from tttscl_jax.scoring._stats import Stats, pattern_count, prepare, sample_rows
from tttscl_jax.scoring._steps import STEPS, Steps
from tttscl_jax.scoring._strays import Strays
from tttscl_jax.scoring._synthesis import Source, source_of
from tttscl_jax.scoring._warp import Warp

__all__ = [
    "SIM",
    "GeneralizedNormal",
    "Problem",
    "RegressionScore",
    "Score",
    "Stats",
    "alignment_score",
    "fit",
    "graph_score",
    "local_score",
    "local_scores",
    "prepare",
    "rescore",
    "sample",
    "soft_graph_score",
]
