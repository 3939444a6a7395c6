"""`subnyq run` in Python: a folder of results for each input, and an index that ranks them."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from subnyq.errors import SubnyqError
from subnyq.io import triage
from subnyq.io.channels import ChannelChoice
from subnyq.io.discovery import Skipped, survey
from subnyq.io.files import batch_lock
from subnyq.pipeline.gateway import Reconstruct
from subnyq.pipeline.model import LevelName
from subnyq.progress import Progress, no_progress
from subnyq.report.index import check_index_is_ours, write_index
from subnyq.report.recording import write_report
from subnyq.results.batch import Item, Plan, run_batch
from subnyq.results.edf import write_edf_stretches
from subnyq.results.model import Model, load
from subnyq.results.workers import ClusterError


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
    on_skipped: Callable[[Sequence[Skipped], Path | None], object] = lambda skipped, index: None,
    on_wait: Callable[[str], object] = lambda reason: None,
) -> list[Item]:
    """Run files and folders into `folder`. Return each input's summary or error, in order.

    Results that an earlier run made from the same input, model and options are kept. With more
    than one input, `index.csv` and `index.html` rank them by flagged time. `on_skipped` gets the
    files that were no recordings, and the index that lists them. `on_wait` is told why nothing
    is happening: another run has the folder, or the cluster has no workers.
    """
    model = model if isinstance(model, Model) else load(model)
    named = [Path(inputs)] if isinstance(inputs, str | Path) else list(map(Path, inputs))
    folder = Path(folder)
    if jobs < 1:
        raise SubnyqError(f"--jobs is {jobs}; give 1 or more")
    if edf and not model.recipe.decoder:
        raise SubnyqError(f"--edf: {model.recipe.name} reconstructs nothing; leave the option out")
    writers = (write_report,) * report + (write_edf_stretches,) * edf
    plan = Plan(
        model, level, reconstruct, {"channel": channel, "rate": rate, "unit": unit}, writers
    )
    with batch_lock(folder, lambda: on_wait(f"waiting for another run into {folder} to end")):
        paths, skipped = _find(named, folder)
        is_batch = len(paths) > 1 or (paths != named and named[0].is_dir())
        if is_batch:
            check_index_is_ours(folder)
        items = {path: Item(path, folder, error=f"{path}: was not finished") for path in paths}

        def finish() -> None:
            if is_batch:
                target = "report.html" if report else "summary.json"
                write_index(model, list(items.values()), skipped, folder, target)
            on_skipped(skipped, folder / "index.html" if is_batch else None)

        try:
            for item in run_batch(
                plan,
                paths,
                folder,
                jobs=jobs,
                scheduler=scheduler,
                progress=progress,
                on_wait=on_wait,
            ):
                items[item.path] = item
                on_item(item)
        except ClusterError as error:
            finished = sum(item.summary is not None for item in items.values())
            if not (is_batch and finished):
                raise
            finish()
            raise ClusterError(
                f"{error}\n{folder / 'index.html'} lists the {finished:,} of {len(paths):,} "
                "recordings that finished; the same command does the rest"
            ) from error
        finish()
    return list(items.values())


def _find(named: Sequence[Path], output: Path) -> tuple[list[Path], list[Skipped]]:
    found = list(survey(named))
    paths = [each for each in found if isinstance(each, Path)]
    skipped = [each for each in found if isinstance(each, Skipped)]
    if not paths:
        reasons = "; ".join(f"{path} {reason}" for path, reason in skipped[:3])
        more = f"; and {len(skipped) - 3:,} more" if len(skipped) > 3 else ""
        raise SubnyqError(
            f"{', '.join(map(str, named[:3]))}: holds no recording or stream; "
            f"give WFDB, EDF, NumPy, CSV or .snq files\n{reasons}{more}".rstrip()
        )
    return paths, [each for each in skipped if not _is_output(each, output)]


def _is_output(skipped: Skipped, output: Path) -> bool:
    """A run's own results are no news, though they lie among its inputs."""
    return skipped.reason in (triage.RESULT, triage.INDEX) and skipped.path.parent.samefile(output)
