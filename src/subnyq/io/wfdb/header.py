"""WFDB headers, with the liberties that exporters take in the record line."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from subnyq.io.header_text import decode, unambiguous_date
from subnyq.io.wfdb.errors import explained

NULL = "~"
"""The name of a segment that is a gap, and of the signal file of a layout segment."""

# A record line has a name, the number of signals, the rate and the length, then a time and a date.
_START, _MOST_FIELDS = 4, 6
_NO_DATE = "0/0/0"
_TIME = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?")


def signal_files(path: Path) -> set[str]:
    """The names of the files that a single-segment header points into."""
    return {fields[0] for fields in header_lines(path)[1:]} - {NULL}


def read_header(path: Path) -> Any:
    import wfdb

    remedy = "Open it in a text editor, and correct that part."
    with explained(path, "is not a valid WFDB header", remedy), conforming(path) as readable:
        header = wfdb.read_header(readable)
        if hasattr(header, "signals") and len(header.signals) != header.n_signals:
            raise ValueError(f"{header.n_signals} signals announced, {len(header.signals)} listed")
    return header


def read_start(path: Path, header: Any) -> tuple[datetime | None, tuple[str, ...]]:
    """The clock time, and a note if the record line doesn't give it as the format says."""
    record, *_ = header_lines(path) or [[]]
    fields = [each for each in record[_START:] if each != _NO_DATE]
    if len(fields) <= (header.base_time is not None) + (header.base_date is not None):
        return header.base_datetime, ()
    if start := _unambiguous_start(fields):
        return start, (f"the header's start is not in WFDB's form, and is read as {start}",)
    return None, ("the header's start is left out; write it as HH:MM:SS DD/MM/YYYY",)


@contextmanager
def conforming(path: Path) -> Iterator[Path]:
    """Yield the header, or a stand-in if wfdb would refuse it for fields that place no sample.

    The PhysioNet Challenge of 2020, for one, gives `A0001.mat` as a record's name.
    """
    record, *others = header_lines(path) or [[]]
    name, slash, segments = "".join(record[:1]).partition("/")
    is_record_line = len(record) > 1 and record[1].isdecimal()
    if not is_record_line or (re.fullmatch(r"[-\w]+", name) and len(record) <= _MOST_FIELDS):
        yield path.absolute()
        return
    kept = record[1:] if len(record) <= _MOST_FIELDS else record[1:_START]
    lines = [[f"record{slash}{segments}", *kept], *others]
    with TemporaryDirectory(prefix="subnyq-") as folder:
        stand_in = Path(folder) / path.name
        stand_in.write_text("".join(" ".join(each) + "\n" for each in lines), encoding="utf-8")
        # wfdb looks for signal files only beside the header.
        for file in {Path(each).name for each in signal_files(path)} - {path.name}:
            if (path.parent / file).is_file():
                _link(path.absolute().parent / file, stand_in.parent / file)
        yield stand_in


def _link(file: Path, link: Path) -> None:
    try:
        link.symlink_to(file)
    except OSError:  # Windows keeps links for administrators.
        shutil.copyfile(file, link)


def _unambiguous_start(fields: list[str]) -> datetime | None:
    """A date and a time in either order, or joined as in ISO 8601."""
    parts = re.split(r" |(?<=\d)T(?=\d)", " ".join(fields))
    clocks = [each for each in parts if _TIME.fullmatch(each)]
    days = [day for each in parts if (day := unambiguous_date(each))]
    if len(parts) == 2 and clocks and days:
        hour, _, rest = clocks[0].partition(":")
        with suppress(ValueError):
            return datetime.combine(days[0], time.fromisoformat(f"{hour:0>2}:{rest}"))
    return None


def header_lines(path: Path) -> list[list[str]]:
    """The fields of each line that is no comment; none if it can't be read, or is in JSON."""
    try:
        text = decode(path.read_bytes()).removeprefix("\ufeff")
    except OSError:
        return []
    if text.lstrip().startswith("{"):
        return []
    lines = (line.split() for line in text.splitlines())
    return [fields for fields in lines if fields and not fields[0].startswith("#")]
