"""Results of format 5 open with their draws. Checkpoints of format 4 resume."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

import tttscl_jax

STORED = Path(__file__).parent / "format_5"
QUICK = {"mechanism": "linear", "noise": "gaussian", "chains": 32, "network": False, "hidden_causes": False}


def test_a_result_opens_with_the_draws_that_it_had():
    np.testing.assert_array_equal(
        tttscl_jax.Result.load(STORED / "result").graphs, np.load(STORED / "answers.npz")["graphs"]
    )


def test_a_discover_checkpoint_is_continued(tmp_path, one_device):
    shutil.unpack_archive(STORED / "discover.zip", tmp_path)
    result = tttscl_jax.discover(STORED / "table.csv", checkpoint_dir=tmp_path, **QUICK)
    assert result.run["resumed_from"]["loop"] == "graphs"
    pd.testing.assert_frame_equal(
        result.edge_probabilities, tttscl_jax.Result.load(STORED / "result").edge_probabilities
    )
