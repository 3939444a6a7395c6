"""The studies under one folder, and a reviewer's decisions on them. It touches no network."""

import os
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from threading import Event, RLock
from typing import Any
from urllib.parse import quote, unquote, unquote_to_bytes

from subnyq.arrays import Doubles
from subnyq.errors import SubnyqError
from subnyq.formatting import headline, urgent
from subnyq.io.files import STAMP, is_file, result_lock
from subnyq.report.index import rank
from subnyq.report.recording import REPORT, draw_report
from subnyq.results.corrections import Correction, change_corrections, read_corrections
from subnyq.results.folder import find_results, rewrite
from subnyq.results.rates import trend_of
from subnyq.results.readers import read_result, read_summary, stream_in
from subnyq.results.result import STREAM, SUMMARY, Result
from subnyq.results.reviewed import with_corrections
from subnyq.results.summary import labels_to_give
from subnyq.results.writers import summary_text

MOST_OPEN = 4

LULL_S = 1
"""A report is drawn when no decision has come for so long, or it would slow the next."""


class ConflictError(SubnyqError):
    """The reviewer did not see what is there now."""


@dataclass
class Opened:
    folder: Path
    version: tuple[int, int]  # changes with each run
    mark: str  # changes with the patient
    result: Result  # the model's own
    corrections: list[Correction] = field(default_factory=list)
    shown: Result | None = None  # with them, but without the heart rates, which take long
    published: list[Correction] | None = None  # those that the summary and the report have
    problem: str = ""

    @property
    def labels(self) -> list[str]:
        return labels_to_give(self.result.summary)

    @cached_property
    def trend(self) -> tuple[Doubles, Doubles]:
        return trend_of(self.result)

    def warm_up(self) -> None:
        windows = self.result.windows
        list(
            self.result.excerpts((at, at + 1) for at in windows.start_s[windows.reconstructed][:1])
        )

    def take(self, corrections: list[Correction]) -> None:
        if self.shown is None or corrections != self.corrections:
            tables = {name: own for name, own in self.result.events.items() if name != "beats"}
            self.shown = with_corrections(replace(self.result, events=tables), corrections)
            self.corrections = corrections


class Desk:
    """A study is named by its folder's path from the root, percent-encoded."""

    def __init__(self, root: Path) -> None:
        self._root, self._opened, self._lock = root, dict[Path, Opened](), RLock()
        self._publisher, self._closing = ThreadPoolExecutor(1), Event()

    def names(self) -> list[str]:
        folders = find_results(self._root)
        return [quote(os.fsencode(each.relative_to(self._root))) for each in folders]

    def studies(self, wanted: str = "") -> list[dict[str, Any]]:
        """Return a row for each whose name holds this text, the most urgent first."""
        ranked = []
        for study in self.names():
            with suppress(LookupError, FileNotFoundError):  # it has just been closed
                folder = self._folder(study)
                row: dict[str, Any] = {"study": study, "name": _name(folder)}
                if wanted.casefold() in row["name"].casefold():
                    ranked.append(_describe(folder, row))
        return [row for _, row in sorted(ranked, key=lambda each: each[0])]

    def open(self, study: str, mark: str | None = None) -> Opened:
        with self._holding(study, mark) as opened:
            return opened

    def decide(
        self,
        study: str,
        mark: str,
        known: Sequence[Correction],
        old: Sequence[Correction],
        new: Sequence[Correction],
    ) -> Opened:
        """Take rows out and add others. `known` are the rows that the reviewer has seen."""
        with self._holding(study, mark) as opened:
            for unseen in set(opened.corrections) - set(known):
                for each in (*old, *new):
                    if each.kind == unseen.kind and each.overlaps(unseen.start_s, unseen.end_s):
                        raise ConflictError("It has just been decided elsewhere. Look again.")
            replace(opened).take([*opened.corrections, *new])  # write nothing that can't be applied
            change_corrections(opened.folder, old, new, opened.labels)
            self._catch_up(opened)
            return opened

    def report(self, study: str) -> str:
        opened = self.open(study)
        return draw_report(with_corrections(opened.result, opened.corrections))

    def close(self) -> None:
        """Return when every summary and report has its decisions."""
        self._closing.set()
        self._publisher.shutdown()

    def _folder(self, study: str) -> Path:
        path = Path(os.fsdecode(unquote_to_bytes(study)))
        is_within = len(path.parts) <= 2 and ".." not in path.parts and not path.anchor
        if not (is_within and is_file(self._root / path / STAMP)):
            raise LookupError("There is no such study, or it has been closed.")
        return self._root / path

    @contextmanager
    def _holding(self, study: str, mark: str | None) -> Iterator[Opened]:
        folder = self._folder(study)
        with self._lock, result_lock(folder):
            opened = self._opened.pop(folder, None)
            if not opened or opened.version != _version(folder):
                result = read_result(folder, _name(folder))
                opened = Opened(folder, _version(folder), _mark(folder), result)
                opened.published = None if "reviewed" in result.summary else []
            self._opened = dict([*self._opened.items(), (folder, opened)][-MOST_OPEN:])
            if mark not in (None, opened.mark):
                raise LookupError("Another recording is now in this folder. Open it again.")
            self._catch_up(opened)
            yield opened

    def _catch_up(self, opened: Opened) -> None:
        opened.take(read_corrections(opened.folder, opened.labels))
        if opened.published != opened.corrections:
            self._publisher.submit(self._publish, opened)

    def _publish(self, opened: Opened) -> None:
        folder, corrections = opened.folder, opened.corrections
        if opened.published == corrections:
            return
        while not self._closing.wait(LULL_S) and corrections != opened.corrections:
            corrections = opened.corrections
        corrections = opened.corrections
        try:
            result = with_corrections(opened.result, corrections)
            texts = {SUMMARY: summary_text(result)}
            if is_file(folder / REPORT):
                texts[REPORT] = draw_report(result)
            with result_lock(folder):
                is_same = opened.version == _version(folder)
                if is_same:
                    rewrite(folder, texts)
            opened.published, opened.problem = corrections, ""
            if not is_same:  # a run may have read the corrections before the last
                self._publish_anew(folder)
        except (SubnyqError, OSError) as error:
            opened.problem = f"The decisions are saved, but the report lacks them: {error}"

    def _publish_anew(self, folder: Path) -> None:
        with result_lock(folder):
            publish(folder, _name(folder), with_report=is_file(folder / REPORT))


def publish(folder: Path, name: str, *, with_report: bool) -> None:
    """Give the summary, and the report, the corrections. The caller holds the `result_lock`."""
    result = read_result(folder, name)
    result = with_corrections(result, read_corrections(folder, labels_to_give(result.summary)))
    report = {REPORT: draw_report(result)} if with_report else {}
    rewrite(folder, {SUMMARY: summary_text(result), **report})


def _describe(folder: Path, row: dict[str, Any]) -> tuple[tuple[float, ...], dict[str, Any]]:
    try:
        summary = read_summary(folder)
    except SubnyqError as error:
        return (), row | {"problem": str(error)}
    shown = summary | summary.get("reviewed", {})
    row |= {key: shown.get(key) for key in ("duration_s", "start", "corrections")}
    row |= {
        "headline": headline(shown),
        "is_flagged": bool(urgent(shown)) or shown["verdict"] in shown["flagged"],
    }
    return rank(shown, shown["flagged"]), row


def _name(folder: Path) -> str:
    name = os.fsencode(folder.resolve().name).decode(errors="replace")
    return unquote(name) if is_file(folder / STREAM) else name


def _version(folder: Path) -> tuple[int, int]:
    stat = (folder / "episodes.csv").stat()
    return stat.st_ino, stat.st_mtime_ns


def _mark(folder: Path) -> str:
    """A stream opens with its session, which one recording gives again and no other does."""
    with stream_in(folder).open("rb") as file:
        return f"{zlib.crc32(file.read(64)):08x}"
