"""WFDB annotation files in the MIT format, as plain lists of annotations."""

import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from subnyq.io.files import is_file
from subnyq.io.header_text import decode
from subnyq.io.wfdb.errors import explained

RHYTHM, COMMENT = "+", '"'
BEAT_CODES = dict(zip("NLRaVFJASEj/QB?enfr", [*range(1, 14), 25, 30, 34, 35, 38, 41], strict=True))
LONGEST_NOTE_BYTES = 255
_CODES = {**BEAT_CODES, COMMENT: 22, RHYTHM: 28}
_SKIP, _AUX = 59, 63
ENDING = bytes(2)


class Annotation(NamedTuple):
    sample: int
    symbol: str
    note: str = ""


def read_annotations(path: Path, frame_hz: float) -> tuple[list[Annotation], float]:
    """The annotations, if there is such a file, and their rate, which may be their own."""
    if not is_file(path):
        return [], frame_hz
    import wfdb

    remedy = "Copy it again, or move it away to go without labels."
    with explained(path, "is not a valid annotation file", remedy):
        found = wfdb.read_annotations(path.absolute())
    # wfdb gives a note's bytes as Latin-1, with the NUL that ends a string in C.
    notes = [note and decode(note.encode("latin-1").split(b"\0")[0]) for note in found.aux_note]
    return list(
        map(Annotation, found.sample.tolist(), found.symbol, notes, strict=True)
    ), found.fs or frame_hz


def write_annotations(path: Path, annotations: Iterable[Annotation], rate_hz: float) -> None:
    """Encoded here because wfdb's writer takes longer than a whole run on a short recording."""
    path.write_bytes(opening(rate_hz) + encode(annotations) + ENDING)


def opening(rate_hz: float) -> bytes:
    rate = np.format_float_positional(rate_hz, trim="-")
    return encode([Annotation(0, COMMENT, f"## time resolution: {rate}")])


def encode(annotations: Iterable[Annotation], position: int = 0) -> bytes:
    """Return what follows an annotation at the sample `position`."""
    return b"".join(_words(sorted(annotations, key=lambda each: each.sample), position))


def _words(annotations: Iterable[Annotation], position: int) -> Iterator[bytes]:
    """16-bit words of a 6-bit code and the samples since the last annotation."""
    for sample, symbol, note in annotations:
        while sample - position > 1023:
            skip = min(sample - position, 2**31 - 1)
            yield struct.pack("<3H", _SKIP << 10, *divmod(skip, 65_536))
            position += skip
        yield struct.pack("<H", _CODES[symbol] << 10 | sample - position)
        position = sample
        if note:
            cut = note.encode(errors="replace")[:LONGEST_NOTE_BYTES]
            aux = cut.decode(errors="ignore").encode()  # No half of a character stays.
            yield struct.pack("<H", _AUX << 10 | len(aux)) + aux + bytes(len(aux) % 2)
