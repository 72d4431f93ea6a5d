import jax
import numpy as np
import pytest
from scipy.integrate import dblquad
from scipy.special import expit, logsumexp
from scipy.stats import dirichlet_multinomial, multinomial, norm

from tttscl_jax import scoring

local_score = jax.jit(scoring.local_score)
COLLIDER = np.array([[0, 0, 1], [0, 0, 1], [0, 0, 0]], bool)


def test_a_logistic_score_is_the_integrated_likelihood(rng):
    x = rng.normal(size=80)
    y, z = rng.random(80) < expit(1.5 * x), (x - x.mean()) / x.std()
    score = float(local_score(scoring.prepare(np.c_[x, y], levels=[0, 2]), 1, np.array([1, 0])))

    def density(slope, intercept):
        log_prior = -(intercept**2) / 8 - slope**2 / 3 + norm.logpdf(0, 0, 2) + norm.logpdf(0, 0, 1.5**0.5)
        return np.exp(log_prior - np.logaddexp(0, np.where(y, -1, 1) * (intercept + slope * z)).sum() - score)

    assert dblquad(density, -3, 3, -1, 5, epsabs=1e-3)[0] == pytest.approx(1, abs=0.05)


def test_parity_gets_the_bdeu_score_and_is_synthesised(rng):
    a, b = rng.integers(3, size=(2, 600))
    y = np.where(rng.random(600) < 0.9, (a + b) % 3, rng.integers(3, size=600))
    stats, tallies = scoring.prepare(np.c_[a, b, y], levels=[3, 3, 3]), np.bincount(9 * a + 3 * b + y).reshape(9, 3)

    def bdeu(size):
        arrangements = multinomial.logpmf(tallies, tallies.sum(1), [1 / 3] * 3) + tallies.sum(1) * np.log(3)
        return (dirichlet_multinomial.logpmf(tallies, [size / 27] * 3, tallies.sum(1)) - arrangements).sum()

    # The third hypothesis, a logistic one, cannot see parity.
    assert local_score(stats, 2, COLLIDER[:, 2]) == pytest.approx(logsumexp([bdeu(1), bdeu(10)]) - np.log(3), abs=0.05)
    sample = jax.jit(lambda stats: scoring.sample(jax.random.key(0), scoring.fit(stats, COLLIDER), 5000))
    drawn = np.asarray(sample(stats))
    assert set(drawn.ravel()) == {0, 1, 2}
    assert (drawn[:, :2].sum(1) % 3 == drawn[:, 2]).mean() == pytest.approx(((a + b) % 3 == y).mean(), abs=0.03)
