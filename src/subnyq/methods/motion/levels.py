"""Proposes bursts that the device can do, and keeps those that earn their cost."""

import numpy as np

from subnyq.arrays import Doubles
from subnyq.errors import SubnyqError
from subnyq.methods.motion.sensor import SHORTEST_BURST, Burst
from subnyq.pipeline.device import RATE_TOLERANCE
from subnyq.pipeline.energy import Costs
from subnyq.pipeline.recipe import Recipe

TIMES_ON = (3 / 16, 3 / 8, 9 / 16, 25 / 32, 1)  # as shares of the window
GYROSCOPE_TIMES_ON = (0, 3 / 16, 3 / 8, 1)
MOST_STEPS = 40
SHARE_BUDGETS = (0.025, 0.05, 0.075, 0.1, 0.15, 0.25)
POWER_BUDGETS = 5


def propose(recipe: Recipe, fastest_hz: float) -> list[Burst]:
    signal = recipe.signal
    rates_hz = [each for each in recipe.device.motion.rates_hz if each <= (fastest_hz or np.inf)]
    ratios = signal.rate_hz / np.array(rates_hz)
    strides = {round(ratio) for ratio in ratios if abs(round(ratio) / ratio - 1) <= RATE_TOLERANCE}
    gyroscope_times: tuple[float, ...] = GYROSCOPE_TIMES_ON if any(signal.gyroscopes) else (0,)
    if all(signal.gyroscopes):
        gyroscope_times = TIMES_ON
    bursts = {
        Burst(stride, int(on * signal.window / stride), int(gyroscope_on * signal.window / stride))
        for stride in strides
        for on in TIMES_ON
        for gyroscope_on in gyroscope_times
        if gyroscope_on == on or (gyroscope_on < on and not all(signal.gyroscopes))
    }
    fitting = sorted(burst for burst in bursts if SHORTEST_BURST <= burst.samples <= MOST_STEPS)
    if not fitting:
        raise SubnyqError(
            f"no rate of the device gives a burst at signal.rate_hz = {signal.rate_hz:g}; "
            "make that a whole multiple of one of the device's motion.rates_hz"
        )
    return fitting


def select(losses: Doubles, costs: Costs, needs_gyroscope: list[bool]) -> list[int]:
    """Keep the best level within each of a ladder of budgets, for samples and for power."""
    power = costs.sensor_uw + costs.cpu_uw
    affordable = [costs.shares <= max(budget, costs.shares.min()) for budget in SHARE_BUDGETS]
    budgets = np.geomspace(power.min(), power.max(), POWER_BUDGETS)
    affordable += [power <= budget * 1.001 for budget in budgets]
    affordable.append(~np.array(needs_gyroscope))  # for recordings without one
    best = {int(np.where(within, losses, np.inf).argmin()) for within in affordable if within.any()}
    return sorted(best, key=lambda level: (costs.reads[level], power[level]))
