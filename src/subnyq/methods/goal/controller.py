"""Chooses among all levels by weighing each one's risk against its cost.

Training tabulates the risk of each level, given the last label and its confidence. The user's
goal sets the price at which risk is traded for cost. The arithmetic is that of the C.
"""

import numpy as np

from subnyq.arrays import Doubles, Floats, Indices
from subnyq.integer.arithmetic import CERTAIN, fixed, halve
from subnyq.jit import compiled
from subnyq.pipeline.stages import Controller
from subnyq.pipeline.stages.controller import Counters

BITS = 20
"""Binary places of risks, costs and prices."""

EDGES = np.floor(np.array([0.7, 0.9, 0.97], np.float32) * CERTAIN).astype(np.int64)
"""Where the bands of confidence meet."""

PRICES = fixed(np.r_[0, np.geomspace(0.004, 8, 15)], BITS, "the goal's price")
"""Lagrange multipliers λ in risk + λ·cost, with the most expensive level costing 1."""

SAVINGS_WINDOWS = 24
"""The most windows' worth of unspent budget that can be put by."""

OUT_OF_REACH = 1 << 32


class GoalController(Controller):
    """With a budget, the mean cost from the start of the recording never exceeds it."""

    def __init__(
        self, risks: Floats, costs: Doubles, usable: np.ndarray, price: int, budget: float
    ) -> None:
        self.risks, self.price = fixed(risks * usable, BITS, "a level's risk"), price
        self.costs, self.budget = relative_costs(costs), 0
        self._costs = np.where(usable, self.costs, OUT_OF_REACH)
        if budget:
            # Costs round up and the budget rounds down, so that it still holds. No level costs
            # more than 1, so a larger budget binds no less than this one.
            affordable = int(min(budget / costs.max(), 64) * 2**BITS)
            self.budget = max(affordable, int(self._costs.min()))
        self.start = self._pick(-1, self.budget)

    def choose(self, state: Counters, level: int, probabilities: Floats) -> int:
        savings = state.get("savings", self.budget) - int(self.costs[level]) + self.budget
        state["savings"] = min(max(savings, self.budget), SAVINGS_WINDOWS * self.budget)
        situation = situations(probabilities)[-1] if len(probabilities) else -1
        return self._pick(situation, state["savings"])

    def _pick(self, situation: int, savings: int) -> int:
        price, limit = self.price, OUT_OF_REACH - 1
        if self.budget:  # the more has been put by, the lower the price
            halvings = (3 * savings << 16) // (SAVINGS_WINDOWS * self.budget)
            price, limit = 2 * price * int(halve(np.array(halvings))) // CERTAIN, savings
        return cheapest(self.risks[situation], self._costs, price, limit)


def relative_costs(costs: Doubles) -> Indices:
    relative: Indices = np.ceil(costs / costs.max() * 2**BITS).astype(np.int64)
    return relative


@compiled
def situations(probabilities: Floats) -> Indices:
    """Number each window's label and confidence. −1, the table's last row, is having neither."""
    numbers = np.empty(len(probabilities), np.int64)
    for window, own in enumerate(probabilities):
        numbers[window] = own.argmax() * (len(EDGES) + 1) + (own.max() * CERTAIN > EDGES).sum()
    return numbers


@compiled
def cheapest(risks: Indices, costs: Indices, price: int, limit: int) -> int:
    """Return the level with the least risk + price × cost, of those within `limit`."""
    best, lowest = 0, 1 << 62
    for level in range(len(costs)):
        total = risks[level] + (price * costs[level] >> BITS)
        if costs[level] <= limit and total < lowest:
            best, lowest = level, total
    return best
