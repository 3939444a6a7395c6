"""Chooses which folders the scribe brings up to date, and files closed studies away."""

import time
from concurrent.futures import Future
from itertools import islice
from pathlib import Path

from subnyq.errors import SubnyqError
from subnyq.service import names
from subnyq.service.scribe import Job, Outcome
from subnyq.service.streams import flush
from subnyq.service.study import Study
from subnyq.service.ward import Ward

SHORTEST_ROUND_S, ROUND_S_A_NODE = 20, 0.04
"""How often a folder is brought up to date."""

MOST_REPORTS = 200
"""A larger ward draws a report only when it is asked for, or when a study ends."""

REST, RETRY_S = 10, 10
"""A study waits so many times as long as its job took; so long after a failure."""

BATCH = 8


class Filing:
    def __init__(self, ward: Ward) -> None:
        self._ward, ward.on_end = ward, self._hurry
        self._hurried = {study: None for study in ward.studies.values() if study.archive}
        self._round: list[Study] = []
        self._planned_at = -1.0

    def report(self, node: str, caller: Future[Path]) -> None:
        """Give the caller the study's folder, when its report is up to date."""
        if study := self._find(node, caller):
            if study.has_report and study.written == study.taken:
                caller.set_result(study.folder)
            else:
                study.callers.append(caller)
                self._hurry(study)

    def close(self, node: str, caller: Future[Path]) -> None:
        """Give the caller the folder in which the study has been filed."""
        if study := self._find(node, caller):
            name = f"{study.folder.name}-{time.strftime('%Y%m%d-%H%M%S')}-{study.number}"
            study.archive = study.archive or self._ward.folder / names.CLOSED / name
            self._ward.update(study, archive=str(study.archive.relative_to(self._ward.folder)))
            self._ward.database.commit()
            study.callers.append(caller)
            self._hurry(study)

    def complete_all(self) -> None:
        for study in self._ward.studies.values():
            if not (study.has_report and study.written == study.taken):
                self._hurry(study)

    @property
    def hurried(self) -> int:
        return len(self._hurried)

    def oldest_s(self) -> float:
        """Return the age of the folder that is furthest behind its stream."""
        behind = [each for each in list(self._ward.studies.values()) if each.written != each.size]
        return max((self._ward.now - each.written_at for each in behind), default=0)

    def jobs(self) -> list[Job]:
        """Return the next batch. Pass each outcome to `take` before asking again."""
        ward = self._ward
        called = [study for study in self._hurried if study.callers][:1]
        if hurried := called or list(islice(self._hurried, BATCH)):
            for study in hurried:
                del self._hurried[study]
            return [self._job(study, with_report=True) for study in hurried]
        if not self._round and ward.now - self._planned_at >= 1:
            self._planned_at = ward.now
            self._round = sorted(
                filter(self._is_due, ward.studies.values()), key=_age, reverse=True
            )
        batch, self._round = self._round[-BATCH:], self._round[:-BATCH]
        is_small = len(ward.studies) <= MOST_REPORTS
        return [
            self._job(study, with_report=is_small or study.has_ended or bool(study.silence))
            for study in batch
            if ward.studies.get(study.node) is study and self._is_due(study)
        ]

    def take(self, outcome: Outcome) -> None:
        ward, job = self._ward, outcome.job
        study = ward.studies.get(job.node)
        if study is None or study.number != job.study:
            return
        study.error = outcome.error
        study.rests_until = ward.now + max(REST * outcome.cpu_s, RETRY_S * bool(outcome.error))
        if not outcome.error:
            if study.edition not in (None, outcome.edition):
                ward.reload(study)
            span_s = outcome.since_s, outcome.until_s
            ward.alerts.reconcile(ward.subject(study), outcome.findings, *span_s)
            ward.note_recent(study)
            study.edition, study.checked_s = outcome.edition, outcome.checked_s
            study.written, study.written_at, study.has_report = job.size, ward.now, job.with_report
            ward.update(study, edition=study.edition, checked_s=study.checked_s)
        if job.is_last:
            self._file(study)
        elif study.archive or not (job.with_report or outcome.error):
            return
        callers, study.callers = study.callers, []
        for caller in callers:
            if outcome.error and not job.is_last:
                caller.set_exception(SubnyqError(outcome.error))
            else:
                caller.set_result(study.folder)

    def _find(self, node: str, caller: Future[Path]) -> Study | None:
        if not (study := self._ward.studies.get(node)):
            caller.set_exception(LookupError("no study is open on that node"))
        return study

    def _hurry(self, study: Study) -> None:
        self._hurried[study] = None

    def _is_due(self, study: Study) -> bool:
        ward = self._ward
        round_s = max(SHORTEST_ROUND_S, ROUND_S_A_NODE * len(ward.studies))
        # New studies are spread over the round, or a ward that fills at once would stay in step.
        share = 1 if study.written >= 0 else study.number * 0.618 % 1
        due_at = max(study.written_at + share * round_s, study.rests_until)
        return due_at <= ward.now and study.written != study.taken

    def _job(self, study: Study, *, with_report: bool) -> Job:
        size, checked = (
            study.size if study.archive else study.taken,
            (study.edition, study.checked_s),
        )
        return Job(
            study.number, study.node, study.folder, size, *checked, with_report, bool(study.archive)
        )

    def _file(self, study: Study) -> None:
        assert study.archive
        flush([study.stream])
        study.archive.parent.mkdir(exist_ok=True)
        if study.folder.exists():
            study.folder = study.folder.rename(study.archive)
        self._ward.update(study, is_filed=True)
        self._ward.forget(study)
        self._ward.database.commit()
        self._hurried.pop(study, None)


def _age(study: Study) -> float:
    return study.written_at
