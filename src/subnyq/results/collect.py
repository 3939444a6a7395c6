"""Drives a run to its end, and gathers its result."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from itertools import chain
from pathlib import Path

from subnyq.io import Channel, Recording, WaveformWriter
from subnyq.pipeline.gateway import Gateway
from subnyq.pipeline.gateway.state import LinkState
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.tables import Update, Windows, join_events
from subnyq.results.corrections import Correction
from subnyq.results.rates import sum_rates
from subnyq.results.result import WAVEFORM, Result
from subnyq.results.reviewed import with_corrections
from subnyq.results.summary import (
    add_events,
    add_heart,
    costs_of,
    ended,
    episodes_of,
    summarise,
    tally,
)
from subnyq.results.writers import close_waveform, write_tables


def collect(
    pipeline: Pipeline,
    gateway: Gateway,
    updates: Iterable[Update],
    source: Recording | Path = Path(),
    notes: Sequence[str] = (),
    folder: Path | None = None,
    corrections: Sequence[Correction] = (),
) -> Result:
    """Drive a run to its end. With `folder`, waveforms are written as they come."""
    pending = iter(updates)
    first = next(pending)  # by now the header has come, which names the lead and the start
    link, writer = gateway.state.link, None
    channel, start = lead_and_start(pipeline, link)
    if folder and pipeline.recipe.decoder:
        writer = WaveformWriter(folder, WAVEFORM, [channel], start)
    tables, found, waveforms = [], [gateway.nothing.events], []
    for update in chain([first], pending):
        update.raise_if_fatal()
        tables.append(update.windows)
        found.append(update.events)
        for stretch in update.waveforms:
            if writer:
                writer.write(*stretch)
            else:
                waveforms.append(stretch)
    windows, events = Windows.join(tables), join_events(found)
    episodes = episodes_of(windows, pipeline.recipe.labels.flagged)
    summary = summarise(pipeline, link, episodes, tally(pipeline, windows, events), notes)
    if pipeline.classifier.beat_delay is not None:
        events = {**events, "events": ended(events["events"], summary["duration_s"])}
        rates = sum_rates(events["beats"], windows, episodes)
        add_heart(summary, episodes, rates)
        add_events(summary, events["events"])
    totals, stored = costs_of(pipeline, link), folder or waveforms
    result = Result(source.name, start, windows, episodes, summary, totals, channel, stored, events)
    result = with_corrections(result, corrections)
    if writer:
        close_waveform(writer, result, pipeline.recipe.signal.window_s)
    if folder:
        write_tables(folder, result)
    return result


def lead_and_start(pipeline: Pipeline, link: LinkState) -> tuple[Channel, datetime | None]:
    signal = pipeline.recipe.signal
    name, unit = next(iter(signal.channels.items()))
    start = link.header.start if link.header else None
    if start and link.segments[0].first:
        start -= timedelta(seconds=link.segments[0].first * signal.window_s)
    return Channel((link.header and link.header.lead) or name, unit, signal.rate_hz), start
