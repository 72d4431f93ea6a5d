"""Rows that each stand for a count of cases."""

import numpy as np
import pandas as pd

from tttscl_jax.io import place_of, values_of
from tttscl_jax.runtime import InputError

_MOST_CASES = 1_000_000


def counted_rows(weights: pd.Series, source: str) -> tuple[np.ndarray, list[str]]:
    """The row of each case, and any warning."""
    counts = values_of(weights)
    if (is_bad := ~(np.isfinite(counts) & (counts >= 0) & (counts == counts.round()))).any():
        row = int(is_bad.argmax())
        raise InputError(
            f"{source}: column {weights.name!r} has {str(weights.iloc[row])!r:.40} at {place_of(weights.index, row)}. "
            "A weight is how many cases the row stands for, so give a whole number, from 0."
        )
    warnings = []
    if (total := counts.sum()) > (most := max(_MOST_CASES, len(counts))):
        counts = np.diff(np.round((counts / total).cumsum() * most), prepend=0)
        warnings.append(f"The weights add up to {total:,.0f}. They were scaled to {most:,} cases, in proportion.")
    return np.repeat(np.arange(len(counts)), counts.astype(int)), warnings
