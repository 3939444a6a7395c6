"""The kinds `rhythm` and `sparse-rhythm`: one network, on two sources of a rough waveform."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal

from pydantic import Field

from subnyq.methods.rhythm.classifier import BEAT_REACH, ENCODER_REACH, LAG, RhythmClassifier
from subnyq.methods.rhythm.codes import CodeEstimator, SparseRhythmClassifier
from subnyq.methods.rhythm.inputs import CLIP, SCALE_REACH, STEPS_PER_WINDOW, Estimator
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.recipe import Recipe
from subnyq.pipeline.stages import (
    CForm,
    Classifier,
    ClassifierSettings,
    CoarseEstimator,
    OnnxForm,
    ProjectionSensor,
    Share,
    Weights,
)
from subnyq.training.job import Job
from subnyq.training.lessons import Course


class NetworkSettings(ClassifierSettings):
    trains_with: ClassVar = ("torch", "onnxscript")
    learns_unreadable: ClassVar = True

    cells: Literal[32, 64, 128, 256, 512, 1024] = 64
    width: int = Field(default=64, ge=4, le=512)
    pooling: int = Field(default=12, ge=2, le=100)
    shortest: int = Field(default=9, ge=1)
    updates: int = Field(default=2000, ge=1)
    learning_rate: float = Field(default=0.008, gt=0)
    stretch: float = Field(default=1.25, ge=1, le=2)
    flip: bool = True
    splice: Share = 0.15
    noise: Share = 0.35
    retime: Share = 0
    prevalence: float = Field(default=0, ge=0, lt=1)

    @property
    def delay(self) -> int:
        return LAG + self.pooling

    def check(self, recipe: Recipe) -> None:
        if self.cells > recipe.signal.window:
            raise ValueError("classifier.cells must not exceed signal.window")

    @abstractmethod
    def estimator(self, sensor: Any, weights: Weights) -> Estimator: ...

    @abstractmethod
    def build(self, sensor: Any, weights: Weights) -> RhythmClassifier: ...

    def refit(self, course: Course) -> dict[str, Weights]:
        from subnyq.methods.rhythm.refit import refit_classifier

        return refit_classifier(self, course)

    def onnx_form(self, model: Pipeline) -> OnnxForm:
        steps, cells, pooled = STEPS_PER_WINDOW, self.cells, 2 * self.pooling + 1
        signal = (
            f"{steps} steps a window. Take the signal's mean over {cells} equal cells a window, "
            f"subtract the moving average of {cells // 2 + 1} cells, divide by the mean peak of "
            f"the readable windows within {SCALE_REACH} of this one, and clip to {CLIP:g}. The "
            f"first {cells // steps} channels are a step's cells. Then one channel a level, which "
            "is 1 up to the window's level and 0 above. An unreadable window is all zeros."
        )
        readable = (
            f"1 for a readable window, else 0; without the first and last {ENCODER_REACH} "
            "windows of the signal."
        )
        windows = pooled + 2 * ENCODER_REACH
        output = f"One logit a label, for each window but the first and last {windows // 2}."
        inputs = {"signal": (windows * steps, signal), "readable": (pooled, readable)}
        beats = (
            f"A second output, four steps a window, for each but the first and last {BEAT_REACH}. "
            "Its channels are logits: a beat at each eighth of the step; a beat in each half being "
            "ventricular; ventricular rhythm; noise; and two that only served training."
        )
        return OnnxForm(inputs, output, {"beats": beats} if model.classifier.beat_delay else {})


class RhythmSettings(NetworkSettings):
    needs: ClassVar = {"sensor": CoarseEstimator}

    kind: Literal["rhythm"]
    beats: bool = False

    def estimator(self, sensor: CoarseEstimator, weights: Weights) -> Estimator:
        return sensor

    def build(self, sensor: CoarseEstimator, weights: Weights) -> RhythmClassifier:
        return RhythmClassifier(sensor, weights, self.cells, self.pooling, self.shortest)

    def fit(self, job: Job) -> dict[str, Weights]:
        from subnyq.methods.rhythm.fit import fit_network
        from subnyq.methods.rhythm.strips import Strips

        return {"classifier": fit_network(self, job, Strips(job, self), {}, with_beats=self.beats)}

    def build_integer(self, sensor: CoarseEstimator, weights: Weights) -> Classifier:
        from subnyq.methods.rhythm.integer import IntegerRhythmClassifier

        return IntegerRhythmClassifier(sensor, weights, self.cells, self.shortest)

    def c_form(self, model: Pipeline) -> CForm:
        from subnyq.methods.rhythm.c import c_form

        return c_form(model)


class SparseRhythmSettings(NetworkSettings):
    needs: ClassVar = {"sensor": ProjectionSensor}

    kind: Literal["sparse-rhythm"]
    atoms: int = Field(default=100, ge=2, le=4096)
    penalty: float = Field(default=0.005, gt=0)
    steps: int = Field(default=6, ge=1, le=10_000)
    dictionary_updates: int = Field(default=2000, ge=1)

    def check(self, recipe: Recipe) -> None:
        if recipe.signal.window % self.cells:
            raise ValueError("signal.window must be a multiple of classifier.cells")

    def estimator(self, sensor: ProjectionSensor, weights: Weights) -> CodeEstimator:
        return CodeEstimator(sensor, weights, self.penalty, self.steps)

    def build(self, sensor: ProjectionSensor, weights: Weights) -> SparseRhythmClassifier:
        coder = self.estimator(sensor, weights)
        return SparseRhythmClassifier(coder, weights, self.cells, self.pooling, self.shortest)

    def onnx_form(self, model: Pipeline) -> OnnxForm:
        means = (
            "The signal's means over a window's cells are its sparse code times readout, times "
            "the window's scale, plus its offset, as on the engine's page."
        )
        readout = model.weights["classifier"]["readout"].tolist()
        return super().onnx_form(model)._replace(facts={"means": means, "readout": readout})

    def fit(self, job: Job) -> dict[str, Weights]:
        from subnyq.methods.rhythm.dictionary import fit_dictionary
        from subnyq.methods.rhythm.fit import fit_network
        from subnyq.methods.rhythm.strips import Strips

        strips = Strips(job, self)
        return {"classifier": fit_network(self, job, strips, fit_dictionary(self, job, strips))}
