"""The `.snq` file: all that a node sent, as it came."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from subnyq.errors import SubnyqError
from subnyq.io.files import is_file
from subnyq.link.frames import MAGIC, Header, LinkFaults, check_version
from subnyq.link.reader import FrameReader, Item

PIECE_BYTES = 1 << 17
LONGEST_FRAME = 1 << 16

NO_STREAM = (
    "not a subnyq stream, or one without its header from a node with other sensing; "
    "make one with `subnyq encode`"
)


@dataclass
class Stream:
    items: list[Item]
    faults: LinkFaults
    size: int


def read_pieces(path: Path) -> Iterator[bytes]:
    if not is_file(path):
        raise SubnyqError("No such file; check the path")
    with path.open("rb") as file:
        while piece := file.read(PIECE_BYTES):
            yield piece


def read_version(path: Path) -> int | None:
    """Return the format that the file says it has, if it starts with a header."""
    opening = next(read_pieces(path), b"")
    return opening[4] if opening.startswith(MAGIC) and len(opening) > 4 else None


def read_header(path: Path) -> Header:
    """Return the first header, which needs no key."""
    reader = FrameReader(0, 0)
    for piece in read_pieces(path):
        for item in reader.read(piece):
            if isinstance(item, Header):
                return item
        if reader.refusal:
            raise SubnyqError(reader.refusal)
    raise SubnyqError("holds no stream's header; if it is a stream, only `run` can read it")


def read_stream(path: Path, key: int, largest: int = LONGEST_FRAME) -> Stream:
    reader, items = FrameReader(key, largest), list[Item]()
    for piece in read_pieces(path):
        items += reader.read(piece)
        if reader.refusal or not items or (isinstance(items[0], Header) and items[0].key != key):
            break
    if not items and (version := read_version(path)):
        check_version(version)
    if reader.refusal or not items:
        raise SubnyqError(reader.refusal or NO_STREAM)
    reader.read(b"", last=True)
    return Stream(items, reader.faults, path.stat().st_size)
