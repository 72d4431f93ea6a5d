"""The estimation of effects, over draws from the posterior. None of it is public."""

from tttscl_jax.effects._causal_model import CausalModel, fit_model
from tttscl_jax.effects._effects import Effects, Sample, sample_of
