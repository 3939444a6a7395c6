"""Writing WFDB records of any length in constant memory."""

import math
import re
import weakref
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, repeat
from os import PathLike
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from subnyq.arrays import Floats
from subnyq.errors import SubnyqError
from subnyq.io.channels import Channel
from subnyq.io.files import atomic_folder
from subnyq.io.gaps import split_gaps
from subnyq.io.recording import Recording
from subnyq.io.spans import Span
from subnyq.io.wfdb.annotations import COMMENT, Annotation, write_annotations
from subnyq.io.wfdb.header import NULL, signal_files
from subnyq.io.wfdb.labels import span_annotations
from subnyq.io.wfdb.reader import segment_headers
from subnyq.io.wfdb.storage import Quantiser, Ranges

_CHUNK_VALUES = 1 << 18
_SPOOL_IN_MEMORY_BYTES = 1 << 22
_SUFFIXES = (".hea", ".dat", ".atr")


class WaveformWriter:
    """Write stretches of signal as `name.hea`, `.dat` and `.atr`, invalid everywhere else.

    Samples wait in a scratch file until `close`, when their range, and so the gain, is known.
    """

    def __init__(
        self,
        folder: str | PathLike[str],
        name: str,
        channels: Sequence[Channel],
        start: datetime | None = None,
    ) -> None:
        self._stem = Path(folder) / name
        if not re.fullmatch(r"[-\w]+", name, re.ASCII):
            raise SubnyqError(
                f"{self._stem}: is no WFDB record name. Use only letters, digits, - and _."
            )
        if len({channel.rate_hz for channel in channels}) != 1:
            raise SubnyqError(f"{self._stem}: channels differ in rate. Resample them to one.")
        self._channels = tuple(channels)
        self._rate_hz = float(channels[0].rate_hz)
        self._start, self._headers = start, Headers(self._stem, self._channels)
        self._ranges = Ranges(len(channels), self._rate_hz)
        self._stretches: list[range] = []
        self._end = 0
        self._spool = SpooledTemporaryFile(_SPOOL_IN_MEMORY_BYTES, dir=str(folder))  # noqa: SIM115
        # A run that fails never reaches `close`.
        self._discard = weakref.finalize(self, self._spool.close)

    def write(self, start_sample: int, samples: Floats) -> None:
        """Add (samples, channels) in physical units, at or after the end of the last stretch."""
        block = np.asarray(samples, np.float32).reshape(len(samples), len(self._channels))
        if start_sample < self._end:
            raise ValueError(f"sample {start_sample} lies before the last end, {self._end}")
        if not len(block):
            return
        if self._stretches and start_sample == self._end:
            first = self._stretches.pop().start
        else:
            first = start_sample
        self._end = start_sample + len(block)
        self._stretches.append(range(first, self._end))
        self._ranges.update(block)
        self._spool.write(np.ascontiguousarray(block).data)

    def close(
        self,
        total_samples: int,
        episodes: Sequence[Span],
        notes: Sequence[tuple[float, str]] = (),
        *,
        beats: Iterable[float] = (),
        beat_types: Iterable[str] = (),
        gaps: Sequence[tuple[int, int]] = (),
    ) -> None:
        """Write the files, cut or padded to `total_samples`. Notes and beats are in seconds.

        `beat_types` are WFDB's symbols, by default N. `gaps` are the first and stop samples, in
        order, of stretches that were not written and are to take no space: the record then has
        segments, each with a header that points into the one `name.dat`.
        """
        quantiser = Quantiser(self._ranges)
        gaps_within = self._checked_gaps(gaps, total_samples)
        self._spool.seek(0)
        with self._stem.with_suffix(".dat").open("wb") as file:
            if gaps_within:
                name, lines = self._write_segments(file, quantiser, gaps_within, total_samples)
            else:
                name, lines = (
                    self._stem.name,
                    self._write_samples(file, quantiser, 0, total_samples),
                )
        self._discard()
        self._headers.write(name, total_samples, lines, self._start)
        annotations = annotate(self._rate_hz, total_samples, episodes, notes, beats, beat_types)
        write_annotations(self._stem.with_suffix(".atr"), annotations, self._rate_hz)

    def _checked_gaps(self, gaps: Sequence[tuple[int, int]], total_samples: int) -> list[range]:
        cut = [gap for first, stop in gaps if (gap := range(first, min(stop, total_samples)))]
        position = 0
        for gap in cut:
            if gap.start < position or next(self._written(gap.start, gap.stop), None):
                raise ValueError(f"the gap at sample {gap.start} overlaps samples or another gap")
            position = gap.stop
        # Readers match a segment's signals to the record's by name, so names must tell them apart.
        names = {_description(channel) for channel in self._channels} - {""}
        return cut if len(names) == len(self._channels) else []

    def _written(self, first: int, stop: int) -> Iterator[range]:
        """The parts of the written stretches that lie from `first` to `stop`."""
        index = bisect(self._stretches, first, key=lambda stretch: stretch.stop)
        while index < len(self._stretches) and (stretch := self._stretches[index]).start < stop:
            yield range(max(first, stretch.start), min(stop, stretch.stop))
            index += 1

    def _write_segments(
        self, file: BinaryIO, quantiser: Quantiser, gaps: Sequence[range], total_samples: int
    ) -> tuple[str, list[str]]:
        """Returns the first field of the record line, and the segment lines.

        The WFDB library takes `~` for a gap only after a layout segment.
        """
        lines, position, count = [self._headers.write_layout(quantiser)], 0, 0
        for gap in [*gaps, range(total_samples, total_samples)]:
            if length := gap.start - position:
                count += 1
                signals = self._write_samples(file, quantiser, position, gap.start)
                self._headers.write(self._headers.segment(count), length, signals)
                lines.append(f"{self._headers.segment(count)} {length}")
            if gap:
                lines.append(f"{NULL} {len(gap)}")
            position = gap.stop
        return f"{self._stem.name}/{len(lines)}", lines

    def _write_samples(
        self, file: BinaryIO, quantiser: Quantiser, first: int, stop: int
    ) -> list[str]:
        """Append the samples from `first` to `stop`. Returns their signal lines."""
        return self._headers.store(file, quantiser, self._digital_blocks(quantiser, first, stop))

    def _digital_blocks(
        self, quantiser: Quantiser, first: int, stop: int
    ) -> Iterator[NDArray[np.signedinteger]]:
        width = len(self._channels)
        step = math.ceil(_CHUNK_VALUES / width)

        def lengths(total: int) -> Iterator[int]:
            return (min(step, total - each) for each in range(0, total, step))

        position = first
        for stretch in chain(self._written(first, stop), [range(stop, stop)]):
            for length in lengths(stretch.start - position):
                yield np.full((length, width), quantiser.invalid, quantiser.dtype)
            for length in lengths(len(stretch)):
                stored: Floats = np.frombuffer(self._spool.read(4 * length * width), np.float32)
                yield quantiser.digitise(stored.reshape(length, width))
            position = stretch.stop


class Headers(NamedTuple):
    """Writes the headers of one record, and of its segments."""

    stem: Path
    channels: Sequence[Channel]

    def segment(self, number: int) -> str:
        return f"{self.stem.name}_{number:04}"

    def store(
        self, file: BinaryIO, quantiser: Quantiser, blocks: Iterable[NDArray[np.signedinteger]]
    ) -> list[str]:
        """Append codes to the signal file. Returns their signal lines."""
        offset = file.tell()
        initial = sums = np.zeros(len(self.channels), np.int64)
        for block in blocks:
            if file.tell() == offset:
                initial = block[0].astype(np.int64)
            sums = sums + block.sum(axis=0, dtype=np.int64) % 65_536
            file.write(block.data)
        storage = f"{self.stem.name}.dat {quantiser.bits}" + (f"+{offset}" if offset else "")
        return self._signal_lines(storage, quantiser, initial, (sums + 32_768) % 65_536 - 32_768)

    def write_layout(self, quantiser: Quantiser) -> str:
        """Returns its segment line."""
        layout, zeros = f"{self.stem.name}_layout", [0] * len(self.channels)
        self.write(layout, 0, self._signal_lines(f"{NULL} 0", quantiser, zeros, zeros))
        return f"{layout} 0"

    def write(
        self, name: str, samples: int, lines: Sequence[str], start: datetime | None = None
    ) -> None:
        path = self.stem.with_name(name.partition("/")[0] + ".hea")
        path.write_text(self.text(name, samples, lines, start), encoding="utf-8")

    def text(self, name: str, samples: int, lines: Sequence[str], start: datetime | None) -> str:
        rate = np.format_float_positional(float(self.channels[0].rate_hz), trim="-")
        record = f"{name} {len(self.channels)} {rate} {samples}"
        if start is not None:
            record += f" {start.time().isoformat()} {start:%d/%m}/{start.year:04}"
        return "\n".join([record, *lines]) + "\n"

    def _signal_lines(
        self, storage: str, quantiser: Quantiser, initial: Iterable[int], checksums: Iterable[int]
    ) -> list[str]:
        return [
            f"{storage} {gain}({baseline:.0f})/{''.join(channel.unit.split()) or 'NU'} "
            f"{quantiser.bits} 0 {value} {checksum} 0 {_description(channel)}"
            for channel, gain, baseline, value, checksum in zip(
                self.channels,
                quantiser.gains,
                quantiser.baselines,
                initial,
                checksums,
                strict=True,
            )
        ]


def annotate(
    rate_hz: float,
    total_samples: int,
    episodes: Sequence[Span],
    notes: Sequence[tuple[float, str]],
    beats: Iterable[float],
    beat_types: Iterable[str],
) -> Iterator[Annotation]:
    def sample(time_s: float) -> int:
        return max(0, min(round(time_s * rate_hz), total_samples - 1))

    return chain(
        span_annotations(episodes, rate_hz, total_samples),
        (Annotation(sample(time_s), COMMENT, text) for time_s, text in notes),
        map(Annotation, map(sample, beats), chain(beat_types, repeat("N")), strict=False),
    )


def _description(channel: Channel) -> str:
    return " ".join(channel.name.split())


def write_wfdb(recording: Recording, path: str | PathLike[str]) -> Path:
    """Save a recording, at its highest rate, with its annotations. Returns the header's path."""
    header = Path(path)
    if header.suffix not in _SUFFIXES:
        header = Path(f"{header}.hea")
    rate_hz = max(channel.rate_hz for channel in recording.channels)
    channels = [Channel(each.name, each.unit, rate_hz) for each in recording.channels]
    header = header.with_suffix(".hea")
    with atomic_folder(header.parent, _own_files(header)) as scratch:
        writer = WaveformWriter(scratch, header.stem, channels, recording.start)
        position, gaps = 0, []
        for part in split_gaps(recording.blocks(range(len(channels)), rate_hz), rate_hz):
            if isinstance(part, int):
                gaps.append((position, position + part))
                position += part
            else:
                writer.write(position, part)
                position += len(part)
        beats, types = recording.beats(), recording.beat_types()
        writer.close(position, recording.annotations(), beats=beats, beat_types=types, gaps=gaps)
    return header


def _own_files(header: Path) -> set[str]:
    """What goes when a record is replaced. A segment with a signal file of its own stays."""
    main = {header.stem + suffix for suffix in _SUFFIXES}
    return main | {
        each.name
        for each in segment_headers(header)
        if each.name.startswith(f"{header.stem}_") and signal_files(each) <= main
    }
