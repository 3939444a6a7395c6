"""Outputs that appear whole or not at all, and have one writer at a time."""

import secrets
import shutil
import stat
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import chain, takewhile
from os import PathLike
from pathlib import Path
from typing import BinaryIO, NamedTuple

from subnyq.errors import SubnyqError

OWN_PREFIX = ".subnyq"
"""Starts the name of every stamp, lock and scratch folder."""

STAMP = f"{OWN_PREFIX}.json"
"""Marks a folder of results. The name sorts first, so it arrives first and leaves last."""

_BATCH_PREFIX = f"{OWN_PREFIX}-batch"


def mode_of(path: Path) -> int:
    """Return 0 if nothing is there. `Path.exists` would say so of what may not be read, too."""
    try:
        return path.stat().st_mode
    except PermissionError:
        raise
    except OSError, ValueError:
        return 0


def is_file(path: Path) -> bool:
    return stat.S_ISREG(mode_of(path))


@contextmanager
def atomic_file(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block ends without an error."""
    target = Path(path)
    with _writing(target):
        if target.exists() and not target.is_file():
            raise SubnyqError(f"{target}: is a folder or a device. Give the name of a file.")
        destination = target.resolve()  # Write through a link, and don't replace it.
        with _scratch_folder(destination.parent) as scratch:
            yield scratch / target.name
            (scratch / target.name).replace(destination)


@contextmanager
def atomic_folder(path: str | PathLike[str], names: Collection[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder whose files appear in `path` if the block ends without an error.

    `names` are all the files that such a result can hold. Those of an earlier result are replaced
    or removed, and anything else in `path` is left as it is. A folder's name ends in a slash.
    """
    target = Path(path)
    with _scratch_for(target) as scratch:
        yield scratch
        if not _takes_free_place(scratch, target):
            with _scratch_folder(target) as old:
                _exchange(target, scratch, old, names)


@contextmanager
def contested_folder(
    target: Path, names: Callable[[], Collection[str]], *, in_batch: bool
) -> Iterator[Path]:
    """Like `atomic_folder`, where others may write at the same time. The last result stays.

    `names` is called once they are locked out. A new folder needs no lock, as it comes by one
    rename. `in_batch` says that the run holds the `batch_lock` of the parent.
    """
    prefix = _BATCH_PREFIX if in_batch else OWN_PREFIX
    with _scratch_for(target, prefix) as scratch:
        yield scratch
        if not _takes_free_place(scratch, target):
            with result_lock(target), _scratch_folder(target, prefix) as old:
                _exchange(target, scratch, old, names())


class GrowingFiles(NamedTuple):
    """The files of a folder that has one writer, who goes on from sizes that it has noted."""

    folder: Path
    sizes: dict[str, int]

    @contextmanager
    def appending(self, name: str) -> Iterator[BinaryIO]:
        """Write after the noted size, in place of anything beyond it."""
        with (self.folder / name).open("ab") as file:
            file.truncate(file.seek(self.sizes.get(name, 0)))
            yield file
            self.sizes[name] = file.tell()

    @contextmanager
    def replacing(self, name: str) -> Iterator[Path]:
        """Like `atomic_file`, but a kill leaves nothing that the next call doesn't take away."""
        scratch = self.folder / f"{OWN_PREFIX}.partial"
        yield scratch
        scratch.replace(self.folder / name)

    @property
    def are_whole(self) -> bool:
        paths = {self.folder / name: size for name, size in self.sizes.items()}
        return all(path.is_file() and path.stat().st_size >= size for path, size in paths.items())


@contextmanager
def batch_lock(folder: Path, on_wait: Callable[[], object]) -> Iterator[None]:
    """Keep other batches out of `folder`. `on_wait` is called if one of them came first."""
    with ExitStack() as stack:
        with _writing(folder):
            _refuse_file(folder)
            stack.enter_context(_locked(folder / f"{OWN_PREFIX}.lock", on_wait))
        yield


def result_lock(folder: Path) -> AbstractContextManager[None]:
    """Keep others from changing a result folder's files, and from reading them half changed."""
    return _locked(folder / f"{OWN_PREFIX}.result.lock")


def clear_leftovers(parent: Path) -> None:
    """Remove the scratch folders of killed batches. The `batch_lock` shows that none is alive."""
    for scratch in parent.glob(f"{_BATCH_PREFIX}-*.partial"):
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _locked(path: Path, on_wait: Callable[[], object] = lambda: None) -> Iterator[None]:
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
                    lock.acquire()
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()  # Before the release, so that no one else holds this file.
            lock.release()


def _refuse_file(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise SubnyqError(f"{folder}: is a file. Give a folder, or move the file away.")


def _takes_free_place(scratch: Path, target: Path) -> bool:
    if target.exists():
        return False
    try:
        scratch.rename(target)
    except OSError:
        if target.is_dir():  # Another writer came first.
            return False
        raise
    return True


def _exchange(target: Path, new: Path, old: Path, names: Collection[str]) -> None:
    """Move all old files out before any new one goes in, so that two results never mix.

    The last name in the alphabet leaves first and arrives last: even after a kill, it is there
    only if the rest is.
    """
    written = sorted(each.name for each in new.iterdir())
    earlier = [
        name.removesuffix("/")
        for name in sorted(names, reverse=True)
        if (Path.is_dir if name.endswith("/") else Path.is_file)(target / name)
    ]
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
def _scratch_for(target: Path, prefix: str = OWN_PREFIX) -> Iterator[Path]:
    with _writing(target):
        _refuse_file(target)
        # Renaming works only within one file system, and `target` may be the root of its own.
        with _scratch_folder(target if target.exists() else target.parent, prefix) as scratch:
            yield scratch


@contextmanager
def _scratch_folder(parent: Path, prefix: str = OWN_PREFIX) -> Iterator[Path]:
    scratch = parent / f"{prefix}-{secrets.token_hex(6)}.partial"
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
