"""Named data sets, split by subject from their publishers' files alone."""

import csv
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from subnyq.errors import SubnyqError
from subnyq.io.datasets import motion_sets
from subnyq.io.datasets.dataset import DataSet, Entry
from subnyq.io.datasets.manifest import read_manifest
from subnyq.io.readers import read
from subnyq.io.spans import AF, NON_AF, UNREADABLE

_MITDB_TRAIN = (
    "101 102 104 106 107 108 109 112 114 115 116 118 119 122 124 "
    "203 205 207 208 209 215 217 220 223 230"
)
_MITDB_TEST = (
    "100 103 105 111 113 117 121 123 200 201 202 210 212 213 214 219 221 222 228 231 232 233 234"
)
_CINC_LABELS = {"A": AF, "N": NON_AF, "O": NON_AF, "~": UNREADABLE}
_CINC_REPEATS = {"A01176", "A03123"}
_NOISE_TEST_S = 600


def _mitdb(folder: Path) -> Iterator[Entry]:
    test = _MITDB_TEST.split()
    for record in sorted(_MITDB_TRAIN.split() + test):
        subject = "201" if record == "202" else record  # Two tapes of one person.
        yield Entry(folder / f"{record}.hea", subject, split="test" if record in test else "train")


def _cinc2017(folder: Path) -> Iterator[Entry]:
    reference = folder / "REFERENCE-v3.csv"
    try:
        rows = csv.reader(reference.read_text(encoding="utf-8").splitlines())
        records = [(name, int(name[1:]), _CINC_LABELS[code]) for name, code in rows]
    except (OSError, ValueError, KeyError) as error:
        raise SubnyqError(f"{reference}: is missing or damaged. Download it again.") from error
    for name, number, label in records:
        if name not in _CINC_REPEATS:
            path = folder / "training2017" / f"{name}.hea"
            yield Entry(path, name, label, split="train" if number % 5 else "test")


def _aftdb(folder: Path) -> Iterator[Entry]:
    groups = [("learning-set", letter, 10) for letter in "nst"] + [("test-set-a", "a", 30)]
    for part, letter, count in groups:
        for record in (f"{letter}{number:02}" for number in range(1, count + 1)):
            subject = record.replace("t", "s")  # tNN carries on from sNN.
            yield Entry(folder / part / f"{record}.hea", subject, AF, split="train")


def _nstdb(folder: Path) -> Iterator[Entry]:
    for kind in ("bw", "em", "ma"):
        path = folder / f"{kind}.hea"
        end_s = read(path).duration_s
        yield Entry(path, kind, "noise", 0.0, end_s - _NOISE_TEST_S, "train")
        yield Entry(path, kind, "noise", end_s - _NOISE_TEST_S, end_s, "test")


@dataclass(frozen=True)
class NamedSet:
    """Where a data set is published, whom to credit, and how to list a copy of it."""

    address: str
    credit: str
    entries: Callable[[Path], Iterator[Entry]]
    download: str  # an archive, or a folder that lists its files' checksums
    files: str  # a pattern for the files that are kept
    digest: str | None = None  # of those files, by `fetch.folder_digest`


def _physionet(
    project: str, citation: str, entries: Callable[[Path], Iterator[Entry]], files: str
) -> NamedSet:
    return NamedSet(
        f"https://physionet.org/content/{project}/1.0.0/",
        f"{citation}. PhysioNet: Goldberger et al., Circulation 101(23), 2000. "
        "Licence: ODC-By 1.0.",
        entries,
        f"https://physionet.org/files/{project}/1.0.0/",
        files,
    )


_HAPT = "http://archive.ics.uci.edu/ml/machine-learning-databases/00341/HAPT%20Data%20Set.zip"
_UCI_HAR = (
    "https://archive.ics.uci.edu/static/public/240/human+activity+recognition+using+smartphones.zip"
)
_MOTIONSENSE = "https://github.com/mmalekzadeh/motion-sense"

NAMED_SETS = {
    "mitdb": _physionet(
        "mitdb",
        "MIT-BIH Arrhythmia Database: Moody and Mark, IEEE Eng Med Biol 20(3), 2001",
        _mitdb,
        r"\d{3}\.(?:hea|dat|atr)",
    ),
    "cinc2017": _physionet(
        "challenge-2017",
        "PhysioNet/CinC Challenge 2017: Clifford et al., Computing in Cardiology 2017; AliveCor",
        _cinc2017,
        r"REFERENCE-v3\.csv|training2017(?:\.zip|/A\d{5}\.(?:hea|mat))",
    ),
    "aftdb": _physionet(
        "aftdb",
        "AF Termination Challenge: Moody, Computing in Cardiology 2004",
        _aftdb,
        r"(?:learning-set|test-set-a)/\w+\.(?:hea|dat)",
    ),
    "nstdb": _physionet(
        "nstdb",
        "MIT-BIH Noise Stress Test: Moody, Muldrow and Mark, Computers in Cardiology 1984",
        _nstdb,
        r"(?:bw|em|ma)\.(?:hea|dat)",
    ),
    "hapt": NamedSet(
        _HAPT,
        "Human Activities and Postural Transitions: Reyes-Ortiz et al., Neurocomputing 171, 2016. "
        "Licence: commercial use is forbidden.",
        motion_sets.hapt,
        _HAPT,
        r"RawData/\w+\.txt",
        "5db031ef34652a9c19916548ad732441dcf3c8a4c323931523182a4f31bb06fb",
    ),
    "uci_har": NamedSet(
        _UCI_HAR,
        "UCI HAR: Anguita et al., ESANN 2013. Licence: commercial use is forbidden.",
        motion_sets.uci_har,
        _UCI_HAR,
        r"(?:train|test)/(?:subject|y|Inertial Signals/\w+)_(?:train|test)\.txt",
        "26f917d84ab82c78310ccf3b8e5d17e1e0ea4677a1215885b5850dd46390a277",
    ),
    "motionsense": NamedSet(
        _MOTIONSENSE,
        "MotionSense: Malekzadeh et al., IoTDI 2019. Licence: MIT.",
        motion_sets.motionsense,
        f"{_MOTIONSENSE}/raw/master/data/A_DeviceMotion_data.zip",
        r"A_DeviceMotion_data/\w+/sub_\d+\.csv",
    ),
}


def find_named(name: str) -> NamedSet:
    if name not in NAMED_SETS:
        raise SubnyqError(f"{name}: is no named data set. Give one of {', '.join(NAMED_SETS)}.")
    return NAMED_SETS[name]


def data_folder() -> Path:
    """Where named data sets live: `$SUBNYQ_DATA`, else the user's cache."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("SUBNYQ_DATA") or user_cache_path("subnyq")).expanduser()


def open_data(name_or_path: str | os.PathLike[str]) -> DataSet:
    """Open a named data set or a manifest."""
    name = os.fspath(name_or_path)
    if name in NAMED_SETS:
        return DataSet(name, NAMED_SETS[name].credit, list_entries(name, data_folder() / name))
    if not Path(name).is_file():
        raise SubnyqError(
            f"{name}: is neither a manifest file nor a named data set. "
            f"Give a CSV with the columns path and subject, or one of {', '.join(NAMED_SETS)}."
        )
    return read_manifest(Path(name))


def is_present(name: str) -> bool:
    try:
        return bool(open_data(name).entries)
    except SubnyqError:
        return False


def list_entries(name: str, folder: Path) -> tuple[Entry, ...]:
    """The entries of the copy of a named set in `folder`, which must be whole."""
    named = NAMED_SETS[name]
    remedy = f"Run `subnyq data fetch {name}`, put {named.address} there, or set SUBNYQ_DATA."
    if not folder.is_dir():
        raise SubnyqError(f"{folder}: the data set {name} is not there.\n{remedy}")
    entries = tuple(named.entries(folder))
    # Scores on part of a data set would pass for scores on all of it.
    if missing := [entry.path for entry in entries if not entry.path.is_file()]:
        raise SubnyqError(
            f"{folder}: lacks {len(missing)} of the {len(entries)} records of {name}, "
            f"such as {missing[0].relative_to(folder)}.\n{remedy}"
        )
    return entries
