"""Columns that repeat another, in other units or under other labels."""

from typing import Any

import numpy as np
import pandas as pd

from tttscl_jax.scoring import reach_of
from tttscl_jax.tables._columns import MIN_ROWS, Column

_EXACT = 1 - 1e-10  # a correlation that only a copy reaches


def copied_columns(read: dict[Any, Column]) -> dict[Any, Any]:
    """Each column that repeats an earlier one, with that one."""

    def comparable(column: Column) -> pd.Series:
        values = column.values
        if column.labels:
            return pd.Series(np.where(np.isnan(values), np.nan, pd.factorize(values)[0]))
        # One row that is far out in two columns would make them look alike.
        values = (values / 2).clip(*reach_of(values[~np.isnan(values)] / 2))
        return pd.Series(values / np.nanmax(np.abs(values)))

    names, columns = list(read), [comparable(column) for column in read.values()]
    copies: dict[Any, Any] = {}
    if len(columns) > 1:
        few = slice(None, None, -(-len(columns[0]) // 300))
        # Where a few rows show no variation, they rule nothing out.
        suspects = pd.concat([column[few] for column in columns], axis=1).corr().abs().fillna(1) > 0.999
        for j, i in np.argwhere(np.tril(suspects, -1)):
            a, b = columns[i], columns[j]
            both = a.notna() & b.notna()
            is_covered = both.sum() >= max(MIN_ROWS, 0.8 * b.count()) and min(a[both].std(), b[both].std()) > 0
            if names[i] not in copies and is_covered and abs(a.corr(b)) > _EXACT:
                copies.setdefault(names[j], names[i])
    return copies
