"""Results of format 5 open with their draws. Checkpoints of formats 4 and 5 stay whole."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import tttscl_jax

STORED = Path(__file__).parent / "format_5"
QUICK = {"mechanism": "linear", "noise": "gaussian", "chains": 32, "network": False, "hidden_causes": False}


def test_a_result_opens_with_the_draws_that_it_had():
    np.testing.assert_array_equal(
        tttscl_jax.Result.load(STORED / "result").graphs, np.load(STORED / "answers.npz")["graphs"]
    )


@pytest.mark.parametrize("archive", ["discover.zip", "checkpoint.zip"])  # of formats 4 and 5
def test_a_checkpoint_is_searched_again_and_left_whole(archive, tmp_path, one_device):
    shutil.unpack_archive(STORED / archive, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    result = tttscl_jax.discover(STORED / "table.csv", checkpoint_dir=tmp_path, **QUICK)
    assert all(path.read_bytes() == content for path, content in before.items())
    assert "earlier release" in result.run["warnings"][0]
    earlier = tttscl_jax.Result.load(STORED / "result")
    np.testing.assert_allclose(result.edge_probabilities, earlier.edge_probabilities, atol=0.15)
