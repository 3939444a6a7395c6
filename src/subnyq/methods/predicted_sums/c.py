"""The sensor's share of the C library: a whole node that talks to a gateway."""

from pathlib import Path

from subnyq.link import range_coder
from subnyq.methods.predicted_sums import coder, transform
from subnyq.pipeline.stages import CForm

FORM = CForm(
    Path(__file__).with_name("templates"),
    ("sensor.c", "coder.h", "node.c"),
    {"node": ("sensor", "node")},
    {"entropy": coder, "range_coder": range_coder, "transform": transform},
)
