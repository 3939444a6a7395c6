"""Finding the recordings among files and folders."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path

from subnyq.errors import SubnyqError
from subnyq.io.cells import SEPARATORS, open_text
from subnyq.io.files import STAMP
from subnyq.io.folders import listing, sensor_tables
from subnyq.io.headings import split_unit
from subnyq.io.manifest import find_header
from subnyq.io.options import Options
from subnyq.io.readers import SUFFIXES, locate
from subnyq.io.sniffing import NUMBER
from subnyq.io.stream import is_stream
from subnyq.io.text_reader import TEXT_SUFFIXES
from subnyq.io.wfdb_reader import segment_headers

_HEAD_CHARACTERS = 1 << 13
_INDEX_FILES = ("index.csv", "index.html")


def find_recordings(paths: Iterable[str | PathLike[str]]) -> Iterator[Path]:
    """Each recording and stream in `paths` once, with folders expanded in sorted order.

    A folder that is one recording comes as itself. Files that were named and are missing or
    damaged come too, so that reading them can say what is wrong.
    """
    named = [_record(Path(path)) for path in paths]
    if len(named) > 1:  # A shell's wildcard names manifests and old results too.
        named = [path for path in _whole_records(named) if not _is_bookkeeping(path)]
    seen: set[Path] = set()
    for path in named:
        for found in _walk(path, seen) if path.is_dir() else [path]:
            if found.is_dir() or _is_new(found, seen):
                yield found


def _is_new(path: Path, seen: set[Path]) -> bool:
    """Links can lead to one place twice, or round in a circle."""
    before = len(seen)
    seen.add(path.resolve())
    return len(seen) > before


def _record(path: Path) -> Path:
    """A WFDB record's header stands for its signal and annotation files."""
    header = path.with_suffix(".hea") if path.name else path
    if path.suffix.lower() not in SUFFIXES and not is_stream(path) and path.is_file():
        return header if header.is_file() else path
    return locate(path) or path


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if not _is_new(folder, seen) or (folder / STAMP).is_file():
        return
    if folder.name == "meta" and (folder / "device.csv").is_file():  # phyphox describes the phone.
        return
    try:
        entries = listing(folder)
    except SubnyqError:
        yield folder
        return
    folders = {each for each in entries if each.is_dir()}
    files = _whole_records([each for each in entries if each not in folders and _is_signal(each)])
    if _is_one_recording(files):
        yield folder
        files = []
    for entry in sorted([*files, *folders]):
        yield from _walk(entry, seen) if entry in folders else [entry]


def _is_one_recording(files: Sequence[Path]) -> bool:
    if len(files) < 2 or any(each.suffix.lower() not in TEXT_SUFFIXES for each in files):
        return False
    try:
        return len(sensor_tables(files, Options())) > 1
    except SubnyqError:
        return False  # As a batch, the damaged file fails by its own name.


def _whole_records(paths: Sequence[Path]) -> list[Path]:
    segments = {each for path in paths if path.suffix == ".hea" for each in segment_headers(path)}
    return [path for path in paths if path not in segments]


def _is_bookkeeping(path: Path) -> bool:
    return path.name in _INDEX_FILES or _is_manifest(_head(path))


def _is_signal(path: Path) -> bool:
    """Whether a file found in a folder is meant as a recording, be it damaged or not."""
    suffix = path.suffix.lower()
    if suffix not in TEXT_SUFFIXES:
        return suffix in SUFFIXES or is_stream(path)
    if suffix == ".gz" and Path(path.stem).suffix.lower() not in TEXT_SUFFIXES:
        return False
    lines = _head(path)
    if path.name in _INDEX_FILES or _is_manifest(lines):
        return False
    if not lines and path.stat().st_size:
        return True  # It can't be decoded, and reading it will say so.
    if lines and any(split_unit(cell)[1] for cell in re.split(r"[,;\t]", lines[0])[1:]):
        return True  # Its header gives units, whatever went wrong below.
    words = [
        line.translate(str.maketrans(f'{SEPARATORS}"−', " " * 6)).split() for line in lines[-20:]
    ]
    if 2 * sum(any(map(NUMBER.fullmatch, line)) for line in words) > len(words):
        return True
    # Prose and tables of words are no recordings. Any other CSV is one that went wrong.
    return suffix != ".txt" and sum(len(line) > 1 for line in words) < 2


def _is_manifest(lines: list[str]) -> bool:
    return find_header([line for line in lines if "subject" in line.casefold()]) is not None


def _head(path: Path) -> list[str]:
    if path.suffix.lower() in TEXT_SUFFIXES:
        with suppress(SubnyqError), open_text(path) as file:
            return [line for line in file.read(_HEAD_CHARACTERS).split("\n") if line.strip()]
    return []
