"""`subnyq send` in Python: a recording, played as a node."""

import json
import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime
from pathlib import Path

from subnyq.errors import SubnyqError, naming
from subnyq.io import Recording, read
from subnyq.pipeline.feed import connect
from subnyq.pipeline.node import Node
from subnyq.pipeline.plausibility import OpeningCheck
from subnyq.progress import Progress, no_progress
from subnyq.results.model import Model, load
from subnyq.service import names
from subnyq.service.access import find_broker
from subnyq.service.admission import LARGEST_MESSAGE, MESSAGE_COST, RATE, WINDOW_COST, receipt_for
from subnyq.service.mqtt import Client

JOIN_S = 10
FIRST_ANSWER_S, PATIENCE_S = 30, 600
RESEND_S, LONGEST_RESEND_S = 1, 4


def send(
    model: Model | str | Path,
    recording: Recording | str | Path,
    node: str,
    *,
    broker: str | None = None,
    speed: float = 1,
    prefix: str = names.PREFIX,
    insecure: bool = False,
    progress: Progress = no_progress,
    on_note: Callable[[str], object] = lambda note: None,
) -> int:
    """Return the bytes sent, when the service has stored them all. `speed` may be infinite."""
    model = model if isinstance(model, Model) else load(model)
    recording = recording if isinstance(recording, Recording) else read(recording)
    names.check_id(node)
    if not speed > 0:
        raise SubnyqError(f"--speed is {speed:g}; give 1 for real time, more, or inf")
    signal, topics = model.recipe.signal, names.Topics.under(prefix)
    channels, feed = connect(recording, signal)
    sensing = Node(model, feed, start=recording.start or datetime.now().astimezone())
    listened = [topics.of(node, leaf) for leaf in (names.DOWN, names.STORED)]
    with closing(Client(find_broker(broker, insecure=insecure), listened)) as client:
        client.join(JOIN_S)
        uplink = _Uplink(client, topics.of(node, names.UP), sensing, on_note)
        opening, began, done = OpeningCheck(signal, feed), time.monotonic(), 0
        step = math.ceil(signal.window_s * feed.rate_hz)
        for block in recording.blocks(channels, feed.rate_hz):
            if opening.is_open:
                with naming(recording.origin):
                    opening.watch(block)
            for start in range(0, len(block), step):
                done += len(window := block[start : start + step])
                uplink.wait_until(began + done / feed.rate_hz / speed)
                sensing.take(window)
                uplink.deliver(sensing.frames(), WINDOW_COST)
                progress(recording.name, done / feed.rate_hz / recording.duration_s)
        uplink.deliver(sensing.finish(recording.duration_s), 0)
    return uplink.sent


class _Uplink:
    """Sends one message at a time, again and again until the service has a receipt for it."""

    def __init__(
        self, client: Client, topic: str, node: Node, note: Callable[[str], object]
    ) -> None:
        self.sent = 0
        self._client, self._topic, self._node, self._note = client, topic, node, note
        self._allowed_at = time.monotonic()  # by the service's limit on the rate

    def wait_until(self, moment: float) -> None:
        while (left_s := moment - time.monotonic()) > 0:
            self._listen(left_s)
            self.deliver(self._node.frames(), 0)

    def deliver(self, packets: Iterator[bytes], cost: int) -> None:
        self._spend(cost)
        while data := b"".join(packets):
            for start in range(0, len(data), LARGEST_MESSAGE):
                self._deliver(data[start : start + LARGEST_MESSAGE])
            packets = self._node.frames()

    def _deliver(self, message: bytes) -> None:
        self._spend(MESSAGE_COST + len(message))
        time.sleep(max(0, self._allowed_at - time.monotonic()))
        began, wait_s, receipt = time.monotonic(), RESEND_S, receipt_for(message)
        while time.monotonic() - began < (PATIENCE_S if self.sent else FIRST_ANSWER_S):
            self._client.publish(self._topic, message)
            until = time.monotonic() + wait_s
            while (left_s := until - time.monotonic()) > 0:
                if self._listen(left_s, receipt):
                    self.sent += len(message)
                    return
            if 2 * wait_s == LONGEST_RESEND_S:
                self._note(f"waiting for a service at {self._client.broker}")
            wait_s = min(2 * wait_s, LONGEST_RESEND_S)
        raise SubnyqError(
            f"{self._client.broker}: {self._client.problem or 'no service answers'} on "
            f"{self._topic}; check `subnyq serve`, --prefix and the broker's access list"
        )

    def _spend(self, cost: int) -> None:
        self._allowed_at = max(self._allowed_at, time.monotonic() - 8) + 1.1 * cost / RATE

    def _listen(self, timeout_s: float, receipt: bytes | None = None) -> bool:
        """Pass requests to the node, and say whether this receipt has come."""
        has_come = False
        for topic, message in self._client.poll(min(timeout_s, 0.5)):
            if topic.endswith(f"/{names.DOWN}"):
                self._node.receive(message)
            elif message.startswith(b"{"):
                refusal = json.loads(message)
                if refusal["of"].encode() == receipt and refusal["kind"] != "rate":
                    raise SubnyqError(
                        f"the service refused {refusal['node']}: {refusal['message']}"
                    )
            else:
                has_come |= message == receipt
        self._client.acknowledge()
        return has_come
