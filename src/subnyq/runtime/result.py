"""The outcome of a run, and the folder that holds it."""

import csv
import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from subnyq.arrays import Floats
from subnyq.columns import Columns, runs
from subnyq.io import Channel, Span, WaveformWriter
from subnyq.runtime.gateway import Gateway
from subnyq.runtime.pipeline import Pipeline
from subnyq.runtime.tables import Episodes, Stretch, Update, Windows

WAVEFORM = "reconstructed"
FILES = frozenset(
    {"windows.csv", "episodes.csv", "summary.json"}
    | {f"{WAVEFORM}.{suffix}" for suffix in ("hea", "dat", "atr")}
)


@dataclass(frozen=True)
class Result:
    windows: Windows
    episodes: Episodes
    summary: dict[str, Any]
    waveforms: list[Stretch]
    """Empty if the run wrote a folder: they went straight to disk."""
    rate_hz: float
    totals: dict[str, float]
    """The run's costs, in a form that adds up over runs."""

    @property
    def verdict(self) -> str:
        return str(self.summary["verdict"])

    def waveform(self) -> Floats:
        """Return the reconstruction on the input's time axis, NaN where there is none."""
        samples = np.full(self.length, np.nan, np.float32)
        for start, stretch in self.waveforms:
            samples[start : start + len(stretch)] = stretch
        return samples

    @property
    def length(self) -> int:
        """The recording's length in samples at the model's rate."""
        return round(float(self.windows.end_s[-1]) * self.rate_hz)


def collect(
    pipeline: Pipeline,
    gateway: Gateway,
    updates: Iterable[Update],
    folder: Path | None = None,
    start: datetime | None = None,
) -> Result:
    """Drive a run to its end. With `folder`, waveforms are written as they come."""
    signal = pipeline.recipe.signal
    waveforms: list[Stretch] = []
    keep: Callable[[int, Floats], object] = lambda *stretch: waveforms.append(Stretch(*stretch))  # noqa: E731
    writer = None
    tables = []
    for update in updates:
        if folder and pipeline.recipe.decoder and not writer:
            ((name, unit),) = signal.channels.items()
            lead = (gateway.header and gateway.header.lead) or name
            writer = WaveformWriter(folder, WAVEFORM, [Channel(lead, unit, signal.rate_hz)], start)
            keep = writer.write
        tables.append(update.windows)
        for first, samples in update.waveforms:
            keep(first, samples)
    windows = Windows.join(tables)
    episodes = Episodes.of(windows)
    totals = pipeline.costs.totals(gateway.sensed, gateway.bytes_up + gateway.bytes_down)
    summary = _summarise(pipeline, gateway, windows, episodes, totals)
    result = Result(windows, episodes, summary, waveforms, signal.rate_hz, totals)
    if writer:
        spans = map(Span, episodes.start_s, episodes.end_s, episodes.label)
        writer.close(result.length, list(spans), _coarse_notes(windows))
    if folder:
        write_table(folder / "windows.csv", windows)
        write_table(folder / "episodes.csv", episodes)
        (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
    return result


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
    channels = header.channels.bit_count() if header else len(recipe.signal.channels)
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
