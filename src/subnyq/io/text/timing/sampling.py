"""One reading of some stamps, as a period and gaps, and how well it explains them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from subnyq.arrays import Doubles, Indices
from subnyq.io.text.timing.losses import SPAN, Gaps
from subnyq.io.text.timing.packets import Packets, is_common

_FEWEST_UNBROKEN = 0.04  # of all steps


@dataclass(frozen=True)
class Sampling:
    """A reading of `packets`: a sample every `period_s`, but for `gaps`."""

    packets: Packets
    period_s: float
    gaps: Gaps
    is_even: bool = True
    is_trusted: bool = False  # the period was stated, and the stamps can't check it

    @cached_property
    def delays(self) -> Doubles:
        """How much later than its place each packet was stamped."""
        excess = np.r_[0, self.packets.excess(self.period_s)]
        excess[self.gaps.packets] -= self.gaps.seconds
        return np.cumsum(excess)

    @cached_property
    def levels(self) -> Doubles:
        """The mean delay of each `SPAN` packets. It follows a clock that drifts."""
        firsts = np.arange(0, len(self.delays), SPAN)
        return np.add.reduceat(self.delays, firsts) / np.diff(firsts, append=len(self.delays))

    @cached_property
    def jitter_s(self) -> float:
        """A standard deviation, taken from the mean one so that a few stalls count little."""
        around = np.repeat(self.levels, SPAN)[: len(self.delays)]
        return 1.25 * float(np.abs(self.delays - around).mean())

    @property
    def wander_s(self) -> float:
        """Stamps that fall behind this far with nothing lost may also run ahead this far."""
        lowest, usual = np.quantile(np.r_[0, np.diff(self.levels)], [0.02, 0.5])
        return 2.5 * float(usual - lowest)

    @property
    def is_blunt(self) -> bool:
        """Whether one lost packet could go unseen in the jitter or the rounding."""
        packets = self.packets
        quantum_s = packets.quantum * self.period_s
        is_rounded = packets.quantum > 1 and packets.tick_s > 0.7 * quantum_s
        is_noisy = self.jitter_s > max(0.3 * quantum_s, self.period_s)
        return packets.usual_size > 1 and (is_rounded or is_noisy)

    @property
    def is_measured(self) -> bool:
        """Whether enough packets are sure to follow each other unbroken to give the period."""
        packets, steps = self.packets, len(self.packets) - 1
        if not is_common(self.period_s):
            # Where gaps were found that hardly stand out, others were missed.
            faint_s = 2.5 * packets.quantum * self.period_s + 8 * self.jitter_s
            if self.is_blunt and np.count_nonzero(self.gaps.seconds < faint_s) > 1:
                return False
            # The fullest second gives the rate only if it is full.
            if (
                packets.quantum == 1
                and packets.tick_s > self.period_s
                and 3 * len(self.gaps) > steps
            ):
                return False
        return steps - len(self.gaps) >= max(_FEWEST_UNBROKEN * steps, min(3, steps / 2))

    @cached_property
    def hides_loss(self) -> bool:
        """Losses that were missed add up, so the delays walk at random where jitter stays put."""
        packets, delays = self.packets, self.delays
        if len(delays) < 12:
            return False
        step_s = np.abs(np.diff(delays)).mean()
        for lag in (min(16, len(delays) // 4), min(4 * SPAN, len(delays) // 4)):
            # The median leaves out stalls, and a crystal may drift by a thousandth.
            stray_s = np.median(np.abs(delays[lag:] - delays[:-lag]))
            rows = max(1.1 * packets.quantum, 3, 0.001 * lag * packets.usual_size)
            if stray_s > max(1.7 * step_s, rows * self.period_s):
                return True
        return False

    @property
    def cost(self) -> float:
        """The description length of the stamps, in nats a packet."""
        packets, count = self.packets, len(self.packets)
        rounding_s = min(packets.tick_s, packets.quantum * self.period_s)
        noise_s = max(self.jitter_s, 0.33 * rounding_s, 0.01 * self.period_s)
        if not self.is_even:
            # A walk of uneven steps must do clearly better, since it alters the samples.
            noise_s = 1.6 * float(np.abs(np.diff(self.delays)).mean()) + 1e-9
        share = (len(self.gaps) + 0.5) / (count + 1)
        places = -share * math.log(share) - (1 - share) * math.log(1 - share)
        unit_s = np.where(self.gaps.counted, packets.quantum * self.period_s, noise_s)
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
