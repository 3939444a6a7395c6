"""The goal controller in integers."""

import numpy as np

from subnyq.arrays import Floats
from subnyq.integer.arithmetic import CERTAIN, fixed, halve
from subnyq.stages.controllers.base import Controller
from subnyq.stages.controllers.goal import (
    CONFIDENCE_EDGES,
    SAVINGS_WINDOWS,
    GoalController,
    situations,
)

BITS = 20
"""Binary places of risks, costs and prices."""

EDGES = np.floor(CONFIDENCE_EDGES * CERTAIN).astype(np.int64)
"""A confidence is above one of these just when `situations` finds it above the float edge."""


class IntegerGoalController(Controller):
    """Costs round up and the budget rounds down, so that the budget still holds."""

    def __init__(self, original: GoalController) -> None:
        self._usable = np.isfinite(original.risks[-1])
        self.risks = fixed(np.where(self._usable, original.risks, 0), BITS, "a level's risk")
        self.costs = np.ceil(original.costs * 2**BITS).astype(np.int64)
        self.price = int(fixed(original.price, BITS, "the goal's price"))
        self.budget = 0
        if original.budget:
            # No level costs more than 1, so a larger budget binds no less than this one.
            affordable = int(min(original.budget, 64) * 2**BITS)
            self.budget = max(affordable, int(self.costs[self._usable].min()))
        self._savings = self.budget
        self.start = self._pick(-1)

    def choose(self, level: int, probabilities: Floats) -> int:
        savings = self._savings - int(self.costs[level]) + self.budget
        self._savings = min(max(savings, self.budget), SAVINGS_WINDOWS * self.budget)
        return self._pick(situations(probabilities)[-1] if len(probabilities) else -1)

    def _pick(self, situation: int) -> int:
        price, allowed = self.price, self._usable
        if self.budget:
            allowed = allowed & (self.costs <= self._savings)
            halvings = (3 * self._savings << 16) // (SAVINGS_WINDOWS * self.budget)
            price = 2 * price * int(halve(np.array(halvings))) // CERTAIN
        totals = self.risks[situation] + (price * self.costs >> BITS)
        return int(np.flatnonzero(allowed)[totals[allowed].argmin()])
