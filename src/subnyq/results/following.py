"""Keeps a result folder up to date with the stream that grows in it."""

import secrets
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from subnyq.errors import SubnyqError
from subnyq.io.files import OWN_PREFIX, STAMP, GrowingFiles
from subnyq.link.frames import LinkFaults, write_item
from subnyq.link.reader import FrameReader, Item, ReaderState
from subnyq.link.sessions import Session, Sessions, SessionsState
from subnyq.link.stream import PIECE_BYTES
from subnyq.pipeline.gateway import Gateway
from subnyq.pipeline.gateway.connection import largest_frame, timing_of
from subnyq.pipeline.gateway.state import PLAIN, VERSION, GatewayState
from subnyq.pipeline.model import Pipeline
from subnyq.results.folder import Origin, write_stamp
from subnyq.results.ledger import Ledger, LedgerState
from subnyq.results.result import STREAM, WAVEFORM, Result

CHECKPOINT = f"{OWN_PREFIX}.checkpoint"

PIECE = PIECE_BYTES // 4


@dataclass
class Checkpoint:
    gateway: GatewayState
    offset: int = 0  # the bytes of the stream that the gateway has taken
    ledger: LedgerState | None = field(default_factory=LedgerState)  # None while it is redone
    edition: str = field(default_factory=lambda: secrets.token_hex(4))  # new when it is

    def is_of(self, model: Pipeline) -> bool:
        return (self.gateway.key, self.gateway.settings_key) == (model.key, model.settings_key)


class Followed(NamedTuple):
    checkpoint: Checkpoint
    result: Result | None  # as `Ledger.end` gives it; None while the stream is too short to judge


def follow(
    model: Pipeline, folder: Path, size: int, name: str, *, is_cut: bool = False
) -> Followed:
    """Give `folder` the results of the first `size` bytes of its stream.

    Only what is new is worked on, unless the model has changed or a frame has come too late.
    `is_cut` says that a fault follows: a session that was not yet believed then never is.
    """
    earlier = read_checkpoint(folder)
    if earlier and earlier.ledger:
        files = GrowingFiles(folder, earlier.ledger.sizes)
        if earlier.is_of(model) and earlier.offset <= size and files.are_whole:
            # The checkpoint on the disk stays, so a late frame spoils nothing by being taken.
            late = earlier.gateway.link.reader.faults.late
            _take(model, folder, earlier, _read(folder, earlier.offset, size))
            if earlier.gateway.link.reader.faults.late == late:
                return _end(model, folder, replace(earlier, offset=size), name, is_cut)
    if earlier := read_checkpoint(folder):
        _write_checkpoint(folder, replace(earlier, ledger=None))
    checkpoint = Checkpoint(Gateway.start(model, None, "flagged").state, size)
    link = checkpoint.gateway.link
    pieces = (
        _read(folder, 0, size) if is_cut else _in_order(model, folder, size, link.reader.faults)
    )
    _take(model, folder, checkpoint, pieces)
    link.bytes_up = size
    return _end(model, folder, checkpoint, name, is_cut)


def read_checkpoint(folder: Path) -> Checkpoint | None:
    """Return None if there is none that this release can use. The stream can make another."""
    with suppress(FileNotFoundError, zlib.error, ValidationError):
        (found,) = _adapter().validate_json(zlib.decompress((folder / CHECKPOINT).read_bytes()))
        if found.gateway.version == VERSION:
            return found
    return None


def stamp(folder: Path, tables: Iterable[str]) -> None:
    """Mark the folder as one of results, so that no run takes its files for inputs."""
    names = [f"{name}.csv" for name in ("windows", "episodes", *tables)]
    names += ["summary.json", "report.html", *(WAVEFORM + end for end in (".hea", ".dat", ".atr"))]
    with GrowingFiles(folder, {}).replacing(STAMP) as path:
        write_stamp(path, Origin(STREAM), filter(Path.exists, map(folder.joinpath, names)))


def _take(model: Pipeline, folder: Path, checkpoint: Checkpoint, pieces: Iterator[bytes]) -> None:
    assert checkpoint.ledger
    gateway, ledger = Gateway(model, checkpoint.gateway), Ledger(model, folder, checkpoint.ledger)
    for piece in pieces:
        update = gateway.follow(piece)
        update.raise_if_fatal()
        ledger.add(update, gateway.state.link)
    gateway.trim()


def _end(
    model: Pipeline, folder: Path, checkpoint: Checkpoint, name: str, is_cut: bool
) -> Followed:
    assert checkpoint.ledger
    gateway, result = Gateway(model, deepcopy(checkpoint.gateway)), None
    if is_cut:
        gateway.state.link.sessions.candidate = None
    last = gateway.finish()
    if not any(trouble.kind == "short" for trouble in last.troubles):
        last.raise_if_fatal()
        result = Ledger(model, folder, checkpoint.ledger).end(last, gateway.state.link, name)
    _write_checkpoint(folder, checkpoint)
    return Followed(checkpoint, result)


def _read(folder: Path, first: int, stop: int) -> Iterator[bytes]:
    with (folder / STREAM).open("rb") as file:
        file.seek(first)
        for start in range(first, stop, PIECE):
            yield file.read(min(PIECE, stop - start))


def _in_order(model: Pipeline, folder: Path, size: int, faults: LinkFaults) -> Iterator[bytes]:
    """Yield the stream as `run` sorts it, unless the live session would then not be the last."""
    key, timing, arrived = model.sensing_key, timing_of(model), SessionsState()
    reading = ReaderState()
    reader, sorting = FrameReader(key, largest_frame(model), reading), reading.faults
    items = [item for piece in _read(folder, 0, size) for item in reader.read(piece)]
    live = Sessions(arrived, LinkFaults(), timing)
    try:
        for item in items:
            live.take(item)
        ordered = Sessions(SessionsState(), sorting, timing).in_order(items)
    except SubnyqError:  # the gateway will say what is wrong
        ordered = []
    numbers = [each.number for each in ordered if isinstance(each, Session)]
    if numbers[-1:] != [each.number for each in [arrived.candidate or arrived.current] if each]:
        yield from _read(folder, 0, size)
        return
    vars(faults).update(vars(sorting))
    sent: list[Item] = [
        own for each in ordered if (own := each.header if isinstance(each, Session) else each)
    ]
    for start in range(0, len(sent), 256):
        yield b"".join(write_item(item, key) for item in sent[start : start + 256])
    yield reading.pending


def _write_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    with GrowingFiles(folder, {}).replacing(CHECKPOINT) as path:
        path.write_bytes(zlib.compress(_adapter().dump_json((checkpoint,)), 1))


@cache
def _adapter() -> TypeAdapter[tuple[Checkpoint]]:
    return TypeAdapter(tuple[Checkpoint], config=PLAIN)
