import numpy as np
import scipy.linalg

from benchmarks.adag.baselines import least_variance_orders, regress


def test_the_batched_regression_matches_a_plain_loop(rng):
    truth = np.triu(rng.normal(size=(20, 4, 4)) * (rng.random((20, 4, 4)) < 0.6), 1)[:, ::-1, ::-1]
    x = rng.normal(size=(20, 40, 4)) @ np.linalg.inv(np.eye(4) - truth)
    assert least_variance_orders(x, pooled=True).tolist() == [[3, 2, 1, 0]] * 20
    for table, weights in zip(x - x.mean(1, keepdims=True), regress(x, np.array([3, 2, 1, 0])), strict=True):
        parents, expected = [1, 2, 3], np.zeros(4)
        while parents:
            slopes, squares, *_ = scipy.linalg.lstsq(table[:, parents], table[:, 0])
            variances = np.diag(np.linalg.inv(table[:, parents].T @ table[:, parents])) * squares / (39 - len(parents))
            if (slopes**2 / variances).min() >= 1.5 * np.log(40):
                expected[parents] = slopes
                break
            parents.pop((slopes**2 / variances).argmin())
        np.testing.assert_allclose(weights[:, 0], expected, atol=1e-9)
