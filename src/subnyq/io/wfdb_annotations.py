"""Rhythms, beats and comments in WFDB annotation files."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from subnyq.arrays import Doubles
from subnyq.io.spans import RHYTHM_LABELS, Span, merge_neighbours, rhythm_label, until_next
from subnyq.io.wfdb_errors import explained

_RHYTHMS = {label: note for note, label in RHYTHM_LABELS.items()}
# A rhythm lasts until the next note, so an episode that nothing follows needs one to end it.
_NO_EPISODE = "(other"
_BEAT_SYMBOLS = list("NLRBAaJSVrFejnE/fQ?")
_NORMAL_BEAT, _COMMENT, _RHYTHM, _SKIP, _TEXT = 1, 22, 28, 59, 63


def read_rhythms(path: Path, frame_hz: float, duration_s: float) -> tuple[Span, ...]:
    """Each rhythm note holds until the next. Time before the first has no label."""
    times, _, notes = _read(path, frame_hz)
    changes = [
        (float(time), rhythm_label(note))
        for time, note in zip(times, notes, strict=True)
        if note and note.startswith("(")
    ]
    return merge_neighbours(until_next(changes, duration_s))


def read_beats(path: Path, frame_hz: float) -> Doubles:
    times, symbols, _ = _read(path, frame_hz)
    return times[np.isin(symbols, _BEAT_SYMBOLS)]


def write_annotations(
    path: Path,
    rate_hz: float,
    total_samples: int,
    episodes: Sequence[Span],
    notes: Iterable[tuple[float, str]],
    beats: Iterable[float],
) -> None:
    """Encoded here because wfdb's writer takes longer than a whole run on a short recording."""

    def sample(time_s: float) -> int:
        return max(0, min(round(time_s * rate_hz), total_samples - 1))

    starts = {sample(episode.start_s) for episode in episodes}
    marks = [
        (sample(episode.end_s), _RHYTHM, _NO_EPISODE)
        for episode in episodes
        if sample(episode.end_s) not in starts | {total_samples - 1}
    ]
    marks += [
        (sample(episode.start_s), _RHYTHM, _RHYTHMS.get(episode.label, f"({episode.label}"))
        for episode in episodes
    ]
    marks += [(sample(time_s), _COMMENT, text) for time_s, text in notes]
    marks += [(sample(time_s), _NORMAL_BEAT, "") for time_s in beats]
    marks.sort(key=lambda mark: mark[0])
    rate = np.format_float_positional(rate_hz, trim="-")
    path.write_bytes(b"".join(_encode([(0, _COMMENT, f"## time resolution: {rate}"), *marks])))


def _encode(marks: Iterable[tuple[int, int, str]]) -> Iterator[bytes]:
    """The MIT format: 16-bit words of a 6-bit code and the samples since the last mark."""
    position = 0
    for sample, code, text in marks:
        while sample - position > 1023:
            skip = min(sample - position, 2**31 - 1)
            yield struct.pack("<3H", _SKIP << 10, *divmod(skip, 65_536))
            position += skip
        yield struct.pack("<H", code << 10 | sample - position)
        position = sample
        if note := text.encode("latin-1", "backslashreplace")[:255]:
            yield struct.pack("<H", _TEXT << 10 | len(note)) + note + bytes(len(note) % 2)
    yield bytes(2)


def _read(path: Path, frame_hz: float) -> tuple[Doubles, list[str], list[str]]:
    """Times in seconds, symbols and notes; nothing if there is no such file."""
    if not path.is_file():
        return np.empty(0), [], []
    import wfdb

    with explained(path, "is not a valid annotation file"):
        found = wfdb.read_annotations(path.absolute())
    # Annotations may count time at a rate of their own.
    return found.sample / (found.fs or frame_hz), found.symbol, found.aux_note
