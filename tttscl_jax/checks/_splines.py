"""A column as a few features with a mean of zero and no correlation: its line, then its curves, the smoothest first."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.special
from jaxtyping import Float


class Spline(NamedTuple):
    """Straight between its knots, and level beyond them."""

    knots: np.ndarray  # [k], rising
    heights: np.ndarray  # [k, features]
    lines: int  # how many features come before the curves: one, or all of a category's
    variances: np.ndarray  # [features]: in proportion, what a smooth function is likely to hold of each

    def at(self, x: Float[np.ndarray, " n"]) -> Float[np.ndarray, "n features"]:
        """A gap gets zeros, which are the means."""
        if len(self.knots) < 2:
            return np.zeros((len(x), 0))
        left, share = _places(self.knots, np.nan_to_num(x))
        features = self.heights[left] + share[:, None] * np.diff(self.heights, axis=0)[left]
        features[np.isnan(x)] = 0
        return features


def spline_of(x: Float[np.ndarray, " n"], is_categorical: bool, most_knots: int) -> Spline:
    """A constant has no features. Categories, and as few values as `most_knots`, can take any function."""
    x = x[~np.isnan(x)].astype(float)
    knots = np.unique(x)
    if len(knots) < 2:
        return Spline(knots, np.zeros((len(knots), 0)), 0, np.zeros(0))
    if len(knots) > most_knots and not is_categorical:
        knots = np.unique(np.quantile(x, _knot_shares(most_knots), method="nearest"))

    # Under `root`, the product of two functions' heights is their mean product over the rows.
    k = len(knots)
    root = np.linalg.cholesky(_mean_products(knots, x), upper=True)
    if is_categorical:
        axes, lines, variances = scipy.linalg.null_space(root.sum(1)[None]), k - 1, np.ones(k - 1)
    else:
        straight, scales = np.linalg.qr(root @ np.c_[np.ones(k), knots - knots.mean()])
        frequencies = np.arange(1, k)
        waves = root @ np.cos(np.outer(np.linspace(0, np.pi, k), frequencies)) / frequencies
        curves, sizes, _ = np.linalg.svd(waves - straight @ (straight.T @ waves), full_matrices=False)
        axes, lines = np.c_[straight[:, 1] * np.sign(scales[1, 1]), curves[:, : k - 2]], 1
        variances = np.r_[1, (sizes[: k - 2] / sizes[0]) ** 2]
    return Spline(knots, np.linalg.solve(root, axes), lines, variances)


def knots_for(rows: int) -> int:
    """A curve's error must shrink faster than the estimate's."""
    return int(np.clip(3.2 * rows**0.2, 4, 16))


def _knot_shares(count: int) -> np.ndarray:
    """Closer in the tails than even shares would be, since there the values are further apart."""
    even = np.linspace(0, 1, count)
    return np.r_[0, (even + scipy.special.ndtr(5.5 * (even - 0.5)))[1:-1] / 2, 1]


def _places(knots: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The knot before each value, and the share of the way to the next."""
    left = np.searchsorted(knots[1:-1], x)
    return left, ((x - knots[left]) / np.diff(knots)[left]).clip(0, 1)


def _mean_products(knots: np.ndarray, x: np.ndarray) -> Float[np.ndarray, "k k"]:
    """Of the functions that are one at a single knot."""
    left, share = _places(knots, x)
    k = len(knots)
    own = np.bincount(left, (1 - share) ** 2, k) + np.bincount(left + 1, share**2, k)
    shared = np.bincount(left, share * (1 - share), k - 1)
    return (np.diag(own) + np.diag(shared, 1) + np.diag(shared, -1)) / len(x)
