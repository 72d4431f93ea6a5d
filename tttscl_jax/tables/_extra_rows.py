"""Rows that are not data: units under the header, totals and other summaries, and notes below the table."""

import re

import numpy as np
import pandas as pd

from tttscl_jax.io import numbers_of, place_of, text_of, values_of

_EDGE = 8  # rows at either end, among which they are looked for
# Each summary's label, with how to compute it. A state may be called SD, and a dog Max.
_SUMMARIES = {
    r"(?:grand |sub)?totals?|sums?": "sum",
    r"means?|averages?|avg\.?": "mean",
    r"medians?": "median",
    r"s\.?d\.?|st(?:d|andard)?\.? ?dev\w*\.?|std\.?": "std",
    r"s\.?e\.?m?": "sem",
    r"var(?:iance)?": "var",
    r"min(?:imum)?": "min",
    r"max(?:imum)?": "max",
    r"count": "count",
}
_PLAINLY_A_SUMMARY = r"(?:grand |sub)totals?|means?|averages?|avg\.?|medians?|st\w*\.? ?dev\w*\.?"
_LEAST_TERMS = 3  # of a total that has no label. One row is often the sum of two others by chance


def without_extra_rows(frame: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """The positions of the other rows, and the warnings.

    A row of sums would be far out in every column at once, and one of units would make every column text.
    """
    n = len(frame)
    ends = np.unique(np.r_[:_EDGE, n - _EDGE : n].clip(0, n - 1))
    cells = frame.iloc[ends]
    is_filled = cells.notna().to_numpy().copy()
    is_number = is_filled.copy()
    is_word = np.zeros_like(is_filled)
    texts = {j: text_of(cells.iloc[:, j]) for j, kind in enumerate(frame.dtypes) if kind.kind not in "biuf"}
    for j, text in texts.items():
        numbers = numbers_of(text)
        is_filled[:, j] = text.notna()
        is_number[:, j] = ~np.isnan(numbers.values)
        is_word[:, j] = numbers.is_word
    is_numeric = is_number.sum(0) > is_word.sum(0)

    reasons: dict[int, str] = {}
    if not is_number[0].any() and is_filled[0, is_numeric].sum() >= max(min(2, is_numeric.sum()), 1):
        reasons[0] = "holds units or a second header"
    for k in reversed(range(1, len(ends))):
        # A note starts in the first column. Among numbers it is plain to see, even where a comma splits it.
        most = max(frame.shape[1] // 2 * is_numeric[0], 1)
        is_note = is_word[k, 0] and not is_filled[k, most:].any()
        if is_filled[k].any() and not is_note:
            break
        if is_note:
            reasons[int(ends[k])] = "is a note"
    reasons |= dict.fromkeys(_labelled_summaries(frame, ends, texts, is_filled), "is a summary of the others")
    reasons |= _totals(frame, reasons)

    warnings = [
        f"{place_of(frame.index, k).capitalize()} {why}, so it was left out. To keep it, pass --keep_rows."
        for k, why in sorted(reasons.items())
    ]
    return np.delete(np.arange(n), list(reasons)), warnings


def _labelled_summaries(
    frame: pd.DataFrame, ends: np.ndarray, texts: dict[int, pd.Series], is_filled: np.ndarray
) -> list[int]:
    """A label such as Mean, in an unbroken run from either end, that its column has nowhere else.

    A run counts if one of its labels can mean nothing else, or has the values that it should.
    """
    labels = {}
    for j, text in texts.items():
        words = text.str.rstrip(":").str.lower()
        for k in np.flatnonzero(words.str.fullmatch("|".join(_SUMMARIES), na=False)):
            if (frame.iloc[:, j] == frame.iloc[ends[k], j]).sum() == 1:
                labels[int(ends[k])] = words.iloc[k]
    is_passed = np.isin(np.arange(len(frame)), list(labels))
    is_passed[ends] |= is_filled.sum(1) <= 1
    summaries = []
    for is_outer in (np.logical_and.accumulate(is_passed), np.logical_and.accumulate(is_passed[::-1])[::-1]):
        run = [row for row in labels if is_outer[row]]
        if any(_is_summary(frame, row, labels[row], ~is_passed) for row in run):
            summaries += run
    return summaries


def _is_summary(frame: pd.DataFrame, row: int, label: str, is_data: np.ndarray) -> bool:
    if re.fullmatch(_PLAINLY_A_SUMMARY, label):
        return True
    statistic = next(name for pattern, name in _SUMMARIES.items() if re.fullmatch(pattern, label))
    numbers = pd.DataFrame({j: values_of(frame.iloc[:, j]) for j in range(frame.shape[1])})
    own = numbers.iloc[row].dropna()
    is_close = np.isclose(own, numbers.loc[is_data, own.index].agg(statistic), rtol=0.05, atol=0)
    # Nothing is a sum by chance, and a row of totals may hold means too.
    return bool(is_close.any() if statistic == "sum" else 2 * is_close.sum() > len(own))


def _totals(frame: pd.DataFrame, known: dict[int, str]) -> dict[int, str]:
    """Found by their values. Whatever follows a row of totals at the foot is not data either."""
    numbers = frame.select_dtypes("number", exclude=["complex", "timedelta"])
    rows = np.delete(np.arange(len(frame)), list(known))
    for k in [rows[0], *rows[-_EDGE // 2 :]] if len(rows) > _EDGE else []:
        is_first = k == rows[0]
        own = numbers.iloc[k].to_numpy(float, na_value=np.nan)
        terms = numbers.iloc[rows[rows > k if is_first else rows < k]]
        sums = terms.sum().to_numpy(float, na_value=np.nan)
        is_total = np.isclose(own, sums, rtol=2e-3, atol=0) & (sums != 0) & np.isfinite(sums)
        # Beside one far value, the rest of a sum is lost in the tolerance.
        is_total &= ((terms.abs() > 1e-9 * np.abs(sums)).sum() >= _LEAST_TERMS).to_numpy(bool)
        is_total &= ~np.isclose(own, terms.abs().max().to_numpy(float, na_value=np.nan), rtol=2e-3, atol=0)
        if is_total.sum() >= max(2, 0.75 * np.isfinite(own).sum()):
            later = [] if is_first else rows[rows > k].tolist()
            return {int(k): "holds the columns' totals"} | dict.fromkeys(later, "follows the totals")
    return {}
