"""A WFDB record that is lengthened again and again, each time at the cost of what is new."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from pathlib import Path

import numpy as np

from subnyq.arrays import Floats
from subnyq.io.channels import Channel
from subnyq.io.files import GrowingFiles
from subnyq.io.wfdb.annotations import ENDING, Annotation, encode, opening
from subnyq.io.wfdb.header import NULL
from subnyq.io.wfdb.storage import Quantiser, Ranges
from subnyq.io.wfdb.writer import Headers


@dataclass
class RecordState:
    stretches: list[tuple[int, int]] = field(default_factory=list)  # first and stop samples
    last_annotation: int = 0  # its sample


class GrowingRecord:
    """Each stretch is a segment. Its range can't be known, so 32 bits hold all up to `peak`."""

    def __init__(
        self, files: GrowingFiles, name: str, channel: Channel, peak: float, state: RecordState
    ) -> None:
        self._files, self._name, self._state = files, name, state
        self._headers, self._rate_hz = Headers(files.folder / name, [channel]), channel.rate_hz
        ranges = Ranges(1, channel.rate_hz)
        ranges.low[:], ranges.high[:], ranges.quietest[:] = -peak, peak, 0
        self._quantiser = Quantiser(ranges)

    def write(self, stretches: Iterable[tuple[int, Floats]]) -> None:
        headers, written = self._headers, self._state.stretches
        with self._files.appending(f"{self._name}.dat") as file:
            for first, samples in stretches:
                codes = self._quantiser.digitise(samples[:, None].astype(np.float64))
                lines = headers.store(file, self._quantiser, [codes])
                written.append((first, first + len(samples)))
                headers.write(headers.segment(len(written)), len(samples), lines)

    def annotate(self, annotations: list[Annotation], *, is_last: bool) -> None:
        """Add annotations that lie after all the earlier ones."""
        with self._files.appending(f"{self._name}.atr") as file:
            file.write(b"" if file.tell() else opening(self._rate_hz))
            file.write(encode(annotations, self._state.last_annotation) + ENDING * is_last)
        if annotations:
            self._state.last_annotation = max(each.sample for each in annotations)

    def close(self, total_samples: int, start: datetime | None) -> None:
        headers, stretches = self._headers, self._state.stretches
        lines, position = [headers.write_layout(self._quantiser)], 0
        for number, (first, stop) in enumerate([*stretches, (total_samples,) * 2], 1):
            lines += [f"{NULL} {first - position}"] * (first > position)
            lines += [f"{headers.segment(number)} {stop - first}"] * (stop > first)
            position = stop
        with self._files.replacing(f"{self._name}.hea") as path:
            text = headers.text(f"{self._name}/{len(lines)}", total_samples, lines, start)
            path.write_text(text, encoding="utf-8")
        for number in count(len(stretches) + 1):  # of an earlier, longer ending
            if not (left := Path(self._files.folder, f"{headers.segment(number)}.hea")).exists():
                break
            left.unlink()
