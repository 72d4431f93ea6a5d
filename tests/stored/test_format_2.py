"""Results and checkpoints of format 2 open, and give the answers that they gave."""

import shutil
from pathlib import Path

import jax
import numpy as np
import numpyro
import pandas as pd

import tttscl_jax

STORED = Path(__file__).parent / "format_2"
ANSWERS = dict(np.load(STORED / "answers.npz"))
TABLE = pd.read_csv(STORED / "table.csv")
QUICK = {"mechanism": "linear", "noise": "gaussian", "chains": 32, "kept_graphs": 8}


def test_a_result_opens_with_its_model_and_network():
    result = tttscl_jax.Result.load(STORED / "result")
    assert result.run["kinds"] == {"region": "categorical", "rain": "continuous", "slugs": "count", "sun": "continuous"}
    assert result.edge_stability.shape == (4, 4) and result.network_parameters["embed"]["kernel"].shape == (17, 16)
    observed = numpyro.handlers.condition(result.model, {name: TABLE[name][:20].to_numpy() for name in TABLE})
    for name, site in numpyro.handlers.trace(observed).get_trace().items():
        np.testing.assert_allclose(site["fn"].log_prob(site["value"]), ANSWERS[name], atol=1e-3, rtol=1e-4)


def test_a_series_opens_with_its_lags_its_season_and_its_hidden_cause():
    """The river follows the well by 0.5 a step later. Something hidden drives the lake and the well alike."""
    result = tttscl_jax.Result.load(STORED / "series")
    assert result.dag.edges["well[t-1]", "river"]["lag"] == 1 and result.lag_probabilities[1].river.well > 0.9
    assert result.hidden_probabilities.lake.well > 0.9
    draws = numpyro.infer.Predictive(result.model, num_samples=4000, parallel=True)(jax.random.key(0))
    moves = pd.DataFrame(draws).cov()
    assert abs(moves.river["well[t-1]"] / moves["well[t-1]"]["well[t-1]"] - 0.5) < 0.1
    assert moves.lake.hidden_1 * moves.well.hidden_1 > 0.5 and "season_1_sin" in draws


def test_a_discover_checkpoint_is_continued(tmp_path, one_device):
    shutil.unpack_archive(STORED / "discover.zip", tmp_path)
    result = tttscl_jax.discover(
        TABLE[["rain", "sun"]], checkpoint_dir=tmp_path, hidden_causes=False, train_steps=30, pretrained=None, **QUICK
    )
    assert result.run["resumed_from"] == {"stage": "training", "loop": "training", "step": 1}
    np.testing.assert_allclose(result.edge_probabilities, ANSWERS["discover"], atol=0.08)  # 80 new draws


def test_a_broad_model_predicts_as_it_did_and_serves_with_our_stacker(one_device):
    table = pd.read_csv(STORED.parent / "format_3/table.csv").iloc[:, :3]
    predicted = tttscl_jax.predict(STORED / "broad", table).edge_probabilities
    np.testing.assert_allclose(predicted, pd.read_csv(STORED / "broad_prediction.csv", index_col=0), atol=1e-3)
    answer = tttscl_jax.discover(table, pretrained=STORED / "broad", train_steps=4, **QUICK).edge_probabilities
    then = pd.read_csv(STORED / "broad_answer.csv", index_col=0)
    assert (answer > 0.5).equals(then > 0.5)
