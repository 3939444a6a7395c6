"""The model file: a ZIP archive of JSON, NumPy arrays and ONNX graphs, and never a pickle."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from subnyq.errors import SubnyqError
from subnyq.io.files import atomic_file

VERSION = 1
INDEX = "model.json"
SEAL = "checksum"
LARGEST_BYTES = 1 << 30

Arrays = dict[str, NDArray[Any]]


def check_replaceable(path: Path) -> None:
    """Refuse to write a model over a file that is something else, such as its own manifest."""
    if path.is_file() and path.stat().st_size and path.suffix != ".model":
        try:
            read_archive(path)
        except SubnyqError as error:
            raise SubnyqError(f"{path}: exists and is not a model; choose another name") from error


def write_archive(path: Path, index: Mapping[str, Any], arrays: Arrays) -> None:
    check_replaceable(path)
    sealed = {"format": VERSION, **index, SEAL: _checksum(index)}
    members = {INDEX: json.dumps(sealed, indent=1).encode()}
    for name, array in sorted(arrays.items()):
        if name.endswith(".onnx"):
            members[name] = array.tobytes()
        else:
            buffer = io.BytesIO()
            np.save(buffer, np.ascontiguousarray(array), allow_pickle=False)
            members[f"{name}.npy"] = buffer.getvalue()
    with atomic_file(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, content in members.items():
            # A bare ZipInfo has a fixed date, so equal models are equal files.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def read_archive(path: Path) -> tuple[dict[str, Any], Arrays]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_BYTES:
                raise SubnyqError(f"{path}: the model unpacks to more than the limit of 1 GiB")
            index = json.loads(archive.read(INDEX))
            if (version := index.pop("format")) > VERSION:
                raise SubnyqError(
                    f"{path}: model format {version} is newer than this subnyq reads "
                    f"({VERSION}); upgrade subnyq"
                )
            if SEAL in index and index[SEAL] != _checksum(index):
                raise damaged(path)
            names = [name for name in archive.namelist() if name != INDEX]
            return index, {name.removesuffix(".npy"): _read(archive, name) for name in names}
    except SubnyqError:
        raise
    except (zipfile.BadZipFile, zlib.error, *MALFORMED) as error:
        raise damaged(path) from error


MALFORMED = (
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)
"""What the readers of ZIP, JSON and NumPy files raise on content that they can't follow."""


def damaged(path: Path) -> SubnyqError:
    return SubnyqError(
        f"{path}: not a subnyq model, or a damaged or edited one; copy or train it again"
    )


def _checksum(index: Mapping[str, Any]) -> int:
    content = {key: value for key, value in index.items() if key != SEAL}
    return zlib.crc32(json.dumps(content).encode())


def _read(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    content = archive.read(name)
    if name.endswith(".onnx"):
        return np.frombuffer(content, np.uint8)
    array: NDArray[Any] = np.load(io.BytesIO(content), allow_pickle=False)
    return array
