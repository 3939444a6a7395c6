"""Small tables with named columns, as people type them and spreadsheets save them."""

import csv
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from subnyq.errors import SubnyqError
from subnyq.io.text.cells import GROUPED, SEPARATORS, is_comment, open_text, split_cells

_SYNONYMS = {"start": "start_s", "end": "end_s", "rate_hz": "rate", "units": "unit"}


class Header(NamedTuple):
    line: int
    separator: str
    columns: list[str]


class Row(NamedTuple):
    lines: range  # counted from 1
    cells: dict[str, str]  # the filled ones


class Sheet(NamedTuple):
    lines: list[str]
    header: Header
    rows: list[Row]


def read_sheet(path: Path, columns: Sequence[str], required: Sequence[str]) -> Sheet:
    """Other columns are the user's own."""
    with open_text(path) as file:
        lines = file.readlines()
        if not (header := find_header(lines, required)):
            raise SubnyqError(
                f"{path}: no line names the columns {' and '.join(required)}. "
                f"Start it with a header, which may have {', '.join(columns)}."
            )
        _check_header(header.columns, columns, f"{path}, line {header.line}")
        return Sheet(lines, header, list(_rows(path, lines, header)))


def find_header(lines: list[str], required: Collection[str]) -> Header | None:
    """Return the first line that names all the required columns."""
    for number, line in enumerate(lines, start=1):
        for separator in SEPARATORS:
            columns = _columns(split_cells(line, separator))
            if all(name in columns for name in required):
                return Header(number, separator, columns)
    return None


def read_number(cells: Mapping[str, str], column: str, decimal_mark: str) -> float | None:
    if (text := cells.get(column)) is None:
        return None
    if (grouped := GROUPED.fullmatch(text)) and grouped[1] != decimal_mark:
        raise SubnyqError(
            f"{column} is {text!r}, which can be read two ways. "
            f"Write {text.replace(grouped[1], '')} or {text.replace(grouped[1], decimal_mark)}."
        )
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise SubnyqError(f"{column} is {text!r}. Write a plain number, 0 or more.")
    return number


def _rows(path: Path, lines: list[str], header: Header) -> Iterator[Row]:
    line, separator, columns = header
    reader = csv.reader([*lines[line:], ""], delimiter=separator, skipinitialspace=True)
    for row in reader:
        first, line = line + 1, header.line + reader.line_num
        swallowed = (each for each in lines[first:line] if each.count(separator) > 1)
        if row and (line > len(lines) or any(re.search(r"\d", each) for each in swallowed)):
            raise SubnyqError(
                f"{path}, line {first}: a quote is not closed. Close it, or remove it."
            )
        cells = [cell.strip() for cell in row]
        if not any(cells) or is_comment(cells) or _columns(cells) == columns:
            continue
        if any(cells[len(columns) :]):
            raise SubnyqError(
                f"{path}, line {line}: has more cells than the header. "
                f"Put quotes around a value that holds {separator!r}."
            )
        filled = {name: cell for name, cell in zip(columns, cells, strict=False) if cell}
        yield Row(range(first, line + 1), filled)


def _columns(cells: list[str]) -> list[str]:
    """`Start (s)` is `start_s`."""
    names = (re.sub(r"[\W_]+", "_", cell.casefold()).strip("_") for cell in cells)
    return [_SYNONYMS.get(name, name) for name in names]


def _check_header(header: list[str], columns: Sequence[str], origin: str) -> None:
    """A misspelt column would be ignored unnoticed."""
    absent = [column for column in columns if column not in header]
    for name in header:
        if name in columns and header.count(name) > 1:
            raise SubnyqError(f"{origin}: has two columns named {name}. Remove one.")
        if name not in columns and (meant := get_close_matches(name, absent, 1, 0.8)):
            raise SubnyqError(
                f"{origin}: the column {name!r} looks like {meant[0]}. "
                "Rename it to that, or to something unlike it."
            )
