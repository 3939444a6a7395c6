"""Writes a model as a C99 library."""

from fractions import Fraction
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from subnyq.export import toolchain
from subnyq.export.c_syntax import identifier
from subnyq.export.folder import ExportFolder
from subnyq.export.rendering import TEMPLATES
from subnyq.export.schedule import Schedule
from subnyq.export.self_test import activity_vectors, ecg_vectors
from subnyq.export.vectors import ActivityAction, EcgAction
from subnyq.integer import arithmetic, layers, samples
from subnyq.integer import goal as integer_goal
from subnyq.integer import motion as integer_motion
from subnyq.integer import rhythm as integer_rhythm
from subnyq.integer.model import IntegerModel
from subnyq.io import entropy, frames
from subnyq.io.stream import StreamHeader
from subnyq.runtime.model import Model
from subnyq.stages import measurements
from subnyq.stages.classifiers import rhythm
from subnyq.stages.controllers import goal
from subnyq.stages.measurements import DEAD, FULL_SCALE, STEPS
from subnyq.stages.sensors.bursts import BurstSensor
from subnyq.stages.sensors.nested_sums import NestedSumsSensor

SHARED = "internal.h kernels.h weights.h network.c decision.c self_test.c vectors.h"
EXAMPLES = ("main.c", "qemu_start.c", "CMakeLists.txt")
FAMILIES = {
    "ecg": "sensor.c coder.h node.c classifier.c",
    "activity": "features.h controller.h node.c",
}
PARTS = {
    "ecg": {"node": "sensor node", "classifier": "sensor classifier network decision"},
    "activity": {"node": "node network decision"},
}
"""What a program can use on its own, and the source files that each needs."""

CONSTANTS = {
    "arithmetic": arithmetic,
    "entropy": entropy,
    "frames": frames,
    "goal": goal,
    "integer_goal": integer_goal,
    "integer_motion": integer_motion,
    "integer_rhythm": integer_rhythm,
    "layers": layers,
    "measurements": measurements,
    "rhythm": rhythm,
    "samples": samples,
}
"""The modules from which the templates take their constants, so that each is stated once."""


class Library:
    """The C form of a model. Every file and public name starts with `snq_` and `name`."""

    def __init__(self, model: Model, name: str | None = None) -> None:
        self.model = IntegerModel(model)
        self.name = f"snq_{identifier(name or model.recipe.name).lower()}"
        self._family = "activity" if isinstance(model.sensor, BurstSensor) else "ecg"
        self.parts = {
            part: [f"{self.name}_{stem}.c" for stem in stems.split()]
            for part, stems in PARTS[self._family].items()
        }
        self.files = {f"{self.name}.h": "library.h"}
        """Each file, with its template."""
        self.files |= {f"{self.name}_{each}": each for each in SHARED.split()}
        for each in FAMILIES[self._family].split():
            self.files[f"{self.name}_{each}"] = f"{self._family}/{each}"
        self.sources = sorted(file for file in self.files if file.endswith(".c"))
        self.files |= {each: each for each in EXAMPLES}

    def write(self, folder: Path) -> None:
        model = self.model
        context = {
            **CONSTANTS,
            "name": self.name,
            "NAME": self.name.upper(),
            "family": self._family,
            "parts": self.parts,
            "sources": self.sources,
            "model": model,
            "signal": model.recipe.signal,
            "link": model.recipe.link,
            "classifier": model.classifier,
            "controller": model.controller(),
            "network": model.classifier.network,
            "schedule": Schedule(model.classifier.network),
            **(_ecg_context if self._family == "ecg" else _activity_context)(model),
        }
        for file, template in self.files.items():
            text = TEMPLATES.get_template(f"c/{template}.j2").render(context)
            (folder / file).write_text(text, "ascii", newline="\n")


def to_c(model: Model, folder: str | PathLike[str], *, name: str | None = None) -> dict[str, Any]:
    """Write the library, and check it with the compilers that are present.

    Give a `name` to link two models that were trained from one recipe.
    """
    library = Library(model, name)
    target = ExportFolder(folder, library.name, EXAMPLES)
    with target.writing() as scratch:
        library.write(scratch)
        facts = {
            "header": f"{library.name}.h",
            "self-test": toolchain.self_test(scratch, library.sources),
            **{
                part: toolchain.describe_size(scratch, library.name, part, sources)
                for part, sources in library.parts.items()
            },
            "int8 validation": _describe_scores(model.card.validation.get("int8")),
        }
    return facts | target.facts


def _ecg_context(model: IntegerModel) -> dict[str, Any]:
    recipe, sensor = model.recipe, model.sensor
    assert isinstance(sensor, NestedSumsSensor)
    last_exponent = min(DEAD - 1 - int(sensor.offsets.max()), 54)
    step_share = Fraction(16, recipe.signal.window * sensor.fineness)
    # No difference of equal spans exceeds the summed deviation, which chose the exponent.
    deviations = np.r_[
        STEPS[9 : 9 + last_exponent] / float(step_share), recipe.signal.window * (FULL_SCALE + 1)
    ]
    finest_steps = STEPS[sensor.offsets.min() :][: len(deviations)]
    header = StreamHeader(recipe.name, model.key, recipe.link.frame_bytes, channels=1).pack()
    level_alone = model.controller(model.level_alone).start
    return {
        "outputs": ["logits"],
        "actions": EcgAction,
        "vectors": ecg_vectors(model, level_alone),
        "level_alone": level_alone,
        "last_exponent": last_exponent,
        "step_share": step_share,
        "largest_row": int((deviations / finest_steps).max()) + 2,
        "opening": header[: -frames.CHECKSUM.size],
        "sample_us": Fraction(1e6 / recipe.signal.rate_hz).limit_denominator(10_000),
    }


def _activity_context(model: IntegerModel) -> dict[str, Any]:
    assert isinstance(model.sensor, BurstSensor)
    return {
        "outputs": ["logits", "memory"],
        "actions": ActivityAction,
        "vectors": activity_vectors(model),
        "level_channels": [
            sum(1 << channel for channel, row in enumerate(mask) if row.any())
            for mask in model.sensor.masks
        ],
    }


def _describe_scores(scores: dict[str, Any] | None) -> str:
    if not scores:
        return "not in the model; train it again to get it"
    texts = []
    for unit in ("windows", "records"):
        if own := scores.get(unit):
            f1 = f", F1 {own['f1']:.3f}" if own.get("sensitivity") is not None else ""
            texts.append(f"accuracy {own['accuracy']:.1%}{f1} on {own['count']:,} {unit}")
    level = f", at level {scores['level']}" if scores["level"] else ""
    return f"{'; '.join(texts)}{level}, as trained"
