import shutil

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import tttscl_jax
from tttscl_jax import InputError, predict, pretrain
from tttscl_jax.cli._main import main
from tttscl_jax.pretraining._settings import resolve_pretraining
from tttscl_jax.runtime import make_mesh
from tttscl_jax.simulation import Simulation, simulate

pytestmark = pytest.mark.usefixtures("one_device")
NAMES, ORDER = ["c", "=a", "b"], np.array([[0, 0, 0], [1, 0, 1], [1, 0, 0]])


def domains(rng, count, order=ORDER):
    """From NumPy, so that the package's simulator is not its own witness."""
    shape = (count, 3, 3)
    weights = order * (rng.random(shape) < 0.6) * rng.uniform(0.7, 1.5, shape) * rng.choice([-1, 1], shape)
    return rng.normal(size=(count, 80, 3)) @ np.linalg.inv(np.eye(3) - weights), weights


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rng, folder = np.random.default_rng(1), tmp_path_factory.mktemp("adag")
    x, counts = domains(rng, 1000)[0], rng.integers(60, 81, 1000)
    x[np.arange(80) >= counts[:, None]] = np.nan
    np.savez(folder / "domains.npz", x=x, names=NAMES, row_counts=counts)
    flags = [
        f"--data={folder}/domains.npz",
        f"--checkpoint_dir={folder}/model",
        "--train_steps=1500",
        "--batch_size=32",
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tttscl_jax.runtime._job.make_mesh", lambda: make_mesh(jax.devices()[:1]))
        assert main(["pretrain", "--model=adag", *flags]) == 0
    return folder / "model"


def test_adag_learns_the_order_without_graphs_and_warns_off_it(folder, rng):
    x, truth = domains(rng, 200)
    prediction = predict(folder, x + 1e6)
    assert ((np.abs(prediction.weights) > 0.3) != (truth != 0)).sum() / 200 < 0.15
    assert np.abs(prediction.weights - truth).mean() < 0.04 and not prediction.warnings
    assert len(prediction.edges) == (np.abs(prediction.weights) > 0.3).sum()
    turned = predict(folder, domains(rng, 200, ORDER.T)[0])
    assert "unlike the training domains" in turned.warnings[0] and len(turned.unusual_domains) > 100


def test_names_lengths_and_row_order_change_nothing(folder, rng, tmp_path):
    x = domains(rng, 2)[0]
    both = predict(folder, [pd.DataFrame(x[0], columns=NAMES), pd.DataFrame(x[1, :50], columns=NAMES)])
    pd.DataFrame(x[1, 49::-1], columns=NAMES)[["b", "c", "=a"]].to_csv(tmp_path / "one.csv", sep=";", index=False)
    assert main(["predict", f"--checkpoint_dir={folder}", f"--data={tmp_path}/one.csv", f"--out={tmp_path}"]) == 0
    saved = pd.read_csv(tmp_path / "weights.csv", index_col=0)
    assert list(saved) == ["b", "c", "'=a"] and list(pd.read_csv(tmp_path / "edges.csv")) == [
        "cause",
        "effect",
        "weight",
    ]
    np.testing.assert_allclose(saved.to_numpy()[[1, 2, 0]][:, [1, 2, 0]], both.weights[1], atol=1e-4)
    both.save(tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "weights.npy"), both.weights)
    assert pd.read_csv(tmp_path / "edges.csv").columns[0] == "domain" and not (tmp_path / "weights.csv").exists()


def test_edges_are_acyclic_even_if_the_raw_output_is_not(rng):
    x = domains(rng, 200)[0]
    prediction = pretrain(x, train_steps=0).predict(x)
    assert any("cycle" in warning for warning in prediction.warnings)
    for _, edges in prediction.edges.groupby("domain"):
        assert nx.is_directed_acyclic_graph(nx.from_pandas_edgelist(edges, "cause", "effect", create_using=nx.DiGraph))


def test_wrong_columns_and_checkpoints_are_refused(folder, rng, tmp_path):
    x = domains(rng, 2)[0]
    with pytest.raises(InputError, match="lacks 'b' and also has 'd'"):
        predict(folder, pd.DataFrame(x[0], columns=["c", "=a", "d"]))
    with pytest.raises(InputError, match="has 2 columns, but the model was trained on 3"):
        predict(folder, x[..., :2])
    with pytest.raises(InputError, match="domain 1 has a missing or infinite value"):
        predict(folder, x * [[[1]], [[np.inf]]])
    for ragged in ([[1, 2, 3], [4, 5]], [x[0], [[1, 2, 3], [4, 5]]]):
        with pytest.raises(InputError, match="different lengths"):
            predict(folder, ragged)
    with pytest.raises(InputError, match="no readable tttscl checkpoint"):
        predict(tmp_path, x)
    shutil.copy(folder / "manifest.json", tmp_path)
    with pytest.raises(InputError, match="unfinished"):
        predict(tmp_path, x)
    (tmp_path / "model.npz").write_bytes((folder / "model.npz").read_bytes()[:99])
    with pytest.raises(InputError, match="damaged"):
        predict(tmp_path, x)


def test_settings_without_effect_are_refused_and_the_mix_holds_out(rng):
    x = domains(rng, 2)[0]
    refused = {
        "hold_out": {"hold_out": "rff"},
        "rows": {"data": x, "rows": 20},
        "true graphs": {"data": x, "model": "avici"},
    }
    for message, arguments in refused.items():
        with pytest.raises(InputError, match=message):
            pretrain(**arguments)
    mix = resolve_pretraining(
        "avici", False, graph="scale_free", mechanism=["linear", "rff"], hold_out="rff+laplace,gaussian"
    ).mix()
    assert [parts[1:] for parts in mix] == [("linear", "uniform"), ("linear", "laplace"), ("rff", "uniform")]


def test_static_avici_learns_and_takes_other_sizes(tmp_path):
    kind = {"graph": "erdos_renyi", "mechanism": "linear", "noise": "uniform", "edges_per_variable": 1.0}
    pretrain(model="avici", checkpoint_dir=tmp_path, variables=4, rows=60, domains=1000, train_steps=300, **kind)
    keys = jax.random.split(jax.random.key(5), 40)
    x, truth = jax.device_get(jax.vmap(lambda key: simulate(key, Simulation(variables=6, rows=90, **kind)))(keys))
    p = tttscl_jax.Pretrained.load(tmp_path).predict(x).edge_probabilities
    assert p.shape == (40, 6, 6) and p[truth].mean() > 3 * p[~truth].mean() and not p[:, range(6), range(6)].any()


def test_simulated_domains_follow_their_weights(tmp_path):
    assert main(["simulate", "--domains=30", "--rows=400", "--relation=heterogeneous", f"--out={tmp_path}"]) == 0
    x, weights = np.load(tmp_path / "domains.npz")["x"], np.load(tmp_path / "truth.npy")
    assert x.shape == (30, 400, 5) and weights.any() and ((weights != 0) == (weights[0] != 0)).all()
    np.testing.assert_allclose(np.cov((x - x @ weights).reshape(-1, 5).T), np.eye(5), atol=0.05)


def test_adag_warns_of_mixed_units_even_when_it_was_trained_on_them(rng, one_device, caplog):
    x = rng.normal(size=(40, 30, 3)).cumsum(2)
    for scales, is_mixed in (([1, 1, 1], False), ([100, 10, 1], True)):
        caplog.clear()
        model = tttscl_jax.pretrain(x * scales, train_steps=200)
        assert ("different units" in caplog.text) == is_mixed
        assert any("different units" in text for text in model.predict(x * scales).warnings) == is_mixed


def test_names_that_are_python_objects_are_refused_with_the_remedy(rng, tmp_path):
    np.savez(tmp_path / "d.npz", x=rng.normal(size=(4, 20, 2)), names=np.array(["a", "b"], object))
    with pytest.raises(tttscl_jax.InputError, match=r"names=list\(frame"):
        tttscl_jax.pretrain(tmp_path / "d.npz")
