"""`corrections.csv`: a reviewer's decisions. It is their file, so all else in it stays."""

import csv
import io
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from subnyq.errors import SubnyqError, naming
from subnyq.io.files import atomic_file, mode_of
from subnyq.io.spans import EVENT_KINDS, TITLES, UNREADABLE
from subnyq.io.text.cells import find_decimal_mark
from subnyq.io.text.sheets import Header, Sheet, read_number, read_sheet
from subnyq.results.cells import LineFeeds, as_text

CORRECTIONS = "corrections.csv"
COLUMNS = "start_s", "end_s", "label", "kind"

ACCEPTED, REJECTED = "accepted", "rejected"
_TITLES = {title.casefold(): kind for kind, title in TITLES.items()}
_JUDGEMENTS = {"accept": ACCEPTED, "reject": REJECTED, UNREADABLE: REJECTED}


@dataclass(frozen=True)
class Correction:
    start_s: float
    end_s: float
    label: str  # with a kind: accepted, rejected, or the kind that it is
    kind: str = ""
    lines: range = field(default=range(0), compare=False)

    def overlaps(self, start_s: float, end_s: float) -> bool:
        return self.start_s < end_s and start_s < self.end_s

    def fault(self, cause: str) -> SubnyqError:
        line = f", line {self.lines[-1]}" if self.lines else ""
        return SubnyqError(f"{CORRECTIONS}{line}: {cause}. Correct the row, or remove it.")

    @classmethod
    def of(
        cls, cells: Mapping[str, str], labels: Sequence[str], decimal_mark: str = "."
    ) -> Correction:
        """`labels` are those that a stretch may be given."""
        if absent := [column for column in COLUMNS[:3] if column not in cells]:
            raise SubnyqError(f"{absent[0]} is empty. Fill it in, or remove the row.")
        if ":" in cells["start_s"] + cells["end_s"]:
            raise SubnyqError("a time has a colon. Write seconds from the study's start.")
        start_s, end_s = (read_number(cells, name, decimal_mark) or 0 for name in COLUMNS[:2])
        if end_s <= start_s:
            raise SubnyqError(f"end_s, {end_s:g}, is not after start_s, {start_s:g}. Correct one.")
        label, kind = cells["label"], cells.get("kind", "")
        label, kind = (
            _TITLES.get(each.casefold(), each) if each not in labels else each
            for each in (label, kind)
        )
        if not kind and label.casefold() in EVENT_KINDS and label not in labels:
            kind = label
        if kind:
            kind, labels = _one_of(EVENT_KINDS, kind, "kind"), (ACCEPTED, REJECTED, *EVENT_KINDS)
            label = _JUDGEMENTS.get(label.casefold(), label)
        return cls(round(start_s, 6), round(end_s, 6), _one_of(labels, label, "label"), kind)


def read_corrections(folder: Path, labels: Sequence[str]) -> list[Correction]:
    """Return the rows in their order, in which each overrides those before."""
    return _parse(folder / CORRECTIONS, _read(folder / CORRECTIONS), labels)


def check_within(corrections: Sequence[Correction], duration_s: float) -> None:
    for each in corrections:
        if each.start_s >= duration_s:
            raise each.fault(f"starts at {each.start_s:g} s, but the study lasts {duration_s:g} s")


def change_corrections(
    folder: Path, old: Sequence[Correction], new: Sequence[Correction], labels: Sequence[str]
) -> None:
    """Take out the last row that equals each old one, and add the new as the others are written.

    The caller holds the `result_lock`.
    """
    sheet, gone = _read(path := folder / CORRECTIONS), set[int]()
    rows = _parse(path, sheet, labels)[::-1]
    for each in old:
        if each in rows:
            gone.update(rows.pop(rows.index(each)).lines)
    lines = [each.rstrip("\n") + "\n" for each in sheet.lines]
    line, separator, columns = sheet.header
    if "kind" not in columns and any(each.kind for each in new):
        lines[line - 1], columns = f"{lines[line - 1][:-1]}{separator}kind\n", [*columns, "kind"]
    text, mark = io.StringIO(), _decimal_mark(sheet)
    text.writelines(each for at, each in enumerate(lines, 1) if at not in gone)
    for each in new:
        times = (_seconds(time_s).replace(".", mark) for time_s in (each.start_s, each.end_s))
        cells = dict(zip(COLUMNS, (*times, as_text(each.label), each.kind), strict=True))
        row = [cells.get(name, "") for name in columns]
        csv.writer(LineFeeds(text), delimiter=separator).writerow(row)
    _write(path, text.getvalue())


def _read(path: Path) -> Sheet:
    if mode_of(path) and path.read_bytes().strip(b"\xef\xbb\xbf\xff\xfe\0\r\n "):
        return read_sheet(path, COLUMNS, COLUMNS[:3])
    return Sheet([",".join(COLUMNS) + "\n"], Header(1, ",", list(COLUMNS)), [])


def _parse(path: Path, sheet: Sheet, labels: Sequence[str]) -> list[Correction]:
    corrections, mark = [], _decimal_mark(sheet)
    for lines, cells in sheet.rows:
        with naming(f"{path}, line {lines[-1]}"):
            corrections.append(replace(Correction.of(cells, labels, mark), lines=lines))
    return corrections


def _write(path: Path, text: str) -> None:
    # Without the mark, Excel would take UTF-8 for the system's own encoding.
    encoding = "utf-8" if text.isascii() else "utf-8-sig"
    with atomic_file(path) as scratch, scratch.open("w", encoding=encoding, newline="") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


def _decimal_mark(sheet: Sheet) -> str:
    return find_decimal_mark(row.cells.get(name, "") for row in sheet.rows for name in COLUMNS[:2])


def _seconds(time_s: float) -> str:
    """Three decimals could be read as a group of thousands."""
    return re.sub(r"\.\d{3}$", r"\g<0>0", f"{time_s:.6f}".rstrip("0").rstrip("."))


def _one_of(names: Sequence[str], text: str, column: str) -> str:
    for plain in (as_text, lambda name: re.sub(r"[\W_]", "", name.casefold()) or name):
        if len(found := [name for name in names if plain(name) == plain(text)]) == 1:
            return found[0]
    raise SubnyqError(f"the {column} is {text!r}. Write one of {', '.join(names)}.")
