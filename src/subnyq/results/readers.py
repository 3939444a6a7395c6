"""Reads a result folder back."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from subnyq.columns import Columns, runs
from subnyq.errors import SubnyqError
from subnyq.io import Channel
from subnyq.io.files import is_file
from subnyq.pipeline.tables import Episodes, Windows
from subnyq.results.cells import as_text
from subnyq.results.rates import NAMES
from subnyq.results.result import MEASUREMENTS, STREAM, SUMMARY, Result, clock_at

_TEXT, _NUMBER = pa.dictionary(pa.int32(), pa.string()), pa.float64()
_SPANS = {"start_s": _NUMBER, "end_s": _NUMBER}
_LABELLED = _SPANS | {"label": _TEXT, "confidence": _NUMBER}
_STATES = {"reason": _TEXT, "coarse": pa.bool_(), "reconstructed": pa.bool_()}
_EPISODES = _LABELLED | {"coarse": pa.bool_(), "unreadable_s": _NUMBER, "reason": _TEXT}
_TABLES = {
    "beats": {"time_s": _NUMBER, "interval_s": _NUMBER, "type": _TEXT},
    "events": _SPANS | {"kind": _TEXT, "confidence": _NUMBER, "rate_bpm": _NUMBER},
}


def read_summary(folder: Path) -> dict[str, Any]:
    try:
        summary = dict(json.loads((folder / SUMMARY).read_bytes()))
    except (ValueError, TypeError) as error:
        raise SubnyqError(f"{folder / SUMMARY}: is damaged; run its recording again") from error
    if "signal" not in summary:
        raise SubnyqError(f"{folder}: is from an earlier release; run its recording again")
    return summary


def stream_in(folder: Path) -> Path:
    """Return the frames that a run's or a service's folder was made from."""
    for name in (STREAM, MEASUREMENTS):
        if is_file(folder / name):
            return folder / name
    raise SubnyqError(f"{folder}: has no {MEASUREMENTS}; run its recording again")


def read_result(folder: Path, name: str) -> Result:
    """Return the model's own result, with its windows condensed."""
    summary = read_summary(folder)
    signal, has_heart = summary["signal"], "events_by_kind" in summary
    kinds = _EPISODES | dict.fromkeys(NAMES if has_heart else (), _NUMBER)
    episodes = Episodes.from_columns(_arrays(_read(folder / "episodes.csv", kinds)))
    events = {
        table: Columns.from_columns(_arrays(_read(folder / f"{table}.csv", columns)))
        for table, columns in _TABLES.items()
        if has_heart
    }
    channel = Channel(summary["lead"] or signal["name"], signal["unit"], signal["rate_hz"])
    start, windows = clock_at(summary["segments"], 0), _read_windows(folder)
    return Result(name, start, windows, episodes, summary, {}, channel, folder, events)


def _read_windows(folder: Path) -> Windows:
    """A fortnight has over a million, so they are joined before any text is made."""
    columns = _read(folder / "windows.csv", _LABELLED | _STATES)
    codes = (getattr(columns[name], "indices", columns[name]) for name in ("label", *_STATES))
    starts, stops = runs(*(each.to_numpy(zero_copy_only=False) for each in codes))
    rows = {
        name: own.take(stops - 1 if name == "end_s" else starts) for name, own in columns.items()
    }
    confidence = np.add.reduceat(columns["confidence"].to_numpy(), starts) / (stops - starts)
    return Windows.from_columns(_arrays(rows) | {"confidence": confidence})


def _read(path: Path, kinds: Mapping[str, pa.DataType]) -> dict[str, pa.Array]:
    try:
        with pa.OSFile(str(path).encode(errors="surrogateescape")) as file:
            table = csv.read_csv(
                file,
                parse_options=csv.ParseOptions(newlines_in_values=True),
                convert_options=csv.ConvertOptions(column_types=kinds, include_columns=list(kinds)),
            )
    except (pa.ArrowException, FileNotFoundError) as error:
        raise SubnyqError(f"{path}: is missing or edited; run its recording again") from error
    return {name: table[name].combine_chunks() for name in kinds}


def _arrays(columns: Mapping[str, pa.Array]) -> dict[str, np.ndarray]:
    return {
        name: _texts(column) if column.type == _TEXT else column.to_numpy(zero_copy_only=False)
        for name, column in columns.items()
    }


def _texts(column: pa.DictionaryArray) -> np.ndarray:
    cells = column.dictionary.to_pylist()
    texts = [cell[1:] if cell and as_text(cell[1:]) == cell else cell for cell in cells]
    rows: np.ndarray = np.array(texts, object)[column.indices.to_numpy()]
    return rows
