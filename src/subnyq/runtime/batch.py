"""Runs many inputs, each into a folder of its own."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from subnyq.errors import SubnyqError
from subnyq.io import read
from subnyq.io.stream import is_stream
from subnyq.progress import Progress, no_progress
from subnyq.runtime.gateway import Reconstruct
from subnyq.runtime.model import Model
from subnyq.runtime.pipeline import LevelName


class Item(NamedTuple):
    """How one input of a batch went."""

    path: Path
    folder: Path
    summary: dict[str, Any] | None
    error: str | None = None


def run_batch(
    model: Model,
    inputs: Sequence[Path],
    folder: Path,
    *,
    level: LevelName | None = None,
    reconstruct: Reconstruct = "flagged",
    progress: Progress = no_progress,
    **reading: Any,
) -> Iterator[Item]:
    """Yield each input's outcome. One bad input never stops the rest."""
    model.controller(level)
    taken: set[str] = set()
    for path in dict.fromkeys(inputs):
        name, copy = path.stem, 1
        while name.casefold() in taken:
            copy += 1
            name = f"{path.stem}-{copy}"
        taken.add(name.casefold())
        try:
            source = path if is_stream(path) else read(path, **reading)
            result = model.run(
                source,
                level=level,
                reconstruct=reconstruct,
                folder=folder / name,
                progress=progress,
            )
            yield Item(path, folder / name, result.summary)
        except SubnyqError as error:
            yield Item(path, folder / name, None, str(error))
