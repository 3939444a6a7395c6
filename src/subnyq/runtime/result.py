"""The outcome of a run, and the folder that holds it."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from subnyq.arrays import Floats
from subnyq.columns import Columns, runs
from subnyq.io import Channel, Recording, Span, WaveformWriter, read
from subnyq.runtime.gateway import Gateway
from subnyq.runtime.pipeline import Pipeline
from subnyq.runtime.tables import Episodes, Stretch, Update, Windows

WAVEFORM = "reconstructed"


@dataclass(frozen=True)
class Result:
    name: str
    start: datetime | None
    windows: Windows
    episodes: Episodes
    summary: dict[str, Any]
    totals: dict[str, float]
    """The run's costs, in a form that adds up over runs."""
    channel: Channel
    """What was reconstructed, at the model's rate."""
    stored: list[Stretch] | Path
    """The waveforms, or the folder that they went straight to."""

    @property
    def verdict(self) -> str:
        return str(self.summary["verdict"])

    def waveform(self) -> Floats:
        """Return the reconstruction on the input's time axis, NaN where there is none."""
        return next(self.excerpts([(0, self.summary["duration_s"])]))

    def excerpts(self, spans_s: Iterable[tuple[float, float]]) -> Iterator[Floats]:
        """Yield parts of `waveform`, for spans in time order, without holding the whole."""
        stretches = self._stretches()
        current = None
        for span_s in spans_s:
            first, stop = (round(time_s * self.channel.rate_hz) for time_s in span_s)
            excerpt = np.full(stop - first, np.nan, np.float32)
            while (current := current or next(stretches, None)) and current.start < stop:
                end = current.start + len(current.samples)
                low, high = max(first, current.start), min(stop, end)
                if low < high:
                    part = current.samples[low - current.start : high - current.start]
                    excerpt[low - first : high - first] = part
                if end > stop:
                    break
                current = None
            yield excerpt

    def _stretches(self) -> Iterator[Stretch]:
        if not isinstance(self.stored, Path):
            yield from self.stored
        elif self.windows.reconstructed.any():
            start = 0
            for block in read(self.stored / WAVEFORM).blocks([0], self.channel.rate_hz):
                yield Stretch(start, block[:, 0])
                start += len(block)


def collect(
    pipeline: Pipeline,
    gateway: Gateway,
    updates: Iterable[Update],
    source: Recording | Path = Path(),
    notes: Sequence[str] = (),
    folder: Path | None = None,
) -> Result:
    """Drive a run to its end. With `folder`, waveforms are written as they come."""
    signal = pipeline.recipe.signal
    recording = source if isinstance(source, Recording) else None
    start = recording.start if recording else None
    pending = iter(updates)
    first = next(pending)  # by now the header has come, which names the lead
    name, unit = next(iter(signal.channels.items()))
    channel = Channel((gateway.header and gateway.header.lead) or name, unit, signal.rate_hz)
    writer = None
    if folder and pipeline.recipe.decoder:
        writer = WaveformWriter(folder, WAVEFORM, [channel], start)
    tables, waveforms = [], []
    for update in chain([first], pending):
        tables.append(update.windows)
        for stretch in update.waveforms:
            if writer:
                writer.write(*stretch)
            else:
                waveforms.append(stretch)
    windows = Windows.join(tables)
    episodes = Episodes.of(windows, pipeline.recipe.labels.flagged)
    totals = pipeline.costs.totals(gateway.sensed, gateway.bytes_up + gateway.bytes_down)
    summary = _summarise(pipeline, gateway, windows, episodes, totals)
    summary["notes"] = list(notes)
    if writer:
        spans = list(map(Span, episodes.start_s, episodes.end_s, episodes.label))
        silent = windows[windows.end_s - windows.start_s > 1.5 * signal.window_s]
        gaps = np.rint(np.column_stack([silent.start_s, silent.end_s]) * signal.rate_hz).astype(int)
        length = round(summary["duration_s"] * signal.rate_hz)
        writer.close(length, spans, _coarse_notes(windows), gaps=gaps.tolist())
    if folder:
        write_table(folder / "windows.csv", windows)
        write_table(folder / "episodes.csv", episodes)
        (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
    stored = folder or waveforms
    return Result(source.name, start, windows, episodes, summary, totals, channel, stored)


def _summarise(
    pipeline: Pipeline,
    gateway: Gateway,
    windows: Windows,
    episodes: Episodes,
    totals: dict[str, float],
) -> dict[str, Any]:
    recipe, header = pipeline.recipe, gateway.header
    seconds = windows.end_s - windows.start_s
    duration_s = float(windows.end_s[-1])
    channels = gateway.channels.bit_count()
    at_level = {level: windows.level == level.name for level in pipeline.sensor.levels}

    def total(lengths: np.ndarray) -> float:
        return round(float(lengths.sum()), 6)

    return {
        "model": recipe.name,
        "lead": (header and header.lead) or None,
        "duration_s": duration_s,
        "verdict": episodes.verdict(pipeline.labels, recipe.labels.flagged),
        "seconds_by_label": {label: total(episodes.seconds(label)) for label in pipeline.labels},
        "seconds_by_level": {level.name: total(seconds[at]) for level, at in at_level.items()},
        "reconstructed_s": total(seconds[windows.reconstructed]),
        "coarse_s": total(seconds[windows.coarse]),
        "samples_in": round(duration_s * recipe.signal.rate_hz) * channels,
        "measurements": int(windows.measurements.sum()),
        "bytes": gateway.bytes_up + gateway.bytes_down,
        "bytes_to_node": gateway.bytes_down,
        **(pipeline.costs.rates(totals) if totals["windows"] else {}),
        "frames": asdict(gateway.faults),
    }


def _coarse_notes(windows: Windows) -> list[tuple[float, str]]:
    return [
        note
        for start, stop in zip(*runs(windows.coarse), strict=True)
        if windows.coarse[start]
        for note in ((windows.start_s[start], "coarse"), (windows.end_s[stop - 1], "coarse ends"))
    ]


def write_table(path: Path, table: Columns) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(vars(table))
        for start in range(0, len(table), 50_000):
            columns = vars(table[start : start + 50_000]).values()
            writer.writerows(zip(*map(_cells, columns), strict=True))


def _cells(column: np.ndarray) -> list[Any]:
    cells: list[Any]
    if column.dtype == object:
        safe = {text: as_text(text) for text in set(column)}
        cells = [safe[text] for text in column]
    elif column.dtype.kind == "f":
        cells = column.astype(float).round(3 if column.dtype == np.float32 else 6).tolist()
    else:
        cells = column.astype(int).tolist()
    return cells


def as_text(text: str) -> str:
    """Stop a spreadsheet from running a cell as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
