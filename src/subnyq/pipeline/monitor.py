"""The run loop: a node and a gateway, joined by a perfect link."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from subnyq.arrays import Floats
from subnyq.errors import SubnyqError
from subnyq.pipeline.feed import Feed
from subnyq.pipeline.gateway import Gateway
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.node import Node
from subnyq.pipeline.plausibility import OpeningCheck
from subnyq.pipeline.tables import Update

Tap = Callable[[bytes], object]


class Monitor:
    """Gives the results of a whole-file run for any chunk sizes, in constant memory."""

    def __init__(
        self,
        model: Pipeline,
        feed: Feed,
        gateway: Gateway,
        node: Node,
        tap: Tap | None = None,
    ) -> None:
        self.node, self.gateway = node, gateway
        self._recipe, self._feed, self._tap = model.recipe, feed, tap
        self._opening = OpeningCheck(model.recipe.signal, feed)

    def push(self, samples: ArrayLike) -> Update:
        """Take (samples,) or (samples, channels) in the model's units, NaN where invalid."""
        block = self._feed.check(samples)
        self.node.take(block)
        if self._opening.is_open:
            self._opening.watch(block)
        return self.gateway.nothing if self.node.is_idle else self._run()

    def push_unchecked(self, block: Floats) -> Update:
        """Take (samples, channels) whose unit the caller checks."""
        self.node.take(block)
        return self._run()

    def sit_out(self, samples: int) -> Iterator[Update]:
        """Pass a long gap at the model's rate. The node stays on while its kept rows last."""
        link, window = self._recipe.link, self._recipe.signal.window
        report, width = link.report_every * window, len(self._feed.slots)
        staying = min(samples, link.keep * window + 2 * report)
        reports, rest = divmod(samples - staying, report)
        yield self.push_unchecked(np.full((staying, width), np.nan, np.float32))
        if reports:
            self.node.skip(reports)
        yield self.push_unchecked(np.full((rest, width), np.nan, np.float32))

    def mark(self) -> None:
        """Note a press of the wearer's button, now. It becomes an event of the kind `marked`."""
        if "events" not in self.gateway.nothing.events:
            raise SubnyqError(f"{self._recipe.name} finds no events, so it can't keep a mark")
        self.node.mark()

    def set_goal(self, **goal: object) -> None:
        """Change the controller's settings from the next report on, such as `give_up=3`."""
        self._exchange(self.node.frames())  # the header says which channels there are
        self.node.receive(self.gateway.set_goal(**goal))

    def finish(self, duration_s: float | None = None) -> Update:
        """End the recording, and return all that was still waiting for context."""
        self._exchange(self.node.finish(duration_s))
        update = self.gateway.finish()
        update.raise_if_fatal()
        return update

    def _run(self) -> Update:
        self._exchange(self.node.frames())
        return self.gateway.update()

    def _exchange(self, frames: Iterable[bytes]) -> None:
        for frame in frames if self.gateway.controller.listens else self._joined(frames):
            if self._tap:
                self._tap(frame)
            if reply := self.gateway.answer(frame):
                self.node.receive(reply)

    def _joined(self, frames: Iterable[bytes]) -> Iterator[bytes]:
        """Send all at once where no reply can change what is sensed."""
        while joined := b"".join(frames):
            yield joined
            frames = self.node.frames()
