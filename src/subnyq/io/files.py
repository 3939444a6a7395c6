"""Outputs that appear whole or not at all."""

import secrets
import shutil
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, takewhile
from os import PathLike, fsencode
from pathlib import Path

from subnyq.errors import SubnyqError

STAMP = ".subnyq.json"
"""Marks a folder of results. The name sorts first, so it arrives first and leaves last."""


@contextmanager
def atomic_file(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block ends without an error."""
    target = Path(path)
    with _writing(target):
        if target.exists() and not target.is_file():
            raise SubnyqError(f"{target}: is a folder or a device. Give the name of a file.")
        destination = target.resolve()  # Write through a link, and don't replace it.
        with _scratch_folder(destination.parent, target.name) as scratch:
            yield scratch / target.name
            (scratch / target.name).replace(destination)


@contextmanager
def atomic_folder(path: str | PathLike[str], names: Collection[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder whose files appear in `path` if the block ends without an error.

    `names` are all the files that such a result can hold. Those of an earlier result are replaced
    or removed, and anything else in `path` is left as it is.
    """
    target = Path(path)
    with _writing(target):
        exists = target.exists()
        if exists and not target.is_dir():
            raise SubnyqError(f"{target}: is a file. Give a folder, or move the file away.")
        # Renaming works only within one file system, and `target` may be the root of its own.
        with _scratch_folder(target if exists else target.parent, target.name) as scratch:
            yield scratch
            if target.exists():
                with _scratch_folder(target, target.name) as old:
                    _exchange(target, scratch, old, names)
            else:
                scratch.rename(target)


def clear_leftovers(parent: Path, names: Collection[str]) -> None:
    """Remove the scratch folders that a killed writer of these names left in `parent`."""
    prefixes = set(map(_prefix, names))
    for scratch in parent.glob(".subnyq-*.partial"):
        if scratch.name.rpartition("-")[0] in prefixes:
            shutil.rmtree(scratch, ignore_errors=True)


def _prefix(name: str) -> str:
    return f".subnyq-{zlib.crc32(fsencode(name)):08x}"


def _exchange(target: Path, new: Path, old: Path, names: Collection[str]) -> None:
    """Move all old files out before any new one goes in, so that two results never mix.

    The last name in the alphabet leaves first and arrives last: even after a kill, it is there
    only if the rest is.
    """
    written = sorted(each.name for each in new.iterdir())
    earlier = [name for name in sorted(names, reverse=True) if (target / name).is_file()]
    for name in written:
        if name not in earlier and (target / name).exists():
            raise SubnyqError(
                f"{target / name}: is in the way and is not subnyq's. Choose another folder."
            )
    moves = [(target / name, old / name) for name in earlier]
    moves += [(new / name, target / name) for name in written]
    done = []
    try:
        for source, destination in moves:
            source.rename(destination)
            done.append((source, destination))
    except BaseException:
        for source, destination in reversed(done):
            destination.rename(source)
        raise


@contextmanager
def _scratch_folder(parent: Path, name: str) -> Iterator[Path]:
    """A hidden folder in `parent`. Parents made for its sake go again if nothing came of it."""
    made = list(takewhile(lambda folder: not folder.exists(), chain([parent], parent.parents)))
    scratch = parent / f"{_prefix(name)}-{secrets.token_hex(6)}.partial"
    scratch.mkdir(parents=True)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        with suppress(OSError):
            for folder in made:
                folder.rmdir()


@contextmanager
def _writing(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SubnyqError(
            f"{target}: cannot be written ({error.strerror or error}). "
            "Check the path, its permissions and the free space."
        ) from error
