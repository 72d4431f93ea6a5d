import jax
import networkx as nx
import numpy as np
import pytest
import scipy.stats
from sklearn.metrics import roc_auc_score

from tttscl_jax import InputError
from tttscl_jax.api._starting_point import built_in_network
from tttscl_jax.learner import broad_outputs, surveys
from tttscl_jax.learner._adaptation import Readings
from tttscl_jax.learner._warnings import warn_of_readings
from tttscl_jax.models import FEEDBACK, SELECTION
from tttscl_jax.simulation import WORLD_SYSTEMS, simulate_world

PAIRS = ~np.eye(4, dtype=bool)


@pytest.fixture(scope="module")
def worlds():
    keys = jax.random.split(jax.random.key(0), 1500)
    return jax.device_get(jax.lax.map(lambda key: simulate_world(key, 4, 200), keys))


def with_only(worlds, *flaws):
    return np.all([has == (name in flaws) for name, has in worlds.flaws.items()], 0)


def is_of(worlds, system):
    return worlds.system == WORLD_SYSTEMS.index(system)


def rank_correlations(worlds):
    return np.abs([np.corrcoef(scipy.stats.rankdata(x, axis=0).T) for x in np.nan_to_num(worlds.x)])


def test_every_kind_of_system_and_flaw_occurs_in_any_order_and_only_equilibria_have_cycles(worlds):
    assert set(worlds.system) == set(range(len(WORLD_SYSTEMS))) and all(has.any() for has in worlds.flaws.values())
    is_acyclic = np.array([nx.is_directed_acyclic_graph(nx.DiGraph(edges)) for edges in worlds.edges])
    assert set(worlds.system[~is_acyclic]) == {WORLD_SYSTEMS.index("equilibria")}
    assert np.ptp(worlds.edges.mean(0)[PAIRS]) < 0.06, "a column's place must not give its role away"
    assert not np.isinf(worlds.x).any() and not np.isnan(worlds.x[~worlds.flaws["gaps"]]).any()
    assert (worlds.shared == worlds.shared.mT).all()
    assert not worlds.shared[with_only(worlds) & ~is_of(worlds, "experiments")].any()


@pytest.mark.filterwarnings("ignore:invalid value")
def test_the_truth_says_which_columns_are_dependent(worlds):
    """Two variables are independent unless they have a common ancestor, or a hidden cause."""
    reaches = np.linalg.matrix_power(worlds.edges + np.eye(4), 3) > 0
    is_apart = ~(reaches.mT @ reaches)
    z = rank_correlations(worlds) * 200**0.5
    is_plain = ~is_of(worlds, "series") & ~worlds.is_set.any((1, 2)) & ~worlds.shared.any((1, 2))
    is_clean = (with_only(worlds) & is_plain)[:, None, None]
    assert np.nanmean(z[is_clean & is_apart] ** 2) == pytest.approx(1, abs=0.2)
    for system in range(len(WORLD_SYSTEMS) - 1):
        assert np.nanmedian(z[is_clean & worlds.edges & (worlds.system == system)[:, None, None]]) > 3
    is_confounded = with_only(worlds, "hidden causes") | with_only(worlds, "hidden factor")
    assert np.nanmedian(z[is_confounded[:, None, None] & worlds.shared & is_apart]) > 3


def test_flaws_leave_their_marks(worlds):
    def lag_one(x):
        return (x[:, 1:] * x[:, :-1]).mean((1, 2))

    def fewest_values(tables):
        return [min(len(np.unique(column)) for column in x.T) for x in tables]

    is_free = is_of(worlds, "responses")
    clean, drifting = (worlds.x[with_only(worlds, *flaws) & is_free] for flaws in ((), ("drift",)))
    assert abs(lag_one(clean).mean()) < 0.02 and np.median(lag_one(drifting)) > 0.5
    assert np.median(fewest_values(worlds.x[with_only(worlds, "coarse values")])) < 40 < np.median(fewest_values(clean))
    assert np.isnan(worlds.x[worlds.flaws["gaps"]]).mean() > 0.03


def test_a_series_acts_at_its_delays(worlds):
    at, beside = [], []
    for k in np.flatnonzero(with_only(worlds) & is_of(worlds, "series")):
        for cause, effect in np.argwhere(worlds.edges[k] & (worlds.delays[k] == 1)):
            steps = np.diff(worlds.x[k], axis=0)
            at.append(np.corrcoef(steps[:-1, cause], steps[1:, effect])[0, 1])
            beside.append(np.corrcoef(steps[1:, cause], steps[:-1, effect])[0, 1])
    assert np.median(np.abs(at)) > 2.5 * np.median(np.abs(beside))


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_set_cell_owes_nothing_to_its_causes(worlds):
    correlations = []
    for k in np.flatnonzero(with_only(worlds) & worlds.is_set.any((1, 2))):
        for cause, effect in np.argwhere(worlds.edges[k] & worlds.is_set[k].any(0)):
            x, is_set = worlds.x[k][:, [cause, effect]], worlds.is_set[k, :, effect]
            correlations.append([np.corrcoef(x[rows].T)[0, 1] for rows in (is_set, ~is_set)])
    where_set, elsewhere = np.nanmedian(np.abs(correlations), 0)
    assert where_set < 0.17 and elsewhere > 0.35


def test_labels_are_few_and_a_basic_world_has_none_of_the_further_kinds(worlds):
    assert max(len(np.unique(column)) for x in np.nan_to_num(worlds.x[worlds.is_nominal]) for column in x.T) <= 5
    keys = jax.random.split(jax.random.key(0), 200)
    basic = jax.device_get(jax.lax.map(lambda key: simulate_world(key, 2, 20, is_basic=True), keys))
    assert set(basic.system) == set(range(5)) and not basic.is_set.any() and not basic.flaws["strong selection"].any()


def test_the_built_in_network_sees_feedback_and_the_run_names_it(worlds, job):
    chosen = np.flatnonzero(with_only(worlds) & (is_of(worlds, "equilibria") | is_of(worlds, "responses")))
    outputs = broad_outputs(job.mesh, "tiny", built_in_network().network, surveys(job.mesh, 0, worlds.x[chosen]))
    has_feedback = (worlds.edges & worlds.edges.mT)[chosen].any(1)
    assert roc_auc_score(has_feedback.ravel(), np.diagonal(outputs[..., FEEDBACK], 0, 1, 2).ravel()) > 0.75

    real = np.full((3, 3, 5), -2.0)
    real[1, 1, FEEDBACK] = real[2, 2, SELECTION] = real[0, 1] = 1
    warn_of_readings(job, list("abc"), Readings(real, *[None] * 4))
    assert "feedback: 'b' and" in job.warnings[0] and "values of 'c'." in job.warnings[1]


def test_an_impossible_size_is_refused():
    with pytest.raises(InputError, match="2 to 200 variables"):
        simulate_world(jax.random.key(0), 1)
