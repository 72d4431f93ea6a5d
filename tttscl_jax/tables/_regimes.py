"""Experiments and conditions, which need not do just what their names say.

A column for the regime lets any mechanism shift in any of them (Mooij, Magliacane and Claassen, 2020). The search then
learns which do, and favours the directions under which the fewest must. A *hard* intervention also cuts its target
off from its causes. A *soft* one leaves them at work.
"""

import numpy as np
import pandas as pd
from jaxtyping import Bool

from tttscl_jax.checks import row_hashes
from tttscl_jax.scoring import MAX_LEVELS
from tttscl_jax.tables._data import Data, Given

_ROWS_PER_REGIME = 20  # on average. Fewer cannot show a shift


def with_regimes(data: Data, regimes: np.ndarray) -> Data:
    """Unless there are too many to tell apart, or a context already does."""
    codes, labels = pd.factorize(regimes)
    if not 2 <= len(labels) <= min(MAX_LEVELS, len(codes) // _ROWS_PER_REGIME):
        return data
    for j in data.contexts:
        if data.levels[j] and pd.Series(codes).groupby(data.x[:, j]).nunique().max() == 1:
            return data
    return data.beside([Given("regime", "regime")], codes[:, None], len(labels))


def softened(data: Data, is_soft: Bool[np.ndarray, " d"]) -> Data:
    """A soft intervention's rows count for its target like any others."""
    if data.intervened is None:
        return data
    cells = data.intervened.copy()
    cells[:, np.flatnonzero(is_soft)] = False
    return data._replace(intervened=cells if cells.any() else None)


def conditions_of(data: Data) -> np.ndarray | None:
    """A code for each row's regime and categorical contexts together. None if there are none, or too many."""
    columns = [j for j in (*data.contexts, *data.having("regime")) if data.levels[j]]
    if not columns:
        return None
    codes, labels = pd.factorize(row_hashes(data.x[:, columns]))
    return codes if len(labels) <= len(codes) // _ROWS_PER_REGIME else None
