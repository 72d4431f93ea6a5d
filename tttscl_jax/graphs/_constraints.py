"""What is known about the graph before looking at the data."""

from typing import Any, NamedTuple

import numpy as np


class Constraints(NamedTuple):
    """Boolean `[d, d]` masks of the edges that may exist and of those that must.

    The required edges are all allowed, and form no cycle. The diagonal is never allowed.
    """

    allowed: Any
    required: Any

    @classmethod
    def none(cls, variables: int) -> "Constraints":
        """Every edge is allowed, and none is required."""
        return cls(~np.eye(variables, dtype=bool), np.zeros((variables, variables), bool))

    def impose(self, probabilities: np.ndarray) -> np.ndarray:
        """Sets the known edges' probabilities to exactly 0 or 1."""
        return np.where(self.required, 1.0, np.where(self.allowed, probabilities, 0.0))
