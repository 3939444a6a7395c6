"""Chooses among all levels by weighing each one's risk against its cost.

Training tabulates the risk of each level, given the last label and its confidence. The user's
goal sets the price at which risk is traded for cost.
"""

from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from subnyq.arrays import Doubles, Floats, Indices
from subnyq.errors import SubnyqError
from subnyq.stages.controllers.base import Choices, Controller, ControllerSettings
from subnyq.stages.settings import Weights

CONFIDENCE_EDGES = np.array([0.7, 0.9, 0.97], np.float32)
PRICES = np.r_[0, np.geomspace(0.004, 8, 15)]
"""Risk for the whole cost of the dearest level."""

SAVINGS_WINDOWS = 24
"""The most windows' worth of unspent budget that can be put by."""


class GoalSettings(ControllerSettings):
    needs: ClassVar = {"classifier": ("motion",)}

    kind: Literal["goal"]
    give_up: float = Field(default=1, ge=0, le=100)
    save: Literal["energy", "samples"] = "energy"
    budget_uw: float = Field(default=0, ge=0)
    budget_share: float = Field(default=0, ge=0, le=1)

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if self.budget_uw and self.budget_share:
            raise ValueError("set budget_uw or budget_share, not both")
        return self

    def operating_points(self) -> dict[str, dict[str, object]]:
        goals = [("give_up", 0.25), ("give_up", 1), ("give_up", 3)]
        goals += [("budget_share", 0.1), ("budget_share", 0.05), ("budget_uw", 80)]
        return {f"{key}={value}": {key: value} for key, value in goals}

    def build(self, choices: Choices, weights: Weights) -> "GoalController":
        return GoalController(self, choices, weights)


class GoalController(Controller):
    """With a budget, the mean cost from the start of the recording never exceeds it."""

    def __init__(self, settings: GoalSettings, choices: Choices, weights: Weights) -> None:
        budget = settings.budget_share or settings.budget_uw
        by_samples = bool(settings.budget_share) if budget else settings.save == "samples"
        costs = choices.shares if by_samples else choices.microwatts
        if 0 < budget < costs[choices.usable].min():
            raise SubnyqError(
                f"the budget of {budget:g} is below the cheapest level's "
                f"{costs[choices.usable].min():.3g}; raise it"
            )
        self.risks = np.where(choices.usable, weights["risks"], np.inf)
        self.costs, self.budget = costs / costs.max(), budget / costs.max()
        saved = "samples" if by_samples else "energy"
        if budget:
            # The price at which the held-out subjects first kept within the budget.
            enough = weights[f"usage-{saved}"] @ costs <= budget
            self.price = PRICES[max(1, enough.argmax()) if enough.any() else -1]
        else:
            enough = weights[f"loss-{saved}"] <= settings.give_up / 100
            self.price = PRICES[max(0, enough.sum() - 1)]
        self._savings = self.budget
        self.start = self._pick(-1)

    def choose(self, level: int, probabilities: Floats) -> int:
        savings = self._savings - self.costs[level] + self.budget
        self._savings = min(max(savings, self.budget), SAVINGS_WINDOWS * self.budget)
        return self._pick(situations(probabilities)[-1] if len(probabilities) else -1)

    def _pick(self, situation: int) -> int:
        risks, price = self.risks[situation], self.price
        if self.budget:
            risks = np.where(self.costs <= self._savings + 1e-12, risks, np.inf)
            price *= 2 ** (1 - 3 * self._savings / (SAVINGS_WINDOWS * self.budget))
        return int(cheapest(risks, self.costs, price))


def situations(probabilities: Floats) -> Indices:
    """Number each window's label and confidence. −1, the table's last row, is having neither."""
    band = np.searchsorted(CONFIDENCE_EDGES, probabilities.max(axis=1))
    numbers: Indices = probabilities.argmax(axis=1) * (len(CONFIDENCE_EDGES) + 1) + band
    return numbers


def cheapest(risks: Floats, costs: Doubles, price: float | Doubles) -> Indices:
    levels: Indices = np.argmin(risks + price * costs, axis=-1)
    return levels
