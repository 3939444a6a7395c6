"""Outputs that appear whole or not at all, and have one writer at a time."""

import secrets
import shutil
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, takewhile
from os import PathLike, fsencode
from pathlib import Path

from subnyq.errors import SubnyqError

OWN_PREFIX = ".subnyq"
"""Starts the name of every stamp, lock and scratch folder."""

STAMP = f"{OWN_PREFIX}.json"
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
        _refuse_file(target)
        # Renaming works only within one file system, and `target` may be the root of its own.
        with _scratch_folder(target if target.exists() else target.parent, target.name) as scratch:
            yield scratch
            if target.exists():
                with _scratch_folder(target, target.name) as old:
                    _exchange(target, scratch, old, names)
            else:
                scratch.rename(target)


@contextmanager
def batch_lock(folder: Path, on_wait: Callable[[], object]) -> Iterator[None]:
    """Keep other batches out of `folder`. `on_wait` is called if one of them came first."""
    with ExitStack() as stack:
        with _writing(folder):
            _refuse_file(folder)
            stack.enter_context(_locked(folder / f"{OWN_PREFIX}.lock", on_wait))
        yield


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Wait for other writers of the result in `folder`, and clear up after killed ones."""
    prefix = _prefix(folder.name)
    with _writing(folder), ExitStack() as stack:

        def take(lock: Path) -> None:
            was_left = lock.exists()  # Only then is it worth searching thousands of results.
            stack.enter_context(_locked(lock))
            for scratch in lock.parent.glob(f"{prefix}-*.partial") if was_left else ():
                shutil.rmtree(scratch, ignore_errors=True)

        # The lock lies where `atomic_folder` puts its scratch folder.
        if not folder.exists():
            take(folder.parent / f"{prefix}.lock")
        if folder.is_dir():  # It may have appeared while we waited.
            take(folder / f"{OWN_PREFIX}.result.lock")
        yield


def clear_leftovers(parent: Path, names: Collection[str]) -> None:
    """Remove what killed writers of the results with these names left in `parent`."""
    prefixes = set(map(_prefix, names))
    for leftover in parent.glob(f"{OWN_PREFIX}-*"):
        prefix = leftover.name[: len(_prefix(""))]
        if prefix in prefixes:
            # If the writer is alive, the lock times out.
            with suppress(TimeoutError), _locked(parent / f"{prefix}.lock", timeout=0):
                shutil.rmtree(leftover, ignore_errors=True)


def _prefix(name: str) -> str:
    return f"{OWN_PREFIX}-{zlib.crc32(fsencode(name)):08x}"


@contextmanager
def _locked(
    path: Path, on_wait: Callable[[], object] = lambda: None, timeout: float = -1
) -> Iterator[None]:
    """Hold the system's lock on `path`, which ends with its process however that dies."""
    from filelock import FileLock  # Slow to import, and most commands need no lock.

    lock = FileLock(path)
    with _tidying(path.parent):
        while not lock.is_locked:
            path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # A holder that wrote nothing took the folder away.
                try:
                    lock.acquire(timeout=0)
                except TimeoutError:
                    on_wait()
                    lock.acquire(timeout=timeout)
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()  # Before the release, so that no one else holds this file.
            lock.release()


def _refuse_file(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise SubnyqError(f"{folder}: is a file. Give a folder, or move the file away.")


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
    scratch = parent / f"{_prefix(name)}-{secrets.token_hex(6)}.partial"
    with _tidying(parent):
        scratch.mkdir(parents=True)
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _tidying(parent: Path) -> Iterator[None]:
    """Remove `parent` and its parents again if the block made them, and left them empty."""
    made = list(takewhile(lambda folder: not folder.exists(), chain([parent], parent.parents)))
    try:
        yield
    finally:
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
