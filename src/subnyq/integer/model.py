"""A model whose stages are the integer ones, so that it runs and is scored as any other."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

from subnyq.errors import SubnyqError
from subnyq.evaluation.cases import Case
from subnyq.evaluation.evaluate import score
from subnyq.integer.network import IntegerNetwork
from subnyq.pipeline.stages import Classifier
from subnyq.pipeline.stages.registry import kinds_where
from subnyq.results.model import Model


class IntegerModel(Model):
    """What the exported C computes. Sensors and controllers are integer in every model."""

    is_int8 = True

    def __init__(self, model: Model) -> None:
        if not hasattr(settings := model.recipe.classifier, "build_integer"):
            able = kinds_where("classifier", lambda other: hasattr(other, "build_integer"))
            raise SubnyqError(
                f"the {settings.kind} classifier has no integer form for int8 or C; "
                f"train with a classifier of kind {' or '.join(able)}"
            )
        super().__init__(model.recipe, model.classes, model.weights, model.card)
        self._build = settings.build_integer

    def _rebuilt(self, *parts: Any) -> Self:
        return type(self)(Model(*parts))

    def __reduce__(self) -> tuple[type[Model], tuple[object, ...]]:
        return IntegerModel, (Model(self.recipe, self.classes, self.weights, self.card),)

    @cached_property
    def classifier(self) -> Classifier:
        built: Classifier = self._build(self.sensor, self.weights["classifier"])
        return built

    @property
    def network(self) -> IntegerNetwork:
        network: IntegerNetwork = vars(self.classifier)["network"]
        return network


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
