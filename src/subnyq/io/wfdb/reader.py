"""WFDB records: any sample format, several rates, several segments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from subnyq.arrays import Doubles, Floats
from subnyq.errors import SubnyqError
from subnyq.io.channels import Channel
from subnyq.io.files import is_file
from subnyq.io.limits import check_rate, check_size
from subnyq.io.source import invalid
from subnyq.io.spans import Span
from subnyq.io.units import standard_unit
from subnyq.io.wfdb.errors import explained
from subnyq.io.wfdb.header import NULL, conforming, header_lines, read_header, read_start
from subnyq.io.wfdb.labels import Labels, read_labels, read_spans

_SAMPLES_IN_12_BYTES = {
    **dict.fromkeys(["8", "80"], 12),
    **dict.fromkeys(["310", "311"], 9),
    **dict.fromkeys(["16", "61", "160"], 6),
    "212": 8,
    "24": 4,
    "32": 3,
}


def find_header(path: Path) -> Path | None:
    """The header of the record named by its header, its signal file or its bare name."""
    candidates = [Path(f"{path}.hea")]
    if path.suffix in {".hea", ".dat", ".mat"}:
        candidates.insert(0, path.with_suffix(".hea"))
    return next(filter(is_file, candidates), None)


def segment_headers(path: Path) -> list[Path]:
    """The headers of a record's segments, if it has any. Quicker than parsing the whole header."""
    names = [fields[0] for fields in header_lines(path)]
    if not names or "/" not in names[0]:
        return []
    return [path.parent / f"{name}.hea" for name in names[1:] if name != NULL]


@dataclass(frozen=True)
class _Segment:
    """A stretch under one header. `columns` maps the record's channels to its own signals."""

    path: Path
    frames: int
    columns: dict[int, int]
    factors: dict[int, float]
    files: list[Path]


class WfdbSource:
    """A record on disk.

    Segments are read one by one: wfdb would join one in mV and one in µV without converting them.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        header = read_header(path)
        parts = getattr(header, "segments", None)
        self._frame_hz = float(header.fs)
        check_rate(self._frame_hz, path)
        self._signals = header.signals if parts is None else self._layout(parts)
        self._widths = [signal.samples_per_frame or 1 for signal in self._signals]
        self.channels = tuple(
            Channel(signal.name or f"channel {index}", _unit(signal), self._frame_hz * width)
            for index, (signal, width) in enumerate(zip(self._signals, self._widths, strict=True))
        )
        for channel in self.channels:
            check_rate(channel.rate_hz, path)
        if parts is None:
            frames = header.n_frames or _count_frames(path, self._signals)
        else:
            frames = sum(part.n_frames for part in parts)
        self.duration_s: float = frames / self._frame_hz
        self.start, self.notes = read_start(path, header)
        check_size(len(self.channels), self.duration_s, path)
        if parts is None:
            self._segments = [self._segment(path, frames, self._signals, by_name=False)]
        else:
            by_name = header.layout == "variable"
            self._segments = [self._part(part, by_name) for part in parts]
        stored = (file for segment in self._segments for file in segment.files)
        self.files = tuple(dict.fromkeys([path, *stored]))

    def chunks(self, channels: Sequence[int], seconds: float) -> Iterator[list[Floats]]:
        step = max(1, int(seconds * self._frame_hz))
        for segment in self._segments:
            for first in range(0, segment.frames, step):
                yield self._read(segment, channels, first, min(first + step, segment.frames))

    def frames(self, first: int, stop: int) -> Floats:
        """Return a stretch of the first signal of a record that has no segments."""
        return self._read(self._segments[0], [0], first, stop)[0]

    def annotations(self) -> tuple[Span, ...]:
        return read_spans(self._labels, self.duration_s)

    def beats(self) -> Doubles:
        return self._labels.beats_s.copy()

    def beat_types(self) -> tuple[str, ...]:
        return self._labels.beat_types

    @cached_property
    def _labels(self) -> Labels:
        return read_labels(self._path.with_suffix(".atr"), self._frame_hz)

    def _layout(self, parts: Sequence[Any]) -> Sequence[Any]:
        """The first segment that is no gap lists the signals of the whole record."""
        names = [part.name for part in parts if part.name != NULL]
        return _segment_signals(self._path.with_name(f"{names[0]}.hea")) if names else ()

    def _part(self, part: Any, by_name: bool) -> _Segment:
        path = self._path.with_name(f"{part.name}.hea")
        signals = () if part.name == NULL else _segment_signals(path)
        return self._segment(path, part.n_frames, signals, by_name=by_name)

    def _segment(
        self, path: Path, frames: int, signals: Sequence[Any], *, by_name: bool
    ) -> _Segment:
        segment = _Segment(path, frames, {}, {}, [path] if signals else [])
        names = [signal.name for signal in self._signals]
        for column, signal in enumerate(signals):
            if signal.format == "0" or (by_name and signal.name not in names):
                continue
            channel = column
            if by_name:  # Signals that share a name keep their order.
                namesakes = [index for index, name in enumerate(names) if name == signal.name]
                channel = next(
                    (each for each in namesakes if each not in segment.columns), len(names)
                )
            if channel >= len(names) or (signal.samples_per_frame or 1) != self._widths[channel]:
                raise SubnyqError(
                    f"{path}: its signals differ from those of {self._path.name}. "
                    "Read the segment on its own."
                )
            segment.columns[channel] = column
            segment.files.append(path.parent / signal.file_name)
            segment.factors[channel] = (
                standard_unit(_unit(signal))[1] / standard_unit(self.channels[channel].unit)[1]
            )
        # A missing or short signal file shows here, and not hours into a run.
        if frames and not _is_plainly_whole(path, signals, frames):
            self._read(segment, list(segment.columns), frames - 1, frames)
        return segment

    def _read(
        self, segment: _Segment, channels: Sequence[int], first: int, stop: int
    ) -> list[Floats]:
        import wfdb

        found: dict[int, Floats] = {}
        if present := sorted(segment.columns.keys() & set(channels)):
            cause = "its signal file is truncated or damaged"
            remedy = "Copy it again, or correct the format and length in the header."
            with explained(segment.path, cause, remedy), conforming(segment.path) as readable:
                record = wfdb.read_record(
                    readable,
                    layout="expanded",
                    start=first,
                    stop=stop,
                    channels=[segment.columns[channel] for channel in present],
                )
            for channel, values in zip(present, record.signals.values, strict=True):
                found[channel] = np.multiply(values, segment.factors[channel], dtype=np.float32)
        return [
            found[channel] if channel in found else invalid((stop - first) * self._widths[channel])
            for channel in channels
        ]


def _segment_signals(path: Path) -> Sequence[Any]:
    signals: Sequence[Any] | None = getattr(read_header(path), "signals", None)
    if signals is None:
        raise SubnyqError(f"{path}: a segment cannot itself have segments. Correct the header.")
    return signals


def _unit(signal: Any) -> str:
    return str(signal.units or "mV")  # The format's default.


def _is_plainly_whole(path: Path, signals: Sequence[Any], frames: int) -> bool:
    """Judge the usual record, one uncompressed file, by its size: reading its end takes longer."""
    if len({(each.file_name, each.format) for each in signals}) != 1:
        return False
    plain = signals[0].format in _SAMPLES_IN_12_BYTES
    there = is_file(path.parent / signals[0].file_name)
    return plain and there and _count_frames(path, signals) >= frames


def _count_frames(path: Path, signals: Sequence[Any]) -> int:
    """A header may leave the length to the size of its first signal file."""
    if not signals:
        return 0
    first = signals[0]
    if first.format not in _SAMPLES_IN_12_BYTES:
        raise SubnyqError(f"{path}: states no length. Add the number of samples to its first line.")
    with explained(path, "its signal file cannot be read", "Check the path in the header."):
        size = (path.parent / first.file_name).stat().st_size - (first.byte_offset or 0)
    width = sum(
        each.samples_per_frame or 1 for each in signals if each.file_name == first.file_name
    )
    return int(size * _SAMPLES_IN_12_BYTES[first.format] // (12 * width))
