"""`subnyq run` in Python: a folder of results for each input, and an index that ranks them."""

import csv
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from subnyq.errors import SubnyqError
from subnyq.io import atomic_file, find_recordings
from subnyq.io.channels import ChannelChoice
from subnyq.io.spans import AF, UNREADABLE
from subnyq.progress import Progress, no_progress
from subnyq.report.pages import GENERATOR, write_page
from subnyq.report.recording import write_report
from subnyq.runtime.batch import Item, Plan, run_batch
from subnyq.runtime.edf import write_edf_stretches
from subnyq.runtime.gateway import Reconstruct
from subnyq.runtime.model import Model, load
from subnyq.runtime.pipeline import LevelName
from subnyq.runtime.result import as_text

COLUMNS = ("input", "folder", "verdict", "flagged_s", "unreadable_s", "duration_s", "error")
SIGNATURES = {"index.csv": ",".join(COLUMNS), "index.html": GENERATOR}


def run(
    model: Model | str | Path,
    inputs: str | Path | Iterable[str | Path],
    folder: str | Path,
    *,
    level: LevelName | None = None,
    reconstruct: Reconstruct = "flagged",
    report: bool = True,
    edf: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    channel: ChannelChoice | None = None,
    rate: float | None = None,
    unit: str | None = None,
    progress: Progress = no_progress,
    on_item: Callable[[Item], object] = lambda item: None,
) -> list[Item]:
    """Run files and folders into `folder`. Return each input's summary or error, in order.

    Results that an earlier run made from the same input, model and options are kept. With more
    than one input, `index.csv` and `index.html` rank them by flagged time.
    """
    model = model if isinstance(model, Model) else load(model)
    named = [Path(inputs)] if isinstance(inputs, str | Path) else list(map(Path, inputs))
    paths, folder = list(find_recordings(named)), Path(folder)
    if not paths:
        raise SubnyqError(f"{', '.join(map(str, named[:3]))}: holds no recording or stream")
    if jobs < 1:
        raise SubnyqError(f"--jobs is {jobs}; give 1 or more")
    if edf and not model.recipe.decoder:
        raise SubnyqError(f"--edf: {model.recipe.name} reconstructs nothing; leave the option out")
    is_batch = len(paths) > 1 or (named[0].is_dir() and paths != named)
    if is_batch:
        _check_index_is_ours(folder)
    writers = (write_report,) * report + (write_edf_stretches,) * edf
    plan = Plan(
        model, level, reconstruct, {"channel": channel, "rate": rate, "unit": unit}, writers
    )
    done = {}
    for item in run_batch(plan, paths, folder, jobs=jobs, scheduler=scheduler, progress=progress):
        done[item.path] = item
        on_item(item)
    items = [done[path] for path in paths]
    if is_batch:
        _write_index(model, items, folder, "report.html" if report else "summary.json")
    return items


def _check_index_is_ours(folder: Path) -> None:
    for name, signature in SIGNATURES.items():
        if (folder / name).exists():
            with (folder / name).open("rb") as file:
                if signature.encode() not in file.read(300):
                    raise SubnyqError(
                        f"{folder / name}: is in the way and is not subnyq's; choose another folder"
                    )


def _write_index(model: Model, items: Sequence[Item], folder: Path, target: str) -> None:
    flagged = model.recipe.labels.flagged
    results: list[dict[str, Any]] = [
        {
            "input": str(item.path),
            "folder": item.folder.name,
            "verdict": summary["verdict"],
            "flagged_s": round(sum(summary["seconds_by_label"][label] for label in flagged), 6),
            "unreadable_s": summary["seconds_by_label"][UNREADABLE],
            "duration_s": summary["duration_s"],
        }
        for item in items
        if (summary := item.summary)
    ]
    results.sort(key=lambda row: -row["flagged_s"])
    failures = [{"input": str(item.path), "error": item.error} for item in items if item.error]
    with (
        atomic_file(folder / "index.csv") as scratch,
        scratch.open("w", newline="", encoding="utf-8", errors="replace") as file,
    ):
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        for row in (*results, *failures):
            writer.writerow({key: as_text(str(value)) for key, value in row.items()})
    with atomic_file(folder / "index.html") as scratch:
        write_page(
            scratch,
            "index.html",
            model=model.recipe.name,
            flagged=flagged,
            is_ecg=AF in model.labels,
            results=results,
            failures=failures,
            link=lambda name: f"./{quote(name, errors='surrogateescape')}/{target}",
        )
