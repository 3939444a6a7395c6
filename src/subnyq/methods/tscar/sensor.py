"""Random sums with signs ±1, as in TS-CAR."""

from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.recipe import Recipe
from subnyq.pipeline.stages import CForm, ProjectionSensor, SensorSettings, Signal, Weights
from subnyq.training.job import Job


class BernoulliSettings(SensorSettings):
    kind: Literal["bernoulli"]
    measurements: int = Field(default=128, ge=2)
    fineness: int = Field(default=32, ge=1, le=64)

    def check(self, recipe: Recipe) -> None:
        if self.measurements > recipe.signal.window or len(recipe.signal.channels) != 1:
            raise ValueError("bernoulli takes one channel, and at most one measurement a sample")

    def level_names(self) -> list[str]:
        return [str(self.measurements)]

    def build(self, signal: Signal, weights: Weights) -> ProjectionSensor:
        return ProjectionSensor(signal, weights["signs"].astype(np.float32), self.fineness)

    def fit(self, job: Job) -> dict[str, Weights]:
        shape = self.measurements, job.recipe.signal.window
        signs = job.random.choice(np.array([-1, 1], np.int8), shape)
        signs[0] = 1  # the plain sum gives the gateway the window's offset at no extra cost
        return {"sensor": {"signs": signs}}

    def c_form(self, model: Pipeline) -> CForm:
        """A whole node that talks to a gateway."""
        context = {
            "signs": np.packbits(model.weights["sensor"]["signs"][1:].T > 0, 0, "little"),
            "kept_rows": self.measurements,
            "window_bytes": 4 + 4 * self.measurements,
        }
        files, parts = ("sensor.c", "coder.h", "node.c"), {"node": ("sensor", "node")}
        return CForm(Path(__file__).with_name("templates"), files, parts, context)
