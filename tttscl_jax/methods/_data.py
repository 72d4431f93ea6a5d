"""A table as the methods see it."""

from typing import NamedTuple

import numpy as np


class Data(NamedTuple):
    x: np.ndarray  # [n, d]: standardised values or category codes, with NaN in the gaps
    levels: tuple[int, ...] = ()  # if any variable is categorical: each one's number of categories, or zero
    intervened: np.ndarray | None = None  # [n, d]: the cells that an experimenter set

    def weights(self) -> np.ndarray | None:
        """A cell that was set says nothing about its own causes."""
        return None if self.intervened is None else (~self.intervened).astype(np.float32)

    def regimes(self, rows: int) -> np.ndarray | None:
        """The values that were set, and NaN elsewhere, on a fixed scatter of rows. Fewer are a prefix of more."""
        if self.intervened is None:
            return None
        chosen = np.resize(np.random.default_rng(0).permutation(len(self.x)), rows)
        return np.where(self.intervened[chosen], self.x[chosen], np.nan)
