"""The service's loop: it joins a ward to a broker and to the scribe."""

import sqlite3
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Event

from subnyq.errors import SubnyqError
from subnyq.pipeline.model import Pipeline
from subnyq.service import names
from subnyq.service.database import about
from subnyq.service.filing import Filing
from subnyq.service.metrics import Metrics
from subnyq.service.mqtt import Broker, Client
from subnyq.service.scribe import Scribe
from subnyq.service.study import Study
from subnyq.service.ward import Ward

JOIN_S = 10
IDLE_S, WORK_S = 0.05, 0.1
GATHER_S_A_NODE = 1e-5
"""A large ward lets messages gather, as each flush of the disk has its cost."""

DISK_RETRY_S = LAST_ALERTS_S = 2
SHUN_S = 10
"""So long, the broker is asked to send nothing of a node that floods."""

MOST_POSTED = 20
"""Alerts that wait for the broker's word. Mosquitto allows a client no more."""


STALLED_S = 30

Question = tuple[str, str, int | None, Future[Path]]


class Service:
    def __init__(
        self,
        model: Pipeline,
        folder: Path,
        broker: Broker,
        topics: names.Topics,
        most_nodes: int,
        note: Callable[[str], object],
    ) -> None:
        self.model, self.metrics = model, Metrics()
        self._folder, self._broker, self._topics = folder, broker, topics
        self._most_nodes, self._note = most_nodes, note
        self._asked = SimpleQueue[Question]()
        self._shift: _Shift | None = None
        self._studies: dict[str, Study] = {}
        self._trouble = "starting"

    @property
    def problem(self) -> str:
        """Why no node is being heard, if none is."""
        if shift := self._shift:
            if time.monotonic() - shift.stepped_at > STALLED_S:
                return "the service has stalled; check its disk and its load"
            return shift.client.problem and f"{self._broker}: {shift.client.problem}"
        return self._trouble

    def studies(self) -> list[Study]:
        return list(self._studies.values())

    def ask(self, what: str, node: str, study: int | None) -> Future[Path]:
        """Ask from any thread for a node's `report`, or to `close` its study."""
        if not self._shift:
            raise SubnyqError(self._trouble)
        self._asked.put((what, node, study, answer := Future[Path]()))
        return answer

    def run(self, stop: Event, on_ready: Callable[[], object]) -> None:
        """After a fault of the disk, begin again from what it holds, as after a kill."""
        is_first, told = True, ""
        while True:
            try:
                with ExitStack() as stack:
                    shift = self._begin(stack)
                    if is_first:
                        shift.client.join(JOIN_S, self._topics.of("_", names.STORED))
                        on_ready()
                    self._shift, is_first = shift, False
                    while not stop.is_set():
                        shift.step(self._asked)
                        if self.problem != told and (self.problem or shift.ward.now > DISK_RETRY_S):
                            self._note((told := self.problem) or "serving again")
                    self._shift, self._trouble = None, "stopping"
                    shift.finish(self._note)
                    return
            except (OSError, sqlite3.OperationalError) as error:
                cause = error.strerror if isinstance(error, OSError) else error
                self._shift = None
                self._trouble = f"{self._folder}: can't be written ({cause}); check the free space"
                if is_first or stop.is_set():
                    raise SubnyqError(self._trouble) from error
                if told != self._trouble:
                    self._note(told := self._trouble)
                stop.wait(DISK_RETRY_S)

    def _begin(self, stack: ExitStack) -> _Shift:
        def publish(node: str, leaf: str, message: bytes) -> None:
            with suppress(ValueError):  # an id so long that this topic would be too long
                client.publish(self._topics.of(node, leaf), message)

        ward = Ward(self.model, self._folder, publish, self.metrics, self._most_nodes)
        stack.callback(ward.close)
        self._studies = ward.studies
        session = f"subnyq-{about(ward.database)['client']}-{self._topics.prefix}"
        client = Client(self._broker, [self._topics.of("+", names.UP)], session)
        stack.callback(client.close)
        scribe = Scribe(self.model, self._folder)
        stack.callback(scribe.close)
        stack.callback(_disappoint, ward)
        return _Shift(ward, client, scribe, self._topics, self.metrics)


class _Shift:
    """The time from a start to a stop, or to a fault of the disk."""

    def __init__(
        self, ward: Ward, client: Client, scribe: Scribe, topics: names.Topics, metrics: Metrics
    ) -> None:
        self.ward, self.client, client.on_join = ward, client, self._joined
        self._scribe, self._topics, self._metrics = scribe, topics, metrics
        self._filing = Filing(ward)
        self.stepped_at, self._shunned_at, self._shunned = time.monotonic(), 0.0, set[str]()
        metrics.folder_age_s.set_function(self._filing.oldest_s)

    def step(self, asked: SimpleQueue[Question]) -> None:
        ward, client = self.ward, self.client
        if not ward.is_busy and client.unconfirmed < MOST_POSTED:
            gather_s = min(IDLE_S, GATHER_S_A_NODE * len(ward.studies))
            time.sleep(max(0, self.stepped_at + gather_s - time.monotonic()))
        messages = client.poll(0 if ward.is_busy else IDLE_S, self._scribe.pipes)
        before, self.stepped_at = self.stepped_at, time.monotonic()
        ward.tick(min(self.stepped_at - before, 1) * client.is_ready)
        ward.store((topic.rsplit("/", 2)[1], message) for topic, message in messages)
        client.acknowledge()
        self._shun_floods()
        ward.work(WORK_S)
        while not asked.empty():
            what, node, study, answer = asked.get()
            {"report": self._filing.report, "close": self._filing.close}[what](node, study, answer)
        self._file()
        self._post()

    def finish(self, note: Callable[[str], object]) -> None:
        """Complete every folder. Frames that come now are not acknowledged, so they will wait."""
        ward, noted_at = self.ward, time.monotonic()
        while ward.is_busy:
            ward.work(WORK_S)
            self.client.poll(0)  # to keep the connection
        self._filing.complete_all()
        while self._filing.hurried or self._scribe.jobs:
            ward.work(WORK_S)
            self._file()
            self._post()
            self.client.poll(IDLE_S * bool(self._scribe.jobs), self._scribe.pipes)
            if time.monotonic() - noted_at > 10:
                noted_at = time.monotonic()
                note(f"folders left to complete: {self._filing.hurried + len(self._scribe.jobs):,}")
        until = time.monotonic() + LAST_ALERTS_S
        while self._post() and self.client.is_ready and time.monotonic() < until:
            self.client.poll(IDLE_S)
        if failed := [error for study in ward.studies.values() if (error := study.results.error)]:
            raise SubnyqError(f"{len(failed):,} folders are not complete. The first: {failed[0]}")

    def _file(self) -> None:
        for outcome in self._scribe.collect():
            self._filing.take(outcome)
        if not self._scribe.jobs and (jobs := self._filing.jobs()):
            self._scribe.give(jobs)

    def _post(self) -> bool:
        """Publish alerts once they are safe in the index. Say whether any is still on its way."""
        outbox, client = self.ward.alerts.outbox, self.client
        delivered, client.delivered = client.delivered, []
        outbox.delivered(delivered)
        self._metrics.alerts.inc(len(delivered))
        self.ward.database.commit()
        for number, node, message in outbox.unposted(MOST_POSTED - client.unconfirmed):
            client.publish_for_sure(self._topics.of(node, names.EVENTS), message.encode(), number)
        return bool(client.unconfirmed)

    def _joined(self) -> None:
        self.ward.alerts.outbox.joined(self.ward.now)
        self._hear_everyone()

    def _shun_floods(self) -> None:
        """A flood would fill the one connection. No filter leaves a topic out, so name the rest."""
        ward = self.ward
        if flooding := ward.flooding - self._shunned:
            if self._shunned:
                self.client.listen([], self._ups(flooding))
            else:
                self.client.listen(self._ups(ward.studies.keys() - flooding), self._ups({"+"}))
                self._shunned_at = ward.now
            self._shunned |= flooding
        elif self._shunned and ward.now - self._shunned_at > SHUN_S:
            self.client.listen(self._ups({"+"}))
            self._hear_everyone()

    def _hear_everyone(self) -> None:
        """The broker remembers the names, also those from before a kill."""
        self.client.listen([], self._ups(self.ward.studies.keys()))
        self._shunned, self.ward.flooding = set(), set()

    def _ups(self, nodes: Iterable[str]) -> list[str]:
        return [self._topics.of(node, names.UP) for node in nodes]


def _disappoint(ward: Ward) -> None:
    for study in ward.studies.values():
        for caller in study.results.callers:
            caller.set_exception(SubnyqError("the service was interrupted; ask again"))
