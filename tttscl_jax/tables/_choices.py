"""What the user says of a table's columns, matched to their positions."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from tttscl_jax.io import Names
from tttscl_jax.runtime import InputError
from tttscl_jax.scoring import MAX_LEVELS
from tttscl_jax.tables._kinds import KINDS


@dataclasses.dataclass(frozen=True, kw_only=True)
class Choices:
    """The keywords of `discover` that say how to read a table. It describes each."""

    columns: Sequence[Any] | None = None
    drop: Sequence[Any] = ()
    continuous: Sequence[Any] = ()
    categorical: Sequence[Any] = ()
    ordinal: Sequence[Any] = ()
    counts: Sequence[Any] = ()
    censored: Sequence[Any] = ()
    context: Sequence[Any] = ()
    missing: Any = ()
    not_missing: Any = ()
    keep_outliers: bool = False
    keep_rows: bool = False
    time: Any = None
    subject: Any = None
    weights: Any = None


COLUMN_CHOICES = tuple(field.name for field in dataclasses.fields(Choices))


class Roles(NamedTuple):
    """Each column is its position."""

    chosen: list[int]  # to be variables
    dropped: list[int]  # by name
    kinds: dict[int, str]  # those that were stated
    contexts: list[int]
    special: dict[str, int]  # the time, the subject and the weights, where there are any
    missing: list[list[str]]  # for each column, the codes for a gap
    not_missing: list[list[str]]  # and those that are values

    def as_keywords(self, names: Sequence[Any]) -> dict[str, Any]:
        """As JSON, from which the same table can be read again."""
        texts = [str(name) for name in names]
        stated = {keyword: [texts[j] for j in self.kinds if self.kinds[j] == kind] for keyword, kind in KINDS.items()}
        keywords = {
            "columns": [texts[j] for j in self.chosen],
            "drop": [texts[j] for j in self.dropped],
            "context": [texts[j] for j in self.contexts],
            "missing": {texts[j]: self.missing[j] for j in self.chosen if self.missing[j]},
            "not_missing": {texts[j]: self.not_missing[j] for j in self.chosen if self.not_missing[j]},
            **stated,
        }
        return {key: value for key, value in keywords.items() if value} | {k: texts[j] for k, j in self.special.items()}


def roles_of(frame: pd.DataFrame, choices: Choices, *, is_series: bool) -> Roles:
    names = Names(frame.columns)
    special = {
        role: j
        for role in ("time", "subject", "weights")
        if (name := getattr(choices, role)) is not None and (j := names.find(name, role)) is not None
    }
    if (clock := special.keys() - {"weights"}) and not is_series:
        raise InputError(
            f"{min(clock)} describes a time series, so give lags too: the most steps that an effect takes."
        )
    if "weights" in special and is_series:
        raise InputError("With lags, each row is one step, and cannot stand for several. Leave out weights or lags.")
    dropped = names.find_all(choices.drop, "drop")
    chosen = range(frame.shape[1]) if choices.columns is None else names.find_all(choices.columns, "columns")
    chosen = [j for j in dict.fromkeys(chosen) if j not in (*dropped, *special.values())]
    contexts = names.find_all(choices.context, "context")
    if unused := [j for j in contexts if j not in chosen]:
        raise InputError(f"{names.present[unused[0]]!r} is named in context, but is not among the columns in use.")
    kinds = {j: "categorical" for j in contexts if _is_labels(frame.iloc[:, j])} | _stated_kinds(names, choices)
    codes = (_codes(names, getattr(choices, keyword), keyword) for keyword in ("missing", "not_missing"))
    return Roles(chosen, dropped, kinds, contexts, special, *codes)


def _is_labels(context: pd.Series) -> bool:
    """A site or a batch is a label, even where it is written as a whole number."""
    numbers = pd.to_numeric(context, errors="coerce").dropna()
    return bool((numbers == numbers.round()).all() and context.nunique() <= min(MAX_LEVELS, len(context) // 4))


def _stated_kinds(names: Names, choices: Choices) -> dict[int, str]:
    stated: dict[int, str] = {}
    for keyword in KINDS:
        for j in names.find_all(getattr(choices, keyword), keyword):
            if stated.setdefault(j, keyword) != keyword:
                both = " and ".join(sorted([stated[j], keyword]))
                raise InputError(f"{names.present[j]!r} is named in both {both}. Choose one.")
    return {j: KINDS[keyword] for j, keyword in stated.items()}


def _codes(names: Names, given: Any, keyword: str) -> list[list[str]]:
    """For each column. They come as codes for every column, as `column=code`, or as a mapping from columns."""

    def several(codes: Any) -> list[Any]:
        return list(codes) if pd.api.types.is_list_like(codes) else [codes]

    if isinstance(given, Mapping):
        pairs = [(name, code) for name, codes in given.items() for code in several(codes)]
    else:
        pairs = [str(code).rpartition("=")[::2] for code in several(given)]
    codes: list[list[str]] = [[] for _ in names.present]
    for name, code in pairs:
        for j in range(len(codes)) if name == "" else names.find_all([name], keyword):
            codes[j].append(str(code))
    return codes
