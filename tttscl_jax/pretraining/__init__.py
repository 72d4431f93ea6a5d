"""ADAG, the static AVICI and the learner's network, each trained once for many tables. None of it is public."""

from tttscl_jax.pretraining import _adag as adag
from tttscl_jax.pretraining import _broad as broad_avici
from tttscl_jax.pretraining import _static as static_avici
from tttscl_jax.pretraining._settings import Pretraining, resolve_pretraining
