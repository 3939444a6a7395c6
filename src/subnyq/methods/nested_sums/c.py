"""The sensor's share of the C library: a whole node that talks to a gateway."""

from pathlib import Path

import numpy as np

from subnyq.pipeline.measurements import FULL_SCALE, STEPS
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.stages import CForm, LinearSensor, require


def c_form(model: Pipeline) -> CForm:
    recipe, sensor = model.recipe, require(model.sensor, LinearSensor)
    # No difference of equal spans exceeds the summed deviation, which chose the exponent.
    deviations = np.r_[
        STEPS[9 : 9 + sensor.last_exponent] / float(sensor.step_share),
        recipe.signal.window * (FULL_SCALE + 1),
    ]
    finest_steps = STEPS[sensor.offsets.min() :][: len(deviations)]
    largest_row = int((deviations / finest_steps).max()) + 2
    context = {
        "kept_rows": sensor.width,
        "window_bytes": 4 + sensor.width * (2 if largest_row < 2**15 else 4),
        "largest_row": largest_row,
    }
    files, parts = ("sensor.c", "coder.h", "node.c"), {"node": ("sensor", "node")}
    return CForm(Path(__file__).with_name("templates"), files, parts, context)
