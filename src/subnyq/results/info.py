"""Describes a model, a stream or a recording."""

import zipfile
from collections import Counter
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

from subnyq.errors import naming
from subnyq.io import read
from subnyq.io.channels import ChannelChoice
from subnyq.io.readers import is_stream
from subnyq.link.frames import TOTALS, FrameReader, Kind
from subnyq.link.stream import StreamHeader, read_header, read_pieces
from subnyq.pipeline.recipe import shipped
from subnyq.results.model import load


def info(
    file: str | Path,
    *,
    channel: ChannelChoice | None = None,
    rate: float | None = None,
    unit: str | None = None,
) -> dict[str, Any]:
    """Return plain data, as `subnyq info --json` prints it."""
    path = Path(file)
    if is_stream(path):
        with naming(path):
            return {"kind": "stream", **_describe_stream(path)}
    if str(file) in shipped("models", ".model") or path.suffix == ".model" or _is_model(path):
        return {"kind": "model", **load(file).describe()}
    return {"kind": "recording", **read(path, channel=channel, rate=rate, unit=unit).describe()}


def _is_model(path: Path) -> bool:
    return path.suffix != ".npz" and path.is_file() and zipfile.is_zipfile(path)


def _describe_stream(path: Path) -> dict[str, Any]:
    header = read_header(path)
    reader = FrameReader(header.key, header.frame_bytes)
    kinds: Counter[str] = Counter()
    duration_s = None
    for index, piece in enumerate(chain(read_pieces(path), [b""])):
        body = piece if index else piece[StreamHeader.unpack(piece)[1] :]
        for frame in reader.read(body, last=not piece):
            kinds[Kind(frame.kind).name.lower()] += 1
            if frame.kind == Kind.END and len(frame.payload) == TOTALS.size:
                duration_s = TOTALS.unpack(frame.payload)[0] / 1e6
    return {
        "model": header.model,
        "key": f"{header.key:08x}",
        "lead": header.lead,
        "duration_s": duration_s,
        "bytes": path.stat().st_size,
        "frame_bytes": header.frame_bytes,
        "frames": {**kinds, **asdict(reader.faults)},
    }
