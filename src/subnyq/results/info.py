"""Describes a model, a stream or a recording."""

import zipfile
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from subnyq.errors import naming
from subnyq.io import read
from subnyq.io.channels import ChannelChoice
from subnyq.io.readers import is_stream
from subnyq.link import format_1
from subnyq.link.frames import VERSION, Frame, Kind, read_numbers
from subnyq.link.stream import read_header, read_stream, read_version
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
    if (version := read_version(path)) == 1:
        header, stream = format_1.read_header(path)[0], format_1.read_stream(path, None)
    else:
        header = read_header(path)
        stream = read_stream(path, header.key)
    frames = [item for item in stream.items if isinstance(item, Frame)]
    durations_s = {}
    for frame in frames:
        with suppress(ValueError):
            if frame.kind == Kind.END:
                durations_s[frame.session] = read_numbers(frame.payload, 1)[0][0] / 1e6
    sessions = len({item.session for item in stream.items})
    kinds = Counter(Kind(frame.kind).name.lower() for frame in frames)
    return {
        "format": version or VERSION,
        "model": header.model,
        "key": f"{header.key:08x}",
        "lead": header.lead,
        "start": header.start and header.start.isoformat(),
        "sessions": sessions,
        "duration_s": sum(durations_s.values()) if len(durations_s) == sessions else None,
        "bytes": stream.size,
        "frames": {**kinds, "damaged": stream.faults.damaged, "truncated": stream.faults.truncated},
    }
