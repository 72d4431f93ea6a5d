import jax
import networkx as nx
import numpy as np
import pytest
import scipy.stats

from tttscl_jax import InputError
from tttscl_jax.simulation import WORLD_SYSTEMS, simulate_world

PAIRS = ~np.eye(4, dtype=bool)


@pytest.fixture(scope="module")
def worlds():
    keys = jax.random.split(jax.random.key(0), 1500)
    return jax.device_get(jax.lax.map(lambda key: simulate_world(key, 4, 200), keys))


def with_only(worlds, *flaws):
    return np.all([has == (name in flaws) for name, has in worlds.flaws.items()], 0)


def rank_correlations(worlds):
    return np.abs([np.corrcoef(scipy.stats.rankdata(x, axis=0).T) for x in np.nan_to_num(worlds.x)])


def test_every_kind_of_system_and_flaw_occurs_on_an_acyclic_graph_in_any_order(worlds):
    assert set(worlds.system) == set(range(len(WORLD_SYSTEMS))) and all(has.any() for has in worlds.flaws.values())
    assert all(nx.is_directed_acyclic_graph(nx.DiGraph(edges)) for edges in worlds.edges)
    assert np.ptp(worlds.edges.mean(0)[PAIRS]) < 0.06, "a column's place must not give its role away"
    assert not np.isinf(worlds.x).any() and not np.isnan(worlds.x[~worlds.flaws["gaps"]]).any()
    assert (worlds.shared == worlds.shared.mT).all() and not worlds.shared[with_only(worlds)].any()


@pytest.mark.filterwarnings("ignore:invalid value")
def test_the_truth_says_which_columns_are_dependent(worlds):
    """Two variables are independent unless they have a common ancestor, or a hidden cause."""
    reaches = np.linalg.matrix_power(worlds.edges + np.eye(4), 3) > 0
    is_apart = ~(reaches.mT @ reaches)
    z = rank_correlations(worlds) * 200**0.5
    is_clean = with_only(worlds)[:, None, None]
    assert np.nanmean(z[is_clean & is_apart] ** 2) == pytest.approx(1, abs=0.2)
    for system in range(len(WORLD_SYSTEMS)):
        assert np.nanmedian(z[is_clean & worlds.edges & (worlds.system == system)[:, None, None]]) > 5
    is_confounded = with_only(worlds, "hidden causes") | with_only(worlds, "hidden factor")
    assert np.nanmedian(z[is_confounded[:, None, None] & worlds.shared & is_apart]) > 3


def test_flaws_leave_their_marks(worlds):
    def lag_one(x):
        return (x[:, 1:] * x[:, :-1]).mean((1, 2))

    def fewest_values(tables):
        return [min(len(np.unique(column)) for column in x.T) for x in tables]

    clean, drifting = worlds.x[with_only(worlds)], worlds.x[with_only(worlds, "drift")]
    assert abs(lag_one(clean).mean()) < 0.02 and np.median(lag_one(drifting)) > 0.5
    assert np.median(fewest_values(worlds.x[with_only(worlds, "coarse values")])) < 40 < np.median(fewest_values(clean))
    assert np.isnan(worlds.x[worlds.flaws["gaps"]]).mean() > 0.03


def test_an_impossible_size_is_refused():
    with pytest.raises(InputError, match="2 to 200 variables"):
        simulate_world(jax.random.key(0), 1)
