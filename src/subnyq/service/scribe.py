"""The process that keeps the result folders current. It yields the processor to the answers."""

import math
import multiprocessing
import os
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import numba
from filelock import FileLock
from threadpoolctl import threadpool_limits

from subnyq.errors import SubnyqError
from subnyq.io.files import is_file, result_lock
from subnyq.pipeline.model import Card, Pipeline
from subnyq.pipeline.tables import labels_of_note
from subnyq.report.recording import REPORT, draw_report
from subnyq.results.corrections import CORRECTIONS
from subnyq.results.folder import rewrite
from subnyq.results.following import follow, stamp
from subnyq.results.readers import read_result
from subnyq.service.findings import Finding, of_episodes, of_events
from subnyq.service.review.desk import publish

NICENESS = 10


class Job(NamedTuple):
    study: int
    node: str
    folder: Path
    size: int  # of the stream
    edition: str | None  # of the results that the alerts were last held to
    checked_s: float
    with_report: bool
    is_last: bool  # the study is closed
    has_fault: bool
    is_silent: bool
    is_given_up: bool


class Outcome(NamedTuple):
    job: Job
    cpu_s: float = 0
    error: str = ""
    edition: str | None = None
    findings: Sequence[Finding] = ()
    since_s: float = 0  # between these two times, there are no other findings
    until_s: float = 0
    checked_s: float = 0
    unapplied: str = ""  # why its corrections are


def write_up(model: Pipeline, job: Job) -> Outcome:
    began = time.process_time()
    try:
        outcome = _write_up(model, job)
    except SubnyqError as error:
        outcome = Outcome(job, error=str(error))
    except OSError as error:
        outcome = Outcome(job, error=f"{job.folder}: {error.strerror}")
    except Exception as error:  # one study must not stop the others
        outcome = Outcome(job, error=f"subnyq failed on this stream with {error!r}")
    return outcome._replace(cpu_s=time.process_time() - began)


def _write_up(model: Pipeline, job: Job) -> Outcome:
    error = ""
    with result_lock(job.folder):
        if not job.with_report:  # it would be out of date
            (job.folder / REPORT).unlink(missing_ok=True)
        checkpoint, result = follow(model, job.folder, job.size, job.node, is_cut=job.has_fault)
        if not result or not checkpoint.ledger:
            return Outcome(job, edition=checkpoint.edition)
        stamp(job.folder, result.summary.get("events", ()))
        if job.with_report or is_file(job.folder / CORRECTIONS):
            error = _publish(job)
    final_s = checkpoint.ledger.final_s
    since_s = job.checked_s if job.edition == checkpoint.edition else 0
    is_over = job.is_last or job.has_fault or checkpoint.gateway.link.is_complete
    until_s = math.inf if is_over else result.summary["duration_s"] if job.is_silent else final_s
    open_from_s = math.inf if job.is_given_up else until_s
    episodes, events = result.episodes, result.events.get("events")
    findings = list(
        of_episodes(
            episodes[episodes.end_s >= since_s],
            labels_of_note(model.labels, model.recipe.labels.flagged),
        )
    )
    findings += of_events(events[events.end_s >= since_s]) if events else ()
    final = [
        each if (each.end_s or 0) < open_from_s else each._replace(end_s=None)
        for each in findings
        if each.start_s < until_s
    ]
    return Outcome(job, 0, "", checkpoint.edition, final, since_s, until_s, final_s, error)


def _publish(job: Job) -> str:
    """Return what is wrong with the corrections. That must hold up no alert, and no report."""
    try:
        publish(job.folder, job.node, with_report=job.with_report)
    except SubnyqError as error:
        if job.with_report:
            result = read_result(job.folder, job.node)
            result.summary["notes"].insert(
                0, f"the corrections are not applied: {error}".rstrip(".")
            )
            rewrite(job.folder, {REPORT: draw_report(result)})
        return str(error)
    return ""


class Scribe:
    """Works on one batch of jobs at a time, and ends when its parent does."""

    def __init__(self, model: Pipeline, folder: Path) -> None:
        self._arguments = model.replaced(card=Card()), folder / ".subnyq.scribe.lock"
        self.jobs: Sequence[Job] = ()
        self._start()

    @property
    def pipes(self) -> list[Connection]:
        """What can be read when there is something to collect."""
        return [self._pipe] if self.jobs else []

    def give(self, jobs: Sequence[Job]) -> None:
        self.jobs = jobs
        with suppress(OSError):  # `collect` will find it dead
            self._pipe.send(jobs)

    def collect(self) -> list[Outcome]:
        if not (self.jobs and self._pipe.poll()):
            return []
        jobs, self.jobs = self.jobs, ()
        try:
            return list(self._pipe.recv())
        except EOFError, OSError:
            self.close()
            self._start()
            return [
                Outcome(job, error="its writer died; give the service more memory") for job in jobs
            ]

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_work, args=(*self._arguments, theirs), daemon=True)
        self._process.start()
        theirs.close()


def _work(model: Pipeline, lock: Path, pipe: Connection) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # the service needs it while it stops
        signal.signal(number, signal.SIG_IGN)
    os.nice(NICENESS)
    numba.set_num_threads(1)
    # The scribe of a killed service may still be at its last batch.
    with FileLock(lock), threadpool_limits(1), suppress(EOFError, OSError):
        while True:
            pipe.send([write_up(model, job) for job in pipe.recv()])
