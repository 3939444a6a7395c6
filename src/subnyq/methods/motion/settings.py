"""The kinds `bursts` and `motion`."""

from typing import ClassVar, Literal

from pydantic import Field

from subnyq.methods.motion.classifier import MotionClassifier
from subnyq.methods.motion.sensor import SHORTEST_BURST, Burst, BurstSensor
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.recipe import Recipe
from subnyq.pipeline.stages import (
    CForm,
    Classifier,
    ClassifierSettings,
    OnnxForm,
    SensorSettings,
    Share,
    Signal,
    Weights,
    require,
)
from subnyq.training.job import Job
from subnyq.training.lessons import Course


class BurstsSettings(SensorSettings):
    needs: ClassVar = {"classifier": MotionClassifier}

    kind: Literal["bursts"]
    bursts: tuple[Burst, ...] = ()
    """The levels. By default training chooses them."""

    fastest_hz: float = Field(default=0, ge=0)
    """The highest rate that training may choose, or 0 for any."""

    def check(self, recipe: Recipe) -> None:
        for stride, samples, gyroscope_samples in self.bursts:
            fits = stride >= 1 and (samples - 1) * stride < recipe.signal.window
            if not fits or samples < SHORTEST_BURST or not 0 <= gyroscope_samples <= samples:
                raise ValueError(
                    "a burst is [stride, samples, gyroscope samples], with at least "
                    f"{SHORTEST_BURST} samples, and must fit the window"
                )

    def build(self, signal: Signal, weights: Weights) -> BurstSensor:
        return BurstSensor(signal, [Burst(*row) for row in weights["bursts"].tolist()])

    def c_form(self, model: Pipeline) -> CForm:
        return CForm()  # the classifier's node collects the bursts


class MotionSettings(ClassifierSettings):
    needs: ClassVar = {"sensor": BurstSensor}
    trains_with: ClassVar = ("torch", "onnxscript")

    kind: Literal["motion"]
    width: int = Field(default=64, ge=4, le=512)
    memory: int = Field(default=32, ge=2, le=256)
    updates: int = Field(default=800, ge=2)
    learning_rate: float = Field(default=0.01, gt=0)
    tilt: float = Field(default=0.1, ge=0)
    slip: Share = 0.2
    any_way_up: bool = False
    either_wrist: bool = False
    splice: Share = 0.55
    change: Share = 0.3
    run_windows: int = Field(default=16, ge=2, le=128)
    unknown: bool = True
    unknown_margin: float | None = Field(default=None, ge=-5, le=10)

    @property
    def learns_unknown(self) -> bool:
        return self.unknown

    def build(self, sensor: BurstSensor, weights: Weights) -> MotionClassifier:
        return MotionClassifier(sensor, weights, self.memory)

    def fit(self, job: Job) -> dict[str, Weights]:
        from subnyq.methods.motion.fit import fit_classifier

        return fit_classifier(self, job)

    def extend(self, job: Job) -> dict[str, Weights]:
        from subnyq.methods.motion.fit import extend_classifier

        return extend_classifier(self, job)

    def refit(self, course: Course) -> dict[str, Weights]:
        from subnyq.methods.motion.refit import refit_classifier

        return refit_classifier(self, course)

    def build_integer(self, sensor: BurstSensor, weights: Weights) -> Classifier:
        from subnyq.methods.motion.integer import IntegerMotionClassifier

        return IntegerMotionClassifier(sensor, weights)

    def c_form(self, model: Pipeline) -> CForm:
        from subnyq.methods.motion.c import c_form

        return c_form(model)

    def onnx_form(self, model: Pipeline) -> OnnxForm:
        signal = (
            "One step for each sample of the burst. First each channel over its spread, less the "
            "burst's mean unless it is a gyroscope's, which is 0 while off. Then 1 while the "
            "gyroscope is on. Then the scaled acceleration and rotation along the burst's mean "
            "acceleration. Every value x becomes sign(x) * sqrt(abs(x))."
        )
        summary = (
            "For each channel (burst's mean - offset) / spread / 2, or 0 for a gyroscope's. Then "
            "log2(stride) / 2, samples / 24 and gyroscope_samples / 12."
        )
        memory = "The last window's memory; zeros at the start and after an unreadable window."
        bursts = require(model.sensor, BurstSensor).bursts
        weights = model.weights["classifier"]
        offsets, spreads = weights["scales"].tolist()
        facts = {"offsets": offsets, "spreads": spreads}
        facts["bursts"] = [each._asdict() for each in bursts]
        output = "One logit a label, then the new memory."
        if "unknown" in weights:
            facts["unknown_margin"] = float(weights["unknown"][0])
            output += (
                " The last label, unknown, holds where its logit has led all others by "
                "unknown_margin, in this window and on average in the last eight. subnyq and "
                "its C also give it to a device that lies still; the network alone doesn't."
            )
        return OnnxForm(
            {"signal": (bursts[0].samples, signal), "summary": (1, summary), "memory": (1, memory)},
            output,
            facts,
        )
