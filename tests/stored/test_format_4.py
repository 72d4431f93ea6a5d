"""Results of format 4 open with their strays, and find their table. Checkpoints of format 3 are left whole."""

import shutil
from pathlib import Path

import numpy as np
import numpyro
import pandas as pd
import pytest

import tttscl_jax

pytestmark = pytest.mark.usefixtures("one_device")
STORED = Path(__file__).parent / "format_4"
TABLE = pd.read_csv(STORED / "table.csv")
QUICK = {"mechanism": "linear", "noise": "fitted", "chains": 16, "network": False, "hidden_causes": False}


def test_a_result_opens_with_its_strays_and_reads_its_table_again():
    """A unit of rain adds 2 of grass. One field in ten has 20 more."""
    result = tttscl_jax.Result.load(STORED / "result")
    observed = numpyro.handlers.condition(
        result.model, {name: TABLE[name].to_numpy() for name in TABLE} | {"regime": 1}
    )
    site = numpyro.handlers.trace(observed).get_trace()["grass"]
    log_densities = site["fn"].log_prob(site["value"])
    np.testing.assert_allclose(log_densities, np.load(STORED / "answers.npz")["grass"], atol=1e-3, rtol=1e-3)
    assert log_densities.min() > -10
    # The strays happen to favour the dry fields, which the mean shares with least squares.
    slope = np.polyfit(TABLE.rain, TABLE.grass, 1)[0]
    assert result.effect("rain", "grass", (1, 3)).mean == pytest.approx(2 * slope, abs=0.8)


def test_a_discover_checkpoint_is_searched_again_and_left_whole(tmp_path):
    shutil.unpack_archive(STORED / "discover.zip", tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    result = tttscl_jax.discover(TABLE, interventions=["rain"] * 10 + [None] * 190, checkpoint_dir=tmp_path, **QUICK)
    assert all(path.read_bytes() == content for path, content in before.items())
    assert "earlier release" in result.run["warnings"][0] and set(result.dag.edges) == {("rain", "grass")}
