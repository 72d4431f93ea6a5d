"""Finds the table in a delimited text file: its separator, its header and its decimal mark."""

import csv
import io
import itertools
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from tttscl_jax.runtime._errors import InputError

_SEPARATORS = "\t;|, "  # in order of preference, since commas and spaces also occur inside cells
_HEAD_LINES = 500
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_COMMA_DECIMAL = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


class _Record(NamedTuple):
    cells: list[str]
    end: int  # the number of the line on which it ends


def escape(name: str) -> str:
    """Keeps a spreadsheet from running a name as a formula."""
    return f"'{name}" if _FORMULA.match(name) else name


def unescape(name: str) -> str:
    return name[1:] if name.startswith("'") and _FORMULA.match(name) else name


def read_delimited(path: Path, *, as_text: bool = False, decimal: str | None = None) -> pd.DataFrame:
    """The cells under the header, indexed by line number. Empty rows and empty unnamed columns are dropped."""
    text = _read_text(path)
    head = [line + "\n" for line in text.split("\n", _HEAD_LINES)[:_HEAD_LINES]]
    separator = max(_SEPARATORS, key=lambda s: _regularity(_records(head, s)))
    records = _records(head, separator)
    if not records:
        raise InputError(f"{path} is empty. It needs a row of column names, then the data.")
    header, body = _split_header(records)
    names = [unescape(cell) for cell in header.cells]
    width = max(len(record.cells) for record in [header, *body])
    if body and all(len(r.cells) == len(names) + 1 and r.cells[-1] for r in body):
        names = ["", *names]  # R leaves the row labels' column out of the header
    options: dict[str, Any] = {"dtype": str, "keep_default_na": False, "na_values": [""]}
    if not as_text:
        options = {"decimal": decimal or _decimal_mark(path, body, separator), "low_memory": False}
    try:
        frame = pd.read_csv(
            io.StringIO("".join(text.split("\n", header.end)[header.end :])),
            sep=r"\s+" if separator == " " else separator,
            names=range(width),
            skip_blank_lines=False,
            skipinitialspace=True,
            **options,
        )
    except pd.errors.ParserError as error:
        cause = str(error).strip().rpartition(": ")[2]
        raise InputError(f"{path}: counting from below the header, {cause}. Repair that line.") from error
    frame.index = pd.RangeIndex(header.end + 1, header.end + 1 + len(frame), name="line")
    frame.columns = pd.Index(names + [""] * (width - len(names)))
    return frame.loc[frame.notna().any(axis=1), (frame.columns != "") | frame.notna().any().to_numpy()]


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def _records(lines: list[str], separator: str) -> list[_Record]:
    if separator == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        records = [_Record([cell.strip() for cell in row], reader.line_num) for row in reader]
    except csv.Error:  # a cell too long to be one, so this is not the separator
        return []
    return [record for record in records if any(record.cells)]


def _regularity(records: list[_Record]) -> tuple[int, int]:
    """The right separator gives the most rows the same several cells, and then leaves the most numbers whole."""
    alike = max(Counter(len(record.cells) for record in records if len(record.cells) > 1).values(), default=0)
    if 2 * alike < len(records):
        return 0, 1  # one column, which still beats a separator that could not be parsed at all
    return alike, sum(all(is_number(cell) for cell in record.cells[1:] if cell) for record in records)


def _split_header(records: list[_Record]) -> tuple[_Record, list[_Record]]:
    """Skips titles and comments, whose cells do not line up with the table's."""
    filled = [sum(map(bool, record.cells)) for record in records]
    usual = Counter(reversed(filled)).most_common(1)[0][0]

    def is_title(k: int) -> bool:
        cells, below = records[k].cells, records[k + 1].cells
        if all(is_number(cell) for cell in below[1:] if cell) and len(below) > 1 and any(below[1:]):
            return False  # the numbers start on the next line
        return filled[k] < usual or len(cells) > len(below) or cells[0].startswith("#")

    first = sum(1 for _ in itertools.takewhile(is_title, range(len(records) - 1)))
    return records[first], records[first + 1 :]


def _decimal_mark(path: Path, body: list[_Record], separator: str) -> str:
    """Refuses to guess where a mark might be grouping thousands."""
    cells = [(cell, record.end) for record in body for cell in record.cells if is_number(cell)]
    commas = [(cell, line) for cell, line in cells if _COMMA_DECIMAL.fullmatch(cell)]
    points = [(cell, line) for cell, line in cells if "." in cell]
    marked = commas or (points if separator == ";" else [])
    if marked and all(_GROUPED.fullmatch(cell) for cell, _ in marked):
        raise InputError(
            f"{path}, line {marked[0][1]}: the mark in {marked[0][0]!r} may be decimal or may group thousands. "
            "Name the decimal mark with --decimal, or save the file without thousands separators."
        )
    return "," if commas else "."
