"""A sensor that multiplies each window by the matrix in a CSV file."""

from pathlib import Path

import numpy as np

from subnyq import SubnyqError
from subnyq.pipeline.stages import ProjectionSensor, SensorSettings, Signal, Weights
from subnyq.training.job import Job


class MatrixSettings(SensorSettings):
    """The keys of the recipe's [sensor] table."""

    matrix: Path

    def fit(self, job: Job) -> dict[str, Weights]:
        """Read the file once. From then on the matrix travels in the model."""
        try:
            matrix = np.loadtxt(self.matrix, delimiter=",", ndmin=2, encoding="utf-8-sig")
        except ValueError as error:
            raise SubnyqError(f"{self.matrix}: is no CSV table of numbers: {error}") from error
        return {"sensor": {"matrix": matrix}}

    def build(self, signal: Signal, weights: Weights) -> ProjectionSensor:
        return ProjectionSensor(signal, weights["matrix"])
