"""A result's folder. A stamp in it says which files are ours, and what they were made from."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from subnyq.io.files import STAMP, contested_folder


class Origin(NamedTuple):
    """Hashes of what a result came from."""

    source: str = ""  # the input's place
    state: str = ""  # its content, the model and the options


def read_stamp(folder: Path) -> tuple[Origin, dict[str, int]]:
    """Return the origin, and the size of each file. Both are empty if there is no sound stamp."""
    try:
        stamp = json.loads((folder / STAMP).read_text(encoding="utf-8"))
        sizes = {Path(name).name: int(size) for name, size in stamp["files"].items()}
        return Origin(str(stamp["source"]), str(stamp["state"])), sizes
    except OSError, ValueError, LookupError, TypeError, AttributeError:
        return Origin(), {}


def is_current(folder: Path, origin: Origin) -> bool:
    found, sizes = read_stamp(folder)
    files = {folder / name: size for name, size in sizes.items()}
    # A file that someone has edited still counts. One that a power cut left empty doesn't.
    whole = all(
        path.is_file() and (path.stat().st_size or not size) for path, size in files.items()
    )
    return found == origin and whole


@contextmanager
def result_folder(folder: Path, origin: Origin) -> Iterator[Path]:
    """Yield a scratch folder that replaces an earlier result, and nothing else."""

    def replaced() -> set[str]:
        earlier = read_stamp(folder)[1]
        _keep_edits(folder, earlier)
        return {STAMP, *earlier}

    with contested_folder(folder, replaced, in_batch=bool(origin.source)) as scratch:
        yield scratch
        write_stamp(scratch / STAMP, origin, sorted(scratch.iterdir()))


def write_stamp(path: Path, origin: Origin, files: Iterable[Path]) -> None:
    sizes = {file.name: file.stat().st_size for file in files}
    path.write_text(json.dumps({**origin._asdict(), "files": sizes}))


def _keep_edits(folder: Path, sizes: dict[str, int]) -> None:
    """Set aside the files that were changed after we wrote them."""
    written = (folder / STAMP).stat().st_mtime if sizes else 0
    for path, size in ((folder / name, size) for name, size in sizes.items()):
        stat = path.stat() if path.is_file() else None
        if stat and stat.st_size and (stat.st_size != size or stat.st_mtime > written + 2):
            copies = (path.with_stem(f"{path.stem}-edited-{number}") for number in count(1))
            path.rename(next(copy for copy in copies if not copy.exists()))
