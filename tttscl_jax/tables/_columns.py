"""What one column holds: numbers, labels, or nothing that a causal model can use."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tttscl_jax.io import MISSING, Numbers, numbers_of, place_of, text_of
from tttscl_jax.runtime import InputError
from tttscl_jax.scoring import FEW_LEVELS, MAX_LEVELS
from tttscl_jax.tables._dates import MONTH, QUARTER, WEEK, moments_of

MIN_ROWS = 10
_ROWS_PER_LABEL = 4  # on average. Many labels with fewer rows each are names or free text
_SHORTEST_COUNTER = 6
_DATE = "|".join(
    [
        r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}",
        r"^\d{4}[-/]\d\d$",
        r"^\d\d?:[0-5]\d(?:\D|$)",
        rf"\d[-/. ]*{MONTH}\b|^{MONTH}[-/., ]+\d",
        rf"^(?:{QUARTER}|{WEEK})$",
    ]
)
_DILUTION = r"1:\d+"
_ALLELES = re.compile(r"(?i)(?:([a-z])/?\1 ?)+")  # such as Aa, in which the letters' case is the meaning
_ANSWERS = {"YES", "NO", "TRUE", "FALSE"}
_NUMBERED = ("id", "index", "idx", "row", "key")  # the last word of an identifier's name
_NEARLY_A_NUMBER = r"[^\w\s]{0,2}\s*\d[\d.,'\s]*(?:[eE][+-]?\d+)?\s*[^\w\s]?"


class Column(NamedTuple):
    values: np.ndarray  # float64 numbers or the labels' positions, with NaN in the gaps
    kind: str | None = None  # None until it is known
    labels: list[Any] | None = None
    remark: str = ""


class Unusable(Exception):
    """The column is to be set aside. The message says what it is, and which flag would keep it."""

    def __init__(self, reason: str, flag: str | None) -> None:
        remedy = f"To keep it, name it in {flag}." if flag else "It can show no link. --drop leaves it out quietly."
        super().__init__(f"{reason}, so it was set aside. {remedy}")


def read_column(column: pd.Series, kind: str | None, where: str, not_missing: Collection[str] = ()) -> Column:
    """`kind` is the user's word on it, or None. `not_missing` lists words such as NA that are labels in it."""
    if column.dtype.kind == "c":
        raise InputError(f"{where} holds complex numbers. Convert it to real ones, or leave it out with --drop.")
    if isinstance(column.dtype, pd.CategoricalDtype):
        if column.dtype.ordered and kind in (None, "ordinal", "categorical"):
            return _in_declared_order(column, kind, where)
        if kind is None and column.nunique() <= _most_labels(column.count()):
            kind = "categorical"
    if kind != "categorical" and holds_dates(column) and not (kind and column.dtype.kind in "iuf"):
        return _dates(column, kind, where)
    if column.dtype.kind in "biuf":
        return _numbers(column, Column(column.to_numpy(float, na_value=np.nan), kind), where)

    cells = text_of(column)
    numbers = numbers_of(cells)
    if numbers.is_word.any() or numbers.gap_words or numbers.is_limit.any():
        present = cells.dropna()
        has_measurements = not numbers.is_word.any() and pd.Series(numbers.values).nunique() > 2
        is_text = not has_measurements and present.str.fullmatch(_NEARLY_A_NUMBER).mean() < 0.5
        # Such as <50 and >=50, which would be one number.
        is_banded = numbers.is_limit.sum() == len(present)
        if kind == "categorical" or (kind is None and (is_text or is_banded)):
            return _text(column, kind, where, not_missing)
    if numbers.is_word.any():
        row = int(numbers.is_word.argmax())
        raise InputError(
            f"{where} has the text {cells.iloc[row]!r:.40} at {place_of(column.index, row)}, among numbers. "
            "Write it as a plain number, empty the cell, name the text in --missing, "
            "or name the column in --drop or --categorical."
        )
    remarks = [f"{word!r} was read as missing" for word in numbers.gap_words]
    if numbers.is_limit.any():
        kind = kind or "censored"
        place = place_of(column.index, int(numbers.is_limit.argmax()))
        remarks.append(f"a limit such as the one at {place} was read as a value censored there")
    if _has_shares(numbers, cells, where):
        numbers = numbers._replace(values=np.where(numbers.is_percent, numbers.values / 100, numbers.values))
        remarks.append("per cents stand beside plain shares, so they were divided by 100")
    return _numbers(column, Column(numbers.values, kind, None, ", and ".join(remarks)), where)


def holds_dates(column: pd.Series) -> bool:
    """Or times of day."""
    if column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype):
        return True
    if column.dtype.kind in "biufc":
        is_named = column.dtype.kind in "iuf" and last_word(column.name) in ("date", "timestamp")
        return is_named and column.count() > 0 and bool(column.min() > 1e4)
    present = text_of(column).dropna().str.lower()
    return bool(present.str.contains(_DATE).sum() > 0.8 * len(present) and not present.str.fullmatch(_DILUTION).all())


def last_word(name: Any) -> str:
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", str(name)).lower())
    return words[-1] if words else ""


def _dates(column: pd.Series, kind: str | None, where: str) -> Column:
    if kind is None:
        raise Unusable("holds dates or times", "--continuous or --categorical")
    is_known = text_of(column).notna().to_numpy()
    _require_variation(int(is_known.sum()), column.nunique())
    values = np.full(len(column), np.nan)
    values[is_known] = moments_of(column[is_known], np.zeros(is_known.sum(), int), where)
    return _numbers(column, Column(values, kind), where)


def _has_shares(numbers: Numbers, cells: pd.Series, where: str) -> bool:
    """Whether the plain numbers beside per cents are shares of 1, and not per cents that lack their sign."""
    is_plain = ~numbers.is_percent & (np.nan_to_num(numbers.values) != 0)
    if not (numbers.is_percent.any() and is_plain.any()):
        return False
    sizes = np.abs(numbers.values)
    plain, marked = np.median(sizes[is_plain]), np.median(sizes[numbers.is_percent])
    if marked / 4 < plain < 4 * marked and sizes[is_plain].max() > 1:
        return False
    if marked / 4 < 100 * plain < 4 * marked:
        return True
    one, other = (int(which.argmax()) for which in (numbers.is_percent, is_plain))
    raise InputError(
        f"{where} mixes per cents, such as {cells.iloc[one]!r:.20} at {place_of(cells.index, one)}, with plain "
        f"numbers, such as {cells.iloc[other]!r:.20} at {place_of(cells.index, other)}. Write them all in one way."
    )


def with_labels(column: Column, kind: str, where: str) -> Column:
    """Each of its numbers becomes a label."""
    distinct = np.unique(column.values[~np.isnan(column.values)])
    _require_few(len(distinct), where)
    codes = np.where(np.isnan(column.values), np.nan, np.searchsorted(distinct, column.values))
    label = int if (distinct == distinct.round()).all() else float
    return Column(codes, kind, [label(value) for value in distinct], column.remark)


def _in_declared_order(column: pd.Series, kind: str | None, where: str) -> Column:
    column = column.cat.remove_unused_categories()
    levels = len(column.cat.categories)
    _require_variation(column.count(), levels)
    _require_few(levels, where)
    labels = column.cat.categories
    labels = labels.tolist() if labels.dtype.kind in "iuf" else [str(label) for label in labels]
    codes = column.cat.codes.to_numpy(float)
    return Column(np.where(codes < 0, np.nan, codes), "categorical" if levels == 2 else kind or "ordinal", labels)


def _numbers(cells: pd.Series, column: Column, where: str) -> Column:
    if (is_infinite := np.isinf(column.values)).any():
        place = place_of(cells.index, int(is_infinite.argmax()))
        raise InputError(f"{where} has an infinite value at {place}. Replace it, or empty the cell.")
    present = column.values[~np.isnan(column.values)]
    distinct = np.unique(present)
    _require_variation(len(present), len(distinct))
    if column.kind is None and len(distinct) >= _SHORTEST_COUNTER and (distinct == distinct.round()).all():
        is_counter = len(distinct) == len(present) and set(np.diff(present)) in ({1}, {-1})
        word = last_word(cells.name)
        if is_counter or word == "id" or (word in _NUMBERED and len(distinct) == len(present) == np.ptp(distinct) + 1):
            raise Unusable("looks like an identifier", "--continuous or --categorical")
    return with_labels(column, "categorical", where) if column.kind == "categorical" else column


def folded(cells: pd.Series) -> pd.Series:
    """Labels that differ only in how they were typed become equal."""
    plain = cells.str.normalize("NFKC").str.casefold().str.replace(r"\s+", " ", regex=True)
    return plain.str.replace(r"([a-z])\.$", r"\1", regex=True)


def _text(column: pd.Series, kind: str | None, where: str, not_missing: Collection[str]) -> Column:
    written = column.astype("string").str.strip()
    marks = [word for word in written.dropna().unique() if word and word.lower() in MISSING]
    others = text_of(column).dropna().unique().tolist()
    alike = [mark for mark in marks if _is_like_the_labels(mark, others)]
    cells = text_of(column, [*not_missing, *alike])
    remarks = [f"{mark!r} was read as a label like the others. If it is a gap, name it in --missing" for mark in alike]
    remarks += [
        f"{mark!r} was read as missing. If it is a label, name it in --not_missing"
        for mark in marks
        if cells[written == mark].isna().all()
    ]

    is_exact = kind is not None or all(map(_ALLELES.fullmatch, others)) or folded(cells).nunique() == 1
    codes, labels = pd.factorize(cells if is_exact else folded(cells), sort=True)
    present = int(cells.count())
    _require_variation(present, len(labels))
    if kind is None and len(labels) > _most_labels(present):
        flag = "--categorical" + f", with its labels merged into {MAX_LEVELS}" * (len(labels) > MAX_LEVELS)
        raise Unusable(f"is an identifier or free text, with {len(labels):,} different values", flag)
    _require_few(len(labels), where)
    spellings = [cells[codes == code].value_counts().index for code in range(len(labels))]
    if respelled := [own[1] for own in spellings if len(own) > 1]:
        place = place_of(cells.index, int(cells.isin(respelled).argmax()))
        remarks.append(
            f"labels that differ only in case, spaces or a full stop were read as one, as at {place}. "
            "To keep them apart, name it in --categorical"
        )
    return Column(np.where(codes < 0, np.nan, codes), "categorical", [own[0] for own in spellings], ". ".join(remarks))


def _is_like_the_labels(mark: str, labels: list[str]) -> bool:
    """As * is beside ** and ***, NA beside EU and APAC, and Na beside K and Mg."""
    if len(mark) == 1:
        return any(set(label) == {mark} for label in labels)
    is_like = str.isupper if mark == "NA" else str.istitle if mark == "Na" else None
    are_codes = all(label.isalpha() and len(label) <= 5 and label.upper() not in _ANSWERS for label in labels)
    return is_like is not None and are_codes and all(map(is_like, labels)) and max(map(len, labels), default=0) > 1


def _most_labels(present: int) -> int:
    return max(min(FEW_LEVELS, present // 2), min(MAX_LEVELS, present // _ROWS_PER_LABEL))


def _require_variation(present: int, distinct: int) -> None:
    if present < MIN_ROWS:
        raise Unusable(f"has only {present} value(s)", None)
    if distinct == 1:
        raise Unusable("is constant", None)


def _require_few(levels: int, where: str) -> None:
    if levels > MAX_LEVELS:
        raise InputError(f"{where} has {levels:,} categories, and the limit is {MAX_LEVELS}. Merge the rare ones.")
