"""The watch's recordings of WISDM: the publisher's raw files, or a copy with a record a trial."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from subnyq.arrays import Doubles
from subnyq.io.channels import Channel
from subnyq.io.datasets.dataset import Entry, Split
from subnyq.io.datasets.motion_sets import damaged
from subnyq.io.source import ArraySource
from subnyq.io.units import GRAVITY

RATE_HZ = 20.0
LONGEST_STEP_S = 1
"""A trial whose stamps jump further, or go back, is left out."""

_NAMES = """walking jogging stairs sitting standing typing teeth soup chips pasta drinking sandwich
kicking catch dribbling writing clapping folding"""
ACTIVITIES = dict(zip("ABCDEFGHIJKLMOPQRS", _NAMES.split(), strict=True))
CHANNELS = tuple(
    Channel(f"{sensor}_{axis}", unit, RATE_HZ)
    for sensor, unit in (("acc", "g"), ("gyro", "rad/s"))
    for axis in "xyz"
)


def entries(folder: Path) -> Iterator[Entry]:
    for path in sorted(folder.glob("raw/watch/accel/data_*_accel_watch.txt")):
        for code in _trials(path):
            yield _entry(path, path.stem.split("_")[1], ACTIVITIES[code], _Trial(code))
    for number in sorted({path.name[:4] for path in folder.glob("[0-9][0-9][0-9][0-9]_*.hea")}):
        for label in ACTIVITIES.values():
            if (path := folder / f"{number}_{label}.hea").exists():
                yield _entry(path, number, label)


def _entry(path: Path, number: str, label: str, reader: _Trial | None = None) -> Entry:
    split: Split = "test" if int(number) % 4 == 1 else "train"
    return Entry(path, f"w{number}", label, split=split, reader=reader)


@dataclass(frozen=True)
class _Trial:
    """Reads one activity, given the subject's accelerometer file."""

    code: str

    def __call__(self, path: Path) -> ArraySource:
        sensors = _trials(path)[self.code]
        start_s, end_s = _shared_time(sensors)
        times_s = np.arange(start_s, end_s, 1 / RATE_HZ)
        columns = [np.interp(times_s, own[0], axis) for own in sensors for axis in own[1:]]
        samples = np.column_stack(columns) / np.repeat([GRAVITY, 1], 3)
        return ArraySource(samples.astype(np.float32), CHANNELS, files=_files(path))


def _files(path: Path) -> tuple[Path, Path]:
    return path, path.parents[1] / "gyro" / path.name.replace("accel", "gyro")


def _shared_time(sensors: list[Doubles]) -> tuple[float, float]:
    return max(own[0, 0] for own in sensors), min(own[0, -1] for own in sensors)


@lru_cache(maxsize=1)
def _trials(path: Path) -> dict[str, list[Doubles]]:
    """Return each sound trial's two sensors, as rows of seconds, x, y and z."""
    tables, trials = list(map(_table, _files(path))), dict[str, list[Doubles]]()
    for code in ACTIVITIES:
        sensors = [values[:, codes == code] for codes, values in tables]
        steps_s = [np.diff(own[0]) for own in sensors]
        if all(len(own) and 0 <= own.min() <= own.max() <= LONGEST_STEP_S for own in steps_s):
            start_s, end_s = _shared_time(sensors)
            trials |= {code: sensors} if end_s - start_s > LONGEST_STEP_S else {}
    return trials


def _table(path: Path) -> tuple[np.ndarray, Doubles]:
    """A row is a subject, an activity's letter, nanoseconds, three axes and a semicolon."""
    import pyarrow as pa
    from pyarrow import csv

    options = csv.ReadOptions(column_names=["subject", "code", "time", "x", "y", "z"])
    try:
        table = csv.read_csv(pa.py_buffer(path.read_bytes().replace(b";", b"")), options)
        values = np.array([table[name].to_numpy() for name in ("time", "x", "y", "z")], float)
    except (OSError, ValueError) as error:
        raise damaged(path) from error
    if not set(table["code"].unique().to_pylist()) <= set(ACTIVITIES):
        raise damaged(path)
    values[0] /= 1e9
    return table["code"].to_numpy(), values
