"""Downloading named data sets. A set's folder appears only when it is whole and checked."""

import hashlib
import io
import re
import shutil
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from subnyq.errors import SubnyqError
from subnyq.io.datasets.named import NamedSet, find_named, folder_of, is_present, list_entries
from subnyq.progress import Progress, no_progress

_RETRIES = 3
_CHECKSUMS = "SHA256SUMS.txt"


def fetch(name: str, *, mirror: str | None = None, progress: Progress = no_progress) -> Path:
    """Download a named set, unless it is there already, and return its folder.

    `mirror` takes the place of the publisher's scheme and host. Whole files of an interrupted
    download are kept, so that the next call carries on.
    """
    named, folder = find_named(name), folder_of(name)
    if is_present(name):
        return folder
    if folder.exists() and any(folder.iterdir()):
        raise SubnyqError(f"{folder}: holds an incomplete copy. Move it away, and fetch again.")
    scratch = folder.with_name(f".{name}.partial")
    address = mirror.rstrip("/") + urlsplit(named.download).path if mirror else named.download
    files = _download(named, address, scratch / "downloads", progress)
    try:
        _gather(named, files, scratch / "downloads", scratch / name)
        if named.digest and folder_digest(scratch / name, named.files) != named.digest:
            raise SubnyqError("its files don't match their checksum")
        list_entries(name, scratch / name)
        (scratch / name).replace(folder)
    except (SubnyqError, zipfile.BadZipFile, zlib.error) as error:
        raise SubnyqError(
            f"{address}: is not the data set that was published as {name} "
            f"({str(error).splitlines()[0]}). Fetch it again, or download it by hand."
        ) from error
    finally:
        shutil.rmtree(scratch)
    return folder


def folder_digest(folder: Path, pattern: str) -> str:
    """One SHA-256 of the names and contents of the files that match `pattern`."""
    digest = hashlib.sha256()
    for name in sorted(each.relative_to(folder).as_posix() for each in folder.rglob("*")):
        if re.fullmatch(pattern, name):
            digest.update(name.encode() + hashlib.sha256((folder / name).read_bytes()).digest())
    return digest.hexdigest()


@dataclass
class _Bar:
    """Passes pooch's count of one file's bytes on, as a share of all files."""

    progress: Progress
    task: str
    position: int
    files: int
    total: int = 0
    done: int = 0

    def update(self, count: int) -> None:
        self.done += count
        share = min(1, self.done / self.total) if self.total else 0
        self.progress(self.task, (self.position + share) / self.files)

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        pass


def _download(named: NamedSet, address: str, folder: Path, progress: Progress) -> list[str]:
    """An address that ends in a slash is a folder that lists its files with their checksums."""
    base, _, archive = address.rpartition("/")
    if archive:
        hashes: dict[str, str | None] = {archive: None}
    else:
        (folder / _CHECKSUMS).unlink(missing_ok=True)
        _get(base, {_CHECKSUMS: None}, folder, no_progress)
        listed = re.findall(r"(\w{64}) +\*?(\S+)", (folder / _CHECKSUMS).read_text("latin-1"))
        hashes = {file: sha256 for sha256, file in listed if re.fullmatch(named.files, file)}
    _get(base, hashes, folder, progress)
    return list(hashes)


def _get(base: str, hashes: dict[str, str | None], folder: Path, progress: Progress) -> None:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    store = pooch.create(folder, f"{base}/", registry=hashes, retry_if_failed=_RETRIES)
    for position, file in enumerate(hashes):
        bar = _Bar(progress, "Downloading", position, len(hashes))
        try:
            store.fetch(file, downloader=pooch.HTTPDownloader(bar, chunk_size=1 << 16))
        except (OSError, ValueError) as error:
            cause = type(error).__name__ if isinstance(error, OSError) else "wrong checksum"
            raise SubnyqError(
                f"{base}/{file}: could not be downloaded in {_RETRIES + 1} tries ({cause}). "
                "Check the connection and the free space, then fetch again to carry on."
            ) from error


def _gather(named: NamedSet, files: list[str], downloads: Path, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    # Archives go first: a file that is published beside one is the newer.
    for file in sorted(files, key=lambda file: not file.endswith(".zip")):
        if file.endswith(".zip"):
            _unpack(downloads / file, named.files, folder)
        else:
            _write(folder / file, (downloads / file).read_bytes())


def _unpack(source: Path | io.BytesIO, pattern: str, folder: Path) -> None:
    """Only the part of a name that matches is used, so nothing lands outside `folder`."""
    with zipfile.ZipFile(source) as archive:
        for member in archive.namelist():
            if member.startswith("__MACOSX"):
                continue
            if member.endswith(".zip"):
                _unpack(io.BytesIO(archive.read(member)), pattern, folder)
            elif wanted := re.search(f"(?:^|/)({pattern})$", member):
                _write(folder / wanted[1], archive.read(member))


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
