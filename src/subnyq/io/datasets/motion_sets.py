"""The activity data sets, in their publishers' own layouts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from subnyq.arrays import Floats
from subnyq.columns import runs
from subnyq.errors import SubnyqError
from subnyq.io.channels import Channel
from subnyq.io.datasets.dataset import Entry, Split
from subnyq.io.source import ArraySource
from subnyq.io.spans import Span, merge_neighbours

_RATE_HZ = 50.0
_UNITS = {"acc": "g", "body_acc": "g", "gyro": "rad/s"}
# `hapt` and `uci_har` number these from 1. Higher numbers are transitions.
_ACTIVITIES = ("walking", "upstairs", "downstairs", "sitting", "standing", "lying")
_TEST_USERS = {2, 4, 9, 10, 12, 13, 18, 20, 24}
_WINDOW = 128
_WINDOW_FILES = {"acc": "total_acc", "body_acc": "body_acc", "gyro": "body_gyro"}
_MOTIONSENSE_SUBJECTS = range(1, 25)
_MOTIONSENSE_TRIALS = {
    ("dws", "downstairs"): (1, 11, 2),
    ("jog", "jogging"): (16, 9),
    ("sit", "sitting"): (13, 5),
    ("std", "standing"): (14, 6),
    ("ups", "upstairs"): (12, 3, 4),
    ("wlk", "walking"): (15, 7, 8),
}


def hapt(folder: Path) -> Iterator[Entry]:
    labels = _numbers(folder / "RawData" / "labels.txt", 5).astype(int)
    for experiment, user in np.unique(labels[:, :2], axis=0).tolist():
        path = folder / "RawData" / f"acc_exp{experiment:02}_user{user:02}.txt"
        split: Split = "test" if user in _TEST_USERS else "train"
        yield Entry(path, f"user{user:02}", split=split, reader=_Experiment(experiment))


def uci_har(folder: Path) -> Iterator[Entry]:
    for split in ("train", "test"):
        path = folder / split / f"subject_{split}.txt"
        for user in np.unique(_numbers(path, 1).astype(int)).tolist():
            yield Entry(path, f"user{user:02}", split=split, reader=_Windows(user))


def motionsense(folder: Path) -> Iterator[Entry]:
    """The publisher keeps a folder a trial; a copy with a folder a subject holds plain tables."""
    published = folder / "A_DeviceMotion_data"
    is_published = published.is_dir()
    for (code, label), trials in _MOTIONSENSE_TRIALS.items():
        for trial in (f"{code}_{number}" for number in trials):
            for number in sorted(_MOTIONSENSE_SUBJECTS, key=str):
                subject = f"sub_{number}"
                split: Split = "train" if number % 4 else "test"
                if is_published:
                    path = published / trial / f"{subject}.csv"
                    yield Entry(path, subject, label, split=split, reader=_device_motion)
                else:
                    yield Entry(folder / subject / f"{trial}.csv", subject, label, split=split)


@dataclass(frozen=True)
class _Experiment:
    """Reads one experiment of `hapt`, given its accelerometer's file."""

    number: int

    def __call__(self, path: Path) -> ArraySource:
        files = path, path.with_name(path.name.replace("acc", "gyro"))
        acc, gyro = (_numbers(file, 3) for file in files)
        if len(acc) != len(gyro):
            raise damaged(files[len(gyro) < len(acc)])
        labels = _numbers(path.with_name("labels.txt"), 5).astype(int).tolist()
        # Samples are counted from 1, and both ends belong to the activity.
        stretches = [
            (first - 1, last, activity)
            for experiment, _, activity, first, last in labels
            if experiment == self.number
        ]
        return _source(np.hstack([acc, gyro]), ("acc", "gyro"), files, stretches)


@dataclass(frozen=True)
class _Windows:
    """Reads one subject of `uci_har`, given the file that lists each window's subject."""

    user: int

    def __call__(self, path: Path) -> ArraySource:
        users, activities, windows, files = _side(path)
        own = users == self.user
        stretches = [
            (first * _WINDOW, stop * _WINDOW, int(activities[own][first]))
            for first, stop in zip(*runs(activities[own]), strict=True)
        ]
        return _source(windows[own].reshape(-1, len(files)), _WINDOW_FILES, files, stretches)


@lru_cache(maxsize=2)
def _side(path: Path) -> tuple[Floats, Floats, Floats, tuple[Path, ...]]:
    """Subjects share their files, which are parsed once: (windows, samples, channels)."""
    side = path.parent.name
    files = tuple(
        path.parent / "Inertial Signals" / f"{stem}_{axis}_{side}.txt"
        for stem in _WINDOW_FILES.values()
        for axis in "xyz"
    )
    users = _numbers(path, 1)[:, 0]
    activities = _numbers(path.with_name(f"y_{side}.txt"), 1, len(users))[:, 0]
    windows = np.stack([_numbers(file, _WINDOW, len(users)) for file in files], axis=2)
    return users, activities, windows, files


def _device_motion(path: Path) -> ArraySource:
    """iOS reports gravity and the user's acceleration apart; a sensor measures their sum."""
    from pyarrow import csv

    try:
        table = csv.read_csv(path)
        gravity, user, gyro = (
            np.column_stack([table[f"{name}.{axis}"] for axis in "xyz"]).astype(float)
            for name in ("gravity", "userAcceleration", "rotationRate")
        )
    except (OSError, ValueError, KeyError) as error:
        raise damaged(path) from error
    return _source(np.hstack([gravity + user, gyro], dtype=np.float32), ("acc", "gyro"), [path])


def _source(
    samples: Floats,
    sensors: Iterable[str],
    files: Sequence[Path],
    stretches: Iterable[tuple[int, int, int]] = (),
) -> ArraySource:
    """`stretches` are each a first sample, a stop and an activity's number."""
    channels = tuple(
        Channel(f"{sensor}_{axis}", _UNITS[sensor], _RATE_HZ)
        for sensor in sensors
        for axis in "xyz"
    )
    spans = merge_neighbours(
        Span(int(first) / _RATE_HZ, int(stop) / _RATE_HZ, _ACTIVITIES[activity - 1])
        for first, stop, activity in stretches
        if activity <= len(_ACTIVITIES)
    )
    return ArraySource(samples, channels, spans, files=tuple(files))


def _numbers(path: Path, width: int, rows: int = -1) -> Floats:
    """Numbers with blanks between. Arrow parses them several times faster than NumPy."""
    import pyarrow as pa
    from pyarrow import compute

    try:
        words = compute.ascii_split_whitespace(pa.array([path.read_bytes().strip()], pa.string()))
        numbers: Floats = words.values.cast(pa.float32()).to_numpy()
        return numbers.reshape(rows, width)
    except (OSError, ValueError) as error:
        raise damaged(path) from error


def damaged(path: Path) -> SubnyqError:
    return SubnyqError(f"{path}: is missing or damaged. Download it again.")
