"""Finding the table in a text file: its title block, header, separator and decimal mark."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, islice, zip_longest
from pathlib import Path
from typing import TextIO

import numpy as np

from subnyq.arrays import Doubles
from subnyq.errors import SubnyqError
from subnyq.io.conventions.clocks import CLOCK
from subnyq.io.conventions.headings import is_time, is_unit, split_unit
from subnyq.io.conventions.titles import is_title
from subnyq.io.conventions.vendors import preamble_lines
from subnyq.io.text.cells import (
    GROUPED,
    SEPARATORS,
    find_decimal_mark,
    is_comment,
    open_text,
    signed,
    split_cells,
)
from subnyq.io.units import is_known_unit

NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "-", "--")
ONE_COLUMN = "\x1f"  # A separator that no table holds.
_HEADING = re.compile(r"(e[ck]g |lead |channel )*\S+", re.IGNORECASE)
_HEAD_CHARACTERS = 1 << 18
_HEAD_LINES = 250
_PROBE_LINES = 15
_SAMPLE_ROWS = 200
_FURTHEST_HEADS = 32
_COURSE_ROWS = 10_000
_LONGEST_ROW = 1 << 16  # The csv module takes no longer cells.


@dataclass(frozen=True)
class Dialect:
    """`header` is empty if there is none. `rows` are the first rows, with decimal points."""

    path: Path
    separator: str
    decimal_mark: str
    title: list[str]
    header: list[str]
    first_line: int  # of the rows, from 0
    filled: list[int]  # the columns that hold numbers or times
    rows: list[list[str]]
    lines: list[str] = field(repr=False)  # enough of the rows to show a column's course

    def cells(self, column: int) -> list[str]:
        return [row[column].strip() for row in self._long_rows]

    def numbers(self, column: int) -> Doubles:
        """The cells as numbers, NaN where they are none."""
        return np.array([_number(row[column]) for row in self._long_rows])

    @cached_property
    def _long_rows(self) -> list[list[str]]:
        mark = None if self.separator == " " else self.separator
        rows = (
            split_cells(line, self.separator) if '"' in line else line.split(mark)
            for line in self.lines
        )
        return [row for row in rows if len(row) >= len(self.rows[0])]


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def sniff(path: Path) -> Dialect:
    with open_text(path) as file:
        lines = _read_head(file)
        top = preamble_lines("\n".join(lines[:_PROBE_LINES]))
        preamble = lines[:top]
        # Rows of empty cells show nothing, and any number of them may come first.
        shown = list(islice((n for n in range(top, len(lines)) if _shows(lines[n])), _HEAD_LINES))
        probe = [lines[n] for n in shown if re.search(r"\d", lines[n])][-_PROBE_LINES:]
        separator = max([*SEPARATORS, " "], key=lambda each: _share_of_values(probe, each))
        if not _share_of_values(probe, separator) or _has_split_numbers(
            [lines[n] for n in shown], separator
        ):
            separator = ONE_COLUMN

        def cut(line: str) -> list[str]:
            return signed(split_cells(line, separator))

        filled = _filled(list(map(cut, probe)))
        found = list(islice((n for n in shown if is_row(cut(lines[n]), filled)), _SAMPLE_ROWS))
        if not found:
            raise SubnyqError(
                f"{path}: holds no table of numbers. Give a file with a row a sample."
            )
        rows = [cut(lines[number]) for number in found]
        width = Counter(map(len, rows)).most_common(1)[0][0]
        rows = [(row + [""] * width)[:width] for row in rows]
        filled = sorted({*filled, *_filled(rows)})
        first = _first_row(lines, top, found[0], separator, filled)
        title, header = _split_head(lines[top:first], separator, filled[-1] + 1)

        later = [row for row in map(cut, probe) if is_row(row, filled)]
        blank = {n: name for n, name in enumerate(header[:width]) if name and _is_blank(rows, n)}
        for ahead in _look_ahead(file, lines[found[0] :], blank, later):
            later += [row for row in map(cut, ahead) if len(row) == width and is_row(row, filled)]
        filled = sorted({*filled, *(column for column in _filled(later) if column in blank)})

    damaged = [cut(lines[number]) for number in shown if first <= number < found[0]]
    rows = [row for row in damaged if len(row) == width] + rows
    cells = [row[column] for row in rows + later for column in filled if column < len(row)]
    mark = _decimal_mark(cells, path)
    rows = [[cell.replace(",", ".") for cell in row] for row in rows]
    course = [line for line in lines[first : first + _COURSE_ROWS] if len(line) < _LONGEST_ROW]
    return Dialect(path, separator, mark, [*preamble, *title], header, first, filled, rows, course)


def _read_head(file: TextIO) -> list[str]:
    """The next lines, up to some that show a number if there are any soon."""
    text = ""
    for _ in range(_FURTHEST_HEADS):
        more = file.read(_HEAD_CHARACTERS) + file.readline(_HEAD_CHARACTERS)
        text += more
        if not more or re.search(r"\d", more[-_HEAD_CHARACTERS // 2 :]):
            break
    return plain(text).split("\n") if text else []


def _look_ahead(
    file: TextIO, lines: list[str], blank: dict[int, str], seen: list[list[str]]
) -> Iterator[list[str]]:
    """Some lines of each further head, until the rows `seen` fill the `blank` columns.

    A sensor may start at any time. Other columns may be for remarks, and are soon given up.
    """
    for heads in count():
        missing = [heading for column, heading in blank.items() if _is_blank(seen, column)]
        if heads >= _FURTHEST_HEADS:
            missing = list(filter(_has_unit, missing))
        if not lines or not missing:
            return
        yield lines[:: len(lines) // 50 | 1] + lines[-_PROBE_LINES:]
        lines = _read_head(file)


def _shows(line: str) -> bool:
    return bool(re.search(r"\w", re.sub(r"(?i)\b(n/?a|nan|null|none)\b", "", line)))


def _is_blank(rows: list[list[str]], column: int) -> bool:
    return all(column >= len(row) or row[column] in MISSING for row in rows)


def _has_unit(heading: str) -> bool:
    return is_known_unit(split_unit(heading)[1])


def _first_row(lines: list[str], top: int, first: int, separator: str, filled: list[int]) -> int:
    """Rows that are empty or damaged may stand between the head and the first whole row."""

    def cut(number: int) -> list[str]:
        return signed(split_cells(lines[number], separator))

    start = first
    above = [number for number in range(top, first) if _shows(lines[number])]
    while above:
        cells = cut(above[-1])
        headed = len(above) > 1 and any(is_time(each) or _has_unit(each) for each in cut(above[-2]))
        if not _is_damaged_row(lines[above[-1]], cells, filled, headed):
            break
        start = above.pop()
    # Under a title, a spreadsheet's padding is no sample. Under a header, it is.
    if above and not _split_head(lines[top:start], separator, filled[-1] + 1)[1]:
        return start
    return above[-1] + 1 if above else top


def plain(text: str) -> str:
    """Phones write the Unicode minus, and spreadsheets spaces that don't break."""
    return unicodedata.normalize("NFKC", text).replace("−", "-")


def is_row(cells: list[str], filled: list[int]) -> bool:
    if not filled or len(cells) <= filled[-1]:
        return False
    present = [cells[column] for column in filled if cells[column] not in MISSING]
    return bool(present) and all(map(_is_value, present))


def _is_damaged_row(line: str, cells: list[str], filled: list[int], headed: bool) -> bool:
    """Such a row is refused with its line, and must not pass for the header."""
    if len(cells) <= filled[-1] or (is_time(cells[0]) and not _is_value(cells[0])):
        return False
    values = [_is_value(cells[column]) for column in filled]
    if 2 * sum(values) + values[0] > len(values):
        return True
    if _is_row_of_units(cells) or is_comment(cells) or any(map(_has_unit, cells)):
        return False
    # A number with a slip in it, or anything else between a header and its rows.
    others = [cells[column] for column, value in zip(filled, values, strict=True) if not value]
    garbled = any(values) and all(re.fullmatch(r"#.*|\W*\w?[\d\W]+\w?[\d\W]*", c) for c in others)
    return garbled or (headed and 2 * sum(values) + 1 >= len(values) and not is_title(line, cells))


def _is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or CLOCK.fullmatch(cell))


def _share_of_values(lines: list[str], separator: str) -> float:
    """The right separator cuts most lines, and leaves the most cells that are values."""
    rows = [signed(split_cells(line, separator)) for line in lines if separator in line.strip(" ")]
    cells = [cell for row in rows for cell in row if cell not in MISSING]
    return sum(map(_is_value, cells)) / len(cells) if cells and 2 * len(rows) > len(lines) else 0


def _has_split_numbers(lines: list[str], separator: str) -> bool:
    """Whether `-535,361` is one number. It is, if the head or the digits say so."""
    lines = [line.strip() for line in lines if line.strip()]
    numbers = list(filter(NUMBER.fullmatch, lines))
    if separator != "," or 2 * len(numbers) < len(lines[-50:]):
        return False
    above = lines[: lines.index(numbers[0])]
    if _split_head(above, ",", 2)[1]:
        return False
    padded = any(re.search(r"^-0,|,0\d", number) for number in numbers)
    return padded or bool(above)


def _filled(rows: list[list[str]]) -> list[int]:
    return [
        column
        for column, cells in enumerate(zip_longest(*rows, fillvalue=""))
        if 2 * sum(map(_is_value, cells)) > sum(cell not in MISSING for cell in cells)
    ]


def _decimal_mark(cells: list[str], path: Path) -> str:
    numbers = [cell for cell in cells if NUMBER.fullmatch(cell)]
    grouped = [each for each in numbers if "," in each and GROUPED.fullmatch(each)]
    # Grouping would leave the small numbers bare, and fixed decimals leave none so.
    if find_decimal_mark(numbers) == "," or len(grouped) == len(numbers):
        return ","
    if grouped:
        raise SubnyqError(
            f"{path}: {grouped[0]} can be read two ways. "
            "Save the numbers with a decimal point and no thousands separator."
        )
    return "."


def _is_row_of_units(cells: list[str]) -> bool:
    return 2 * sum(map(is_unit, cells)) > sum(cell not in MISSING for cell in cells)


def _split_head(lines: list[str], separator: str, width: int) -> tuple[list[str], list[str]]:
    """The title block and the header, which takes in a row of units under it."""
    lines = [line for line in lines if re.search(r"\w", line)]

    def headings(line: str) -> list[str]:
        line = line.lstrip("#% ")
        if separator == " ":
            return re.findall(r"[^\s\"]+(?: *[(\[].*?[)\]])?", line)
        return split_cells(line, separator)

    if len(lines) > 1 and _is_row_of_units(headings(lines[-1])):
        names, units = headings(lines[-2]), headings(lines[-1])
        if len(names) >= width and not is_title(lines[-2], names):
            bare = (re.sub(r"[][()]", "", unit) for unit in units)
            pairs = zip_longest(names, bare, fillvalue="")
            return lines[:-2], [
                name if split_unit(name)[1] or unit in MISSING else f"{name} ({unit})"
                for name, unit in pairs
            ]
    # Comments may stand between the header and the rows.
    for position in reversed(range(len(lines))):
        cells = headings(lines[position])
        # Several bare words over one column are a title, and may be somebody's name.
        prose = len(cells) == 1 and not (_HEADING.fullmatch(cells[0]) or split_unit(cells[0])[1])
        # A spreadsheet pads its title rows to the table's width.
        wide = len(cells) >= width and 2 * sum(map(bool, cells[:width])) >= width
        if wide and not prose and not is_title(lines[position], cells):
            return lines[:position] + lines[position + 1 :], cells
        if not lines[position].startswith("#"):
            break
    return lines, []
