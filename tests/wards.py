"""A ward with no network, and real services and brokers on loopback."""

import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import closing, suppress
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np

from subnyq.service.database import NAME
from subnyq.service.filing import Filing
from subnyq.service.metrics import Metrics
from subnyq.service.scribe import write_up
from subnyq.service.ward import Ward

MOSQUITTO = shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")


class Bench:
    """Does what the service's loop does, a step at a time, and keeps what was published."""

    def __init__(self, model, folder, **limits):
        self.folder, self.ward, self._limits = folder, None, limits
        self.nodes, self.alerts, self.published = {}, [], defaultdict(list)
        folder.mkdir(exist_ok=True)
        self.restart(model)

    def restart(self, model=None):
        """Forget all that is not on the disk."""
        if self.ward:
            self.ward.close()
        self.model = model or self.model
        self.ward = Ward(self.model, self.folder, self._publish, Metrics(), **self._limits)
        self.filing = Filing(self.ward)

    def _publish(self, node, leaf, message):
        self.published[leaf].append((node, message))
        if leaf == "down" and node in self.nodes:
            self.nodes[node].receive(message)

    @property
    def refusals(self):
        return [json.loads(message)["kind"] for _, message in self.published["events"]]

    def deliver(self, node, packets):
        for packet in packets:
            self.ward.store([(node, packet)])
            self.settle()

    def play(self, name, samples, rate_hz=256):
        for second in np.array_split(samples, range(rate_hz, len(samples), rate_hz)):
            self.ward.tick(1)
            self.deliver(name, self.nodes[name].push(second))

    def wait(self, seconds):
        for _ in range(seconds):
            self.ward.tick(1)
            self.settle()

    def settle(self):
        while self.ward.is_busy:
            self.ward.work(1)
        self.ward.database.commit()
        rows = self.ward.alerts.outbox.unposted(10_000)
        self.alerts += [json.loads(row["message"]) for row in rows]
        self.ward.alerts.outbox.delivered([row["number"] for row in rows])
        self.ward.database.commit()

    def write_up(self, *, everything=True):
        self.settle()
        if everything:
            self.filing.complete_all()
        while jobs := self.filing.jobs():
            for job in jobs:
                self.filing.take(write_up(self.model, job))
            self.settle()


def standing(alerts):
    """Return the kind, start and end of each finding, as the last alert of its id has them."""
    last = {alert["id"]: alert for alert in alerts if alert["type"] in ("episode", "event")}
    kept = [alert for alert in last.values() if alert["status"] != "withdrawn"]
    return sorted((alert["kind"], alert["start_s"], alert["end_s"]) for alert in kept)


def findings(result, labels=("AF",)):
    """Likewise, of a run."""
    episodes = result.episodes[np.isin(result.episodes.label, labels)]
    rows = list(
        zip(episodes.label, episodes.start_s.round(6), episodes.end_s.round(6), strict=True)
    )
    if events := result.events.get("events"):
        rows += zip(events.kind, events.start_s, events.end_s, strict=True)
    return sorted(rows)


def indexed(folder, node):
    """Likewise, of a service's index."""
    with closing(sqlite3.connect(folder / NAME)) as index:
        rows = index.execute(
            "SELECT kind, start_s, end_s FROM alerts JOIN studies ON study = studies.number "
            "WHERE node = ? AND type != 'link' AND status != 'withdrawn'",
            (node,),
        )
        return sorted(rows)


def until(condition, patience_s=180):
    """The patience only keeps a broken test from hanging."""
    end = time.monotonic() + patience_s
    while not (found := condition()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.02)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


class Mosquitto:
    def __init__(self, folder, settings="allow_anonymous true"):
        self.port, self._settings = free_port(), folder / "mosquitto.conf"
        self.url = f"mqtt://127.0.0.1:{self.port}"
        # Started by root, it would become a user who can't read the test's files.
        self._settings.write_text(f"user root\nlistener {self.port} 127.0.0.1\n{settings}\n")
        self.start()

    def start(self):
        line = [MOSQUITTO, "-c", self._settings]
        self.process = subprocess.Popen(line, stderr=subprocess.DEVNULL, cwd=self._settings.parent)

        def listens():
            assert self.process.poll() is None, "mosquitto refused its settings"
            with socket.socket() as probe:
                return not probe.connect_ex(("127.0.0.1", self.port))

        until(listens)

    def close(self):
        self.process.kill()
        self.process.wait()


class Served:
    """`subnyq serve`, or without a model `subnyq review`, in a process group of its own."""

    def __init__(self, folder, *options, model="ecg-af", before=(), **variables):
        self.folder, self._log = Path(folder), Path(f"{folder}.log")
        verb = ("serve", model, "-o") if model else ("review",)
        command = "-m", "subnyq", *verb, folder, "--http", "127.0.0.1:0", *options
        self._line, self._variables = [*before, sys.executable, *map(str, command)], variables
        self.start()

    def start(self, *, wait=True):
        with self._log.open("w") as log:
            environment = os.environ | self._variables
            self.process = subprocess.Popen(
                self._line, stdout=log, stderr=log, env=environment, start_new_session=True
            )
        if wait:
            assert until(lambda: self.is_ready or self.process.poll() is not None)
            assert self.is_ready, self.said

    @property
    def said(self):
        return self._log.read_text()

    @property
    def is_ready(self):
        if found := re.search(r"(?:Broker +(\S+),.*\n)?Token +(\S+)\n\w+ +(\S+)/\?.*\n", self.said):
            self.broker, self.token, self.page = found.groups()
        return bool(found)

    def get(self, path, method="GET", **headers):
        """Return the status and the text."""
        headers = {"Authorization": f"Bearer {self.token}"} | headers
        request = Request(self.page + path, headers=headers, method=method)
        try:
            response = build_opener(ProxyHandler({})).open(request, timeout=180)
        except HTTPError as error:
            response = error
        with response:
            return response.status, response.read().decode()

    def kill(self):
        """Leave its scribe to find out."""
        self.process.kill()
        self.process.wait()

    def stop(self):
        os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait()

    def close(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
