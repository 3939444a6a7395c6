"""Manifests: tables of recordings and subjects, as people and spreadsheets save them."""

import glob
import unicodedata
from pathlib import Path, PureWindowsPath

from subnyq.errors import SubnyqError
from subnyq.io.datasets.dataset import DataSet, Entry, Split
from subnyq.io.readers import locate
from subnyq.io.spans import AF, FLUTTER, NON_AF, UNREADABLE
from subnyq.io.text.cells import find_decimal_mark
from subnyq.io.text.sheets import read_number, read_sheet

REQUIRED = "path", "subject"
_COLUMNS = ("path", "subject", "label", "start_s", "end_s", "split", "channel", "rate", "unit")
_NUMBERS = ("start_s", "end_s", "rate")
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
    rows = [(lines[-1], cells) for lines, cells in read_sheet(path, _COLUMNS, REQUIRED).rows]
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


def _entry(cells: dict[str, str], folder: Path, decimal_mark: str) -> Entry:
    for column in REQUIRED:
        if column not in cells:
            raise SubnyqError(f"the {column} is empty. Fill it in, or remove the row.")
    split = cells.get("split", "")
    if split and split.casefold() not in _SPLITS:
        raise SubnyqError(f"the split is {split!r}. Write train or test.")
    start_s, end_s, rate = (read_number(cells, column, decimal_mark) for column in _NUMBERS)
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
