"""Writing WFDB records of any length in constant memory."""

import math
import re
import weakref
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from os import PathLike
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np
from numpy.typing import NDArray

from subnyq.arrays import Floats
from subnyq.errors import SubnyqError
from subnyq.io.channels import Channel
from subnyq.io.files import atomic_folder
from subnyq.io.quantiser import Quantiser, Ranges
from subnyq.io.recording import Recording
from subnyq.io.spans import Span
from subnyq.io.wfdb_annotations import write_annotations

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
        self._start = start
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
    ) -> None:
        """Write the files, cut or padded to `total_samples`. Notes and beats are in seconds."""
        quantiser = Quantiser(self._ranges)
        firsts = sums = np.zeros(len(self._channels), np.int64)
        with self._stem.with_suffix(".dat").open("wb") as file:
            for block in self._digital_blocks(quantiser, total_samples):
                if not file.tell():
                    firsts = block[0].astype(np.int64)
                sums = sums + block.sum(axis=0, dtype=np.int64) % 65_536
                file.write(block.data)
        self._discard()
        lines = [self._record_line(total_samples)]
        for index, channel in enumerate(self._channels):
            checksum = (sums[index] + 32_768) % 65_536 - 32_768
            unit = "".join(channel.unit.split()) or "NU"
            lines.append(
                f"{self._stem.name}.dat {quantiser.bits} "
                f"{quantiser.gains[index]}({quantiser.baselines[index]:.0f})/{unit} "
                f"{quantiser.bits} 0 {firsts[index]} {checksum} 0 {' '.join(channel.name.split())}"
            )
        self._stem.with_suffix(".hea").write_text("\n".join(lines) + "\n", encoding="utf-8")
        write_annotations(
            self._stem.with_suffix(".atr"), self._rate_hz, total_samples, episodes, notes, beats
        )

    def _digital_blocks(
        self, quantiser: Quantiser, total_samples: int
    ) -> Iterator[NDArray[np.signedinteger]]:
        width = len(self._channels)
        step = math.ceil(_CHUNK_VALUES / width)

        def lengths(first: int, stop: int) -> Iterator[int]:
            stop = min(stop, total_samples)
            return (min(step, stop - each) for each in range(first, stop, step))

        self._spool.seek(0)
        position = 0
        for stretch in [*self._stretches, range(total_samples, total_samples)]:
            for length in lengths(position, stretch.start):
                yield np.full((length, width), quantiser.invalid, quantiser.dtype)
            for length in lengths(stretch.start, stretch.stop):
                stored: Floats = np.frombuffer(self._spool.read(4 * length * width), np.float32)
                yield quantiser.digitise(stored.reshape(length, width))
            position = stretch.stop

    def _record_line(self, total_samples: int) -> str:
        rate = np.format_float_positional(self._rate_hz, trim="-")
        line = f"{self._stem.name} {len(self._channels)} {rate} {total_samples}"
        if self._start is not None:
            line += f" {self._start.time().isoformat()} {self._start:%d/%m}/{self._start.year:04}"
        return line


def write_wfdb(recording: Recording, path: str | PathLike[str]) -> Path:
    """Save a recording, at its highest rate, with its annotations. Returns the header's path."""
    header = Path(path)
    if header.suffix not in _SUFFIXES:
        header = Path(f"{header}.hea")
    rate_hz = max(channel.rate_hz for channel in recording.channels)
    channels = [Channel(each.name, each.unit, rate_hz) for each in recording.channels]
    with atomic_folder(header.parent, {header.stem + suffix for suffix in _SUFFIXES}) as scratch:
        writer = WaveformWriter(scratch, header.stem, channels, recording.start)
        position = 0
        for block in recording.blocks(range(len(channels)), rate_hz):
            writer.write(position, block)
            position += len(block)
        writer.close(position, recording.annotations(), beats=recording.beats())
    return header.with_suffix(".hea")
