"""The features of a regression, which are made a block of rows at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from tttscl_jax.checks import Spline

BLOCK_ROWS = 4096


class Design(NamedTuple):
    """Each column's spline, and then the products of some pairs of those features."""

    columns: Sequence[np.ndarray]  # [n] each
    splines: Sequence[Spline]
    products: np.ndarray = np.zeros((0, 2), int)

    @property
    def starts(self) -> np.ndarray:
        """Of each column's features, and last of the products."""
        return np.cumsum([0, *(len(spline.variances) for spline in self.splines)])

    @property
    def owners(self) -> np.ndarray:
        """The position of the column that each feature is of, without the products."""
        return np.repeat(np.arange(len(self.splines)), np.diff(self.starts))

    @property
    def is_line(self) -> np.ndarray:
        return np.concatenate([np.arange(len(spline.variances)) < spline.lines for spline in self.splines])

    @property
    def variances(self) -> np.ndarray:
        own = np.concatenate([spline.variances for spline in self.splines])
        return np.append(own, own[self.products].prod(1))

    def features(self, rows: slice | np.ndarray) -> Float[np.ndarray, "n p"]:
        own = np.concatenate([spline.at(x[rows]) for x, spline in zip(self.columns, self.splines, strict=True)], 1)
        return np.concatenate([own, own[:, self.products[:, 0]] * own[:, self.products[:, 1]]], 1)

    def blocks(self, outcomes: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Some rows, and their features with the outcome last."""
        for start in range(0, len(outcomes), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            yield rows, np.c_[self.features(rows), outcomes[rows]]


class Moments(NamedTuple):
    """Of the features, and last the outcome."""

    rows: int
    means: np.ndarray
    covariance: np.ndarray


def moments_of(design: Design, outcomes: np.ndarray, is_counted: Sequence[np.ndarray]) -> list[Moments]:
    """In each of several sets of rows, and in float64, since a million rows are summed."""
    size = len(design.variances) + 1
    sums, products = np.zeros((len(is_counted), size)), np.zeros((len(is_counted), size, size))
    for rows, block in design.blocks(outcomes):
        for k, mask in enumerate(is_counted):
            own = block if mask[rows].all() else block[mask[rows]]
            sums[k] += own.sum(0)
            products[k] += own.T @ own
    counts = [max(int(mask.sum()), 1) for mask in is_counted]
    return [
        Moments(n, total / n, product / n - np.outer(total, total) / n**2)
        for n, total, product in zip(counts, sums, products, strict=True)
    ]
