"""Chooses among all levels by weighing each one's risk against its cost.

Training tabulates the risk of each level, given the last label and its confidence. The user's
goal sets the price at which risk is traded for cost. The arithmetic is that of the C.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from subnyq.arrays import Doubles, Floats, Indices
from subnyq.errors import SubnyqError
from subnyq.integer.arithmetic import CERTAIN, fixed, halve
from subnyq.jit import compiled
from subnyq.pipeline.stages import Choices, Controller, Weights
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


MILLION = 10**6
"""A goal's amount is a whole number of millionths."""

LARGEST_AMOUNT = 1 << 40


class Goal(IntEnum):
    """Energy and samples take turns, in the C's tables too."""

    GIVE_UP = 0
    GIVE_UP_SAMPLES = 1
    BUDGET_UW = 2
    BUDGET_SHARE = 3

    @property
    def saves(self) -> str:
        return "samples" if self % 2 else "energy"

    @property
    def is_budget(self) -> bool:
        return self >= Goal.BUDGET_UW


class Terms(NamedTuple):
    """What one kind of goal means for a model."""

    costs: Indices  # of each level, as a share of the highest
    amounts: Indices  # the same in millionths of their own unit
    thresholds: Indices  # for each price, the least amount at which it serves

    @classmethod
    def of(cls, goal: Goal, choices: Choices, weights: Weights) -> Terms:
        costs = choices.shares if goal.saves == "samples" else choices.microwatts
        # What the held-out subjects spent at each price, or the points that they lost.
        if goal.is_budget:
            measured = weights[f"usage-{goal.saves}"] @ costs
        else:
            measured = 100 * weights[f"loss-{goal.saves}"]
        # Rounding error must not tip a whole number of millionths upwards.
        amounts, thresholds = (
            np.ceil(each * MILLION - 1e-3).astype(np.int64) for each in (costs, measured)
        )
        return cls(relative_costs(costs), amounts, thresholds)


class GoalController(Controller):
    """With a budget, the mean cost from the start of the recording never exceeds it."""

    def __init__(self, goal: Goal, amount: int, choices: Choices, weights: Weights) -> None:
        self.goal, self.amount = goal, min(amount, LARGEST_AMOUNT)
        self.terms = [Terms.of(each, choices, weights) for each in Goal]
        self.costs, amounts, thresholds = self.terms[goal]
        self.risks = fixed(weights["risks"], BITS, "a level's risk")
        self._costs = np.where(choices.usable, self.costs, OUT_OF_REACH)
        served = thresholds <= self.amount
        self.price, self.budget = int(PRICES[max(0, int(served.sum()) - 1)]), 0
        if goal.is_budget:
            if self.amount < (least := amounts[choices.usable].min()):
                raise SubnyqError(
                    f"the budget of {amount / MILLION:g} is below the cheapest level's "
                    f"{least / MILLION:.3g}; raise it"
                )
            self.price = int(PRICES[max(1, int(served.argmax())) if served.any() else -1])
            # Costs round up and the budget rounds down, so that it still holds. No level costs
            # more than 1, so a larger budget binds no less than this one.
            affordable = min((self.amount << BITS) // int(amounts.max()), 64 << BITS)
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
