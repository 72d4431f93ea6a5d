"""Flax modules, and what they read.

`__all__` is public. The other names here are for the package's own layers.
"""

from tttscl_jax.models._adag import ADAG, Fit, Rows, moments
from tttscl_jax.models._avici import AVICI, SIZES, Execution, activation_bytes, starting_parameters, training_flops
from tttscl_jax.models._blueprint import Blueprint, Captured, Recipe
from tttscl_jax.models._broad import (
    CHANNELS,
    DIRECTION,
    FEEDBACK,
    FLAWED,
    HIDDEN,
    LINK,
    MISMEASURED,
    SELECTION,
    BroadAVICI,
    widened,
    widening_of,
)
from tttscl_jax.models._inputs import Inputs, make_inputs
from tttscl_jax.models._pairs import INTERVENTION_STATISTICS, PAIR_STATISTICS
from tttscl_jax.models._published_adag import PublishedADAG
from tttscl_jax.models._stacker import OUTCOMES, Stacked, Stacker, StackerInputs
from tttscl_jax.models._survey import SURVEY_ROWS, SURVEY_STATISTICS, survey

__all__ = ["AVICI", "BroadAVICI", "Inputs", "make_inputs", "survey"]
