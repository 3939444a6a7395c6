"""The named ECG sets, listed from their publishers' files.

From `svdb` on, any part of a set may be used, since a record's number decides its side.
"""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from subnyq.columns import runs
from subnyq.errors import SubnyqError
from subnyq.io.datasets.dataset import Alarm, Entry, Split
from subnyq.io.readers import read
from subnyq.io.spans import (
    AF,
    BRADYCARDIA,
    FLUTTER,
    NON_AF,
    PAUSE,
    TACHYCARDIA,
    UNREADABLE,
    VENTRICULAR,
)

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
_VFDB_TEST = {"419", "423", "428", "602", "611"}
_CHAPMAN_LABELS = {"164889003": AF, "164890007": FLUTTER}  # by SNOMED CT code
_EARLY_BEAT_REACH_S = 5
_ALARM_S = 300  # when the monitor sounded, in an uncut record
_ALARM_KINDS = {
    "Asystole": PAUSE,
    "Bradycardia": BRADYCARDIA,
    "Tachycardia": TACHYCARDIA,
    "Ventricular_Tachycardia": VENTRICULAR,
    "Ventricular_Flutter_Fib": VENTRICULAR,
}


def mitdb(folder: Path) -> Iterator[Entry]:
    test = _MITDB_TEST.split()
    for record in sorted(_MITDB_TRAIN.split() + test):
        subject = "201" if record == "202" else record  # Two tapes of one person.
        yield Entry(folder / f"{record}.hea", subject, split="test" if record in test else "train")


def cinc2017(folder: Path) -> Iterator[Entry]:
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


def aftdb(folder: Path) -> Iterator[Entry]:
    groups = [("learning-set", letter, 10) for letter in "nst"] + [("test-set-a", "a", 30)]
    for part, letter, count in groups:
        for record in (f"{letter}{number:02}" for number in range(1, count + 1)):
            subject = record.replace("t", "s")  # tNN carries on from sNN.
            yield Entry(folder / part / f"{record}.hea", subject, AF, split="train")


def nstdb(folder: Path) -> Iterator[Entry]:
    for kind in ("bw", "em", "ma"):
        path = folder / f"{kind}.hea"
        end_s = read(path).duration_s
        yield Entry(path, kind, "noise", 0.0, end_s - _NOISE_TEST_S, "train")
        yield Entry(path, kind, "noise", end_s - _NOISE_TEST_S, end_s, "test")


def svdb(folder: Path) -> Iterator[Entry]:
    """Some records hold unmarked AF, so only seconds between early atrial beats are labelled."""
    for path in sorted(folder.glob("*.hea")):
        recording = read(path)
        early_s = recording.beats()[np.array(recording.beat_types(), str) == "S"]
        middles_s = np.arange(int(recording.duration_s)) + 0.5
        edges = np.searchsorted(early_s, middles_s + _EARLY_BEAT_REACH_S * np.c_[-1:2])
        is_between = (np.diff(edges, axis=0) > 0).all(axis=0)
        for start, stop in np.transpose(runs(is_between)).tolist():
            if is_between[start]:
                yield Entry(path, f"sv{path.stem}", NON_AF, start, stop, _side(path))


def vfdb(folder: Path) -> Iterator[Entry]:
    for path in sorted(folder.glob("*.hea")):
        yield Entry(path, f"vf{path.stem}", split="test" if path.stem in _VFDB_TEST else "train")


def chapman(folder: Path) -> Iterator[Entry]:
    for path in sorted(folder.rglob("JS*.hea")):
        codes = _from_header(path, r"#\s*Dx:\s*(\S+)")[1].split(",")
        label = next((_CHAPMAN_LABELS[code] for code in codes if code in _CHAPMAN_LABELS), NON_AF)
        yield Entry(path, path.stem, label, split=_side(path))


def cinc2015(folder: Path) -> Iterator[Entry]:
    for path in sorted(folder.rglob("*.hea")):
        found = _from_header(path, rf"#\s*({'|'.join(_ALARM_KINDS)})\s+#\s*(True|False) alarm")
        alarm = Alarm(_ALARM_KINDS[found[1]], found[2] == "True", _ALARM_S)
        yield Entry(path, path.stem, split=_side(path), alarm=alarm)


def _side(path: Path) -> Split:
    return "test" if int(re.sub(r"\D", "", path.stem) or 0) % 4 == 1 else "train"


def _from_header(path: Path, pattern: str) -> re.Match[str]:
    if not (found := re.search(pattern, path.read_text("latin-1"))):
        raise SubnyqError(f"{path}: lacks the comment that labels it. Download it again.")
    return found
