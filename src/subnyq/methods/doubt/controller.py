"""Rest at a low level, rise on doubt, and fetch the finer rows of flagged windows."""

from typing import ClassVar, Literal

from pydantic import Field

from subnyq.arrays import Flags, Floats
from subnyq.jit import borrowing
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.recipe import Recipe
from subnyq.pipeline.stages import (
    CForm,
    Choices,
    Controller,
    ControllerSettings,
    RefinableSensor,
    Share,
    Weights,
)
from subnyq.pipeline.stages.controller import Counters


class DoubtSettings(ControllerSettings):
    needs: ClassVar = {"sensor": RefinableSensor}

    kind: Literal["doubt"]
    low: int = 16
    high: int = 32
    refine_to: int = 128
    context_to: int | None = None
    confidence: Share = 0.97
    patience: int = Field(default=2, ge=1)
    refine_ahead: bool = False

    def check(self, recipe: Recipe) -> None:
        for key in ("low", "high", "refine_to", "context_to"):
            recipe.check_level(f"controller.{key}", getattr(self, key) or self.low)
        if recipe.link.keep < (needed := recipe.classifier.delay + recipe.link.report_every):
            raise ValueError(f"link.keep must be {needed} or more, to outlast a label's delay")

    def build(self, choices: Choices, weights: Weights) -> DoubtController:
        return DoubtController(self, choices)

    def c_form(self, model: Pipeline) -> CForm:
        return CForm()  # it runs on the gateway


class DoubtController(Controller):
    finest: int

    def __init__(self, settings: DoubtSettings, choices: Choices) -> None:
        sensor = choices.sensor
        self._low = sensor.find_level(settings.low)
        self.start = sensor.find_level(settings.high)  # with no evidence yet, there is doubt
        self.refine_to = sensor.find_level(settings.refine_to)
        self.context_to = sensor.find_level(settings.context_to or settings.refine_to)
        self.finest = max(self._low, self.start, self.refine_to, self.context_to)
        # A flagged window's finer rows would be fetched anyway, and coarse noise can look flagged.
        self._restful = choices.readable & ~choices.flagged
        self._refined_ahead = choices.flagged & settings.refine_ahead
        self._confidence, self._patience = settings.confidence, settings.patience

    def choose(self, state: Counters, level: int, probabilities: Floats) -> int:
        if not len(probabilities):
            return level
        sure = _best_mean(probabilities, self._restful) >= self._confidence
        state["wait"] = max(0, state.get("wait", 0) - 1) if sure else self._patience
        if not sure and _best_mean(probabilities, self._refined_ahead) >= self._confidence:
            return self.finest  # one pass costs the node less than two
        return self.start if state["wait"] else self._low


@borrowing
def _best_mean(probabilities: Floats, among: Flags) -> float:
    """Return the highest mean probability of these labels."""
    best = 0.0
    for label in range(len(among)):
        best = max(best, float(probabilities[:, label].mean())) if among[label] else best
    return best
