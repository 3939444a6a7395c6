"""Logistic regression on how irregular the beats are."""

from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from sklearn.linear_model import LogisticRegression

from subnyq.pipeline.stages import (
    Classifier,
    ClassifierSettings,
    Decisions,
    LinearSensor,
    Measurements,
    Outputs,
    Weights,
)
from subnyq.training.job import Job

from .features import find_intervals, irregularity

FITTED = ("coef_", "intercept_", "classes_")
"""All that the estimator learns. These arrays are saved in its place, so nothing is pickled."""


class IntervalsSettings(ClassifierSettings):
    """The keys of the recipe's [classifier] table."""

    needs: ClassVar = {"sensor": LinearSensor}

    context: PositiveInt = 15  # windows on each side
    penalty: PositiveFloat = 1000  # 1/C; heavy, as few patients have AF

    def fit(self, job: Job) -> dict[str, Weights]:
        def features(measurements: Measurements) -> np.ndarray:
            return irregularity(find_intervals(job.pipeline.sensor, measurements, self.context))

        rows, labels = job.examples(features, past=self.context, future=self.context)
        estimator = LogisticRegression(alpha=self.penalty, class_weight="balanced")
        estimator.fit(rows, labels)
        return {"classifier": {name: getattr(estimator, name) for name in FITTED}}

    def build(self, sensor: LinearSensor, weights: Weights) -> IntervalsClassifier:
        return IntervalsClassifier(sensor, self.context, weights)


class IntervalsClassifier(Classifier):
    columns: ClassVar = {"heart_rate_bpm": np.nan}  # joins windows.csv and the scores

    def __init__(self, sensor: LinearSensor, context: int, weights: Weights) -> None:
        self.sensor = sensor
        self.past = self.future = context
        self.estimator = LogisticRegression()
        vars(self.estimator).update(weights)

    def classify(self, measurements: Measurements, memory: np.ndarray | None = None) -> Decisions:
        intervals = find_intervals(self.sensor, measurements, self.past)
        probabilities = self.estimator.predict_proba(irregularity(intervals))
        rates = np.array([60 / own.mean() if len(own) else np.nan for own in intervals])
        rates[~measurements.readable[self.past : -self.future]] = np.nan
        return Decisions(probabilities, outputs=Outputs({"heart_rate_bpm": rates}))
