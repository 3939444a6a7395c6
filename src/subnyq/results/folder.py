"""A result's folder. A stamp in it says which files are ours, and what they were made from."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from subnyq.io.files import OWN_PREFIX, STAMP, GrowingFiles, contested_folder, is_file


class Origin(NamedTuple):
    """Hashes of what a result came from."""

    source: str = ""  # the input's place
    state: str = ""  # its content, the model and the options


def find_results(root: Path) -> list[Path]:
    """Return a result folder, or those of a batch or of a service, its closed ones too."""
    if is_file(root / STAMP):
        return [root]
    stamps = (*root.glob(f"*/{STAMP}"), *root.glob(f"*/*/{STAMP}"))
    folders = (each.parent for each in stamps)
    return sorted(each for each in folders if not each.name.startswith(OWN_PREFIX))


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
        _set_aside(folder / name for name in _edited(folder, earlier))
        return {STAMP, *earlier}

    with contested_folder(folder, replaced, in_batch=bool(origin.source)) as scratch:
        yield scratch
        write_stamp(scratch / STAMP, origin, sorted(scratch.iterdir()))


def rewrite(folder: Path, texts: Mapping[str, str]) -> None:
    """Replace some of a result's files. The caller holds the `result_lock`."""
    (origin, sizes), files = read_stamp(folder), GrowingFiles(folder, {})
    edited = _edited(folder, sizes)
    _set_aside(folder / name for name in edited if name in texts)
    sizes |= dict.fromkeys(edited, -1)  # a newer stamp must not make them ours
    for name, text in texts.items():
        with files.replacing(name) as path:
            sizes[name] = path.write_bytes(text.encode(errors="replace"))
    with files.replacing(STAMP) as path:
        path.write_text(json.dumps({**origin._asdict(), "files": sizes}))


def write_stamp(path: Path, origin: Origin, files: Iterable[Path]) -> None:
    sizes = {file.name: file.stat().st_size for file in files}
    path.write_text(json.dumps({**origin._asdict(), "files": sizes}))


def _edited(folder: Path, sizes: dict[str, int]) -> list[str]:
    """Return the files that were changed after we wrote them."""
    written = (folder / STAMP).stat().st_mtime if sizes else 0
    stats = {name: (folder / name).stat() for name in sizes if (folder / name).is_file()}
    return [
        name
        for name, stat in stats.items()
        if stat.st_size and (stat.st_size != sizes[name] or stat.st_mtime > written + 2)
    ]


def _set_aside(paths: Iterable[Path]) -> None:
    for path in paths:
        copies = (path.with_stem(f"{path.stem}-edited-{number}") for number in count(1))
        path.rename(next(copy for copy in copies if not copy.exists()))
