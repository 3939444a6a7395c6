"""Finding the recordings among files and folders, and saying why the rest are skipped."""

import os
import stat
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from subnyq.errors import SubnyqError
from subnyq.io import triage
from subnyq.io.files import OWN_PREFIX, STAMP
from subnyq.io.options import Options
from subnyq.io.readers import SUFFIXES, is_stream, locate
from subnyq.io.text.folders import sensor_tables
from subnyq.io.text.reader import TEXT_SUFFIXES
from subnyq.io.wfdb.reader import segment_headers


class Skipped(NamedTuple):
    """A file that is no recording and no part of one, or a folder that is not searched."""

    path: Path
    reason: str


_Seen = dict[str, Path]
"""The first path that led to each file or folder."""


def find_recordings(paths: Iterable[str | PathLike[str]]) -> Iterator[Path]:
    """Each recording and stream in `paths` once, with folders expanded in sorted order.

    A folder that is one recording comes as itself. Files that were named and are missing or
    damaged come too, so that reading them can say what is wrong.
    """
    return (found for found in survey(paths) if isinstance(found, Path))


def survey(paths: Iterable[str | PathLike[str]]) -> Iterator[Path | Skipped]:
    """What `find_recordings` finds, and all that it skips."""
    given = dict.fromkeys(map(Path, paths))
    named = list(dict.fromkeys(_record(path, given) for path in given))
    is_wildcard = len(given) > 1  # A shell's wildcard names manifests and old results too.
    seen: _Seen = {}
    for path in _whole_records(named):
        if is_wildcard and (reason := triage.why_bookkeeping(path)):
            yield Skipped(path, reason)
        elif stat.S_ISDIR(_mode(path)):
            yield from _walk(path, seen)
        else:
            yield from _once(path, seen)


def _record(path: Path, given: Container[Path]) -> Path:
    """A WFDB record's header stands for its bare name, and its signal and annotation files."""
    with suppress(OSError, SubnyqError):  # Reading it will say what is wrong.
        if path.suffix.lower() not in SUFFIXES and not is_stream(path) and path.is_file():
            header = path.with_suffix(".hea")
            return header if header.is_file() else path
        found = locate(path) or path
        return path if found in given else found  # `a` beside `a.hea` may be a folder.
    return path


def _once(path: Path, seen: _Seen) -> Iterator[Path | Skipped]:
    """Links can lead to one place twice, or round in a circle."""
    first = seen.setdefault(os.path.realpath(path), path)
    if first is path:
        yield path
    elif first != path:
        yield Skipped(path, f"is the same as {first}")


def _walk(folder: Path, seen: _Seen) -> Iterator[Path | Skipped]:
    for found in _once(folder, seen):
        yield from _search(folder, seen) if found is folder else [found]


def _search(folder: Path, seen: _Seen) -> Iterator[Path | Skipped]:
    try:
        names = sorted(os.listdir(folder))  # noqa: PTH208 (names sort faster than paths)
    except OSError:
        yield folder  # It may hold recordings, so it fails by name.
        return
    modes = {
        (path := folder / name): _mode(path) for name in names if not name.startswith(OWN_PREFIX)
    }
    if STAMP in names:
        yield Skipped(folder, triage.RESULT)
        written = triage.result_files(folder, [p for p in modes if stat.S_ISREG(modes[p])])
        modes = {path: mode for path, mode in modes.items() if path not in written}
    reasons = {path: triage.why_skipped(path, mode) for path, mode in modes.items()}
    signals = [path for path in modes if not reasons[path] and not stat.S_ISDIR(modes[path])]
    if all(modes[path] for path in signals) and _is_one_recording(signals):
        yield folder
        parts = {path.name for path in modes if _describes_sensors(path, reasons[path])}
    else:
        parts = {name for path in signals if path.suffix == ".hea" for name in _parts(path)}
    for path, reason in reasons.items():
        if path.name in parts:
            continue
        if reason:
            yield Skipped(path, reason)
        else:
            yield from (_walk if stat.S_ISDIR(modes[path]) else _once)(path, seen)


def _mode(path: Path) -> int:
    """The kind of file that `path` leads to, or 0 if it can't be reached."""
    try:
        return path.stat().st_mode
    except OSError:
        return 0


def _is_one_recording(files: Sequence[Path]) -> bool:
    if len(files) < 2 or any(each.suffix.lower() not in TEXT_SUFFIXES for each in files):
        return False
    try:
        return len(sensor_tables(files, Options())) > 1
    except SubnyqError:
        return False  # As a batch, the damaged file fails by its own name.


def _describes_sensors(path: Path, reason: str | None) -> bool:
    """Whether an entry of a folder that is one recording is part of it, like an app's settings."""
    is_table = path.suffix.lower() in TEXT_SUFFIXES and reason in (None, triage.WORDS)
    return reason == triage.PHONE or (is_table and path.is_file())


def _parts(header: Path) -> list[str]:
    """The names of a WFDB record's other files: annotations, and signals or segments."""
    try:
        lines = os.fsdecode(header.read_bytes()).splitlines()
    except OSError, UnicodeError:
        lines = []
    record, *names = [words[0] for line in lines if (words := line.partition("#")[0].split())] or [
        ""
    ]
    own = [header.stem + suffix for suffix in (".atr", ".dat")]
    return own + ([f"{name}.hea" for name in names] if "/" in record else names)


def _whole_records(paths: Sequence[Path]) -> list[Path]:
    segments = {each for path in paths if path.suffix == ".hea" for each in segment_headers(path)}
    return [path for path in paths if path not in segments]
