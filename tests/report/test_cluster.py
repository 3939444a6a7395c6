"""Batches on a Dask cluster whose parts die. Every server listens on loopback only."""

import csv
import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from support import command, ecg, recording

import subnyq
from subnyq import SubnyqError
from subnyq.io import write_wfdb

distributed = pytest.importorskip("distributed", reason="needs the cluster extra")

HANG_S = 300  # Only a test that has already failed waits this long.
LOCAL = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"

# A worker's preload script. The worker stops for good in the middle of its second result.
STALL = """
import itertools, threading
from subnyq.results import writers

write, calls = writers.write_table, itertools.count(1)

def write_and_stall(path, table):
    write(path, table)
    if path.name == "windows.csv" and next(calls) == 2:
        open({flag!r}, "w").close()
        threading.Event().wait()

def dask_setup(worker):
    writers.write_table = write_and_stall
"""


def wait_for(condition):
    deadline = time.monotonic() + HANG_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Cluster:
    def __init__(self, stack, folder):
        self._stack, self._folder = stack, folder
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", 0, "--scheduler-file", file)
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def _start(self, *arguments):
        line = [sys.executable, "-m", "dask", *map(str, arguments), *LOCAL]
        process = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process

    def add_worker(self, *options):
        options += "--nthreads", 1, "--no-nanny", "--local-directory", self._folder
        return self._start("worker", self.address, *options)

    def add_stalling_worker(self):
        script = self._folder / "stall.py"
        script.write_text(STALL.format(flag=str(self._folder / "stalled")))
        worker = self.add_worker("--preload", script)
        with distributed.Client(self.address, timeout=HANG_S) as client:
            client.wait_for_workers(1, timeout=HANG_S)
        return worker

    def kill_once_stalled(self, process):
        wait_for((self._folder / "stalled").exists)
        process.kill()


@pytest.fixture
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(stack, tmp_path_factory.mktemp("dask"))


@pytest.fixture
def ward(tmp_path):
    write_wfdb(recording(ecg()[110 * 256 : 170 * 256]), tmp_path / "ward" / "0" / "af")
    for copy in range(1, 4):
        shutil.copytree(tmp_path / "ward" / "0", tmp_path / "ward" / str(copy))
    return tmp_path / "ward"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_a_dask_cluster_survives_losing_a_worker(ecg_af, cluster, ward, tmp_path, monkeypatch):
    monkeypatch.setattr("subnyq.results.workers.PATIENCE_S", HANG_S)
    workers = [cluster.add_stalling_worker()]

    def replace_worker(_):
        if len(workers) == 1:
            cluster.kill_once_stalled(workers[0])
            workers.append(cluster.add_worker())

    far, near = tmp_path / "far", tmp_path / "near"
    items = subnyq.run(ecg_af, ward, far, scheduler=cluster.address, on_item=replace_worker)
    assert not any(item.error for item in items)
    subnyq.run(ecg_af, ward, near)
    assert contents(far) == contents(near)


@pytest.mark.parametrize(
    ("victim", "message"), [("scheduler", "stopped answering"), ("worker", "has no workers")]
)
def test_a_cluster_that_dies_leaves_an_index_of_what_finished(
    ecg_af, cluster, ward, tmp_path, monkeypatch, victim, message
):
    monkeypatch.setattr("subnyq.results.workers.PATIENCE_S", 0.1)
    worker, out = cluster.add_stalling_worker(), tmp_path / "out"

    def kill(_):
        cluster.kill_once_stalled(cluster.scheduler if victim == "scheduler" else worker)

    with pytest.raises(SubnyqError, match=f"{message}.*\n.*index.html lists the 1 of 4"):
        subnyq.run(ecg_af, ward, out, scheduler=cluster.address, on_item=kill)
    with (out / "index.csv").open() as file:
        unfinished = ["not finished" in row["error"] for row in csv.DictReader(file)]
    assert unfinished == [False, True, True, True]
    worker.kill()
    assert sum(item.reused for item in subnyq.run(ecg_af, ward, out)) == 1


def test_the_command_reports_a_dead_scheduler_in_two_lines(cluster, ward, tmp_path):
    cluster.add_stalling_worker()
    options = "-o", tmp_path / "out", "--scheduler", cluster.address
    with ThreadPoolExecutor() as pool:
        run = pool.submit(command, "run", "ecg-af", ward, *options)
        cluster.kill_once_stalled(cluster.scheduler)
    assert run.result().returncode == 2
    error, remedy = run.result().stderr.splitlines()
    assert ("stopped answering" in error, "1 of 4" in remedy) == (True, True)


def test_a_cluster_without_workers_says_so_at_once(ecg_af, cluster, ward, tmp_path, monkeypatch):
    monkeypatch.setattr("subnyq.results.workers.PATIENCE_S", 0.1)
    notes = []
    with pytest.raises(SubnyqError, match="has no workers; start some"):
        subnyq.run(ecg_af, ward, tmp_path / "out", scheduler=cluster.address, on_wait=notes.append)
    assert ["has no workers" in note for note in notes] == [True]
    assert not (tmp_path / "out").exists()
