"""Manifests: tables of recordings and subjects, as people and spreadsheets save them."""

import csv
import glob
import math
import re
import unicodedata
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path, PureWindowsPath

from subnyq.errors import SubnyqError
from subnyq.io.datasets.dataset import DataSet, Entry, Split
from subnyq.io.readers import locate
from subnyq.io.spans import AF, FLUTTER, NON_AF, UNREADABLE
from subnyq.io.text.cells import (
    GROUPED,
    SEPARATORS,
    find_decimal_mark,
    is_comment,
    open_text,
    split_cells,
)

_COLUMNS = ("path", "subject", "label", "start_s", "end_s", "split", "channel", "rate", "unit")
_NUMBERS = ("start_s", "end_s", "rate")
_SYNONYMS = {"start": "start_s", "end": "end_s", "rate_hz": "rate", "units": "unit"}
_SPLITS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "test": "test",
    "testing": "test",
}


def read_manifest(path: Path) -> DataSet:
    """Read and check every row. Paths are relative to the manifest's folder."""
    # Spellings that differ only in letter case or Unicode form are one subject, or one label.
    subjects: dict[str, str] = {}
    labels = {label.casefold(): label for label in (AF, FLUTTER, NON_AF, UNREADABLE)}
    sides: dict[str, tuple[Split, int]] = {}
    entries = []
    rows = list(_rows(path))
    decimal_mark = find_decimal_mark(cells.get(each, "") for _, cells in rows for each in _NUMBERS)
    for line, cells in rows:
        for column, spellings in (("subject", subjects), ("label", labels)):
            if text := cells.get(column):
                cells[column] = spellings.setdefault(
                    unicodedata.normalize("NFKC", text).casefold(), text
                )
        try:
            entry = _entry(cells, path.parent, decimal_mark)
        except SubnyqError as error:
            raise SubnyqError(f"{path}, line {line}: {error}") from None
        if entry.split:
            side, first_line = sides.setdefault(entry.subject, (entry.split, line))
            if side != entry.split:
                raise SubnyqError(
                    f"{path}, line {line}: subject {entry.subject!r} is in {entry.split} here and "
                    f"in {side} on line {first_line}. Keep each subject on one side of the split."
                )
        entries.append(entry)
    if not entries:
        raise SubnyqError(f"{path}: lists no recordings. Add a row for each under the header.")
    return DataSet(path.stem, None, tuple(entries))


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number and its filled cells by column."""
    with open_text(path) as file:
        lines = file.readlines()
        if not (found := find_header(lines)):
            raise SubnyqError(
                f"{path}: no line names the columns path and subject. "
                f"Start the manifest with a header; it may have {', '.join(_COLUMNS)}."
            )
        header_line, separator, header = found
        _check_header(header, f"{path}, line {header_line}")
        reader = csv.reader(lines[header_line:], delimiter=separator, skipinitialspace=True)
        for row in reader:
            line = header_line + reader.line_num
            cells = [cell.strip() for cell in row]
            if not any(cells) or is_comment(cells) or _columns(cells) == header:
                continue
            if any(cells[len(header) :]):
                raise SubnyqError(
                    f"{path}, line {line}: has more cells than the header. "
                    f"Put quotes around a value that holds {separator!r}."
                )
            yield line, {name: cell for name, cell in zip(header, cells, strict=False) if cell}


def find_header(lines: list[str]) -> tuple[int, str, list[str]] | None:
    """The number, separator and columns of the first line that names both required columns."""
    for number, line in enumerate(lines, start=1):
        for separator in SEPARATORS:
            header = _columns(split_cells(line, separator))
            if "path" in header and "subject" in header:
                return number, separator, header
    return None


def _columns(cells: list[str]) -> list[str]:
    """`Start (s)` is `start_s`."""
    names = (re.sub(r"[\W_]+", "_", cell.casefold()).strip("_") for cell in cells)
    return [_SYNONYMS.get(name, name) for name in names]


def _check_header(header: list[str], origin: str) -> None:
    """Other columns are the user's own, but a misspelt `split` would be ignored unnoticed."""
    absent = [column for column in _COLUMNS if column not in header]
    for name in header:
        if name in _COLUMNS and header.count(name) > 1:
            raise SubnyqError(f"{origin}: has two columns named {name}. Remove one.")
        if name not in _COLUMNS and (meant := get_close_matches(name, absent, 1, 0.8)):
            raise SubnyqError(
                f"{origin}: the column {name!r} looks like {meant[0]}. "
                "Rename it to that, or to something unlike it."
            )


def _entry(cells: dict[str, str], folder: Path, decimal_mark: str) -> Entry:
    for column in ("path", "subject"):
        if column not in cells:
            raise SubnyqError(f"the {column} is empty. Fill it in, or remove the row.")
    split = cells.get("split", "")
    if split and split.casefold() not in _SPLITS:
        raise SubnyqError(f"the split is {split!r}. Write train or test.")
    start_s, end_s, rate = (_number(cells, column, decimal_mark) for column in _NUMBERS)
    if end_s is not None and end_s <= (start_s or 0):
        raise SubnyqError(f"end_s, {end_s:g}, is not after start_s, {start_s or 0:g}. Correct one.")
    return Entry(
        path=_recording(cells["path"], folder),
        subject=cells["subject"],
        label=cells.get("label"),
        start_s=start_s,
        end_s=end_s,
        split=_SPLITS.get(split.casefold()),
        channel=cells.get("channel"),
        rate=rate,
        unit=cells.get("unit"),
    )


def _number(cells: dict[str, str], column: str, decimal_mark: str) -> float | None:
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


def _recording(text: str, folder: Path) -> Path:
    windows = PureWindowsPath(text)
    candidates = [folder / text, folder / windows.as_posix()]
    if windows.drive:
        # Written on another machine: look for the longest tail of the path beside the manifest.
        candidates += [folder.joinpath(*windows.parts[n:]) for n in range(1, len(windows.parts))]
    for candidate in candidates:
        if found := locate(candidate) or locate(_in_any_case(candidate)):
            return found
    raise SubnyqError(
        f"there is no recording {text!r}. Give a full path, or one from the manifest's folder."
    )


def _in_any_case(path: Path) -> Path:
    """Windows and macOS let a manifest spell a path in other letter case than the disk does."""
    pattern = "".join(
        f"[{each.lower()}{each.upper()}]" if each.isalpha() else glob.escape(each)
        for each in str(path.relative_to(path.anchor))
    )
    matches = list(Path(path.anchor).glob(pattern))
    return matches[0] if len(matches) == 1 else path
