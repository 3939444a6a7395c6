"""The `.snq` file: a header that names the model, then every frame that the node sent."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from subnyq.errors import SubnyqError
from subnyq.link.frames import CHECKSUM, MAGIC

VERSION = 1
START = struct.Struct("<4sBBIHQ")
LONGEST_HEADER = 160
PIECE_BYTES = 1 << 17


@dataclass(frozen=True)
class StreamHeader:
    model: str
    key: int
    frame_bytes: int
    channels: int  # a bit for each of the model's channels that the node has
    lead: str = ""

    def pack(self) -> bytes:
        names = b"\0".join(name.encode()[:64] for name in (self.model, self.lead))
        size = START.size + len(names) + CHECKSUM.size
        body = START.pack(MAGIC, VERSION, size, self.key, self.frame_bytes, self.channels) + names
        return body + CHECKSUM.pack(zlib.crc32(body))

    @classmethod
    def unpack(cls, data: bytes) -> tuple["StreamHeader", int]:
        """Return the header at the start of `data`, and its size."""
        if not data.startswith(MAGIC) or len(data) < START.size:
            raise SubnyqError("not a subnyq stream; make one with `subnyq encode`")
        _, version, size, key, frame_bytes, channels = START.unpack_from(data)
        if version > VERSION:
            raise SubnyqError(
                f"stream format {version} is newer than this subnyq reads ({VERSION}); upgrade"
            )
        body = data[: max(0, size - CHECKSUM.size)]
        if size < START.size or data[len(body) : size] != CHECKSUM.pack(zlib.crc32(body)):
            raise SubnyqError("the stream's header is damaged; copy or encode it again")
        model, _, lead = body[START.size :].decode(errors="ignore").partition("\0")
        return cls(model, key, frame_bytes, channels, lead), size


def read_header(path: Path) -> StreamHeader:
    if not path.is_file():
        raise SubnyqError("No such file; check the path")
    with path.open("rb") as file:
        return StreamHeader.unpack(file.read(LONGEST_HEADER))[0]


def read_pieces(path: Path) -> Iterator[bytes]:
    """Yield a stream file in pieces, after checking that it is one."""
    read_header(path)
    with path.open("rb") as file:
        while piece := file.read(PIECE_BYTES):
            yield piece
