"""Named sets of beat times and rhythms, with no signal. Training replays real beats to them."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from subnyq.arrays import Doubles, Floats
from subnyq.errors import SubnyqError
from subnyq.io.datasets.dataset import Entry
from subnyq.io.spans import NO_RHYTHM, Span, merge_neighbours, until_next
from subnyq.io.wfdb.annotations import BEAT_CODES, RHYTHM, read_annotations
from subnyq.io.wfdb.header import read_header

_VITALDB_UNLABELLED = ("", "Noise", "Unclassifiable", "AFIB/AFL")
"""AF shares its label with flutter there."""


@dataclass(frozen=True, eq=False)
class BeatTimes:
    """A source with no channel."""

    files: tuple[Path, ...]
    beats_s: Doubles
    symbols: tuple[str, ...]
    changes: Sequence[tuple[float, str]]  # times and rhythm notes
    channels = notes = ()
    start = None

    @property
    def duration_s(self) -> float:
        return float(self.beats_s.max(initial=0))

    def chunks(self, channels: Sequence[int], seconds: float) -> Iterator[list[Floats]]:
        return iter(())

    def annotations(self) -> tuple[Span, ...]:
        spans = until_next(self.changes, self.duration_s)
        return merge_neighbours(span for span in spans if span.label)

    def beats(self) -> Doubles:
        return self.beats_s

    def beat_types(self) -> tuple[str, ...]:
        return self.symbols


def ltafdb(folder: Path) -> Iterator[Entry]:
    for path in sorted(folder.glob("*.atr")):
        yield Entry(path, f"lt{path.stem}", split="train", reader=_read_wfdb)


def vitaldb(folder: Path) -> Iterator[Entry]:
    for path in sorted(folder.glob("Annotation_file_*.csv")):
        yield Entry(path, f"vital{path.stem.split('_')[-1]}", split="train", reader=_read_vitaldb)


def _read_wfdb(path: Path) -> BeatTimes:
    found, rate_hz = read_annotations(path, read_header(path.with_suffix(".hea")).fs)
    beats = [each for each in found if each.symbol in BEAT_CODES]
    return BeatTimes(
        (path,),
        np.array([each.sample for each in beats]) / rate_hz,
        tuple(each.symbol for each in beats),
        [(each.sample / rate_hz, each.note) for each in found if each.symbol == RHYTHM],
    )


def _read_vitaldb(path: Path) -> BeatTimes:
    try:
        rows = sorted(
            (float(row["time_second"]), row["beat_type"], row["rhythm_label"])
            for row in csv.DictReader(path.read_text("utf-8-sig").splitlines())
        )
    except (ValueError, KeyError, TypeError) as error:
        raise SubnyqError(f"{path}: is damaged. Download it again.") from error
    beats = [row for row in rows if row[1]]
    return BeatTimes(
        (path,),
        np.array([time_s for time_s, _, _ in beats]),
        tuple(symbol.replace("U", "Q") for _, symbol, _ in beats),
        [(at, NO_RHYTHM if name in _VITALDB_UNLABELLED else f"({name}") for at, _, name in rows],
    )
