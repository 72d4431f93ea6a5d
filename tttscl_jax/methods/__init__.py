"""Whole methods, each a short recipe over the layers below: arrays in, arrays out. None of it is public."""

from tttscl_jax.methods import _adag as adag
from tttscl_jax.methods import _broad as broad_avici
from tttscl_jax.methods import _static as static_avici
from tttscl_jax.methods._answer import inquire
from tttscl_jax.methods._belief import believe
from tttscl_jax.methods._clues import edge_probabilities
from tttscl_jax.methods._data import Data, Given
from tttscl_jax.methods._effects import Effects, Sample, sample_of
from tttscl_jax.methods._evidence import views_of
from tttscl_jax.methods._experiments import softened, with_regimes
from tttscl_jax.methods._network import TrainedNetwork, train_and_predict
from tttscl_jax.methods._parts import Broad, Parts
from tttscl_jax.methods._pretraining import Pretraining, resolve_pretraining
from tttscl_jax.methods._search import search
from tttscl_jax.methods._second_opinion import consult, judged
from tttscl_jax.methods._settings import BUILT_IN, GIVEN, PRESETS, SCRATCH, Settings, resolve, resolve_start
from tttscl_jax.methods._synthesis import TrainingSet, make_source
from tttscl_jax.methods._throughput import Workload, throughput, training_rate
from tttscl_jax.methods._tttscl import Outcome, tttscl
from tttscl_jax.methods._window import Timeline, at_any_lag, by_lag, humbled, lag_name, unrolled

__all__ = [
    "BUILT_IN",
    "GIVEN",
    "PRESETS",
    "SCRATCH",
    "Broad",
    "Data",
    "Effects",
    "Given",
    "Outcome",
    "Parts",
    "Pretraining",
    "Sample",
    "Settings",
    "Timeline",
    "TrainedNetwork",
    "TrainingSet",
    "Workload",
    "adag",
    "at_any_lag",
    "believe",
    "broad_avici",
    "by_lag",
    "consult",
    "edge_probabilities",
    "inquire",
    "judged",
    "lag_name",
    "make_source",
    "resolve",
    "resolve_pretraining",
    "resolve_start",
    "sample_of",
    "search",
    "softened",
    "static_avici",
    "throughput",
    "train_and_predict",
    "training_rate",
    "tttscl",
    "unrolled",
    "views_of",
    "with_regimes",
]
