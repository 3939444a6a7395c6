"""`subnyq serve` under load and under kills, through Mosquitto on loopback. It needs Linux.

The nodes are real ones in closed loop, on MIT-BIH, and share one connection. They ignore receipts.
"""

import argparse
import heapq
import json
import os
import re
import tempfile
import time
import tracemalloc
from contextlib import ExitStack, closing
from copy import deepcopy
from pathlib import Path

import numpy as np
import psutil

import subnyq
from benchmarks.timing import print_row
from subnyq.evaluation import load_cases
from subnyq.evaluation.cases import Truth
from subnyq.service.admission import receipt_for
from subnyq.service.mqtt import Broker, Client
from tests.support import assert_same_results
from tests.wards import Bench, Mosquitto, Served, findings, indexed, standing

RATE_HZ, REPORT_S, AF_SHARE = 256, 8, 0.1
SETTINGS = "allow_anonymous true\nmax_queued_messages 100000\nset_tcp_nodelay true"


def pieces(model, count, seconds):
    """Return stretches of real records. Each is drawn so as to bring AF's share to its aim."""
    random, records, chosen, af_s = np.random.default_rng(0), [], [], 0
    for case in load_cases("mitdb", "train") + load_cases("mitdb", "test"):
        samples = case.samples(model.recipe)
        edges = np.arange(len(samples) // RATE_HZ + 1.0)
        records.append((samples, Truth(case.spans, ["AF"]).over(edges[:-1], edges[1:], 0.5) == 0))
    while len(chosen) < count:
        samples, is_af = records[random.integers(len(records))]
        start = random.integers(len(is_af) - seconds)
        own_s = is_af[start : start + seconds].sum()
        if (own_s > 0) == (af_s < AF_SHARE * seconds * len(chosen)):
            chosen.append(samples[start * RATE_HZ : (start + seconds) * RATE_HZ])
            af_s += own_s
    print(f"{count:,} nodes, with AF {af_s / count / seconds:.1%} of the time\n")
    return chosen


class Crowd:
    """Nodes in real time, evenly out of step."""

    def __init__(self, model, samples, broker):
        self.nodes, self._samples = [model.node() for _ in samples], samples
        topics = [f"subnyq/+/{leaf}" for leaf in ("down", "stored", "events")]
        self.client = Client(Broker.at(broker.url), topics)
        self.client.join(10)
        self.began, self.waiting, self.answers, self.alerts = time.monotonic(), {}, [], []
        self._sent_at = {}
        self._due = [(REPORT_S * n / len(samples), n, 0) for n in range(len(samples))]

    @property
    def now(self):
        return time.monotonic() - self.began

    def play(self, seconds, is_enough=lambda: False):
        until = self.now + seconds
        while self.now < until and not is_enough():
            while self._due and self._due[0][0] <= self.now:
                due, number, first = heapq.heappop(self._due)
                stop = first + REPORT_S * RATE_HZ
                heapq.heappush(self._due, (due + REPORT_S, number, stop))
                self._send(number, self.nodes[number].push(self._samples[number][first:stop]))
            for topic, message in self.client.poll(0):
                if not message:  # the service tries its right to write
                    continue
                self._hear(int(topic.split("/")[1]), topic.split("/")[2], message)
            self.client.acknowledge()
            time.sleep(0.01)

    def is_answered(self):
        return bool(self.answers) and self.now - self.answers[-1][0] < REPORT_S

    def end(self):
        self._due = []
        for number, node in enumerate(self.nodes):
            self._send(number, node.finish())

    def _send(self, number, packets):
        for packet in packets:
            self._sent_at[number] = self.waiting[number, receipt_for(packet)] = self.now
            self.client.publish_for_sure(f"subnyq/{number}/up", packet)
        self.client.delivered.clear()

    def _hear(self, number, leaf, message):
        if leaf == "down":
            self.nodes[number].receive(message)
            self._send(number, self.nodes[number].frames())
        elif leaf == "events":
            self.alerts.append(json.loads(message) | {"after_s": self.now - self._sent_at[number]})
        elif (sent := self.waiting.pop((number, message), None)) is not None:
            self.answers.append((sent, self.now - sent))  # a receipt follows the reply


def start(stack, model, samples, **served):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    broker = stack.enter_context(closing(Mosquitto(folder, SETTINGS)))
    service = Served(folder / "ward", "--broker", broker.url, **served)
    stack.enter_context(closing(service))
    crowd = Crowd(model, samples, broker)
    stack.callback(crowd.client.close)
    return broker, service, crowd


def load(model, options):
    *others, core = os.sched_getaffinity(0)
    samples = pieces(model, options.nodes, options.minutes * 60 + 120)
    os.sched_setaffinity(0, others)  # for the nodes and the broker
    with ExitStack() as stack:
        _, service, crowd = start(stack, model, samples, before=["taskset", "-c", str(core)])
        main = psutil.Process(service.process.pid)

        def used(measure):
            return sum(map(measure, (main, *main.children())))

        titles = "Answer, median", "99th percentile", "Unanswered", "Core used", "Memory"
        print_row("Minute", *titles, "Oldest folder", header=True)
        for minute in range(options.minutes):
            count, cpu_s = len(crowd.answers), used(lambda each: sum(each.cpu_times()[:2]))
            crowd.play(60)
            waits = [wait for _, wait in crowd.answers[count:]]
            age = re.search(r"^subnyq_folder_age_seconds (.*)", service.get("/metrics")[1], re.M)
            print_row(
                minute + 1,
                *(f"{each:.3f} s" for each in np.percentile(waits, (50, 99))),
                sum(sent < crowd.now - 1 for sent in crowd.waiting.values()),
                f"{(used(lambda each: sum(each.cpu_times()[:2])) - cpu_s) / 60:.0%}",
                f"{used(lambda each: each.memory_info().rss) / 1e9:.2f} GB",
                f"{float(age[1]):.0f} s",
            )
        raised = [each["after_s"] for each in crowd.alerts if each["status"] == "raised"]
        for name, waits in ("answers", [wait for _, wait in crowd.answers]), ("alerts", raised):
            print(f"\n{len(waits):,} {name}; 99th percentile {np.percentile(waits, 99):.3f} s")
        service.kill()
        killed = crowd.now
        service.start(wait=False)
        crowd.play(0.5)  # receipts from before the kill may still be on their way
        count = len(crowd.answers)
        crowd.play(100, lambda: len(crowd.answers) > count)
        first = crowd.now - killed
        crowd.play(100 - first, lambda: max(wait for _, wait in crowd.answers[-3000:]) < 1)
        slow = max(sent + wait for sent, wait in crowd.answers[count:] if wait >= 1) - killed
        print(f"\nAfter a kill: first answer in {first:.1f} s; none over 1 s from {slow:.1f} s")
        began = time.monotonic()
        assert service.stop() == 0, service.said
        print(f"\nA clean stop took {time.monotonic() - began:.0f} s")
    os.sched_setaffinity(0, [*others, core])


def kills(model, options):
    """Most outages are short, so that kills also fall within a start. Every tenth is long."""
    random = np.random.default_rng(0)
    with ExitStack() as stack:
        broker, service, crowd = start(stack, model, pieces(model, 40, 1700))
        for kill in range(options.kills):
            crowd.play(random.uniform(0, 6))
            crowd.play(60, crowd.is_answered)  # or outages would run into one
            is_long, is_broker = kill % 10 == 9, kill % 20 == 9 or kill % 3 == 1
            is_broker &= kill % 20 != 19
            if is_long:
                crowd.play(20)
            broker.close() if is_broker else service.kill()
            crowd.play((35 if is_broker else 55) if is_long else random.uniform(0, 2))
            broker.start() if is_broker else service.start(wait=False)
            if is_long:
                crowd.play(20)
        crowd.play(30)
        crowd.end()
        crowd.play(5)
        assert service.is_ready and service.stop() == 0, service.said  # noqa: PT018
        crowd.play(1)
        lost_s = same = alike = heard = 0
        for number in range(len(crowd.nodes)):
            result = assert_same_results(model, service.folder / str(number))
            own = [each for each in crowd.alerts if each["node"] == str(number)]
            lost_s, same = lost_s + result.summary["unreadable_by_reason"]["link"], same + 1
            alike += indexed(service.folder, str(number)) == findings(result)
            heard += standing(own) == findings(result)
        titles = "Kills", "Over", "Seconds lost", "Folders as `run`", "Indexes", "Alerts heard"
        print_row(*titles, header=True)
        print_row(options.kills, f"{crowd.now:.0f} s", lost_s, same, alike, heard)


def weigh(ward):
    study = ward.studies["a"]
    own = study.live._gateway.state, study.live._episodes, study.status, study.recent
    tracemalloc.start()
    held = deepcopy((*own, ward._gates["a"].identity)), tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return held[1]


def memory(model, _):
    """Weigh a copy of one node's state, at each report of the last ten minutes."""
    samples = np.concatenate(pieces(model, 144, 600))[:, 0]
    print_row("After", "Least", "Most", header=True)
    with tempfile.TemporaryDirectory() as folder:
        bench, done = Bench(model, Path(folder) / "ward"), 0
        bench.nodes["a"] = model.node()
        for hours in (1, 24):
            sizes = []
            for report in range(done, done := hours * 3600 // REPORT_S):
                bench.ward.tick(REPORT_S)
                own = samples[report * REPORT_S * RATE_HZ :][: REPORT_S * RATE_HZ]
                bench.deliver("a", bench.nodes["a"].push(own))
                if report >= done - 75:
                    sizes.append(weigh(bench.ward))
            print_row(f"{hours} h", *(f"{pick(sizes) / 1000:.0f} kB" for pick in (min, max)))
        bench.ward.close()


TABLES = {table.__name__: table for table in (load, kills, memory)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    for name, default in {"nodes": 5000, "minutes": 10, "kills": 50}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    for name in options.tables:
        print()
        TABLES[name](subnyq.load("ecg-af"), options)
