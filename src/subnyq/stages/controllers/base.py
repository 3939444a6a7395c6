"""The controller protocol."""

from abc import ABC, abstractmethod

from subnyq.arrays import Floats


class Controller(ABC):
    """Built afresh for each recording, so it may keep state."""

    start: int
    """The level at which the node begins."""

    refine_to: int | None = None
    """The level up to which flagged windows are fetched from the node's kept rows."""

    listens = True
    """Whether the node has anything to hear. If not, windows go through in large batches."""

    @abstractmethod
    def choose(self, level: int, probabilities: Floats) -> int:
        """Return the next level, given the readable windows of the last report, in time order.

        `probabilities` is (windows, classes), and has at least one row.
        """
