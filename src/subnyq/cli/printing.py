"""Everything that reaches the terminal. Users' text is never read as markup."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bars
from rich.table import Table

from subnyq.formatting import clock, headline, percent
from subnyq.progress import Progress

if TYPE_CHECKING:
    from subnyq.io.discovery import Skipped
    from subnyq.pipeline.tables import Episodes
    from subnyq.results.batch import Item

PIPE_COLUMNS = 80
MOST_SKIP_LINES = 20

out = Console(markup=False, highlight=False, emoji=False)
errors = Console(markup=False, highlight=False, emoji=False, stderr=True)


def say(text: str) -> None:
    print(text, flush=True)  # Rich would take longer than running a short recording


def complain(message: str) -> None:
    errors.print(f"error: {message}", style="red", soft_wrap=True)


def note(message: str) -> None:
    errors.print(f"note: {message}", soft_wrap=True)


def show_json(facts: Mapping[str, Any]) -> None:
    say(json.dumps(facts, indent=2))


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Show one bar for the current task, on a terminal only."""
    name = TextColumn("{task.description}", markup=False)
    columns = name, BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    on_terminal = errors.is_terminal
    with Bars(
        *columns,
        console=errors,
        transient=True,
        disable=not on_terminal,
        redirect_stdout=out.is_terminal,
    ) as bars:
        bar = bars.add_task("Starting", total=1)

        def report(task: str, done: float) -> None:
            if task != bars.tasks[0].description:
                bars.reset(bar, description=task)
            bars.update(bar, completed=done)

        yield report if on_terminal else lambda task, done: None


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for position, title in enumerate(header):
        table.add_column(title, justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    out.print(table, width=None if out.is_terminal else PIPE_COLUMNS, crop=False)


def show_summary(
    name: str, summary: Mapping[str, Any], written: Path, reused: bool = False
) -> None:
    lead = f" (lead {summary['lead']})" if summary["lead"] else ""
    lines = [
        f"{name}{lead}: {headline(summary)}",
        f"  {_times(summary)}",
        *_heart_lines(summary),
        f"  {summary['measurements']:,} measurements for {summary['samples_in']:,} samples; "
        f"{summary['bytes'] / summary['duration_s']:.1f} bytes a second",
    ]
    if reviewed := summary.get("reviewed"):
        verdict = headline({**summary, **reviewed})
        lines.insert(2, f"  reviewed: {verdict} ({_times(reviewed)})")
    if summary["reconstructed_s"]:
        coarse = f", of which {clock(summary['coarse_s'])} coarse" if summary["coarse_s"] else ""
        lines.append(f"  reconstructed {clock(summary['reconstructed_s'])}{coarse}")
    if faults := [f"{count} {fault}" for fault, count in summary["frames"].items() if count]:
        lines.append(f"  frames: {', '.join(faults)}")
    lines += [f"  note: {note}" for note in summary["notes"]]
    say("\n".join([*lines, f"  {'kept' if reused else 'wrote'} {written}"]))


def _times(summary: Mapping[str, Any]) -> str:
    times = summary["seconds_by_label"].items()
    return ", ".join(f"{label} {clock(time)}" for label, time in times if time)


def _heart_lines(summary: Mapping[str, Any]) -> Iterator[str]:
    rate = summary.get("heart_rate", {})
    if rate.get("mean_bpm"):
        yield "  heart rate {mean_bpm:.0f}, from {lowest_bpm:.0f} to {highest_bpm:.0f}".format(
            **rate
        )
    kinds = summary.get("events_by_kind", {})
    if counts := [f"{own['count']:,} {kind}" for kind, own in kinds.items() if own["count"]]:
        yield f"  events: {', '.join(counts)}"


def show_item(item: Item) -> None:
    if item.summary:
        name = (
            f"{item.path} (its files are one recording)" if item.path.is_dir() else str(item.path)
        )
        show_summary(name, item.summary, item.folder, item.reused)
    else:
        complain(str(item.error))


def show_skipped(skipped: Sequence[Skipped], index: Path | None) -> None:
    """Give a line to each file. If they are many and an index has them all, to each reason."""
    if len(skipped) <= MOST_SKIP_LINES or index is None:
        for path, reason in skipped:
            say(f"skipped {path}: {reason}")
        return
    by_reason: dict[str, list[Path]] = {}
    for path, reason in skipped:
        by_reason.setdefault(reason, []).append(path)
    commonest = sorted(by_reason, key=lambda reason: -len(by_reason[reason]))
    for reason in commonest[:MOST_SKIP_LINES]:
        first, *others = by_reason[reason]
        say(f"skipped {first}{f' and {len(others):,} like it' if others else ''}: {reason}")
    say(f"All {len(skipped):,} that were skipped are listed in {index}")


def show_episodes(episodes: Episodes) -> None:
    starts, ends = map(clock, episodes.start_s), map(clock, episodes.end_s)
    rows = zip(episodes.label, starts, ends, map(percent, episodes.confidence), strict=True)
    show_table(["Episode", "From", "To", "Confidence"], rows)


def show_facts(facts: Mapping[str, Any], indent: str = "") -> None:
    for key, value in facts.items():
        if isinstance(value, Mapping):
            say(f"{indent}{key}:")
            show_facts(value, indent + "  ")
        elif key == "channels":
            show_table(list(value[0]), [map(_plain, channel.values()) for channel in value])  # type: ignore[misc]
        else:
            say(f"{indent}{key}: {_plain(value)}")


def _plain(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_plain, value))
    return f"{value:g}" if isinstance(value, float) else "-" if value is None else str(value)
