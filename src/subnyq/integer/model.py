"""A model whose stages are the integer ones, so that it runs and is scored as any other."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from subnyq.errors import SubnyqError
from subnyq.evaluation.cases import Case
from subnyq.evaluation.evaluate import score
from subnyq.integer.goal import IntegerGoalController
from subnyq.integer.motion import IntegerMotionClassifier
from subnyq.integer.rhythm import IntegerRhythmClassifier
from subnyq.runtime.model import Card, Model
from subnyq.runtime.pipeline import ALL_CHANNELS, LevelName
from subnyq.runtime.recipe import Recipe
from subnyq.stages.classifiers.rhythm import RhythmSettings
from subnyq.stages.controllers.base import Controller
from subnyq.stages.controllers.goal import GoalController
from subnyq.stages.sensors.bursts import BurstSensor
from subnyq.stages.sensors.nested_sums import NestedSumsSensor

KINDS = {
    "sensor": ("nested-sums", "bursts"),
    "classifier": ("rhythm", "motion"),
    "controller": ("fixed", "doubt", "goal"),
}


class IntegerModel(Model):
    """What the exported C computes. Raises `SubnyqError` if a stage has no integer form."""

    def __init__(self, model: Model) -> None:
        for stage, kinds in KINDS.items():
            if (kind := getattr(model.recipe, stage).kind) not in kinds:
                raise SubnyqError(
                    f"the {kind} {stage} has no integer form, so it can't become C; "
                    f"train with a {stage} of kind {' or '.join(kinds)}"
                )
        super().__init__(model.recipe, model.classes, model.weights, model.card)

    def replaced(self, *, recipe: Recipe | None = None, card: Card | None = None) -> "IntegerModel":
        return IntegerModel(super().replaced(recipe=recipe, card=card))

    def __reduce__(self) -> tuple[type[Model], tuple[object, ...]]:
        return IntegerModel, (super().replaced(),)

    @cached_property
    def classifier(self) -> IntegerMotionClassifier | IntegerRhythmClassifier:
        settings, sensor, weights = self.recipe.classifier, self.sensor, self.weights["classifier"]
        if isinstance(sensor, BurstSensor):
            return IntegerMotionClassifier(sensor, weights)
        assert isinstance(settings, RhythmSettings)
        assert isinstance(sensor, NestedSumsSensor)
        return IntegerRhythmClassifier(settings, sensor, weights)

    def controller(
        self, level: LevelName | None = None, channels: int = ALL_CHANNELS
    ) -> Controller:
        controller = super().controller(level, channels)
        if isinstance(controller, GoalController):
            return IntegerGoalController(controller)
        return controller

    @property
    def level_alone(self) -> str | None:
        """The level of a node that decides alone, or None if its controller chooses.

        Rows that are never sent cost next to nothing, so it takes all that the classifier reads.
        """
        settings = self.recipe.classifier
        if not isinstance(settings, RhythmSettings) or self.recipe.controller.kind == "fixed":
            return None
        return [level.name for level in self.sensor.levels if level.rows <= settings.cells][-1]


def score_int8(model: Model, cases: Sequence[Case]) -> dict[str, Any] | None:
    """Score the model as the exported C decides alone, or return None if it can't become C."""
    try:
        integer = IntegerModel(model)
        _ = integer.classifier
    except SubnyqError:
        return None
    scores = score(integer, cases, level=integer.level_alone, reconstruct="none")
    kept = {unit: scores[unit] for unit in scores if unit in ("windows", "records")}
    return {"level": integer.level_alone, **kept}
