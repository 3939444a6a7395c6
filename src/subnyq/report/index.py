"""A batch's index: its results ranked by urgency, its failures, and what it skipped."""

import csv
from collections.abc import Sequence
from os import fsencode
from pathlib import Path
from typing import Any
from urllib.parse import quote

from subnyq.errors import SubnyqError
from subnyq.formatting import urgent
from subnyq.io import atomic_file
from subnyq.io.discovery import Skipped
from subnyq.io.modalities import ECG
from subnyq.io.spans import PAUSE, UNREADABLE, VENTRICULAR
from subnyq.report.pages import GENERATOR, write_page
from subnyq.results.batch import Item
from subnyq.results.cells import LineFeeds, as_text
from subnyq.results.model import Model

HEADING = "input,folder,verdict,flagged_s,unreadable_s,duration_s,error"  # of every release
COLUMNS = (*HEADING.split(","), "skipped", "urgent")
SIGNATURES = {"index.csv": HEADING, "index.html": GENERATOR}


def check_index_is_ours(folder: Path) -> None:
    for name, signature in SIGNATURES.items():
        if (folder / name).exists():
            with (folder / name).open("rb") as file:
                if signature.encode() not in file.read(300):
                    raise SubnyqError(
                        f"{folder / name}: is in the way and is not subnyq's; choose another folder"
                    )


def write_index(
    model: Model, items: Sequence[Item], skipped: Sequence[Skipped], folder: Path, target: str
) -> None:
    flagged = model.recipe.labels.flagged
    results: list[dict[str, Any]] = [
        {
            "input": str(item.path),
            "folder": item.folder.name,
            "urgent": urgent(summary),
            "verdict": summary["verdict"],
            "flagged_s": round(sum(summary["seconds_by_label"][label] for label in flagged), 6),
            "unreadable_s": summary["seconds_by_label"][UNREADABLE],
            "duration_s": summary["duration_s"],
        }
        for item in sorted(items, key=lambda item: rank(item.summary, flagged))
        if (summary := item.summary)
    ]
    failures = [{"input": str(item.path), "error": item.error} for item in items if item.error]
    skips = [{"input": str(path), "skipped": reason} for path, reason in skipped]
    with (
        atomic_file(folder / "index.csv") as scratch,
        scratch.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.DictWriter(LineFeeds(file), COLUMNS)
        writer.writeheader()
        for row in (*results, *failures, *skips):
            writer.writerow({key: as_text(str(value)) for key, value in row.items()})
    with atomic_file(folder / "index.html") as scratch:
        write_page(
            scratch,
            "index.html",
            model=model.recipe.name,
            flagged=flagged,
            is_ecg=ECG in model.recipe.signal.modalities,
            finds_events=model.classifier.beat_delay is not None,
            results=results,
            failures=failures,
            skips=skips,
            link=lambda name: f"./{quote(fsencode(name))}/{target}",
        )


def rank(summary: dict[str, Any] | None, flagged: Sequence[str]) -> tuple[float, ...]:
    """Ventricular runs, sure pauses, flagged time, and last the pauses that may be a loose lead."""
    if not summary:
        return ()
    kinds, none = summary.get("events_by_kind", {}), {"count": 0, "doubtful": 0}
    runs, pauses = kinds.get(VENTRICULAR, none), kinds.get(PAUSE, none)
    flagged_s = sum(summary["seconds_by_label"][label] for label in flagged)
    return not runs["count"], pauses["count"] == pauses["doubtful"], -flagged_s, -pauses["count"]
