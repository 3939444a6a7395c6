"""Opening a recording, whatever its format."""

import math
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path

from subnyq.errors import SubnyqError
from subnyq.io.channels import ChannelChoice
from subnyq.io.recording import Recording
from subnyq.io.source import Source
from subnyq.io.text_reader import read_text
from subnyq.io.wfdb_reader import WfdbSource, find_header

_FORMATS: dict[str, Callable[[Path], Source]] = {".hea": WfdbSource, ".csv": read_text}


def read(
    path: str | PathLike[str],
    *,
    channel: ChannelChoice | None = None,
    rate: float | None = None,
    unit: str | Sequence[str] | None = None,
) -> Recording:
    """Open a recording and check that it is whole. Its samples are read when asked for.

    `channel` keeps only some channels: a name, a number from 0, or a list. `unit` replaces the
    file's units. `rate` is for files that state none, and is refused if the file states another.
    """
    file = locate(Path(path))
    if file is None:
        raise SubnyqError(f"{path}: no such recording. Check the path.")
    if file.is_dir() or file.suffix not in _FORMATS:
        raise SubnyqError(
            f"{path}: is not a recording that subnyq reads. "
            "Give a WFDB record: a .hea file with its signal files beside it."
        )
    source = _FORMATS[file.suffix](file)
    recording = Recording(source, name=file.stem, path=file, channel=channel, unit=unit)
    rates = [each.rate_hz for each in recording.channels]
    if rate is not None and not any(math.isclose(rate, each, rel_tol=1e-6) for each in rates):
        raise SubnyqError(
            f"{file}: states a rate of {rates[0]:g} Hz, not {rate:g}. "
            "Leave out --rate, or correct the file."
        )
    return recording


def locate(path: Path) -> Path | None:
    """The file that stands for the recording at `path`, or None if there is nothing."""
    try:
        return find_header(path) or (path if path.exists() else None)
    except OSError as error:
        raise SubnyqError(f"{path}: {error.strerror}. Check the path.") from error
