"""Puts an export beside the user's own files, and loses none of them."""

import hashlib
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from subnyq.errors import SubnyqError
from subnyq.io.files import atomic_folder


class ExportFolder:
    """A hidden list of checksums, named after `owner`, tells exported files from the user's.

    Attributes:
        kept: The `examples` that were left out, since the user has files of those names.
    """

    def __init__(
        self, path: str | PathLike[str], owner: str, examples: Collection[str] = ()
    ) -> None:
        self._path, self._list, self._examples = Path(path), f".{owner}.sha256", examples
        self.kept: list[str] = []

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a scratch folder whose files replace the earlier export's, all or none."""
        replaced = {self._list}
        with atomic_folder(self._path, replaced) as scratch:
            yield scratch
            replaced |= self._unchanged()
            for new in sorted(scratch.iterdir()):
                old = self._path / new.name
                if new.name in replaced or not old.exists():
                    continue
                if _entry(old) == _entry(new):
                    replaced.add(new.name)
                elif new.name in self._examples:
                    self.kept.append(new.name)
                    (shutil.rmtree if new.is_dir() else Path.unlink)(new)
                else:
                    raise SubnyqError(
                        f"{old}: is in the way, and was edited or is not from an earlier export. "
                        "Move it, or choose another folder."
                    )
            replaced |= {f"{name}/" for name in replaced - {self._list}}
            entries = "".join(f"{_entry(new)}\n" for new in sorted(scratch.iterdir()))
            (scratch / self._list).write_text(entries, "ascii", newline="\n")

    @property
    def facts(self) -> dict[str, object]:
        return {"left as they were": self.kept} if self.kept else {}

    def _unchanged(self) -> set[str]:
        """Name the files that are still as the earlier export wrote them."""
        if not (listed := self._path / self._list).is_file():
            return set()
        entries = listed.read_text("ascii", "replace").splitlines()
        names = {entry.partition("  ")[2] for entry in entries}
        files = (each for each in self._path.iterdir() if each.name in names and each.exists())
        return {each.name for each in files if _entry(each) in entries}


def _entry(file: Path) -> str:
    """A folder counts as one file, so anything of the user's within it keeps the whole."""
    if file.is_dir() and not file.is_symlink():
        content = "".join(map(_entry, sorted(file.iterdir()))).encode(errors="replace")
    else:
        content = file.read_bytes() if file.is_file() else b""
    content = content.replace(b"\r\n", b"\n")  # Git may have changed the line ends
    return f"{hashlib.sha256(content).hexdigest()}  {file.name}"
