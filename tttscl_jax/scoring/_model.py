"""The static description of a score, which decides what is compiled."""

import dataclasses
from typing import Any

import numpy as np

MECHANISMS = ("linear", "nonlinear", "adaptive")
NOISES = ("gaussian", "fitted", "adaptive")
CURVES = 5
FEW_LEVELS = 12  # up to this many categories are coded as contrasts
MAX_LEVELS = 100
_MANY_STEP = 20  # more than that are rounded up to it
_MANY_SLOTS = 2

# The kinds of variable, each with its own likelihood.
CONTINUOUS, ORDERED, FEW_CLASSES, MANY_CLASSES = range(4)


@dataclasses.dataclass(frozen=True)
class Model:
    """The static part of `Stats`, as `prepare` describes it."""

    mechanism: str
    noise: str
    max_parents: int
    penalize: bool
    levels: int = 0  # the most categories among the variables that have few
    many_levels: int = 0  # and among those that have many
    many_slots: int = 0  # how many of those may act on one child
    has_steps: bool = False  # whether any variable is ordered

    def for_levels(self, counts: np.ndarray) -> "Model":
        """For variables with these numbers of categories."""
        has_many = counts > FEW_LEVELS
        if not has_many.any():
            return dataclasses.replace(self, levels=int(counts.max(initial=0)))
        return dataclasses.replace(
            self,
            levels=int(counts[~has_many].max(initial=3)),  # with a block of two, even straight lines get a ridge
            many_levels=int(counts.max() + -counts.max() % _MANY_STEP),
            many_slots=min(int(has_many.sum()), _MANY_SLOTS),
        )

    @property
    def views(self) -> int:
        return 1 + (self.mechanism == "adaptive")

    @property
    def block(self) -> int:
        return max(1 + CURVES * (self.mechanism != "linear"), self.levels - 1)

    @property
    def features(self) -> int:
        """At most this many in a regression: each parent's block, the products between them, and the indicators."""
        k = self.max_parents
        return (
            1 + k * self.block + (k * k // 2 + 12) * (self.mechanism == "adaptive") + self.many_slots * self.many_levels
        )

    @property
    def classes(self) -> int:
        return max(self.levels, self.many_levels)

    @property
    def needs_rows(self) -> bool:
        return self.mechanism == "adaptive" or self.noise != "gaussian" or self.levels > 0


def kinds_of(levels: Any, is_ordered: Any) -> Any:
    """In NumPy or in JAX."""
    return ORDERED * is_ordered + FEW_CLASSES * (levels > 0) + (MANY_CLASSES - FEW_CLASSES) * (levels > FEW_LEVELS)
