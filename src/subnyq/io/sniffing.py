"""Finding the table in a text file: its title block, header, separator and decimal mark."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path

from subnyq.errors import SubnyqError
from subnyq.io.cells import GROUPED, SEPARATORS, find_decimal_mark, open_text, split_cells
from subnyq.io.clocks import CLOCK
from subnyq.io.headings import is_time, is_unit, split_unit
from subnyq.io.titles import is_title

NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "-", "--")
ONE_COLUMN = "\x1f"  # A separator that no table holds.
_HEADING = re.compile(r"(e[ck]g |lead |channel )*\S+", re.IGNORECASE)
_HEAD_CHARACTERS = 1 << 18
_HEAD_LINES = 250
_PROBE_LINES = 15
_SAMPLE_ROWS = 50


@dataclass(frozen=True)
class Layout:
    """`header` is empty if there is none. `rows` are the first rows, with decimal points."""

    path: Path
    separator: str
    decimal_mark: str
    title: list[str]
    header: list[str]
    first_line: int  # of the rows, from 0
    filled: list[int]  # the columns that hold numbers or times
    rows: list[list[str]]


def sniff(path: Path) -> Layout:
    with open_text(path) as file:
        lines = plain(file.read(_HEAD_CHARACTERS)).split("\n", _HEAD_LINES)
        # The last piece is the rest of the head, or may be cut short.
        if len(lines) > _HEAD_LINES or file.read(1):
            lines.pop()
        probe = [line for line in lines if re.search(r"\d", line)][-_PROBE_LINES:]
        separator = max([*SEPARATORS, " "], key=lambda each: _share_of_values(probe, each))
        if not _share_of_values(probe, separator) or _has_split_numbers(lines, separator):
            separator = ONE_COLUMN
        cut = partial(split_cells, separator=separator)
        filled = _filled(list(map(cut, probe)))
        numbers = (number for number, line in enumerate(lines) if is_row(cut(line), filled))
        found = list(islice(numbers, _SAMPLE_ROWS))
    if not found:
        raise SubnyqError(f"{path}: holds no table of numbers. Give a file with a row a sample.")
    rows = [cut(lines[number]) for number in found]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    rows = [(row + [""] * width)[:width] for row in rows]
    filled = sorted({*filled, *_filled(rows)})
    later = [row for row in map(cut, probe) if is_row(row, filled)]
    mark = _decimal_mark([row[column] for row in rows + later for column in filled], path)
    first = found[0]
    while first and _is_damaged_row(cut(lines[first - 1]), filled):
        first -= 1
    title, header = _split_head(lines[:first], separator, filled[-1] + 1)
    rows = [[cell.replace(",", ".") for cell in row] for row in rows]
    return Layout(path, separator, mark, title, header, first, filled, rows)


def plain(text: str) -> str:
    """Phones write the Unicode minus, and spreadsheets spaces that don't break."""
    return unicodedata.normalize("NFKC", text).replace("−", "-")


def is_row(cells: list[str], filled: list[int]) -> bool:
    if not filled or len(cells) <= filled[-1]:
        return False
    present = [cells[column] for column in filled if cells[column] not in MISSING]
    return bool(present) and all(map(_is_value, present))


def _is_damaged_row(cells: list[str], filled: list[int]) -> bool:
    """Such a row is refused with its line, and must not pass for the header."""
    if len(cells) <= filled[-1] or (is_time(cells[0]) and not _is_value(cells[0])):
        return False
    values = [_is_value(cells[column]) for column in filled]
    return 2 * sum(values) + values[0] > len(values)


def _is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or CLOCK.fullmatch(cell))


def _share_of_values(lines: list[str], separator: str) -> float:
    """The right separator cuts most lines, and leaves the most cells that are values."""
    rows = [split_cells(line, separator) for line in lines if separator in line.strip(" ")]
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
