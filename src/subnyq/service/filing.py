"""Chooses which folders the scribe brings up to date, and files closed studies away."""

import time
from concurrent.futures import Future
from itertools import islice
from pathlib import Path

from subnyq.errors import SubnyqError
from subnyq.io.files import result_lock
from subnyq.service import names
from subnyq.service.scribe import Job, Outcome
from subnyq.service.streams import flush
from subnyq.service.study import Study
from subnyq.service.ward import Ward

SHORTEST_ROUND_S, ROUND_S_A_NODE = 20, 0.04
"""How often a folder is brought up to date."""

MOST_REPORTS = 200
"""A larger ward draws a report only when it is asked for, or when a study ends."""

REST, FAILED_REST_S = 10, 10
"""A study rests so many times as long as its job took; so long after a failure."""

READING_S = 5
"""A report that was asked for stays so long."""

BATCH = 8


class Filing:
    def __init__(self, ward: Ward) -> None:
        self._ward, ward.on_end = ward, self._hurry
        self._hurried = {study: None for study in ward.studies.values() if study.archive}
        self._round: list[Study] = []
        self._asked: list[Study] = []  # those for which someone may be waiting
        self._planned_at, self._may_rest = -1.0, True

    def report(self, node: str, number: int | None, caller: Future[Path]) -> None:
        """Give the caller the study's folder, when its report is up to date."""
        if study := self._find(node, number, caller):
            study.results.callers.append(caller)
            if study.is_complete and not study.archive:
                self._answer(study)
            else:
                self._hurry(study)

    def close(self, node: str, number: int | None, caller: Future[Path]) -> None:
        """Give the caller the folder in which the study has been filed."""
        if study := self._find(node, number, caller):
            study.results.callers.append(caller)
            name = f"{study.folder.name}-{time.strftime('%Y%m%d-%H%M%S')}-{study.number}"
            if not study.archive:
                self._ward.note_closing(study)
            study.archive = study.archive or self._ward.folder / names.CLOSED / name
            self._ward.update(study, archive=str(study.archive.relative_to(self._ward.folder)))
            self._ward.database.commit()
            self._hurry(study)

    def complete_all(self) -> None:
        self._may_rest = False
        for study in self._ward.studies.values():
            if not study.is_complete:
                self._hurry(study)

    @property
    def hurried(self) -> int:
        return len(self._hurried)

    def oldest_s(self) -> float:
        """Return the age of the folder that is furthest behind its stream."""
        studies = list(self._ward.studies.values())
        behind = [each.results for each in studies if each.results.size != each.size]
        return max((self._ward.now - each.written_at for each in behind), default=0)

    def jobs(self) -> list[Job]:
        """Return the next batch. Pass each outcome to `take` before asking again."""
        ward, self._asked = self._ward, [each for each in self._asked if each.results.callers]
        asked = (each for each in self._asked if each in self._hurried and self._is_ready(each))
        ready = filter(self._is_ready, self._hurried)
        if hurried := list(islice(asked, 1)) or list(islice(ready, BATCH)):
            for study in hurried:
                del self._hurried[study]
            return [_job(study, with_report=True) for study in hurried]
        if not self._round and ward.now - self._planned_at >= 1:
            self._planned_at = ward.now
            due = filter(self._is_due, ward.studies.values())
            self._round = sorted(due, key=lambda study: -study.results.written_at)
        batch, self._round = self._round[-BATCH:], self._round[:-BATCH]
        is_small = len(ward.studies) <= MOST_REPORTS
        return [
            _job(study, with_report=is_small or study.link != "live")
            for study in batch
            if self._is_due(study)
        ]

    def take(self, outcome: Outcome) -> None:
        ward, job = self._ward, outcome.job
        study = ward.studies.get(job.node)
        if study is None or study.number != job.study:
            return
        results, rest_s = study.results, FAILED_REST_S if outcome.error else 0
        results.error, results.unapplied = outcome.error, outcome.unapplied
        results.rests_until = ward.now + max(REST * outcome.cpu_s, rest_s)
        if not outcome.error:
            if results.edition not in (None, outcome.edition):
                ward.reload(study)
            span_s = outcome.since_s, outcome.until_s
            ward.alerts.reconcile(ward.subject(study), outcome.findings, *span_s)
            ward.note_recent(study)
            results.edition, results.checked_s = outcome.edition, outcome.checked_s
            results.size, results.written_at = job.size, ward.now
            results.has_report = job.with_report
            ward.update(study, edition=results.edition, checked_s=results.checked_s)
        if job.is_last:
            self._file(study)
        if job.is_last or (not study.archive and (job.with_report or outcome.error)):
            self._answer(study)

    def _find(self, node: str, number: int | None, caller: Future[Path]) -> Study | None:
        study = self._ward.studies.get(node)
        if study and number in (None, study.number):
            self._asked.append(study)
            return study
        caller.set_exception(LookupError("that study is not open"))
        return None

    def _answer(self, study: Study) -> None:
        results, error = study.results, study.results.error
        callers, results.callers = results.callers, []
        if error and study.archive:
            error = f"filed as {study.folder}, but not completed: {error}. Run its stream."
        for caller in callers:
            results.rests_until = max(results.rests_until, self._ward.now + READING_S)
            if error:
                caller.set_exception(SubnyqError(error))
            else:
                caller.set_result(study.folder)

    def _hurry(self, study: Study) -> None:
        self._hurried[study] = None

    def _is_ready(self, study: Study) -> bool:
        if study.archive:  # the live gateway may yet find a fault in its stream
            return not self._ward.has_work(study)
        is_resting = self._may_rest and self._ward.now < study.results.rests_until
        return bool(study.results.callers) or not is_resting

    def _is_due(self, study: Study) -> bool:
        ward, results = self._ward, study.results
        round_s = max(SHORTEST_ROUND_S, ROUND_S_A_NODE * len(ward.studies))
        # New studies are spread over the round, or a ward that fills at once would stay in step.
        share = 1 if results.size >= 0 else study.number * 0.618 % 1
        due_at = max(results.written_at + share * round_s, results.rests_until)
        return due_at <= ward.now and results.size != study.taken and not study.archive

    def _file(self, study: Study) -> None:
        assert study.archive
        flush([study.stream])
        study.archive.parent.mkdir(exist_ok=True)
        self._ward.end_alerts(study)
        if study.folder.exists():
            with result_lock(study.folder):  # or a decision could go to the next patient
                study.folder = study.folder.rename(study.archive)
        flush([study.archive.parent, self._ward.folder])
        self._ward.forget(study)
        self._hurried.pop(study, None)


def _job(study: Study, *, with_report: bool) -> Job:
    return Job(
        study.number,
        study.node,
        study.folder,
        study.taken,
        study.results.edition,
        study.results.checked_s,
        with_report,
        is_last=bool(study.archive),
        has_fault=bool(study.fault),
        is_silent=bool(study.silence),
        is_given_up=study.is_given_up,
    )
