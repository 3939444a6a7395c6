"""Runs many inputs, each into a folder of its own, and carries on where an earlier run stopped."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from os.path import realpath
from pathlib import Path
from typing import Any, NamedTuple

from subnyq.errors import SubnyqError
from subnyq.io import Recording, read
from subnyq.io.files import clear_leftovers, is_file, mode_of
from subnyq.io.readers import is_stream
from subnyq.io.text.reader import stem
from subnyq.io.triage import INDEX_FILES
from subnyq.pipeline.gateway import Reconstruct
from subnyq.pipeline.model import Card, LevelName
from subnyq.progress import Progress, no_progress
from subnyq.results.corrections import CORRECTIONS
from subnyq.results.folder import Origin, is_current, read_stamp
from subnyq.results.model import Model, Writer
from subnyq.results.workers import ClusterError, share_out

LARGEST_TASK = 64  # inputs


class Item(NamedTuple):
    """One input of a batch, and how it went."""

    path: Path
    folder: Path
    summary: dict[str, Any] | None = None
    error: str | None = None
    reused: bool = False  # an earlier run had already made this very result


@dataclass(frozen=True)
class Plan:
    """What is done to every input."""

    model: Model
    level: LevelName | None = None
    reconstruct: Reconstruct = "flagged"
    reading: dict[str, Any] = field(default_factory=dict)
    writers: tuple[Writer, ...] = ()

    def identity(self) -> str:
        writers = [writer.__name__ for writer in self.writers]
        model = type(self.model).__name__, self.model.key, self.model.recipe.model_dump_json()
        return _hash(
            version("subnyq"), model, str(self.level), self.reconstruct, self.reading, writers
        )


def run_batch(
    plan: Plan,
    inputs: Sequence[Path],
    folder: Path,
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Progress = no_progress,
    on_wait: Callable[[str], object] = lambda reason: None,
) -> Iterator[Item]:
    """Yield each input's outcome as it comes. One bad input never stops the rest.

    The caller holds the folder's `batch_lock`.
    """
    plan.model.controller(plan.level)  # fail once, and early
    items, identity = _place(inputs, folder), plan.identity()
    clear_leftovers(folder)
    outcomes: Iterator[Item]
    if scheduler is None and (jobs == 1 or len(items) == 1):
        within = progress if len(items) == 1 else no_progress
        outcomes = (_run_one(plan, identity, item, within) for item in items)
    else:
        size = max(1, min(LARGEST_TASK, len(items) // (16 * jobs)))
        # The card is most of the time that pickling takes.
        light = replace(plan, model=plan.model.replaced(card=Card()))
        work = partial(_run_some, light, identity, Path.cwd())
        outcomes = share_out(
            work, items, size, _crashed, jobs=jobs, scheduler=scheduler, on_wait=on_wait
        )
    pending = {item.path: item for item in items}
    try:
        for item in outcomes:
            del pending[item.path]
            progress("Recordings", 1 - len(pending) / len(items))
            yield item
    except ClusterError:
        # A worker reports only at the end of a task, and may have finished a part of it.
        for item in pending.values():
            with suppress(SubnyqError, OSError):
                if item.folder.is_dir() and is_current(item.folder, _open(plan, identity, item)[1]):
                    yield _reused(item)
        raise
    clear_leftovers(folder)  # of workers that died on the way


def _place(inputs: Sequence[Path], folder: Path) -> list[Item]:
    """Give each input the folder that it had before, or else the first free one of its name."""
    earlier = sorted(folder.iterdir()) if folder.is_dir() else []
    owners = {each.name: read_stamp(each)[0].source for each in earlier}
    own = {source: name for name, source in owners.items() if source}
    # A result takes the place of no file, and goes into no folder that is or holds an input.
    homes = {_real(home) for home in {path.parent for path in inputs}}
    holders = {*homes, *(above for home in homes for above in home.parents)}
    others = [each for each in earlier if not owners[each.name]]
    holders |= {_real(path) for path in inputs if others and path.is_dir()}
    in_use = [each.name for each in others if _real(each) in holders or not each.is_dir()]
    taken = {name.casefold() for name in (*INDEX_FILES, *own.values(), *in_use)}
    copies: Counter[str] = Counter()
    items = []
    for path in inputs:
        name = own.get(_source(path)) if own else None
        base = _real(path).name if path.is_dir() else stem(path)
        while name is None:
            copies[base] += 1
            candidate = base if copies[base] == 1 else f"{base}-{copies[base]}"
            if candidate.strip(".") and candidate.casefold() not in taken:
                name = candidate
        taken.add(name.casefold())
        items.append(Item(path, folder / name))
    return items


_plans: dict[str, Plan] = {}
"""A worker's last plan, so that its networks are loaded once."""


def _run_some(plan: Plan, identity: str, home: Path, items: Sequence[Item]) -> list[Item]:
    """Run in a worker, whose working folder may be another than `home`."""
    known = _plans.get(identity, plan)
    _plans.clear()
    _plans[identity] = known
    away = home != Path.cwd()
    return [
        _run_one(
            known, identity, Item(home / path, home / folder) if away else Item(path, folder)
        )._replace(path=path, folder=folder)
        for path, folder, *_ in items
    ]


def _run_one(plan: Plan, identity: str, item: Item, progress: Progress = no_progress) -> Item:
    path, folder = item.path, item.folder
    try:
        source, origin = _open(plan, identity, item)
        if is_current(folder, origin):
            return _reused(item)
        if folder.is_dir():
            clear_leftovers(folder)
        result = plan.model.run(
            source,
            level=plan.level,
            reconstruct=plan.reconstruct,
            folder=folder,
            writers=plan.writers,
            origin=origin,
            progress=progress,
        )
        return item._replace(summary=result.summary)
    except SubnyqError as error:
        stale = f" {folder} still holds an earlier result." * bool(read_stamp(folder)[1])
        return item._replace(error=f"{error}{stale}")
    except OSError as error:
        return item._replace(error=f"{path}: {error.strerror or error}; check the path")
    except Exception as error:
        return item._replace(error=f"{path}: subnyq failed on this input with {error!r}")


def _open(plan: Plan, identity: str, item: Item) -> tuple[Recording | Path, Origin]:
    path = item.path
    if path.is_symlink() and not mode_of(path):
        raise SubnyqError(f"{path}: links to {path.readlink()}, which is missing; mend the link")
    recording = None if is_stream(path) else read(path, **plan.reading)
    stats = [file.stat() for file in (recording.files if recording else [path])]
    corrections = item.folder / CORRECTIONS
    state = _hash(
        identity,
        [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats],
        is_file(corrections) and corrections.read_bytes(),
    )
    return recording or path, Origin(_source(path), state)


def _reused(item: Item) -> Item:
    summary = json.loads((item.folder / "summary.json").read_text(encoding="utf-8"))
    return item._replace(summary=summary, reused=True)


def _crashed(item: Item) -> Item:
    return item._replace(error=f"{item.path}: its worker died; try it alone, with more memory")


def _source(path: Path) -> str:
    return _hash(realpath(path))


def _real(path: Path) -> Path:
    return Path(realpath(path))  # `resolve` raises at a loop of links


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]
