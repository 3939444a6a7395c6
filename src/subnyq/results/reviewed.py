"""A result as its reviewer has corrected it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from subnyq.arrays import Doubles
from subnyq.columns import Columns
from subnyq.io.spans import EVENT_KINDS, MARKED, UNREADABLE, Span, merge_neighbours
from subnyq.pipeline.tables import LEAD_OFF, LINK, NOISE, Windows, condense, labels_of_note
from subnyq.results.corrections import ACCEPTED, REJECTED, Correction, check_within
from subnyq.results.rates import sum_rates
from subnyq.results.result import Result
from subnyq.results.summary import add_heart, count_events, episodes_of, judge

SLACK_S = 0.01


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
    own = result.episodes[
        np.isin(
            result.episodes.label, labels_of_note(summary["seconds_by_label"], summary["flagged"])
        )
    ]
    figures["undecided"] = int((own.end_s - own.start_s > decided_s(own, spans) + SLACK_S).sum())
    if "events_by_kind" in summary:
        judged = judge_events(events["events"], corrections)
        events["events"] = _standing(judged, summary["duration_s"])
        figures["events_by_kind"] = count_events(events["events"])
        figures["undecided"] += int((~judged.is_decided).sum())
        if "beats" in events:
            events["beats"] = _without_false(events["beats"], judged[judged.label == REJECTED])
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


def decided_s(episodes: Columns, spans: Sequence[Span]) -> Doubles:
    """Return how much of each episode lies in the spans."""
    edges = np.array(
        [0, *(time_s for span in spans for time_s in (span.start_s, span.end_s))], float
    )
    totals = np.cumsum(np.diff(edges, prepend=0) * (np.arange(len(edges)) % 2 == 0))
    held_s: Doubles = np.interp(episodes.end_s, edges, totals)
    held_s -= np.interp(episodes.start_s, edges, totals)
    return held_s


def judge_events(events: Columns, corrections: Sequence[Correction]) -> Columns:
    """Return the model's events and then the added ones, with what each has become.

    That is a `label`, which is a kind or `rejected`, from `now_start_s` to `now_end_s`. An added
    one has no confidence. A correction names an event by the kind that it had at first.
    """

    def undecided(table: Columns) -> Columns:
        now = {"now_start_s": table.start_s, "now_end_s": table.end_s, "label": table.kind}
        columns = vars(table) | now | {"is_decided": np.zeros(len(table), bool)}
        return Columns.from_columns({name: column.copy() for name, column in columns.items()})

    judged = undecided(events)
    for span in decided_spans(corrections):
        if span.label == UNREADABLE:
            middles_s = (judged.start_s + judged.end_s) / 2
            hidden = (
                (span.start_s <= middles_s) & (middles_s < span.end_s) & (judged.kind != MARKED)
            )
            judged.label[hidden], judged.is_decided[hidden] = REJECTED, True
    for each in (each for each in corrections if each.kind):
        meant = (judged.start_s < each.end_s) & (each.start_s < judged.end_s)
        meant[meant] = judged.kind[meant] == each.kind
        # The row that the page wrote for one event must leave its neighbours alone.
        if (same := meant & (judged.start_s == each.start_s) & (judged.end_s == each.end_s)).any():
            meant = same
        if not meant.any() and each.label != REJECTED:
            row = each.start_s, each.end_s, each.kind, np.nan, np.nan
            cells = zip(vars(events).items(), row, strict=True)
            added = {name: np.array([value], own.dtype) for (name, own), value in cells}
            judged = Columns.join([judged, undecided(Columns.from_columns(added))])
            meant = np.append(meant, True)
        judged.is_decided[meant] = True
        judged.label[meant] = each.kind if each.label == ACCEPTED else each.label
        if each.label in EVENT_KINDS:
            judged.now_start_s[meant], judged.now_end_s[meant] = each.start_s, each.end_s
    return judged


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


def _standing(judged: Columns, duration_s: float) -> Columns:
    """Return the events that are left. Those of one kind that now overlap are one."""
    judged = judged[judged.label != REJECTED]
    judged = judged[np.argsort(judged.now_start_s, kind="stable")]
    ends_s, is_own = np.minimum(judged.now_end_s, duration_s), np.ones(len(judged), bool)
    last: dict[str, int] = {}
    for row, kind in enumerate(judged.label):
        before = last.setdefault(kind, row)
        is_met = before < row and judged.now_start_s[row] < ends_s[before]
        if is_met and judged.is_decided[[before, row]].any():
            ends_s[before], is_own[row] = max(ends_s[before], ends_s[row]), False
        else:
            last[kind] = row
    columns = {
        "start_s": judged.now_start_s,
        "end_s": ends_s,
        "kind": judged.label,
        "confidence": np.where(judged.is_decided, 1, judged.confidence),
        "rate_bpm": judged.rate_bpm,
    }
    return Columns.from_columns(columns)[is_own]


def _without_false(beats: Columns, rejected: Columns) -> Columns:
    """The intervals that made a false event give no rate."""
    intervals_s = beats.interval_s.copy()
    for event in zip(rejected.start_s, rejected.end_s, rejected.kind, strict=True):
        if event[2] != MARKED:
            intervals_s[slice(*np.searchsorted(beats.time_s, np.add(event[:2], SLACK_S)))] = np.nan
    return Columns.from_columns(vars(beats) | {"interval_s": intervals_s})
