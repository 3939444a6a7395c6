"""The gateway's half of the loop: frames in; labels, waveforms and requests out.

Every rule goes by the clock, the number of windows that the node has reported. Results thus
depend on the order of the frames, and not on how they are cut into calls.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, get_args

import numpy as np

from subnyq.errors import SubnyqError
from subnyq.io.gaps import LONG_GAP_S
from subnyq.io.spans import UNREADABLE
from subnyq.link.frames import FINER, LIVE, REQUEST, Frame, Header, LinkFaults
from subnyq.link.reader import Item
from subnyq.link.sessions import Session
from subnyq.link.stream import Stream
from subnyq.pipeline.episode_rule import STRIP_S
from subnyq.pipeline.event_rules import INVALID
from subnyq.pipeline.gateway.connection import Connection
from subnyq.pipeline.gateway.labelling import Labelling
from subnyq.pipeline.gateway.outputs import check_names, empty_update, own_columns
from subnyq.pipeline.gateway.reassembly import Reassembly
from subnyq.pipeline.gateway.reconstruction import Reconstruction
from subnyq.pipeline.gateway.state import GatewayState, LabelState, LinkState, Reconstruct
from subnyq.pipeline.gateway.store import Store, empty_store, filled
from subnyq.pipeline.measurements import Measurements
from subnyq.pipeline.model import LevelName, Pipeline
from subnyq.pipeline.settings import EpisodeSettings, EventSettings
from subnyq.pipeline.tables import (
    BRIDGED_S,
    LEAD_OFF,
    LINK,
    REASON,
    Labelled,
    Stretch,
    Update,
    join_events,
)

BATCH = 2048
"""The most windows worked on at once, which bounds memory."""

REPLAYED_FRAMES = 1024
"""The frames of a stored stream that go into one update."""


class Gateway:
    def __init__(self, model: Pipeline, state: GatewayState) -> None:
        """Get one from `model.gateway` or `model.resume`."""
        self.state, self._link = state, state.link
        self._model = model if state.goal is None else model.with_controller(state.goal)
        self._steer()
        self._classifier, link = model.classifier, model.recipe.link
        self._report, self._window_s = link.report_every, model.recipe.signal.window_s
        self._keep = link.keep if model.sensor.refinable and state.level is None else 0
        self._store = store = Store(state.store)
        pinned = None if state.level is None else self.controller.start
        self._connection = Connection(model, state.link)
        self._reassembly = Reassembly(model, state.link, store, pinned)
        self._labelling = Labelling(model, state, store, self._keep)
        own = own_columns(model)
        self._reconstruction = Reconstruction(model, state, store, own)
        self._long_gap = LONG_GAP_S / 2 / self._window_s
        self._updates: list[Update] = []
        self._given: int | None = None  # the windows that `decided` has given
        self.tap: Callable[[int, Measurements], object] | None = None
        """Is shown the windows as they close, and the number of the first."""
        self.stages = [self._classifier, *filter(None, [self._reconstruction.decoder])]
        """Those that may add columns and events."""
        check_names(self.stages)
        self._named = {**self._classifier.columns, **own}
        self.nothing = empty_update(self.stages, own)

    @classmethod
    def start(cls, model: Pipeline, level: LevelName | None, reconstruct: Reconstruct) -> Self:
        if reconstruct not in get_args(Reconstruct):
            raise SubnyqError(f"reconstruct is {reconstruct!r}; choose flagged, all or none")
        sensor, classifier, channels = model.sensor, model.classifier, model.channels_for(level)
        link = LinkState(
            channels, model.controller(level, channels).start, [0] * len(sensor.levels)
        )
        first = -_reach(model, reconstruct)
        store = empty_store(sensor.width, classifier.code_size, classifier.columns, first)
        name, labelling = None if level is None else str(level), LabelState(classifier.start())
        state = GatewayState(
            model.key, model.settings_key, name, reconstruct, store, link, labelling
        )
        return cls(model, state)

    @classmethod
    def resume(cls, model: Pipeline, saved: dict[str, Any]) -> Self:
        state = GatewayState.from_plain(saved)
        if state.key != model.key:
            raise SubnyqError(
                f"the state was saved with another model ({state.key:08x}) than "
                f"{model.recipe.name} ({model.key:08x}); resume it with its own"
            )
        if state.settings_key != model.settings_key:
            raise SubnyqError(
                f"the state was saved with other settings of {model.recipe.name}; "
                "change the model as it was then"
            )
        return cls(model, state)

    def save(self) -> dict[str, Any]:
        """Return all that `model.resume` needs to go on, as data that JSON can hold."""
        self.trim()
        return self.state.to_plain()

    def trim(self) -> None:
        """Make `state` small, plain and all that there is."""
        if self._updates or self._has_news():
            raise SubnyqError("the gateway holds results that nobody has taken; call update first")
        self._store.trim(self._link.clock + self._labelling.margin + 1)
        counters = self.state.labelling.controller
        counters.update({name: np.asarray(value).item() for name, value in counters.items()})

    @property
    def faults(self) -> LinkFaults:
        return self._link.reader.faults

    def receive(self, data: bytes) -> Update:
        """Take the node's bytes in pieces of any size. Send the update's `reply` back to it."""
        reply = self.answer(data)
        return self.update()._replace(reply=reply) if reply else self.update()

    def answer(self, data: bytes) -> bytes:
        """Do the urgent half of `receive`: label what came, and return the requests."""
        link, connection = self._link, self._connection
        if self.state.finished:
            return b""
        self._take(connection.read(data))
        requests = self._reassembly.ask_again() if link.holes else []
        if self._is_due():
            self._label()
            requests += self._control() if self.controller.listens else []
        return connection.send(requests)

    def follow(self, data: bytes) -> Update:
        """Take bytes that another gateway has answered, and ask for nothing."""
        self._take(self._connection.read(data))
        if self._is_due():
            self._label()
        return self.update()

    def replay(self, stream: Stream) -> Iterator[Update]:
        """Take a stored stream, whose frames may be in any order, and finish."""
        self._link.bytes_up = stream.size
        vars(self.faults).update(vars(stream.faults))
        items = self._connection.sort_stored(stream.items)
        for start in range(0, len(items), REPLAYED_FRAMES):
            for item in items[start : start + REPLAYED_FRAMES]:
                self._use(item)
            yield self.update()
        yield self.finish()

    def update(self) -> Update:
        """Do the other half: return what has become known. Fewer calls reconstruct faster."""
        self._release()
        if self._connection.troubles:
            self._updates.append(self.nothing._replace(troubles=tuple(self._connection.troubles)))
            self._connection.troubles.clear()
        updates, self._updates = self._updates, []
        return Update.join(updates) if updates else self.nothing

    def decided(self) -> Labelled:
        """Return the final labels that neither this nor an update has given yet.

        It is for who needs labels early, and no tables. Later updates leave these windows out,
        and have no provisional labels.
        """
        first = max(self._given or 0, self.state.reconstruction.settled)
        self._given = max(first, self._labelling.first_open)
        return Labelled.from_columns(self._labelling.describe(first, self._given))

    def latest(self) -> Labelled | None:
        """Return the last window that has been called, unless its label is final."""
        stop = self.state.labelling.labelled
        if stop <= self._labelling.first_open:
            return None
        return Labelled.from_columns(self._labelling.describe(stop - 1, stop, is_final=False))

    def tick(self, now: float) -> Update:
        """Take the time in seconds, on any steady clock, and report a node gone silent or back.

        Send the update's `reply` to it. After `link.keep` of silence, what is missing is given up.
        """
        if self.state.finished:
            return self.nothing
        is_time_to_ask = self._connection.tick(now)
        requests = self._reassembly.ask_again(at_once=True) if is_time_to_ask else []
        if self._is_due():  # what was missing has been given up
            self._label()
        return self.update()._replace(reply=self._connection.send(requests))

    def set_goal(self, **goal: object) -> bytes:
        """Change the controller's settings, such as `give_up=3`. Return a request for the node."""
        if "kind" in goal or self.state.level is not None:
            raise SubnyqError("a running monitor can't change its kind of control")
        model = self._model.with_controller(goal)
        self.controller, self._model = model.controller(None, self._link.channels), model
        self.state.goal = model.recipe.controller.model_dump(mode="json")
        self.state.labelling.controller.clear()
        return self._connection.send([Frame(REQUEST, level=self.controller.start)])

    def finish(self) -> Update:
        """Stop waiting for frames, and return all that is left."""
        link, shortest = self._link, self._classifier.shortest
        if self.state.finished:
            return self.nothing
        self._take(self._connection.read(b"", last=True))
        for item in self._connection.flush():
            self._use(item)
        if not link.ends and not self.faults.truncated:
            self.faults.truncated = 1
        link.ends = link.ends or 1
        link.give_up()
        link.duration_s = link.duration_s or link.clock * self._window_s
        if link.clock < shortest:
            self._connection.refuse_short(shortest)
            self._reassembly.discard()
        self._label()
        self.state.finished = True
        self._release()
        last, end_s = self.state.reconstruction, self._time_s(link.clock)
        # The part of a window that ends the recording has the label before it.
        if link.clock and link.duration_s - end_s >= 1e-3:
            row = self._row(
                end_s, link.duration_s, last.last_label, last.last_confidence, last.last_reason
            )
            self._updates.append(Update(row, self._reconstruction.unsensed(vars(row)), []))
        return self.update()

    def _steer(self) -> None:
        """Keep the controller to the levels that the node is known to have."""
        self._channels = self._link.channels
        self.controller = self._model.controller(self.state.level, self._channels)

    def _take(self, items: Iterable[Item]) -> None:
        for item in items:
            for each in self._connection.sort(item):
                self._use(each)
        if self._link.channels != self._channels:
            try:
                self._steer()
            except SubnyqError as error:
                self._link.channels = self._channels = self._model.channels_for(self.state.level)
                self._connection.refuse("level", str(error))

    def _use(self, item: Session | Item) -> None:
        if isinstance(item, Frame):
            self._file(self._connection.place(item))
        elif isinstance(item, Header):
            self._connection.name(item)
        else:
            self._restart(item)

    def _file(self, frame: Frame | None) -> None:
        if frame is None:
            return
        link, leapt = self._link, 0
        if frame.first - link.clock > self._long_gap and frame.kind != FINER:
            before = max(link.clock, link.segments[-1].first)
            self._leap(frame.first - max(0, self._model.recipe.link.keep - frame.windows))
            leapt = link.clock - before
        try:
            self._reassembly.file(frame)
        except SubnyqError as error:
            self._connection.refuse("level", str(error))
            self._reassembly.file(frame)
        # A node that was off comes back with dead windows, and has lost nothing.
        if leapt > 0 and frame.kind == LIVE and not self._reassembly.is_dead(frame.first):
            self.faults.lost += leapt // self._report
        if link.whole - self.state.labelling.fed >= BATCH:
            self._label()

    def _restart(self, session: Session) -> None:
        """Close the segment before this session, as though the recording had ended."""
        link = self._link
        if link.segments:
            link.give_up()
            self._label(to_the_end=True)
            self._labelling.restart()
            link.ends, link.duration_s = 0, None
            link.channels = self._model.channels_for(self.state.level)
        self._connection.open(session)

    def _is_due(self) -> bool:
        """Say whether the recording is complete, or another of the node's reports is."""
        link, labels = self._link, self.state.labelling
        if link.is_complete and link.clock >= self._classifier.shortest:
            return labels.labelled < link.clock
        first = link.segments[-1].first if link.segments else 0
        return (link.whole - first) // self._report > (labels.fed - first) // self._report

    def _label(self, *, to_the_end: bool = False) -> None:
        link, labels = self._link, self.state.labelling
        is_over = to_the_end or link.is_complete
        stop = link.whole + (self._classifier.future if is_over else 0)
        while labels.fed < stop:
            if labels.labelled - labels.released >= BATCH:
                self._release()
            self._labelling.feed(stop if stop - labels.fed < 2 * BATCH else labels.fed + BATCH)
        if is_over and labels.labelled == link.clock:
            self._labelling.end(link.clock)

    def _control(self) -> list[Frame]:
        link, controller, requests = self._link, self.controller, []
        if not link.ends:
            level = self._labelling.choose_level(controller, link.level)
            if level != link.level:
                requests.append(Frame(REQUEST, level=level))
        if (goal := controller.refine_to) is not None and link.segments:
            goals = goal if controller.context_to is None else controller.context_to, goal
            floor = max(0, link.segments[-1].first)
            requests += self._labelling.ask_for_kept_rows(goals, floor, link.clock)
        return requests

    def _has_news(self) -> bool:
        labels, watching = self.state.labelling, self._labelling.watching
        return labels.released < labels.labelled or bool(watching and watching.has_news)

    def _release(self) -> None:
        """Turn final labels and closed windows into an update, and forget what is spent."""
        labelling, reconstruction = self._labelling, self._reconstruction
        labels, settled = self.state.labelling, self.state.reconstruction.settled
        waiting = min(labels.fed, self._link.clock) - self._keep - reconstruction.context
        closed = labels.labelled if self.state.finished else min(labelling.first_undecided, waiting)
        closed = max(closed, settled)
        if settled == closed and not self._has_news():
            return
        final, windows, waveforms = self.nothing.labels, self.nothing.windows, list[Stretch]()
        if self._given is None:
            final = labelling.release()
        else:
            labels.released, settled = labels.labelled, max(settled, min(closed, self._given))
            self.state.reconstruction.settled = settled
        if settled < closed and self.tap:
            self.tap(settled, self._store.measurements(settled, closed, "held"))
        if settled < closed:
            windows, waveforms = reconstruction.settle(closed, labelling.describe(settled, closed))
        events = self.nothing.events
        if events:
            own = labelling.watching.release() if labelling.watching else {}
            added = [*labelling.events, *reconstruction.events]
            events = {**join_events([events, *added]), **own} if len(own) < len(events) else own
        labelling.events, reconstruction.events = [], []
        self._updates.append(Update(final, windows, waveforms, b"", events))
        self._store.forget(min(labelling.oldest_needed, closed - reconstruction.context))

    def _leap(self, target: int) -> None:
        """Report a long silence as one row, and work on none of its windows."""
        state, reach = self.state, _reach(self._model, self.state.reconstruct)
        if self._link.ends or target - self._link.clock <= self._keep + 2 * reach:
            return
        # A node that is off falls silent after dead windows.
        clock, store = self._link.clock, self._store
        is_off = clock > 0 and self._reassembly.is_dead(clock - 1)
        self._link.clock += self._keep + 2 * reach
        if is_off:
            rows = store.rows(clock, self._link.clock)
            store.columns["states"][rows] = INVALID
        self._link.give_up()
        self._label()
        self._release()
        reason = LEAD_OFF if is_off else LINK
        labels, rest = (
            self._row(self._time_s(first), self._time_s(target), UNREADABLE, 1, reason)
            for first in (state.labelling.labelled, state.reconstruction.settled)
        )
        self._updates.append(Update(labels, self._reconstruction.unsensed(vars(rest)), []))
        self._labelling.leap(target)
        self._link.clock = state.reconstruction.settled = target
        self._store.forget(target - self._keep - reach)

    def _time_s(self, window: int) -> float:
        signal = self._model.recipe.signal
        return window * signal.window / signal.rate_hz

    def _row(
        self, start_s: float, end_s: float, label: str, confidence: float, reason: str
    ) -> Labelled:
        row = Labelled(
            np.array([start_s]), np.array([end_s]), filled(label, 1), filled(confidence, 1)
        )
        named = self._named | {REASON: reason}
        vars(row).update({name: filled(value, 1) for name, value in named.items()})
        return row


def _reach(model: Pipeline, reconstruct: Reconstruct) -> int:
    """Return how many windows back any stage may look."""
    classifier, decoder = model.classifier, None if reconstruct == "none" else model.decoder
    context = classifier.past + classifier.future + model.recipe.link.report_every
    recipe, context = model.recipe, max(context, classifier.overlap)
    if recipe.episodes != EpisodeSettings() or recipe.events != EventSettings():
        # An episode stays open through some unreadable time, and has a margin.
        open_s = BRIDGED_S + max(recipe.events.margin_s, STRIP_S)
        context = max(context, math.ceil(open_s / recipe.signal.window_s) + 1)
    return context + (decoder.context if decoder else 0)
