"""A table as a score sees it: padded to a standard size, so that tables of about one size share their programs."""

from typing import NamedTuple

import numpy as np

from tttscl_jax.runtime import pad_to
from tttscl_jax.scoring._reach import reaches

SAMPLE_ROWS = 1024  # the rows on which `prepare` fits mechanisms, and the step between the longer sizes
# The rows on which `discover` does. On more, the small errors of any fixed family of curves begin to pass for edges.
MOST_ROWS = 4096
_LENGTHS = (256, 512)
_WIDTHS = (12, 20, 32, 48)
_WIDTH_STEP = 32


class Problem(NamedTuple):
    """NumPy arrays over `n` rows and `d` variables, of which the real ones come first.

    Attributes:
      x: `[n, d]`, all finite: standardised values, or category codes from 0. A gap holds a random draw.
      is_row: `[n]`, False on padding.
      is_variable: `[d]`, False on padding.
      is_observed: `[n, d]`, False on padding and where a gap was filled.
      is_set: `[n, d]`, True where an experimenter set the value.
      levels: `[d]`, each variable's number of categories, or 0 if it has none.
      is_ordered: `[d]`, True for a scale, a count, or any other number whose values repeat.
      zeros: `[d]`, the value in `x` that stands for a count's zero; NaN for any other kind.
      is_child: `[d]`, False for a variable that can only be a cause.
      given: how many of the real variables, the last ones, are no columns of the user's table: lagged copies,
        the calendar, or draws of hidden causes. None of them is a child.
      worth: what a row counts for. It is under 1 if many rows are copies of others.
      reach: each variable's least and greatest value that counts as it is.
    """

    x: np.ndarray
    is_row: np.ndarray
    is_variable: np.ndarray
    is_observed: np.ndarray
    is_set: np.ndarray
    levels: np.ndarray
    is_ordered: np.ndarray
    zeros: np.ndarray
    is_child: np.ndarray
    given: int = 0
    worth: float = 1.0
    reach: tuple = (-np.inf, np.inf)

    @property
    def rows(self) -> int:
        return int(self.is_row.sum())

    @property
    def variables(self) -> int:
        return int(self.is_variable.sum())

    @property
    def own(self) -> int:
        """How many variables are not given."""
        return self.variables - self.given

    @property
    def own_width(self) -> int:
        """And how many the programs that leave out the given ones are compiled for."""
        return min(standard_width(self.own), len(self.levels))

    @property
    def has_gaps(self) -> bool:
        return not self.is_observed[: self.rows, : self.variables].all()

    @property
    def weights(self) -> np.ndarray:
        """`[n, d]`: whether a row counts where a variable is the child. A set cell says nothing of its own causes."""
        return self.is_row[:, None] & ~self.is_set

    def within_reach(self) -> np.ndarray:
        """`x`, with no value further out than the built-in score lets it count."""
        return self.x.clip(*self.reach)


def make_problem(
    x: np.ndarray,
    *,
    levels: tuple[int, ...] = (),
    is_ordered: tuple[bool, ...] = (),
    zeros: tuple[float, ...] = (),
    is_observed: np.ndarray | None = None,
    is_set: np.ndarray | None = None,
    contexts: tuple[int, ...] = (),
    given: int = 0,
    worth: float = 1.0,
    is_padded: bool = True,
) -> Problem:
    rows, variables = x.shape
    n, d = (standard_length(rows), standard_width(variables)) if is_padded else x.shape
    is_observed = np.ones(x.shape, bool) if is_observed is None else is_observed
    is_set = np.zeros(x.shape, bool) if is_set is None else is_set
    is_child = ~is_set.all(0) & (np.arange(variables) < variables - given)
    is_child[list(contexts)] = False
    return Problem(
        x=_padded(x, n, d),
        is_row=np.arange(n) < rows,
        is_variable=np.arange(d) < variables,
        is_observed=pad_to(is_observed, n, d),
        is_set=pad_to(is_set, n, d),
        levels=pad_to(np.array(levels, np.int32), d),
        is_ordered=pad_to(np.array(is_ordered, bool), d),
        zeros=pad_to(np.array(zeros, np.float32), d, fill=np.nan),
        is_child=pad_to(is_child, d),
        given=given,
        worth=worth,
        reach=tuple(_padded(reaches(x, pad_to(np.array(levels, np.int32), variables) == 0), 2, d)),
    )


def _padded(x: np.ndarray, n: int, d: int) -> np.ndarray:
    """Copies of real values keep every column's range, and leave nothing to divide by zero."""
    rows, variables = x.shape
    padded = pad_to(np.asarray(x, np.float32), n, d)
    padded[:, variables:] = padded[:, :1]
    padded[rows:] = padded[0]
    return padded


def standard_length(rows: int) -> int:
    return _standard(rows, _LENGTHS, SAMPLE_ROWS)


def standard_width(variables: int) -> int:
    return _standard(variables, _WIDTHS, _WIDTH_STEP)


def _standard(size: int, small: tuple[int, ...], step: int) -> int:
    return next((standard for standard in small if size <= standard), size + -size % step)
