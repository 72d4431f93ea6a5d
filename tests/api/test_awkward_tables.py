"""Small tables with a known answer, of the kinds that people have. Their shapes share a few compilations."""

import jax
import numpy as np
import numpyro
import pandas as pd
import pytest
import scipy.special
import scipy.stats

import tttscl_jax
from tests.oracles import all_dags, bic

pytestmark = pytest.mark.usefixtures("one_device")
N = 1000
FORK = {("a", "c"), ("b", "c"), ("c", "d")}
STRAIGHT = {"mechanism": "linear", "noise": "fitted"}


def discover(table, **settings):
    return tttscl_jax.discover(table, network=False, **settings)


def edges(result):
    return set(result.dag.edges)


def failed(result):
    return {name for name, check in result.run["checks"].items() if not check["passed"]}


def uniform(rng, *shape):
    return rng.uniform(-1.7, 1.7, shape)


def fork(noise, scale=1.0):
    """a -> c <- b and c -> d, with e apart."""
    a, b, c, d, e = noise.T
    c = 0.8 * a - 0.7 * b + scale * c
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": 0.9 * c + scale * d, "e": e})


def simulated(result, rows=4000):
    return pd.DataFrame(numpyro.infer.Predictive(result.model, num_samples=rows, parallel=True)(jax.random.key(0)))


def test_the_answer_is_the_posterior_over_dags(rng):
    """The oracle knows only straight lines and normal noise, which is what the data holds."""
    a, b, c, d = rng.normal(size=(4, N))
    for x in (np.c_[a, b, a + b + c, a + b + c + d], np.c_[a, b, c, d].cumsum(1)):
        scores = [sum(bic(x, j, dag[:, j]) for j in range(4)) - 2 * dag.sum() for dag in all_dags(4)]
        exact = np.tensordot(scipy.special.softmax(scores), all_dags(4), 1)
        straight = discover(x, mechanism="linear", noise="gaussian", hidden_causes=False)
        np.testing.assert_allclose(straight.edge_probabilities, exact, atol=0.06)  # the chains' own error
        result = discover(x, hidden_causes=False)
        np.testing.assert_allclose(result.edge_probabilities, exact, atol=0.15)  # other shapes gain a little by chance
        assert not failed(result)


def test_tight_and_exact_relations_keep_their_direction(rng):
    assert edges(discover(fork(uniform(rng, N, 5), 0.02))) == FORK
    table = fork(uniform(rng, N, 5)).assign(c=lambda t: t.a + t.b, d=lambda t: t.c + uniform(rng, N))
    result = discover(table)
    assert edges(result) == FORK and failed(result) == {"exact_relations"}


def test_neither_the_order_of_the_rows_nor_a_far_value_changes_an_edge(rng):
    table = fork(uniform(rng, N, 5)) + 10
    clean = discover(table)
    assert edges(clean) == FORK
    pd.testing.assert_frame_equal(
        discover(table.sort_values("c")).edge_probabilities, clean.edge_probabilities, atol=0.01
    )
    table.loc[7] *= 1e6
    table.loc[100:110, ["d", "e"]] = -999
    dirty = discover(table)
    pd.testing.assert_frame_equal(dirty.edge_probabilities, clean.edge_probabilities, atol=0.1)
    assert failed(dirty) == {"outliers"}


def test_gaps_invent_no_edges_and_hide_none(rng):
    assert not edges(discover(pd.DataFrame(rng.normal(size=(N, 5))).mask(rng.random((N, 5)) < 0.5)))
    table = fork(rng.normal(size=(N, 5)))
    assert edges(discover(table.mask(rng.random((N, 5)) < 0.35))) == FORK
    assert edges(discover(table.assign(e=table.e.mask(table.c > 0), d=table.d.mask(table.a > 0.5)))) == FORK
    chain = pd.DataFrame(rng.normal(size=(N, 3)).cumsum(1)).mask(rng.random((N, 3)) < [0.5, 0.1, 0.3])
    np.testing.assert_allclose(np.diag(discover(chain).edge_probabilities, 1), [1 / 3, 2 / 3], atol=0.15)


def test_dependent_rows_give_no_sure_edges_of_their_own(rng):
    walks = discover(rng.normal(size=(N, 5)).cumsum(0))
    assert not edges(walks) and "independent_rows" in failed(walks)
    assert edges(discover(fork(uniform(rng, N, 5).cumsum(0)))) == FORK


def test_a_misfit_fails_the_check_and_lowers_the_confidence(rng):
    a = rng.normal(size=N)
    result = discover(np.c_[a, a * rng.choice([-1, 1], N) + 0.1 * rng.normal(size=N), rng.normal(size=N)])
    assert failed(result) == {"fit"} and result.run["doubt"]["overall"] > 0.5
    assert "x2" not in result.run["checks"]["fit"]["columns"] and "differ from yours" in result.run["warnings"][-1]


def test_ordered_variables_get_their_graph_and_values_of_their_own_kind(rng, tmp_path):
    a = rng.poisson(4, N)
    b = (4 + 1.5 * rng.normal(size=N)).round().clip(1, 7)
    c = rng.poisson(0.8 * a + 0.8 * b)
    d = (c - 9 + 2 * rng.normal(size=N)).clip(0)
    table = pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "e": rng.exponential(size=N) * (rng.random(N) < 0.05)})
    result = discover(table, keep_training_set=True, kept_graphs=8)
    assert edges(result) == FORK and not failed(result)
    assert list(result.run["kinds"].values()) == ["count", "ordinal", "count", "censored", "censored"]

    result.save(tmp_path)
    training = pd.DataFrame(result.training_set.tables.reshape(-1, 5), columns=list(table))
    for drawn in (simulated(tttscl_jax.Result.load(tmp_path)), training):
        assert (drawn[["a", "b", "c"]] % 1 == 0).all(axis=None) and set(drawn.b) == set(b) and drawn.min().min() == 0
        np.testing.assert_allclose((drawn[["d", "e"]] == 0).mean(), (table[["d", "e"]] == 0).mean(), atol=0.03)
        np.testing.assert_allclose(drawn.mean(), table.mean(), atol=0.2)

    row = {"a": 4.0, "b": 4.0, "c": np.arange(2.0, 12), "d": 0.0, "e": 0.0}
    site = numpyro.handlers.trace(numpyro.handlers.condition(result.model, row)).get_trace()["c"]
    np.testing.assert_allclose(np.exp(site["fn"].log_prob(row["c"])), scipy.stats.poisson.pmf(row["c"], 6.4), atol=0.02)


def test_many_categories_are_a_cause_whatever_their_names(rng):
    region, soil = rng.integers(40, size=N), rng.integers(3, size=N)
    means = rng.normal(size=(2, 40))
    table = pd.DataFrame({"rain": means[0, region], "crop": means[1, region] + np.array([0, 2, 1])[soil]})
    table += 0.6 * rng.normal(size=(N, 2))
    table["noise"] = rng.normal(size=N)

    def named(regions, soils):
        return table.assign(region=[f"area {k:02}" for k in regions[region]], soil=np.array(soils)[soil])

    result = discover(named(np.arange(40), ["clay", "loam", "sand"]), **STRAIGHT)
    assert edges(result) == {("region", "rain"), ("region", "crop"), ("soil", "crop")}
    renamed = discover(named(rng.permutation(40), ["z", "a", "m"]), **STRAIGHT)
    pd.testing.assert_frame_equal(renamed.edge_probabilities, result.edge_probabilities)
    assert np.corrcoef(simulated(result).groupby("region").rain.mean(), means[0])[0, 1] > 0.97


def test_a_long_table_keeps_its_directions_and_shows_a_faint_link(rng):
    table = fork(uniform(rng, 200_000, 5))
    p = discover(table.assign(e=table.e + 0.02 * table.a)).edge_probabilities
    assert min(p.loc[edge] for edge in FORK) > 0.9 and p.e.a + p.a.e > 0.9 and p.sum(axis=None) < 4.3


def test_resampling_tells_a_firm_edge_from_a_marginal_one(rng, tmp_path):
    a, b, c = np.linalg.qr(rng.normal(size=(N, 3)))[0].T * N**0.5
    table = pd.DataFrame({"a": a, "b": a + b, "c": c + 0.115 * a})
    discover(table, bootstrap=20, mechanism="linear", noise="gaussian", chains=32).save(tmp_path)
    stability = tttscl_jax.Result.load(tmp_path).edge_stability
    links = stability + stability.T
    assert links.a.b == 1 and 0.05 < links.c.sum() < 0.8


def test_no_degenerate_table_gives_nan(rng):
    table = fork(rng.normal(size=(N, 5)))
    rows = np.arange(N)
    for hard in (
        table.assign(a=table.a.where(rows < 12), b=table.b.where(rows >= 12)),  # never seen together
        table.assign(a=np.where(rows == 3, 1e300, table.a), b=table.b * 1e-300),
        table.assign(a=(rows == 3) * table.a + (rows == 4) * table.b, e=(table.c > 0) * table.c),
    ):
        result = discover(hard)
        assert np.isfinite(result.edge_probabilities).all(axis=None)
