"""Opening a recording, whatever its format."""

import math
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path

from subnyq.errors import SubnyqError
from subnyq.io.channels import ChannelChoice
from subnyq.io.conventions.headings import names_given
from subnyq.io.edf.reader import EdfSource
from subnyq.io.files import STAMP, mode_of
from subnyq.io.gravity import with_total_acceleration
from subnyq.io.limits import too_fast
from subnyq.io.modalities import ACCELERATION, ROTATION
from subnyq.io.numpy_reader import NumpySource
from subnyq.io.options import Options
from subnyq.io.recording import Recording
from subnyq.io.source import Source
from subnyq.io.text.folders import open_folder
from subnyq.io.text.reader import TEXT_SUFFIXES, Table, TextSource, stem
from subnyq.io.wfdb.reader import WfdbSource, find_header

_STATING_UNITS: dict[str, Callable[[Path], Source]] = {
    ".hea": WfdbSource,
    ".edf": EdfSource,
    ".bdf": EdfSource,
}
_ARRAY_SUFFIXES = (".npy", ".npz")
SUFFIXES = (*_STATING_UNITS, *_ARRAY_SUFFIXES, *TEXT_SUFFIXES)


def read(
    path: str | PathLike[str],
    *,
    channel: ChannelChoice | None = None,
    rate: float | None = None,
    unit: str | Sequence[str] | None = None,
) -> Recording:
    """Open a file, or a folder with a file a sensor, and check that it is whole.

    `channel` keeps only some channels: a name, a number from 0, or a list. Where columns have no
    names, a list names them. `unit` replaces the file's units. `rate` is for files that state
    none, or no unit of time, and is refused if the file states another.
    """
    file = locate(Path(path))
    if file is None:
        raise SubnyqError(f"{path}: no such recording. Check the path.")
    source, is_named = _open(file, Options(channel, rate, unit))
    if not is_named and names_given(channel):
        channel = None
    name = file.resolve().name if file.is_dir() else stem(file)
    recording = Recording(source, name=name, path=file, channel=channel, unit=unit)
    if file.suffix.lower() not in _STATING_UNITS:
        _check_units(recording)
    for each in recording.channels if rate is None and file.suffix.lower() in TEXT_SUFFIXES else ():
        if each.rate_hz > each.modality.fastest_hz:
            raise too_fast(each.name, each.rate_hz, each.modality.fastest_hz, file)
    rates = [each.rate_hz for each in recording.channels]
    # A rate that was measured from time stamps is never quite the nominal one.
    if rate is not None and not any(math.isclose(rate, each, rel_tol=0.01) for each in rates):
        raise SubnyqError(
            f"{file}: states a rate of {rates[0]:g} Hz, not {rate:g}. "
            "Leave out --rate, or correct the file."
        )
    return recording


def is_stream(path: Path) -> bool:
    """Whether a file holds what a node sent, and so is run but not read."""
    return path.suffix.lower() == ".snq"


def locate(path: Path) -> Path | None:
    """The file that stands for the recording at `path`, or None if there is nothing."""
    try:
        header = None if _holds_recordings(path) else find_header(path)
        return header or (path if mode_of(path) else None)
    except OSError as error:
        raise SubnyqError(f"{path}: {error.strerror}. Check the path.") from error


def _holds_recordings(path: Path) -> bool:
    """Such a folder outranks a WFDB record of its name. A result, which is named so, does not."""
    if not path.is_dir() or (path / STAMP).exists():
        return False
    return any(each.suffix.lower() in SUFFIXES for each in path.iterdir())


def _open(path: Path, options: Options) -> tuple[Source, bool]:
    """The source, and whether it names its own channels."""
    suffix = path.suffix.lower()
    if path.is_dir():
        return with_total_acceleration(open_folder(path, options)), True
    if suffix in _STATING_UNITS:
        return _STATING_UNITS[suffix](path), True
    if suffix in _ARRAY_SUFFIXES:
        return NumpySource(path, options), False
    if suffix in TEXT_SUFFIXES:
        table = Table(path, options, is_alone=True)
        return with_total_acceleration(TextSource([table])), table.is_named
    raise SubnyqError(
        f"{path}: is not a recording that subnyq reads. Give a WFDB record (a .hea file with its "
        "signal files beside it), EDF, BDF, a NumPy array, or text as .csv, .tsv or .txt."
    )


def _check_units(recording: Recording) -> None:
    """Counters and flags may go without a unit, as long as the signals have one."""
    bare = [each for each in recording.channels if not each.unit]
    motion = [each for each in bare if each.modality in (ACCELERATION, ROTATION)]
    if motion or len(bare) == len(recording.channels):
        examples = "g or m/s2, and rad/s or deg/s for a gyroscope" if motion else "mV, uV or g"
        raise SubnyqError(
            f"{recording.origin}: states no unit for {(motion or bare)[0].name}. "
            f"Pass --unit, such as {examples}."
        )
