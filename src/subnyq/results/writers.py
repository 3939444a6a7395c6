"""A result as tables, a summary and a WFDB record."""

import csv
import json
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from subnyq.columns import Columns, runs
from subnyq.io import Span, WaveformWriter
from subnyq.pipeline.tables import Windows
from subnyq.results.cells import LineFeeds, as_text
from subnyq.results.result import SUMMARY, Result, stamp_at


def write_tables(folder: Path, result: Result) -> None:
    tables = {"windows": result.windows, **result.events, **findings_of(result)}
    for name, table in tables.items():
        write_table(folder / f"{name}.csv", table)
    (folder / SUMMARY).write_text(summary_text(result))


def findings_of(result: Result) -> dict[str, Columns]:
    """Return the episodes and any events, with their clock times if the input has a clock."""
    tables: dict[str, Columns] = {"episodes": result.episodes}
    if "events_by_kind" in result.summary:
        tables["events"] = result.events["events"]
    segments = result.summary["segments"]
    if not any(each["start"] for each in segments):
        return tables
    return {
        name: Columns.from_columns(
            vars(table)
            | {
                f"{edge}_time": np.array([stamp_at(segments, at) for at in times.tolist()], object)
                for edge, times in (("start", table.start_s), ("end", table.end_s))
            }
        )
        for name, table in tables.items()
    }


def summary_text(result: Result) -> str:
    return json.dumps(result.summary, indent=2) + "\n"


def close_waveform(writer: WaveformWriter, result: Result, window_s: float) -> None:
    windows, rate_hz = result.windows, result.channel.rate_hz
    silent = windows[windows.end_s - windows.start_s > 1.5 * window_s]
    gaps = np.rint(np.column_stack([silent.start_s, silent.end_s]) * rate_hz).astype(int)
    total = round(result.summary["duration_s"] * rate_hz)
    writer.close(total, **annotations_of(result), gaps=gaps.tolist())


def annotations_of(result: Result) -> dict[str, Any]:
    """The episodes are rhythm notes, and any table named `beats` gives beat annotations."""
    episodes, beats = result.episodes, result.beats_s
    return {
        "episodes": list(map(Span, episodes.start_s, episodes.end_s, episodes.label, strict=True)),
        "notes": [*_coarse_notes(result.windows), *_event_notes(result)],
        "beats": beats.tolist(),
        "beat_types": vars(result.events["beats"]).get("type", ()) if len(beats) else (),
    }


def _event_notes(result: Result) -> list[tuple[float, str]]:
    if "events_by_kind" not in result.summary:
        return []
    events = result.events["events"]
    return [
        note
        for start_s, end_s, kind in zip(events.start_s, events.end_s, events.kind, strict=True)
        for note in ((start_s, kind), (end_s, f"{kind} ends"))
    ]


def _coarse_notes(windows: Windows) -> list[tuple[float, str]]:
    return [
        note
        for start, stop in zip(*runs(windows.coarse), strict=True)
        if windows.coarse[start]
        for note in ((windows.start_s[start], "coarse"), (windows.end_s[stop - 1], "coarse ends"))
    ]


def write_table(path: Path, table: Columns) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        write_rows(file, table, with_heading=True)


def write_rows(file: TextIO, table: Columns, *, with_heading: bool) -> None:
    writer = csv.writer(LineFeeds(file))
    if with_heading:
        writer.writerow(map(as_text, vars(table)))
    for start in range(0, len(table), 50_000):
        columns = vars(table[start : start + 50_000])
        writer.writerows(zip(*map(_cells, columns, columns.values(), strict=True), strict=True))


def _cells(name: str, column: np.ndarray) -> list[Any]:
    cells: list[Any]
    if column.dtype.kind in "OU":
        cells = column.tolist()
        if any(isinstance(cell, str) and as_text(cell) != cell for cell in set(cells)):
            cells = [as_text(cell) if isinstance(cell, str) else cell for cell in cells]
    elif column.dtype.kind == "f":
        if name == "confidence" or name.endswith("_s"):
            cells = column.astype(float).round(3 if name == "confidence" else 6).tolist()
        else:  # a stage's own values, which may be of any size
            cells = [float(f"{value:.7g}") for value in column.tolist()]
        for row in np.flatnonzero(np.isnan(column)):
            cells[row] = ""
    else:
        cells = column.astype(int).tolist()
    return cells
