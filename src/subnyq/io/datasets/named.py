"""Named data sets, split by subject from their publishers' files alone."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from subnyq.errors import SubnyqError
from subnyq.io.datasets import beat_sets, ecg_sets, motion_sets, wisdm
from subnyq.io.datasets.dataset import DataSet, Entry
from subnyq.io.datasets.manifest import read_manifest
from subnyq.io.files import STAMP, is_file


@dataclass(frozen=True)
class NamedSet:
    """Where a data set is published, whom to credit, and how to list a copy of it."""

    address: str
    credit: str
    entries: Callable[[Path], Iterator[Entry]]
    download: str  # an archive, or a folder that lists its files' checksums
    files: str  # a pattern for the files that are kept
    digest: str | None = None  # of those files, by `fetch.folder_digest`
    parent: str = ""  # a folder of its own kind, within the data folder
    may_be_part: bool = False  # any of its records make a copy, so a model's card lists them


def _physionet(
    project: str,
    citation: str,
    entries: Callable[[Path], Iterator[Entry]],
    files: str,
    licence: str = "ODC-By 1.0",
    **more: Any,
) -> NamedSet:
    return NamedSet(
        f"https://physionet.org/content/{project}/1.0.0/",
        f"{citation}. PhysioNet: Goldberger et al., Circulation 101(23), 2000. Licence: {licence}.",
        entries,
        f"https://physionet.org/files/{project}/1.0.0/",
        files,
        **more,
    )


_VITALDB = "https://github.com/vitaldb/arrdb"
_HAPT = "http://archive.ics.uci.edu/ml/machine-learning-databases/00341/HAPT%20Data%20Set.zip"
_UCI_HAR = (
    "https://archive.ics.uci.edu/static/public/240/human+activity+recognition+using+smartphones.zip"
)
_MOTIONSENSE = "https://github.com/mmalekzadeh/motion-sense"

NAMED_SETS = {
    "mitdb": _physionet(
        "mitdb",
        "MIT-BIH Arrhythmia Database: Moody and Mark, IEEE Eng Med Biol 20(3), 2001",
        ecg_sets.mitdb,
        r"\d{3}\.(?:hea|dat|atr)",
    ),
    "cinc2017": _physionet(
        "challenge-2017",
        "PhysioNet/CinC Challenge 2017: Clifford et al., Computing in Cardiology 2017; AliveCor",
        ecg_sets.cinc2017,
        r"REFERENCE-v3\.csv|training2017(?:\.zip|/A\d{5}\.(?:hea|mat))",
    ),
    "aftdb": _physionet(
        "aftdb",
        "AF Termination Challenge: Moody, Computing in Cardiology 2004",
        ecg_sets.aftdb,
        r"(?:learning-set|test-set-a)/\w+\.(?:hea|dat)",
    ),
    "nstdb": _physionet(
        "nstdb",
        "MIT-BIH Noise Stress Test: Moody, Muldrow and Mark, Computers in Cardiology 1984",
        ecg_sets.nstdb,
        r"(?:bw|em|ma)\.(?:hea|dat)",
    ),
    "svdb": _physionet(
        "svdb",
        "MIT-BIH Supraventricular Arrhythmia Database: Greenwald, PhD thesis, Harvard-MIT, 1990",
        ecg_sets.svdb,
        r"\d{3}\.(?:hea|dat|atr)",
        may_be_part=True,
    ),
    "vfdb": _physionet(
        "vfdb",
        "MIT-BIH Malignant Ventricular Ectopy Database: Greenwald, MS thesis, MIT, 1986",
        ecg_sets.vfdb,
        r"\d{3}\.(?:hea|dat|atr)",
        may_be_part=True,
    ),
    "chapman": _physionet(
        "ecg-arrhythmia",
        "Chapman-Shaoxing 12-lead ECG: Zheng et al., Scientific Data 7, 2020",
        ecg_sets.chapman,
        r"WFDBRecords/01/\d+/JS\d+\.(?:hea|mat)",  # the first thousand
        "CC BY 4.0",
        may_be_part=True,
    ),
    "cinc2015": _physionet(
        "challenge-2015",
        "PhysioNet/CinC Challenge 2015: Clifford et al., Computing in Cardiology 2015",
        ecg_sets.cinc2015,
        r"training(?:\.zip|/[abftv]\d{3}[ls]\.(?:hea|mat))",
        may_be_part=True,
    ),
    "ltafdb": _physionet(
        "ltafdb",
        "Long Term AF Database, beat times only: Petrutiu, Sahakian and Swiryn, Europace 9, 2007",
        beat_sets.ltafdb,
        r"\d+\.(?:hea|atr)",
        parent="beat-times",
        may_be_part=True,
    ),
    "vitaldb": NamedSet(
        _VITALDB,
        "The VitalDB Arrhythmia Database, beat times only. Licence: CC BY 4.0.",
        beat_sets.vitaldb,
        f"{_VITALDB}/archive/9646147f5e1870965d9390037b279f7e401b35e1.zip",
        r"Annotation_file_\d+\.csv",
        parent="beat-times",
        may_be_part=True,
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
    "wisdm": NamedSet(
        "https://archive.ics.uci.edu/dataset/507",
        "WISDM, the watch's recordings: Weiss, Yoneda and Hayajneh, IEEE Access 7, 2019. "
        "Licence: CC BY 4.0.",
        wisdm.entries,
        "https://archive.ics.uci.edu/static/public/507/"
        "wisdm+smartphone+and+smartwatch+activity+and+biometrics+dataset.zip",
        r"raw/watch/(?:accel|gyro)/data_\d+_\w+\.txt",
        may_be_part=True,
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


def folder_of(name: str) -> Path:
    return data_folder() / find_named(name).parent / name


def is_folder(name_or_path: str | os.PathLike[str]) -> bool:
    return os.fspath(name_or_path) not in NAMED_SETS and Path(name_or_path).is_dir()


def open_data(name_or_path: str | os.PathLike[str]) -> DataSet:
    """Open a named data set or a manifest."""
    name = os.fspath(name_or_path)
    if name in NAMED_SETS:
        named = NAMED_SETS[name]
        return DataSet(name, named.credit, list_entries(name, folder_of(name)), named.may_be_part)
    if is_file(Path(name, STAMP)) or any(Path(name).glob(f"*/{STAMP}")):
        raise SubnyqError(
            f"{name}: holds results, and no signal. Only `train` with --from can learn from those."
        )
    if not is_file(Path(name)):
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
    if not (folder.is_dir() and (entries := tuple(named.entries(folder)))):
        raise SubnyqError(f"{folder}: the data set {name} is not there.\n{remedy}")
    # Scores on part of a data set would pass for scores on all of it.
    if missing := [entry.path for entry in entries if not entry.path.is_file()]:
        raise SubnyqError(
            f"{folder}: lacks {len(missing)} of the {len(entries)} records of {name}, "
            f"such as {missing[0].relative_to(folder)}.\n{remedy}"
        )
    return entries
