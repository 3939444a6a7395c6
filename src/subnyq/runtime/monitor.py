"""The run loop: a node and a gateway, joined by a perfect link."""

from collections.abc import Callable, Iterable

from numpy.typing import ArrayLike

from subnyq.runtime.gateway import Gateway
from subnyq.runtime.node import Node
from subnyq.runtime.tables import Update


class Monitor:
    """Gives the results of a whole-file run for any chunk sizes, in constant memory."""

    def __init__(
        self,
        node: Node,
        gateway: Gateway,
        tap: Callable[[bytes], object] | None = None,
        check: Callable[[ArrayLike], None] | None = None,
    ) -> None:
        self.node = node
        self.gateway = gateway
        self._tap = tap
        self._check = check

    def push(self, samples: ArrayLike) -> Update:
        """Take (samples,) or (samples, channels) in the model's units, NaN where invalid."""
        frames = self.node.push(samples)
        if self._check:
            self._check(samples)
        self._exchange(frames)
        return self.gateway.update()

    def set_goal(self, **goal: object) -> None:
        """Change the controller's settings from the next report on, such as `give_up=3`."""
        self._exchange(self.node.push([]))  # the header says which channels there are
        self.node.receive(self.gateway.set_goal(**goal))

    def finish(self, duration_s: float | None = None) -> Update:
        """End the recording, and return all that was still waiting for context."""
        self._exchange(self.node.finish(duration_s))
        return self.gateway.finish()

    def _exchange(self, frames: Iterable[bytes]) -> None:
        if not self.gateway.controller.listens:
            frames = [b"".join(frames)]
        for frame in frames:
            if self._tap:
                self._tap(frame)
            self.node.receive(self.gateway.answer(frame))
