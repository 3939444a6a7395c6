"""A result folder that is added to, and what it must remember for that.

Each time, the files gain what has become final, and then an ending: what a run would give if the
recording stopped there. The next time writes over that ending.
"""

import io
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from subnyq.arrays import Doubles
from subnyq.columns import Columns
from subnyq.io.files import GrowingFiles
from subnyq.io.wfdb.growing import GrowingRecord, RecordState
from subnyq.io.wfdb.writer import annotate
from subnyq.pipeline.gateway.state import Array, LinkState
from subnyq.pipeline.measurements import FULL_SCALE
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.tables import BRIDGED_S, Episodes, Update, Windows, condense
from subnyq.results.collect import lead_and_start
from subnyq.results.rates import AVERAGED, add_rates, sum_rates
from subnyq.results.result import SUMMARY, WAVEFORM, Result
from subnyq.results.summary import (
    add_events,
    add_heart,
    add_tallies,
    costs_of,
    ended,
    episodes_of,
    summarise,
    tally,
)
from subnyq.results.writers import (
    annotations_of,
    findings_of,
    summary_text,
    write_rows,
    write_table,
)

Table = dict[str, Array]


@dataclass
class LedgerState:
    """It grows with the episodes and events, and not with the windows or the beats."""

    sizes: dict[str, int] = field(default_factory=dict)  # of the files' final parts
    tallied: dict[str, Any] = field(default_factory=dict)
    windows: Table = field(default_factory=dict)  # condensed
    events: Table = field(default_factory=dict)
    beats: Table = field(default_factory=dict)  # from a few before `final_s` on
    rates: Array = field(default_factory=lambda: np.empty((4, 0)))
    record: RecordState = field(default_factory=RecordState)
    final_s: float = 0.0  # before it, no episode or event can change


class Ledger:
    def __init__(self, model: Pipeline, folder: Path, state: LedgerState) -> None:
        self._model, self._state = model, state
        self._files = GrowingFiles(folder, state.sizes)
        self._finds_events = model.classifier.beat_delay is not None

    def add(self, update: Update, link: LinkState) -> None:
        state, tables = self._state, {"windows": update.windows, **update.events}
        state.tallied = add_tallies(
            state.tallied, tally(self._model, update.windows, update.events)
        )
        if len(update.windows):
            earlier = [Windows.from_columns(state.windows)] if state.windows else []
            state.windows = vars(condense([*earlier, update.windows]))
        if self._finds_events:
            events = tables.pop("events")
            state.events = _joined(state.events, events[np.isfinite(events.end_s)])
        if "beats" in tables:
            state.beats = _joined(state.beats, tables["beats"])
        for name, table in tables.items():
            with self._files.appending(f"{name}.csv") as file:
                text = io.StringIO()
                write_rows(text, table, with_heading=not file.tell())
                file.write(text.getvalue().encode())
        if self._model.recipe.decoder:
            self._record(link).write(update.waveforms)

    def end(self, last: Update, link: LinkState, name: str) -> Result:
        """Add an ending. The result's windows are condensed, and its beats are the latest."""
        state, ending = self._state, Ledger(self._model, self._files.folder, deepcopy(self._state))
        ending.add(last, link)
        # Whether unreadable time is bridged shows only when it has lasted.
        settled_s = float(state.windows["end_s"][-1]) if state.windows else 0.0
        since_s, state.final_s = state.final_s, max(state.final_s, settled_s - BRIDGED_S - 1)
        result = ending._conclude(link, name)
        if self._finds_events:
            state.rates = self._sum_rates(result.windows, result.episodes, since_s, state.final_s)
        if self._model.recipe.decoder:
            self._annotate(result, link, since_s, ending)
        if state.beats:
            beats = Columns.from_columns(state.beats)
            state.beats = vars(beats[max(0, _count(beats, state.final_s) - AVERAGED + 1) :])
        for own, table in findings_of(result).items():
            with self._files.replacing(f"{own}.csv") as path:
                write_table(path, table)
        with self._files.replacing(SUMMARY) as path:
            path.write_text(summary_text(result))
        return result

    def _conclude(self, link: LinkState, name: str) -> Result:
        model, state = self._model, self._state
        windows = Windows.from_columns(state.windows)
        episodes = episodes_of(windows, model.recipe.labels.flagged)
        summary = summarise(model, link, episodes, state.tallied, ())
        events = {"beats": Columns.from_columns(state.beats)} if state.beats else {}
        if self._finds_events:
            events["events"] = ended(Columns.from_columns(state.events), summary["duration_s"])
            rates = self._sum_rates(windows, episodes, state.final_s, np.inf)
            add_heart(summary, episodes, rates)
            add_events(summary, events["events"])
        (channel, start), totals = lead_and_start(model, link), costs_of(model, link)
        folder = self._files.folder
        return Result(name, start, windows, episodes, summary, totals, channel, folder, events)

    def _sum_rates(
        self, windows: Windows, episodes: Episodes, since_s: float, until_s: float
    ) -> Doubles:
        beats = Columns.from_columns(self._state.beats)
        new = sum_rates(beats[: _count(beats, until_s)], windows, episodes, _count(beats, since_s))
        return add_rates(self._state.rates, new)

    def _annotate(self, result: Result, link: LinkState, since_s: float, ending: Ledger) -> None:
        rate_hz, name = result.channel.rate_hz, f"{WAVEFORM}.atr"
        times_s = since_s, self._state.final_s, result.summary["duration_s"]
        first, final, total = (round(time_s * rate_hz) for time_s in times_s)
        notes = list(annotate(rate_hz, total, **annotations_of(result)))
        lasting = [each for each in notes if first <= each.sample < final]
        self._record(link).annotate(lasting, is_last=False)
        ending._state.sizes[name] = self._state.sizes[name]
        ending._state.record.last_annotation = self._state.record.last_annotation
        record = ending._record(link)
        record.annotate([each for each in notes if each.sample >= final], is_last=True)
        record.close(total, result.start)

    def _record(self, link: LinkState) -> GrowingRecord:
        channel = lead_and_start(self._model, link)[0]
        peak = FULL_SCALE * self._model.recipe.signal.resolution
        return GrowingRecord(self._files, WAVEFORM, channel, peak, self._state.record)


def _joined(earlier: Table, later: Columns) -> Table:
    return vars(Columns.join([Columns.from_columns(earlier), later]) if earlier else later)


def _count(beats: Columns, before_s: float) -> int:
    return int(np.searchsorted(beats.time_s, before_s))
