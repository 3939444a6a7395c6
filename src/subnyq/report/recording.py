"""`report.html`: a study on one page, and then the evidence."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from subnyq.formatting import clock, headline, urgent
from subnyq.io.modalities import ECG
from subnyq.io.spans import MARKED
from subnyq.pipeline.energy import RAW_BYTES_PER_VALUE
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.tables import condense
from subnyq.report.days import draw_days
from subnyq.report.exhibits import Exhibit, Figure, choose_exhibits
from subnyq.report.findings import Finding, Group, groups_of
from subnyq.report.pages import render
from subnyq.report.strips import Paper
from subnyq.results.rates import trend_of
from subnyq.results.result import Result

REPORT = "report.html"

MOST_EPISODES, MOST_EVENTS, MOST_PRESSES = 10, 3, 40
LEADING_HEIGHT = 650
"""Of the strips on page one together."""


def write_report(model: Pipeline, result: Result, folder: Path) -> None:
    (folder / REPORT).write_text(draw_report(result), encoding="utf-8", errors="replace")


def draw_report(result: Result) -> str:
    """Show the reviewed result if there is one, with the model's own figures beside it."""
    shown = result.reviewed or replace(result, windows=condense([result.windows]))
    groups, summary = groups_of(shown), shown.summary
    trend = trend_of(shown)
    exhibits, episodes = choose_exhibits(shown, groups, trend), shown.episodes
    lengths_s = episodes.end_s - episodes.start_s

    def when(time_s: float) -> str:
        if moment := result.clock(float(time_s)):
            return f"{moment:%d %b %H:%M:%S}"
        has_clock = any(each["start"] for each in summary["segments"])
        return clock(int(time_s)) + " elapsed" * has_clock

    return render(
        "recording.html",
        name=result.name,
        css_name="".join(f"\\{ord(letter):x} " for letter in result.name[:60]),
        start=result.start,
        end=result.clock(summary["duration_s"]),
        summary=summary,
        own=result.summary if result.reviewed else None,
        own_counts={each.title: len(each.findings) for each in groups_of(result)}
        if result.reviewed
        else {},
        is_ecg=Paper.of(summary).modality is ECG,
        urgent=urgent,
        headline=headline,
        when=when,
        groups=groups,
        lists=[(group, _listed(group)) for group in groups if group.listed],
        bouts={label: lengths_s[episodes.label == label] for label in summary["seconds_by_label"]},
        extremes_s=[trend[0][pick(trend[1])] for pick in (np.argmin, np.argmax) if len(trend[1])],
        days=draw_days(shown, groups, trend),
        exhibits=exhibits,
        anchors={
            (each.group.title, each.finding.start_s): at
            for at, each in enumerate(exhibits, 1)
            if each.group
        },
        leading=_leading(exhibits),
        raw_bytes=summary["samples_in"] * RAW_BYTES_PER_VALUE,
    )


def _listed(group: Group) -> list[Finding]:
    most = MOST_PRESSES if group.name == MARKED else MOST_EVENTS
    return sorted(group.listed[: most if group.is_event else MOST_EPISODES])


def _leading(exhibits: list[Exhibit]) -> list[tuple[Exhibit, Figure]]:
    """Take a strip from each of the two most urgent kinds. Sure findings go first."""
    firsts = {each.group.title if each.group else "": each for each in reversed(exhibits)}
    ranked = sorted(
        firsts.values(),
        key=lambda each: (each.finding.is_doubtful, not each.group, exhibits.index(each)),
    )
    chosen = [(each, each.figures[0]) for each in ranked[:2]]
    return (
        chosen if sum(figure.strip.height for _, figure in chosen) <= LEADING_HEIGHT else chosen[:1]
    )
