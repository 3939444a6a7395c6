"""What the service counts, for Prometheus."""

import time
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

MOST_REFUSALS = 20
REFUSAL_SHOWN_S = 600


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        own: dict[str, Any] = {"namespace": "subnyq", "registry": self.registry}
        self.healthy = Gauge("healthy", "1 while the broker is joined and the disk works", **own)
        self.nodes = Gauge("nodes", "Open studies", ["link"], **own)
        self.messages = Counter("messages", "Messages stored", **own)
        self.stored = Counter("stored_bytes", "Bytes added to streams", **own)
        self.refused = Counter("refused_messages", "Messages refused", ["reason"], **own)
        self.alerts = Counter("alerts", "Alerts that the broker has taken", **own)
        self.waiting = Gauge("waiting_nodes", "Nodes whose frames wait for an answer", **own)
        self.answer_s = Histogram("answer_seconds", "From storing a frame to its answer", **own)
        self.folder_age_s = Gauge("folder_age_seconds", "Of the folder that lags most", **own)
        self.failed = Gauge("failed_folders", "Folders that could not be written", **own)
        self._refusals: dict[str, tuple[float, str]] = {}

    def note_refusal(self, node: str, message: str) -> None:
        others = [each for each in self._refusals.items() if each[0] != node]
        self._refusals = dict([*others[1 - MOST_REFUSALS :], (node, (time.time(), message))])

    @property
    def refusals(self) -> list[dict[str, Any]]:
        """The latest, one an id."""
        return [
            {"node": node[:100], "time": when, "message": message}
            for node, (when, message) in reversed(self._refusals.items())
            if time.time() - when < REFUSAL_SHOWN_S
        ]
