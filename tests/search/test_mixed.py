"""The kernel for hidden causes, against every mixed graph of three variables, each fitted by a general optimiser."""

import itertools

import numpy as np
import scipy.optimize
import scipy.special

from tests.oracles import all_dags, standardized
from tttscl_jax.runtime import host_key
from tttscl_jax.search._chains import run_chains
from tttscl_jax.search._mixed_kernel import IMPOSSIBLE, MixedTarget, mixed_sweep
from tttscl_jax.search._mixed_search import _start
from tttscl_jax.search._subsets import to_matrix

OTHERS = np.array([[1, 2], [0, 2], [0, 1]])
PAIRS = np.triu_indices(3, 1)
ROWS, EDGE_ODDS, PAIR_ODDS = 300, -4.0, -5.5


def likelihood(covariance, dag, pairs):
    def misfit(free):
        weights = np.eye(3) - dag * free[:9].reshape(3, 3)
        noise = np.diag(np.exp(free[9:12]))
        noise[PAIRS] = noise.T[PAIRS] = pairs * free[12:]
        if np.linalg.eigvalsh(noise)[0] < 1e-3:
            return 1e3
        return np.linalg.slogdet(noise)[1] + np.trace(np.linalg.solve(noise, weights.T @ covariance @ weights))

    return -ROWS / 2 * scipy.optimize.minimize(misfit, np.zeros(15), tol=1e-3).fun


def test_the_kernel_weighs_edges_against_hidden_causes_as_enumeration_does(job, rng):
    a, b, c = rng.normal(size=(3, ROWS))
    x = standardized(np.c_[a, 0.6 * a + 0.5 * c + b, c])
    choices = np.array(list(itertools.product([False, True], repeat=3)))
    # More than three terms fit no better, and cost too much to matter.
    graphs = [(dag, pairs) for dag in all_dags(3) for pairs in choices if dag.sum() + pairs.sum() in (2, 3)]
    company = np.log([1, 1, 2, 6 * np.exp(2)])
    scores = [
        likelihood(np.cov(x.T, ddof=0), dag, pairs)
        + EDGE_ODDS * dag.sum()
        + PAIR_ODDS * pairs.sum()
        + company[pairs.sum()]
        for dag, pairs in graphs
    ]
    edges, pairs = (np.tensordot(scipy.special.softmax(scores), part, 1) for part in zip(*graphs, strict=True))

    values = x.T / np.float32(np.sqrt(ROWS))
    log_odds = np.tile(np.float32([EDGE_ODDS, EDGE_ODDS, PAIR_ODDS, PAIR_ODDS, IMPOSSIBLE]), (3, 1))
    effects = np.stack([values[OTHERS], 0 * values[OTHERS]], 2)
    target = MixedTarget(
        3,
        float(ROWS),
        20.0,
        2,
        values,
        effects,
        OTHERS,
        OTHERS,
        np.zeros((3, 3), bool),
        log_odds,
        log_odds > 0,
        0 * log_odds,
    )
    start = _start(target, np.zeros((3, 2), bool), values, np.zeros(3, bool))
    states = {name: np.stack([value] * 64) for name, value in start.items()}
    terms = run_chains(job, "hidden", host_key(0), mixed_sweep, target, states, 400, 3).draws["terms"].reshape(-1, 3, 5)
    np.testing.assert_allclose(to_matrix(OTHERS, terms[..., :2]).mean(0), edges, atol=0.05)
    np.testing.assert_allclose(to_matrix(OTHERS, terms[..., 2:4]).mean(0)[PAIRS], pairs, atol=0.05)
    assert pairs.max() > 0.15, "the data cannot tell, so hidden causes keep a share"
