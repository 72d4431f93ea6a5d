"""The estimation of effects, over draws from the posterior. None of it is public."""

from tttscl_jax.effects._causal_model import CausalModel, fit_model
from tttscl_jax.effects._effects import Answer, Effects
from tttscl_jax.effects._question import Question, Split
from tttscl_jax.effects._sample import Sample, sample_of
