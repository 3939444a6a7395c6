"""Opens a stored stream of any format for a model."""

from dataclasses import replace
from pathlib import Path

from subnyq.errors import SubnyqError
from subnyq.link import format_1
from subnyq.link.coder import RowCoder
from subnyq.link.stream import Stream, read_header, read_stream, read_version
from subnyq.pipeline.gateway.connection import largest_frame
from subnyq.pipeline.model import Pipeline


def could_be_for(path: Path, model: Pipeline) -> bool:
    """Say whether a stream starts with this model's header, or with none that can be read."""
    version = read_version(path)
    if version == 1:
        return format_1.read_header(path)[0].key in model.lineage
    try:
        return version is None or read_header(path).key == model.sensing_key
    except SubnyqError:
        return True


def open_stream(path: Path, model: Pipeline) -> Stream:
    if read_version(path) != 1:
        return read_stream(path, model.sensing_key, largest_frame(model))
    header, coder = format_1.read_header(path)[0], model.sensor.coder
    if header.key not in model.lineage or not isinstance(coder, RowCoder):
        raise SubnyqError(
            f"the stream has format 1, and was made for the model {header.model} "
            f"({header.key:08x}), not for {model.recipe.name} ({model.key:08x}); "
            "run it with its own model"
        )
    stream = format_1.read_stream(path, coder)
    stream.items[0] = replace(header, key=model.sensing_key)
    return stream
