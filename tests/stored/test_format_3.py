"""Results of format 3 open with their posterior, their rows and their adapted network."""

from pathlib import Path

import jax
import numpy as np
import pandas as pd
from flax import nnx

import tttscl_jax
from tttscl_jax import models

STORED = Path(__file__).parent / "format_3"
ANSWERS = dict(np.load(STORED / "answers.npz"))


def test_a_result_opens_and_gives_the_effects_that_it_gave(one_device):
    """A unit of rain adds 2 of grass, each of which takes away 1 of weeds."""
    result = tttscl_jax.Result.load(STORED / "result")
    np.testing.assert_allclose(result.graphs.mean(0), ANSWERS["graphs"].mean(0), atol=0.05)
    assert result.dag.edges["grass", "weeds"]["sign"] == "negative"
    low, high = result.effect("rain", "weeds", (3, 4)).interval(0.9)
    np.testing.assert_allclose([low, high], ANSWERS["interval"], atol=0.1)
    assert low < -2 < high


def test_its_network_gives_the_output_that_it_gave():
    inputs = jax.jit(models.survey)(pd.read_csv(STORED / "table.csv").iloc[:, :3].to_numpy())
    output = nnx.jit(lambda network: network(inputs))(tttscl_jax.Result.load(STORED / "result").network)
    np.testing.assert_allclose(output, ANSWERS["network"], atol=0.02)
