"""A result as its reviewer has corrected it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from subnyq.columns import Columns
from subnyq.io.spans import EVENT_KINDS, UNREADABLE, Span, merge_neighbours
from subnyq.pipeline.tables import LEAD_OFF, LINK, NOISE, Windows, condense
from subnyq.results.corrections import ACCEPTED, REJECTED, Correction, check_within
from subnyq.results.rates import sum_rates
from subnyq.results.result import Result
from subnyq.results.summary import add_heart, count_events, episodes_of, judge


def with_corrections(result: Result, corrections: Sequence[Correction]) -> Result:
    """Return the model's own result, with the reviewed one beside it."""
    summary = {key: value for key, value in result.summary.items() if key != "reviewed"}
    result = replace(result, summary=summary, reviewed=None)
    if not corrections:
        return result
    check_within(corrections, summary["duration_s"])
    spans = decided_spans(corrections)
    windows = _relabel(condense([result.windows]), spans)
    episodes, events = episodes_of(windows, summary["flagged"]), dict(result.events)
    labels = dict.fromkeys([*summary["seconds_by_label"], *(span.label for span in spans)])
    figures = judge(episodes, list(labels), summary["flagged"])
    figures["decided_s"] = round(
        sum(max(0, min(span.end_s, summary["duration_s"]) - span.start_s) for span in spans), 6
    )
    figures["corrections"] = len(corrections)
    if "events_by_kind" in summary:
        events["events"] = _judge_events(events["events"], corrections, summary["duration_s"])
        figures["events_by_kind"] = count_events(events["events"])
        if "beats" in events:
            add_heart(figures, episodes, sum_rates(events["beats"], windows, episodes))
    elif kinds := [each for each in corrections if each.kind]:
        raise kinds[0].fault(f"is about an event, and {summary['model']} finds none")
    reviewed = replace(
        result, windows=windows, episodes=episodes, summary=summary | figures, events=events
    )
    return replace(result, summary=summary | {"reviewed": figures}, reviewed=reviewed)


def decided_spans(corrections: Sequence[Correction]) -> tuple[Span, ...]:
    """Return the last word on each stretch that was given a label, in time order."""
    rows = [each for each in corrections if not each.kind]
    edges = np.unique([time_s for each in rows for time_s in (each.start_s, each.end_s)])
    labels = np.full(len(edges), "", object)
    for each in rows:
        labels[slice(*np.searchsorted(edges, (each.start_s, each.end_s)))] = each.label
    spans = map(Span, edges.tolist(), edges[1:].tolist(), labels, strict=False)
    return merge_neighbours(span for span in spans if span.label)


def _relabel(windows: Windows, spans: Sequence[Span]) -> Windows:
    """Nobody can have read what never came, or a lead that was off."""
    cuts = np.array([(span.start_s, span.end_s) for span in spans]).ravel()
    starts = np.union1d(windows.start_s.round(6), cuts[cuts < windows.end_s[-1] - 1e-6])
    parts = windows[np.searchsorted(windows.start_s.round(6), starts, "right") - 1]
    parts.start_s, parts.end_s = starts, np.r_[starts[1:], windows.end_s[-1]]
    place = np.searchsorted(cuts, starts, "right")
    decided = (place % 2 == 1) & ~np.isin(parts.reason, [LINK, LEAD_OFF])
    labels = np.array([span.label for span in spans], object)[place[decided] // 2]
    parts.label[decided], parts.confidence[decided] = labels, 1
    parts.reason[decided] = np.where(labels == UNREADABLE, NOISE, "")
    return parts


def _judge_events(events: Columns, corrections: Sequence[Correction], duration_s: float) -> Columns:
    events = events[np.arange(len(events))]
    for each in (each for each in corrections if each.kind):
        meant = (events.start_s < each.end_s) & (each.start_s < events.end_s)
        meant[meant] = events.kind[meant] == each.kind
        if each.label == ACCEPTED and meant.any():
            events.confidence[meant] = 1
            continue
        rate, events = np.r_[events.rate_bpm[meant], np.nan][0], events[~meant]
        if each.label != REJECTED:
            kind = each.label if each.label in EVENT_KINDS else each.kind
            row = each.start_s, min(each.end_s, duration_s), kind, 1, rate
            for (name, column), value in zip(list(vars(events).items()), row, strict=True):
                vars(events)[name] = np.append(column, np.array(value, column.dtype))
    return events[np.argsort(events.start_s, kind="stable")]
