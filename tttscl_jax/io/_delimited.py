"""Finds the table in delimited text: its separator, its header and its decimal mark."""

import csv
import dataclasses
import io
import itertools
import lzma
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from fsspec.implementations.local import LocalFileSystem

from tttscl_jax.checks import listed
from tttscl_jax.io._cells import MISSING, SYMBOL, without_grouping, without_spaces
from tttscl_jax.runtime import InputError, Validated, setting

# In order of preference, since commas and spaces also occur inside cells.
_SEPARATORS = {"tab": "\t", ";": ";", "|": "|", ",": ",", "space": " "}
_HEAD_LINES, _HEAD_COLUMNS = 500, 30
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_COMMA_DECIMAL = re.compile(r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Layout(Validated):
    """The answers, for a file that leaves doubt."""

    separator: str = setting("auto", "What splits the cells.", choices=("auto", *_SEPARATORS))
    decimal: str = setting("auto", "The decimal mark.", choices=("auto", ".", ","))
    header_line: int = setting(
        -1, "The line of the names: 0 if there are none, or -1 to find it.", low=-1, high=_HEAD_LINES
    )
    sheet: str = setting("", "The sheet to read, in a workbook that has several.")
    encoding: str = setting("utf-8-sig", "The text's encoding, such as cp1252 or utf-16.")


class _Record(NamedTuple):
    cells: list[str]
    end: int  # the number of the line on which it ends


def escape(name: str) -> str:
    """Keeps a spreadsheet from running a name as a formula."""
    return f"'{name}" if _FORMULA.match(name) else name


def unescape(name: str) -> str:
    return name[1:] if name.startswith("'") and _FORMULA.match(name) else name


def csv_text(frame: pd.DataFrame, names: Iterable[Any], **options: Any) -> str:
    """Python's writer leaves a carriage return unquoted, so one among the `names` gets every name quoted."""
    has_return = any("\r" in str(name) for name in names)
    return frame.to_csv(quoting=csv.QUOTE_NONNUMERIC if has_return else csv.QUOTE_MINIMAL, **options)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def read_text(path: Path, encoding: str = "utf-8-sig") -> str:
    try:
        with LocalFileSystem().open(str(path.absolute()), "rt", compression="infer", encoding=encoding) as file:
            return file.read()
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} is not {encoding.upper().removesuffix('-SIG')} text. Save it as UTF-8 or, if it is the data, "
            "name its encoding, as in --encoding=cp1252 or --encoding=utf-16."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from error
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot unpack {path}: {error}. Fetch or compress it again.") from error


def read_delimited(path: Path, layout: Layout | None = None, **options: Any) -> pd.DataFrame:
    layout = layout or Layout()
    return parse_delimited(read_text(path, layout.encoding), path, layout, **options)


def parse_delimited(
    text: str,
    path: Path,
    layout: Layout,
    *,
    as_text: bool = False,
    keep_empty_rows: bool = False,
    known_column: str = "",
) -> pd.DataFrame:
    """The cells under the header, indexed by line number. Empty unnamed columns are dropped."""
    head = [line + "\n" for line in text.split("\n", _HEAD_LINES)[:_HEAD_LINES]]
    separator = _SEPARATORS.get(layout.separator) or _separator(head, known_column)
    records = [record for record in _records(head, separator) if record.end >= layout.header_line]
    if not records:
        raise InputError(f"{path} is empty. It needs a row of column names, then the data.")
    if layout.header_line == 0:
        header, body = _Record([f"x{j}" for j in range(len(records[0].cells))], 0), records
    else:
        first = 0 if layout.header_line > 0 else _header_position(records, known_column)
        header, body = records[first], records[first + 1 :]
    names = _names(path, header, body, separator)
    width = max([len(names), *(len(record.cells) for record in body)])
    options: dict[str, Any] = {"dtype": str, "na_values": [""]}
    decimal = None
    if not as_text:
        decimal = _decimal_mark(path, body, separator) if layout.decimal == "auto" else layout.decimal
        options = {
            "decimal": decimal or ".",
            "low_memory": False,
            "na_values": [*MISSING, *map(str.upper, MISSING), "NaN"],
        }
    rows = "".join(text.split("\n", header.end)[header.end :])
    if header.end and not keep_empty_rows and len(names) > 1:  # files that were joined repeat their header
        rows = re.sub(rf"(?m)^\ufeff?{re.escape(head[header.end - 1].rstrip())}[ \t]*$", "", rows)

    def cells(**options: Any) -> pd.DataFrame:
        return pd.read_csv(
            io.StringIO(rows),
            sep=r"\s+" if separator == " " else separator,
            names=range(width),
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=False,
            **options,
        )

    try:
        frame = cells(**options)
    except pd.errors.ParserError as error:
        cause = str(error).strip().rpartition(": ")[2]
        raise InputError(f"{path}: counting from below the header, {cause}. Repair that line.") from error
    is_filled = frame.notna().to_numpy()
    # Among words, NA or * may be one of them. That is for the column's reader to say.
    worded = [j for j in frame.select_dtypes(exclude=["number", "bool"]) if frame[j].hasnans and not as_text]
    if worded:
        frame[worded] = cells(dtype=str, na_values=[""])[worded]
    frame.index = pd.RangeIndex(header.end + 1, header.end + 1 + len(frame), name="line")
    if text.count("\n", 0, -1) >= header.end + len(frame):  # some cell spans lines
        _refuse_swallowed_rows(path, frame, separator, header.end)
    else:
        frame.attrs["short_lines"] = _short_lines(text, frame.iloc[:, : len(names)], separator)
    if decimal:
        # One word, symbol or thousands mark leaves a whole column as text.
        for j in frame.select_dtypes(exclude=["number", "bool"]):
            frame[j] = _with_decimal_points(frame[j].astype("string").str.strip(), decimal)
    frame.columns = pd.Index(names + [""] * (width - len(names)))
    return frame.loc[is_filled.any(1) | keep_empty_rows, (frame.columns != "") | is_filled.any(0)]


def short_row_warnings(frame: pd.DataFrame) -> list[str]:
    lines = [str(line) for line in frame.attrs.get("short_lines", ()) if line in frame.index]
    advice = "The last columns were read as missing there. If it is another cell that is missing, write it as NA."
    return [f"Line(s) {listed(lines)} have fewer cells than the header. {advice}"] if lines else []


def _names(path: Path, header: _Record, body: list[_Record], separator: str) -> list[str]:
    names = [unescape(cell) for cell in header.cells]
    widths = {len(record.cells) for record in body}
    # NumPy writes its header as a comment.
    if names[0] == "#" and widths == {len(names) - 1}:
        return names[1:]
    if re.match("# (?!of )", names[0]) and body and all(map(is_number, body[0].cells)):
        names[0] = names[0][2:]
    if widths == {len(names) + 1} and any(record.cells[-1] for record in body):
        return ["", *names]  # R leaves the row labels' column out of the header
    if separator == " " and body and max(widths) < len(names):
        raise InputError(
            f"{path}, line {header.end}: the header has {len(names)} names, but the rows have {max(widths)} cells. "
            "Put quotes round any name that has a space, or save the file with commas."
        )
    return names


def _short_lines(text: str, frame: pd.DataFrame, separator: str) -> tuple[int, ...]:
    """Only a row that ends in a gap can be one."""
    suspects = frame.index[frame.iloc[:, -1].isna() & frame.notna().any(axis=1)][:_HEAD_LINES]
    lines = text.split("\n", suspects[-1]) if len(suspects) else []
    records = {line: _records([lines[line - 1]], separator) for line in suspects.tolist()}
    return tuple(line for line, found in records.items() if found and len(found[0].cells) < frame.shape[1])


def _refuse_swallowed_rows(path: Path, frame: pd.DataFrame, separator: str, header_end: int) -> None:
    """A quotation mark that opens a cell takes in every row up to the next one. Real text has no such rows."""
    cells = frame.select_dtypes(exclude=["number", "bool"]).astype("string")
    breaks = cells.apply(lambda column: column.str.count("\n")).fillna(0).to_numpy(int)
    for row, j in np.argwhere(breaks):
        pieces = [piece.strip() for line in cells.iat[row, j].split("\n") for piece in line.split(separator)]
        if len(pieces) >= breaks[row, j] * frame.shape[1] and 3 * sum(map(is_number, pieces)) > len(pieces):
            line = header_end + 1 + row + breaks[:row].sum()
            raise InputError(
                f"{path}, line {line}: a quotation mark opens a cell that runs on to line {line + breaks[row, j]}, "
                "and swallows the rows between. Remove the mark, or double it inside quotes."
            )


def _with_decimal_points(cells: pd.Series, decimal: str) -> pd.Series:
    cells = without_grouping(without_spaces(cells), "," if decimal == "." else ".")
    if decimal == ".":
        return cells
    return cells.mask(
        cells.str.fullmatch(rf"[^\w.,]*{_COMMA_DECIMAL.pattern}[^\w.,]*", na=False), cells.str.replace(",", ".")
    )


def _separator(lines: list[str], known_column: str) -> str:
    if known_column and any(line.strip('" \n').lower() == known_column for line in lines):
        return "\t"  # it is the only column, so spaces and commas belong to its cells
    return max(_SEPARATORS.values(), key=lambda separator: _regularity(_records(lines, separator)))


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
    if 2 * alike < len(records) or alike < (1 if len(records) < 2 else 2):
        return 0, int(bool(records))  # one column, which still beats a separator that could not be parsed at all
    cells = [cell for record in records for cell in record.cells[:_HEAD_COLUMNS]]
    return alike, 10 * sum(map(is_number, cells)) // len(cells)


def _header_position(records: list[_Record], known_column: str) -> int:
    """Skips titles and comments, whose cells do not line up with the table's."""
    for k, record in enumerate(records):
        if known_column and known_column in map(str.lower, record.cells):
            return k
    filled = [sum(map(bool, record.cells)) for record in records]
    usual = Counter(reversed(filled)).most_common(1)[0][0]

    def is_title(k: int) -> bool:
        cells, below = records[k].cells, records[k + 1].cells
        if all(is_number(cell) for cell in below[1:] if cell) and any(below[1:]):
            return False  # the numbers start on the next line
        if filled[k] >= usual - 1 and _looks_like_data(below, records[k + 2 :]):
            return False
        return (
            filled[k] < usual or filled[k] == 1 < filled[k + 1] or len(cells) > len(below) or cells[0].startswith("#")
        )

    return sum(1 for _ in itertools.takewhile(is_title, range(len(records) - 1)))


def _looks_like_data(cells: list[str], later: list[_Record]) -> bool:
    """Names are not numbers, and do not come again in their own column."""
    return any(
        cell and (is_number(cell) or any(r.cells[j : j + 1] == [cell] for r in later))
        for j, cell in enumerate(cells)
        if j
    )


def _decimal_mark(path: Path, body: list[_Record], separator: str) -> str | None:
    """Refuses to guess where a mark might be grouping thousands. None if no number has a mark."""
    texts = without_spaces(pd.Series([cell for record in body for cell in record.cells], dtype="string"))
    lines = [record.end for record in body for _ in record.cells]

    def numbers_with(mark: str) -> Iterator[tuple[str, int]]:
        for cell, line in zip(texts.tolist(), lines, strict=True):
            if mark in cell and is_number(bare := re.sub(f"{SYMBOL}|^[<>(]|[)]$", "", cell)):
                yield bare, line

    commas = [(cell, line) for cell, line in numbers_with(",") if _COMMA_DECIMAL.fullmatch(cell)]
    if all(_GROUPED.fullmatch(c) for c, _ in commas) and not all(_GROUPED.fullmatch(c) for c, _ in numbers_with(".")):
        return "."  # the points are surely decimal, so any commas group thousands
    points = list(numbers_with("."))
    marked = commas or (points if separator == ";" else [])
    if marked and all(_GROUPED.fullmatch(cell) for cell, _ in marked):
        raise InputError(
            f"{path}, line {marked[0][1]}: the mark in {marked[0][0]!r} may be decimal or may group thousands. "
            "Name the decimal mark with --decimal, or save the file without thousands separators."
        )
    if (
        commas
        and (grouped := [point for point in points if _GROUPED.fullmatch(point[0])])
        and len(grouped) == len(points)
    ):
        raise InputError(
            f"{path}, line {grouped[0][1]}: beside decimal commas, the point in {grouped[0][0]!r} may group thousands. "
            "Save the file without thousands separators."
        )
    return "," if len(commas) > len(points) else "." if points else None
