"""The sensor's share of the C library: a whole node that talks to a gateway."""

from pathlib import Path

from subnyq.methods.predicted_sums import coder, transform
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.stages import CForm


def c_form(model: Pipeline) -> CForm:
    sensor, finest = model.sensor, model.controller().finest
    # The finest band would double the transform's work, so a node has it only if it is asked for.
    needed = sensor.width if finest is None else sensor.levels[finest].rows
    read = getattr(model.classifier, "cells", 0)
    kept_rows = min(max(needed, read, transform.TELLING_ROWS), sensor.width)
    context = {"entropy": coder, "transform": transform, "kept_rows": kept_rows}
    context["window_bytes"] = kept_rows + transform.SUMS + 4
    files, parts = ("sensor.c", "coder.h", "node.c"), {"node": ("sensor", "node")}
    return CForm(Path(__file__).with_name("templates"), files, parts, context)
