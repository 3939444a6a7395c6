"""How much a run does."""

from typing import NamedTuple


class Effort(NamedTuple):
    thinning: int  # every nth window, and every nth test record
    training: float  # the share of each learner's mini-batches
    choices: int | None  # how many of each rival's settings to try
    atoms: tuple[int, ...]
    matrices: int
    seed: int = 0  # of the sensing matrix and of every learner

    def batches(self, full):
        return max(1, round(self.training * full))


FULL = Effort(thinning=1, training=1, choices=None, atoms=(50, 100, 150, 200), matrices=100)
QUICK = Effort(thinning=5, training=0.08, choices=1, atoms=(50,), matrices=3)
