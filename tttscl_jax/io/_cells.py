"""Numbers as people write them: with units, thousands marks, detection limits, and words for a gap."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

MISSING = ("", "na", "n/a", "nan", "null", "#n/a", "<na>", "?", "*")  # in any letter case
# In a column of text, these can be categories.
GAPS_AMONG_NUMBERS = ("-", "--", ".", "none", "nd", "n.d.", "n/d", "n.a.", "missing", "unknown")

SYMBOL = r"\s*[%$€£¥]\s*"
# Spaces and apostrophes can only group thousands.
_SPACE = "[ \u00a0\u202f\u2009'\u2019]"
_GROUPED_BY_SPACES = rf"[^\w.,]*[1-9]\d{{0,2}}(?:{_SPACE}\d{{3}})+(?:[.,]\d+)?[^\w.,]*"
_IN_BRACKETS = r"^\(\s*(\d[\d.,]*)\s*\)$"  # an accountant's minus
_LIMIT = r"^(?:[<>]=?|[≤≥])\s*"
# A mark that comes twice, or before the other mark, can only group thousands.
_GROUPED_BY_COMMAS = r"[+-]?\d{1,3}(?:,\d{3})+\.\d+|[+-]?\d{1,3}(?:,\d{3}){2,}"


class Numbers(NamedTuple):
    values: np.ndarray  # NaN in the gaps, and where a cell is no number
    is_word: np.ndarray
    is_limit: np.ndarray  # such as <2.0, which is read as 2.0
    is_percent: np.ndarray  # such as 24%, which is read as 24
    gap_words: list[str]


def text_of(column: pd.Series, not_missing: Collection[str] = ()) -> pd.Series:
    cells = column.astype("string").str.strip()
    return cells.mask(cells.str.lower().isin(set(MISSING) - {word.lower() for word in not_missing}))


def numbers_of(cells: pd.Series) -> Numbers:
    """A column whose cells have one symbol is in that unit. With two, those with the rarer are words."""
    bare = without_spaces(cells.str.replace(_LIMIT, "", regex=True).str.replace("\u2212", "-"))
    symbols = bare.str.extract(f"({SYMBOL})", expand=False).str.strip()
    usual = next(iter(symbols.mode()), "")
    if usual:
        bare = bare.str.replace(rf"\s*{re.escape(usual)}\s*", "", n=1, regex=True)
    if not bare.dropna().str.match(_IN_BRACKETS).all():
        bare = bare.str.replace(_IN_BRACKETS, r"-\1", regex=True)
    if bare.str.fullmatch(_GROUPED_BY_COMMAS).any():
        bare = without_grouping(bare, ",")
    values = pd.to_numeric(bare, errors="coerce").to_numpy(float, na_value=np.nan)
    is_gap = cells.str.lower().isin(GAPS_AMONG_NUMBERS).to_numpy(bool)
    is_word = np.isnan(values) & cells.notna().to_numpy() & ~is_gap
    is_limit = cells.str.contains(_LIMIT, na=False).to_numpy(bool) & ~is_word
    is_percent = symbols.isin(["%"]).to_numpy(bool) & ~np.isnan(values)
    return Numbers(values, is_word, is_limit, is_percent, cells[is_gap].unique().tolist())


def values_of(column: pd.Series) -> np.ndarray:
    """NaN wherever a cell is no number."""
    return (
        column.to_numpy(float, na_value=np.nan) if column.dtype.kind in "biuf" else numbers_of(text_of(column)).values
    )


def without_spaces(cells: pd.Series) -> pd.Series:
    """In numbers such as 1 247,8."""
    is_grouped = cells.str.fullmatch(_GROUPED_BY_SPACES, na=False)
    return cells.mask(is_grouped, cells.str.replace(_SPACE, "", regex=True)) if is_grouped.any() else cells


def without_grouping(cells: pd.Series, mark: str) -> pd.Series:
    """Takes the mark out of the numbers in which it can only group thousands."""
    pattern = rf"[^\w.,]*[1-9]\d{{0,2}}(?:{re.escape(mark)}\d{{3}})+(?:[^\w{mark}]\d*)?[^\w.,]*"
    return cells.mask(cells.str.fullmatch(pattern, na=False), cells.str.replace(mark, ""))


def without_codes(column: pd.Series, codes: list[Any]) -> pd.Series:
    """A code that is a number matches however the number is written, and one that is text in any letter case."""
    if not codes:
        return column
    texts = pd.Series([str(code).strip().lower() for code in codes])
    numbers = pd.to_numeric(texts, errors="coerce").dropna()
    if column.dtype.kind in "iuf":
        return column.mask(column.isin(numbers.astype(column.dtype) if column.dtype.kind == "f" else numbers))
    cells = column.astype("string").str.strip().str.lower()
    return column.mask(cells.isin(texts) | pd.to_numeric(cells, errors="coerce").isin(numbers))


def with_positions(frame: pd.DataFrame) -> pd.DataFrame:
    """Warnings are saved, and a row's label may be a person's name. So a row goes by its line or its position."""
    if has_lines(frame.index) or frame.index.equals(pd.RangeIndex(len(frame))):
        return frame
    return frame.set_axis(pd.RangeIndex(len(frame), name="position"))


def has_lines(index: pd.Index) -> bool:
    return index.name == "line" and index.dtype.kind == "i"


def place_of(index: pd.Index, row: int) -> str:
    if has_lines(index):
        return f"line {index[row]}" + f" (data row {row + 1})" * index.is_unique
    return f"position {index[row]} (counting from 0)" if index.name == "position" else f"row {index[row]}"
