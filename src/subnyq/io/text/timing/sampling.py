"""One reading of some stamps, as a period and gaps, and how well it explains them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from subnyq.arrays import Doubles, Indices
from subnyq.io.text.timing.losses import AVERAGED_PACKETS, Gaps, entropy
from subnyq.io.text.timing.packets import Packets, is_common

# Shares of all steps.
_FEWEST_UNBROKEN = 0.04
_MANY_GAPS = 0.1
_MOST_GAPS = 2 / 3
_MOST_SHARED_GAPS = 1 / 3  # where several payloads share a stamp
# Shares of a payload's time.
_COARSE_TICK = 0.7
_COARSE_JITTER = 0.3
_RANDOM_JITTER = 0.2  # Stamps at random times have 0.3.
_SHORT_GAP = 2.5

_CLEAR_GAP_SIGMAS = 8
_SIGMAS_PER_DEVIATION = 1.25  # of a normal distribution, per mean absolute deviation
SIGMAS_PER_TICK = 0.4  # that rounding may add
_WANDER_MARGIN = 2.5
_UNEVEN_PENALTY = 1.6  # times the noise, since that reading alters the samples
EXACT = 0.01  # of a period: an error that doesn't count
_WALK_FEWEST_PACKETS = 12
_WALK_LAGS = (16, 4 * AVERAGED_PACKETS)
_WALK_GROWTH = 1.7  # times a single step's change
_WALK_ROWS = 3
_WALK_DRIFT = 0.001  # that a poor crystal may have


@dataclass(frozen=True)
class Sampling:
    """A reading of `packets`: a sample every `period_s`, but for `gaps`."""

    packets: Packets
    period_s: float
    gaps: Gaps
    is_even: bool = True
    is_trusted: bool = False  # the period was stated, and the stamps can't check it
    is_queued: bool = False  # the packets waited for a radio's connection events

    @property
    def payload_s(self) -> float:
        """The time of the fewest rows that can be lost."""
        return self.packets.payload_rows * self.period_s

    @cached_property
    def delays(self) -> Doubles:
        """How much later than its place each packet was stamped."""
        excess = np.r_[0, self.packets.excess(self.period_s)]
        excess[self.gaps.packets] -= self.gaps.seconds
        return np.cumsum(excess)

    @cached_property
    def levels(self) -> Doubles:
        """The mean delay of each `AVERAGED_PACKETS` packets. It follows a clock that drifts."""
        firsts = np.arange(0, len(self.delays), AVERAGED_PACKETS)
        return np.add.reduceat(self.delays, firsts) / np.diff(firsts, append=len(self.delays))

    @cached_property
    def jitter_s(self) -> float:
        """A standard deviation, taken from the mean one so that a few stalls count little."""
        around = np.repeat(self.levels, AVERAGED_PACKETS)[: len(self.delays)]
        return _SIGMAS_PER_DEVIATION * float(np.abs(self.delays - around).mean())

    @property
    def wander_s(self) -> float:
        """Stamps that fall behind this far with nothing lost may also run ahead this far."""
        lowest, usual = np.quantile(np.r_[0, np.diff(self.levels)], [0.02, 0.5])
        return _WANDER_MARGIN * float(usual - lowest)

    @property
    def is_coarse(self) -> bool:
        """Whether one lost packet could go unseen in the jitter or the rounding."""
        packets = self.packets
        is_rounded = packets.payload_rows > 1 and packets.tick_s > _COARSE_TICK * self.payload_s
        is_noisy = self.jitter_s > max(_COARSE_JITTER * self.payload_s, self.period_s)
        return packets.usual_size > 1 and (is_rounded or is_noisy)

    @property
    def is_measured(self) -> bool:
        """Whether enough packets are sure to follow each other unbroken to give the period."""
        packets, steps = self.packets, len(self.packets) - 1
        if not is_common(self.period_s):
            # Where gaps were found that hardly stand out, others were missed.
            clear_s = _SHORT_GAP * self.payload_s + _CLEAR_GAP_SIGMAS * self.jitter_s
            is_unclear = np.count_nonzero(self.gaps.seconds < clear_s) > 1
            if is_unclear and self.is_coarse and not self.is_queued:
                return False
            # The stamp with the most rows gives the rate only if it lacks none.
            is_shared = packets.usual_size > packets.payload_rows
            if len(self.gaps) > (_MOST_SHARED_GAPS if is_shared else _MOST_GAPS) * steps:
                return False
        return steps - len(self.gaps) >= max(_FEWEST_UNBROKEN * steps, min(3, steps / 2))

    def has_many_gaps(self, shorter_s: float = math.inf) -> bool:
        return bool(np.sum(self.gaps.seconds < shorter_s) > _MANY_GAPS * len(self.packets))

    @property
    def is_overfitted(self) -> bool:
        """Whether the gaps are mere jitter: any stamps fit some rate if gaps fill the rest."""
        random_s = _RANDOM_JITTER * self.payload_s + SIGMAS_PER_TICK * self.packets.tick_s
        return self.has_many_gaps(_SHORT_GAP * self.payload_s) and self.jitter_s > random_s

    @cached_property
    def hides_loss(self) -> bool:
        """Losses that were missed add up, so the delays walk at random where jitter stays put."""
        packets, delays = self.packets, self.delays
        if len(delays) < _WALK_FEWEST_PACKETS:
            return False
        step_s = np.abs(np.diff(delays)).mean()
        for lag in np.minimum(_WALK_LAGS, len(delays) // 4):
            stray_s = np.median(np.abs(delays[lag:] - delays[:-lag]))  # Leaves out stalls.
            drift = _WALK_DRIFT * lag * packets.usual_size
            rows = max(1.1 * packets.payload_rows, _WALK_ROWS, drift)
            if stray_s > max(_WALK_GROWTH * step_s, rows * self.period_s):
                return True
        return False

    @property
    def cost(self) -> float:
        """The description length of the stamps, in nats a packet."""
        packets, count = self.packets, len(self.packets)
        rounding_s = min(packets.tick_s, self.payload_s)
        noise_s = max(self.jitter_s, 0.33 * rounding_s, EXACT * self.period_s)
        if not self.is_even:
            noise_s = _UNEVEN_PENALTY * float(np.abs(np.diff(self.delays)).mean()) + 1e-9
        places = entropy(len(self.gaps), count)
        unit_s = np.where(self.gaps.counted, self.payload_s, noise_s)
        return (
            math.log(noise_s) + places + float(np.log1p(self.gaps.seconds / unit_s).sum()) / count
        )

    def regress(self, breaks: Indices) -> tuple[float, float]:
        """The period that fits the stretches between `breaks`, and its standard error."""
        if self.is_trusted or not self.is_even:
            return self.period_s, 0.0
        lost = np.zeros(len(self.packets))
        lost[self.gaps.packets] = self.gaps.seconds / self.period_s
        slots = self.packets.anchors + (np.cumsum(lost) if len(self.gaps) else lost)
        firsts = np.r_[0, breaks]
        lengths = np.diff(firsts, append=len(slots))
        slots -= np.repeat(np.add.reduceat(slots, firsts) / lengths, lengths)
        if (leverage := float(slots @ slots)) < 0.1:
            return self.period_s, 0.0
        period_s = self.period_s + float(slots @ self.delays) / leverage
        return max(period_s, self.period_s / 2), self.jitter_s / math.sqrt(leverage)
