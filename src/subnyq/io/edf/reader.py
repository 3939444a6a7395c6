"""EDF, EDF+ and BDF. Read here because edfio loads BDF whole and does not place EDF+D's gaps."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import numpy as np

from subnyq.arrays import Bytes, Floats
from subnyq.errors import SubnyqError, naming
from subnyq.io.channels import Channel
from subnyq.io.conventions.headings import axis_names
from subnyq.io.edf.annotations import read_spans, record_onset
from subnyq.io.edf.header import SignalHeader, read_header
from subnyq.io.limits import check_gap, check_rate, check_size
from subnyq.io.source import Unlabelled, invalid, stretches
from subnyq.io.spans import Span

_SCAN_BYTES = 1 << 22


@dataclass
class _Run:
    """Records that follow each other without a gap."""

    start_s: float
    first: int
    count: int


class EdfSource(Unlabelled):
    def __init__(self, path: Path) -> None:
        self._path, self.files = path, (path,)
        self._header = header = read_header(path)
        self._signals = [each for each in header.signals if not each.is_annotations]
        self._texts = [each for each in header.signals if each.is_annotations]
        check_size(len(self._signals), header.records * header.record_s, path)
        names = axis_names([(each.label, each.unit) for each in self._signals])
        self.channels = tuple(
            Channel(name, each.unit, each.samples / header.record_s)
            for name, each in zip(names, self._signals, strict=True)
        )
        for channel in self.channels:
            check_rate(channel.rate_hz, path)
        # The first record may start a fraction of a second after the header's time.
        self._origin_s = next(self._onsets()) or 0.0
        with naming(path):
            check_gap(abs(self._origin_s))
            self._runs = self._find_runs() if self._has_gaps() else [_Run(0, 0, header.records)]
        self.start = header.start and header.start + timedelta(seconds=self._origin_s)
        self.duration_s = self._end_s(self._runs[-1])
        check_size(len(self.channels), self.duration_s, path)
        if (records := sum(run.count for run in self._runs)) > header.counted:
            self.notes = (
                f"the header counts only {header.counted * header.record_s:.10g} s, and all "
                f"{records * header.record_s:.10g} s in the file are read",
            )

    def chunks(self, channels: Sequence[int], seconds: float) -> Iterator[list[Floats]]:
        for start_s, end_s in stretches(self.duration_s, max(seconds, self._header.record_s)):
            rates = [self.channels[each].rate_hz for each in channels]
            lengths = [round(end_s * rate) - round(start_s * rate) for rate in rates]
            if not (blocks := list(self._records_between(start_s, end_s))):
                yield list(map(invalid, lengths))
                continue
            chunk = [np.full(length, np.nan, np.float32) for length in lengths]
            for onset_s, records in blocks:
                for samples, channel, rate in zip(chunk, channels, rates, strict=True):
                    values = self._decode(records, self._signals[channel])
                    shift = round(onset_s * rate) - round(start_s * rate)
                    values = values[max(0, -shift) : max(0, len(samples) - shift)]
                    samples[max(0, shift) :][: len(values)] = values
            yield chunk

    def annotations(self) -> tuple[Span, ...]:
        records = (record for signal in self._texts for record in self._scan(signal))
        return read_spans(records, self._header.identifiers, self._origin_s, self.duration_s)

    def _has_gaps(self) -> bool:
        """Some writers call a file continuous, though its last record's time shows a pause."""
        header = self._header
        if header.has_gaps or not self._texts:
            return header.has_gaps
        last = self._records(header.records - 1, 1)[0, self._texts[0].place]
        return (
            record_onset(last.tobytes()) or 0
        ) > self._origin_s + header.records * header.record_s

    def _find_runs(self) -> list[_Run]:
        runs: list[_Run] = []
        slack_s = 0.5 / max(channel.rate_hz for channel in self.channels)
        for record, onset_s in enumerate(self._onsets()):
            if onset_s is None:
                if runs and record >= self._header.counted:  # What follows is padding.
                    break
                raise SubnyqError(
                    f"data record {record} has no time, which EDF+D needs. "
                    "Export it as continuous EDF+C."
                )
            gap_s = onset_s - self._origin_s - (self._end_s(runs[-1]) if runs else 0)
            if gap_s < -self._header.record_s / 2:
                raise SubnyqError(f"time runs backwards at record {record}. Export it again.")
            check_gap(gap_s)
            if runs and gap_s < slack_s:
                runs[-1].count += 1
            else:
                runs.append(_Run(onset_s - self._origin_s, record, 1))
        return runs

    def _onsets(self) -> Iterator[float | None]:
        return map(record_onset, self._scan(self._texts[0]) if self._texts else [b""])

    def _end_s(self, run: _Run) -> float:
        return run.start_s + run.count * self._header.record_s

    def _scan(self, signal: SignalHeader) -> Iterator[bytes]:
        step = max(1, _SCAN_BYTES // self._header.record_bytes)
        for first in range(0, self._header.records, step):
            records = self._records(first, min(step, self._header.records - first))
            yield from (record.tobytes() for record in records[:, signal.place])

    def _records_between(self, start_s: float, end_s: float) -> Iterator[tuple[float, Bytes]]:
        """Blocks of records that cover the time, each with its onset."""
        record_s = self._header.record_s
        index = bisect_right(self._runs, start_s, key=self._end_s)
        while index < len(self._runs) and (run := self._runs[index]).start_s < end_s:
            first = max(0, int((start_s - run.start_s) / record_s) - 1)
            stop = min(run.count, int((end_s - run.start_s) / record_s) + 1)
            yield run.start_s + first * record_s, self._records(run.first + first, stop - first)
            index += 1

    def _records(self, first: int, count: int) -> Bytes:
        size = self._header.record_bytes
        offset = self._header.size + first * size
        return np.fromfile(self._path, np.uint8, count * size, offset=offset).reshape(count, size)

    def _decode(self, records: Bytes, signal: SignalHeader) -> Floats:
        stored = np.ascontiguousarray(records[:, signal.place]).reshape(
            -1, self._header.sample_bytes
        )
        # Little-endian, with the sign in the last byte: BDF adds one byte below EDF's two.
        digital = stored[:, -2:].view("<i2")[:, 0].astype(float)
        if self._header.sample_bytes == 3:
            digital = digital * 256 + stored[:, 0]
        return np.asarray(digital * signal.gain + signal.offset, np.float32)
