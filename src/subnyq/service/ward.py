"""All open studies of one folder: messages in; replies, receipts and alerts out.

It touches no network. Whatever fails on the disk is raised, and the remedy is a new `Ward`, as
after a kill.
"""

import json
import sqlite3
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import unquote

from subnyq.errors import SubnyqError
from subnyq.pipeline.gateway.connection import SILENT_REPORTS
from subnyq.pipeline.model import Pipeline
from subnyq.results.result import STREAM
from subnyq.service import database, names
from subnyq.service.admission import (
    LARGEST_STREAM,
    MOST_CLOSED,
    Gate,
    Identity,
    RefusalError,
    receipt_for,
)
from subnyq.service.alerts import Alerts, Subject
from subnyq.service.findings import BACK, FAULT, LINK, SILENT, Finding
from subnyq.service.live import Live
from subnyq.service.metrics import Metrics
from subnyq.service.streams import UNUSABLE, Streams, create
from subnyq.service.study import RECENT_S, Study

MOST_NODES = 10_000
MOST_STRANGERS = 1024
"""Ids without a study whose gates are kept."""

TURN_BYTES = 2048
"""What one study's gateway takes before the next one's turn."""

REFUSAL_EVERY_S = 10

Publish = Callable[[str, str, bytes], object]
"""Takes a node, the topic's last level, and a message."""


class Ward:
    def __init__(
        self,
        model: Pipeline,
        folder: Path,
        publish: Publish,
        metrics: Metrics,
        most_nodes: int = MOST_NODES,
    ) -> None:
        self.model, self.folder = model, folder
        self.now = 0.0
        """It runs only while the service can hear: its own absence is nobody's silence."""
        self.studies: dict[str, Study] = {}
        self.flooding: set[str] = set()
        self.on_end: Callable[[Study], object] = lambda study: None
        self._publish, self._metrics, self._most_nodes = publish, metrics, most_nodes
        self._report_s = model.recipe.link.report_every * model.recipe.signal.window_s
        self._keep_s = model.recipe.link.keep * model.recipe.signal.window_s
        self._gates: dict[str, Gate] = {}
        self._strangers: dict[str, Gate] = {}
        self._folded: dict[str, str] = {}
        self._turns: dict[Study, None] = {}
        self._swept_at = 0.0
        self.database = database.connect(folder, model)
        self.alerts, self._streams = Alerts(self.database), Streams(self.database)
        try:
            self._load()
        except BaseException:
            self.close()
            raise
        self._unloaded = dict.fromkeys(self.studies.values())

    @property
    def is_busy(self) -> bool:
        return bool(self._turns or self._unloaded)

    def has_work(self, study: Study) -> bool:
        return study in self._turns or study in self._unloaded

    def store(self, messages: Iterable[tuple[str, bytes]]) -> None:
        """Return when the disk has them. Each message comes with its node's id."""
        for node, message in messages:
            gate = self._gates.get(node) or self._gate_for_stranger(node)
            try:
                self._store(node, gate, message)
            except RefusalError as refusal:
                self._refuse(node, gate, refusal, message)
            if gate.has_changed and (study := self.studies.get(node)):
                self.update(study, identity=json.dumps(asdict(gate.identity)))
                gate.has_changed = False
        self.database.commit()

    def work(self, seconds: float) -> None:
        """Give the studies that have news their turns, for about so long."""
        until = time.perf_counter() + seconds
        while self.is_busy and time.perf_counter() < until:
            self._dismiss(study := next(iter(self._turns or self._unloaded)))
            try:
                self._turn(study)
            except UNUSABLE as error:
                self._give_up(study, f"its stream can't be read: {error.strerror}")
            except OSError, sqlite3.Error:
                raise
            except SubnyqError as error:
                self._give_up(study, str(error))
            except Exception as error:  # one study must not stop the others
                self._give_up(study, f"subnyq failed on this stream with {error!r}")
        self._metrics.waiting.set(len(self._turns))

    def tick(self, seconds: float) -> None:
        """Let time pass, and look for the nodes that have gone quiet."""
        self.now += seconds
        self._streams.tick(self.now)
        self.alerts.outbox.tick(self.now)
        if self.now - self._swept_at >= 1:
            self._swept_at = self.now
            for study in self.studies.values():
                if study.live and self.now - study.sensed_at > 2 * self._report_s:
                    self._attend_to_quiet(study)

    def subject(self, study: Study) -> Subject:
        def clock(at_s: float) -> datetime:
            try:
                return self._wake(study).clock(at_s, study.heard)
            except (SubnyqError, *UNUSABLE):  # its next turn will say so
                return datetime.fromtimestamp(study.heard).astimezone()

        return Subject(study.number, study.node, clock)

    def update(self, study: Study, **columns: object) -> None:
        assignments = ", ".join(f"{name} = ?" for name in columns)
        self.database.execute(
            f"UPDATE studies SET {assignments} WHERE number = ?", (*columns.values(), study.number)
        )

    def note_recent(self, study: Study) -> None:
        study.recent = self.alerts.latest(study.number, study.status.get("time_s", 0) - RECENT_S)

    def reload(self, study: Study) -> None:
        """Let the live gateway go on from the folder's checkpoint."""
        study.live, self._turns[study] = None, None

    def note_closing(self, study: Study) -> None:
        """Keep, on the node's clock, the time in which it may have restarted unheard."""
        identity, now = self._gates[study.node].identity, datetime.now().astimezone()
        last = self.subject(study).clock(study.status.get("time_s", 0))
        with suppress(OverflowError):
            closing = last + timedelta(seconds=now.timestamp() - study.heard)
            span = last, min(closing, now) if closing.tzinfo else closing
            identity.unheard = [each.isoformat() for each in span]
        self.update(study, identity=json.dumps(asdict(identity)))

    def end_alerts(self, study: Study) -> None:
        for found in self.alerts.ongoing(study.number):
            end_s = max(found.start_s, study.status.get("time_s", 0))
            self._note_now(study, found._replace(end_s=end_s))

    def forget(self, study: Study) -> None:
        self.update(study, is_filed=True)
        self.database.commit()
        del self.studies[study.node], self._gates[study.node]
        del self._folded[names.folded(study.node)]
        self._dismiss(study)

    def close(self) -> None:
        self._streams.close()
        self.database.close()

    def _load(self) -> None:
        for row in self.database.execute("SELECT * FROM studies WHERE NOT is_filed").fetchall():
            study = self._add(row["number"], row["node"], Identity(**json.loads(row["identity"])))
            study.results.edition, study.results.checked_s = row["edition"], row["checked_s"]
            study.archive = row["archive"] and self.folder / row["archive"]
            if study.archive and study.archive.exists():
                study.folder = study.archive
        for stream in sorted(self.folder.glob(f"*/{STREAM}")):  # that the index has lost
            node = unquote(stream.parent.name)
            if names.folder_name(node) == stream.parent.name and node not in self.studies:
                self._open(node, Identity())
        heard = {each: _modified(each.stream) for each in self.studies.values()}
        self._streams.restore({each.number: each.stream for each in self.studies.values()})
        for study in self.studies.values():
            ongoing = {each[:2]: each for each in self.alerts.ongoing(study.number)}
            study.silence, study.had_fault = ongoing.get((LINK, SILENT)), ongoing.get((LINK, FAULT))
            study.heard = heard[study]
            with suppress(*UNUSABLE):
                study.size = study.stream.stat().st_size
        self.database.commit()

    def _add(self, number: int, node: str, identity: Identity) -> Study:
        study = Study(number, node, self.folder / names.folder_name(node), sensed_at=self.now)
        self.studies[node], self._folded[names.folded(node)] = study, node
        study.results.written_at = self.now
        gate = self._strangers.pop(node, None)
        self._gates[node] = gate or Gate(self.model, identity, self.now)
        return study

    def _open(self, node: str, identity: Identity) -> Study:
        added = self.database.execute(
            "INSERT INTO studies (node, identity) VALUES (?, ?)",
            (node, json.dumps(asdict(identity))),
        )
        return self._add(added.lastrowid or 0, node, identity)

    def _gate_for_stranger(self, node: str) -> Gate:
        if node not in self._strangers:
            if len(self._strangers) >= MOST_STRANGERS:
                del self._strangers[next(iter(self._strangers))]
            last = self.database.execute(
                "SELECT identity FROM studies WHERE node = ? ORDER BY number DESC", (node,)
            ).fetchone()
            before = Identity(**json.loads(last[0])) if last else Identity()
            closed = [*before.closed, *before.sessions][-MOST_CLOSED:]
            self._strangers[node] = Gate(
                self.model, Identity(closed=closed, unheard=before.unheard), self.now
            )
        return self._strangers[node]

    def _store(self, node: str, gate: Gate, message: bytes) -> None:
        study = self.studies.get(node)
        if study and study.archive:
            return  # with no receipt, it will come again or be asked for
        frames = gate.admit(message, self.now)
        if gate.request:
            self._publish(node, names.DOWN, gate.request)
        if not frames:
            return
        if study is None:
            self._check_room_for(node)
            study = self._open(node, gate.identity)
        if study.fault:
            raise RefusalError(FAULT, f"{study.fault}. Close the study to begin again")
        if study.size >= LARGEST_STREAM:
            raise RefusalError(
                "full", f"its stream has {LARGEST_STREAM >> 20} MiB; close the study"
            )
        try:
            if not study.size:
                create(study.stream)
            self._streams.append(study.number, study.stream, study.size, frames)
        except UNUSABLE as error:
            message_for_node = f"its stream can't be written: {error.strerror}"
            raise RefusalError("folder", message_for_node) from error
        is_next = study.live is not None and study.live.offset == study.size
        study.size, study.latest = study.size + len(frames), frames * is_next
        study.receipts.append(receipt_for(message))
        study.heard = time.time()
        study.waiting_since = study.waiting_since or time.perf_counter()
        self._turns[study] = None
        self._metrics.messages.inc()
        self._metrics.stored.inc(len(frames))

    def _check_room_for(self, node: str) -> None:
        try:
            names.check_id(node)
        except SubnyqError as error:
            raise RefusalError("id", str(error)) from error
        if len(self.studies) >= self._most_nodes:
            raise RefusalError(
                "nodes", f"{self._most_nodes:,} studies are open; close one, or raise --max-nodes"
            )
        if twin := self._folded.get(names.folded(node)):
            raise RefusalError("id", f"the id is too like {twin!r}; give it another")
        folder = self.folder / names.folder_name(node)
        if folder.is_symlink() or (folder.exists() and (folder.is_file() or any(folder.iterdir()))):
            raise RefusalError(
                "id", f"{folder.name} is in the way in the service's folder; move it"
            )

    def _refuse(self, node: str, gate: Gate, refusal: RefusalError, message: bytes) -> None:
        self._metrics.refused.labels(refusal.reason).inc()
        if gate.is_flooded:
            self.flooding.add(node)
        if self.now - gate.refused_at >= REFUSAL_EVERY_S:
            gate.refused_at = self.now
            facts = {
                "node": node,
                "type": "refusal",
                "kind": refusal.reason,
                "start": datetime.now().astimezone().isoformat(timespec="milliseconds"),
                "message": str(refusal),
                "of": receipt_for(message).decode(),
            }
            for leaf in (names.STORED, names.EVENTS):
                self._publish(node, leaf, json.dumps(facts).encode())
            self._metrics.note_refusal(node, str(refusal))

    def _dismiss(self, study: Study) -> None:
        self._turns.pop(study, None)
        self._unloaded.pop(study, None)

    def _wake(self, study: Study) -> Live:
        study.live = study.live or Live(self.model, study.folder, study.size)
        return study.live

    def _turn(self, study: Study) -> None:
        is_waking, live = study.live is None, self._wake(study)
        frames, study.latest = study.latest, b""
        if live.offset + len(frames) != study.size or len(frames) > TURN_BYTES:
            with study.stream.open("rb", buffering=0) as file:
                file.seek(live.offset)
                frames = file.read(max(0, min(TURN_BYTES, study.size - live.offset)))
            study.size = study.size if frames else live.offset  # someone has cut the file
        before_s = max(live.time_s, study.silence.start_s if study.silence else 0)
        waiting = live.waiting
        reply, findings = live.take(frames, self.now)
        if reply:
            self._publish(study.node, names.DOWN, reply)
        # A node that has stopped sensing may still answer.
        if study.receipts and (live.time_s > before_s or live.waiting > waiting or live.has_ended):
            study.sensed_at, study.is_given_up = self.now, False
            self._end_silence(study, live)
        for found in findings:
            self.alerts.note(self.subject(study), found)
        study.status = {
            name: getattr(live, name) for name in ("time_s", "label", "reason", "rate_bpm", "lost")
        }
        if findings or is_waking:
            self.note_recent(study)
        if live.offset < study.size:
            self._turns[study] = None
            return
        for receipt in study.receipts:
            self._publish(study.node, names.STORED, receipt)
        if study.waiting_since:
            self._metrics.answer_s.observe(time.perf_counter() - study.waiting_since)
        study.has_ended, is_news = live.has_ended, bool(study.receipts)
        study.receipts, study.waiting_since = [], None
        if study.has_ended and is_news:
            self.on_end(study)
        if study.had_fault and not study.fault:
            self._note_now(study, study.had_fault._replace(end_s=live.time_s))
            study.had_fault = None

    def _give_up(self, study: Study, fault: str) -> None:
        """Believe nothing after this. The next start tries again, in case the fault was ours."""
        study.fault, study.size, study.live, study.receipts = fault, study.taken, None, []
        study.latest = b""
        if not study.had_fault:
            study.had_fault = Finding(LINK, FAULT, study.status.get("time_s", 0.0))
            self._note_now(study, study.had_fault)
        self.on_end(study)

    def _attend_to_quiet(self, study: Study) -> None:
        assert study.live
        quiet_s, is_over = self.now - study.sensed_at, study.has_ended or study.fault
        if study in self._turns:
            return
        if quiet_s > SILENT_REPORTS * self._report_s and not (study.silence or is_over):
            study.silence = Finding(LINK, SILENT, study.live.time_s)
            self._note_now(study, study.silence, quiet_s)
            self.on_end(study)  # only its folder can find what the last windows hold
        # By then the gateway has given up what is missing.
        is_spent = quiet_s > self._keep_s + (SILENT_REPORTS + 1) * self._report_s
        if is_spent and not (is_over or study.is_given_up):
            study.is_given_up = True
            self.on_end(study)
        if is_over or is_spent:
            study.live = None
        else:
            self._turns[study] = None

    def _end_silence(self, study: Study, live: Live) -> None:
        if study.silence:
            self._note_now(study, study.silence._replace(end_s=live.time_s))
            self._note_now(study, Finding(LINK, BACK, live.time_s, live.time_s))
            study.silence = None

    def _note_now(self, study: Study, found: Finding, ago_s: float = 0) -> None:
        """These are the service's own findings, so they have its time."""
        moment = datetime.fromtimestamp(time.time() - ago_s).astimezone()
        self.alerts.note(Subject(study.number, study.node, lambda _: moment), found)


def _modified(path: Path) -> float:
    return path.stat().st_mtime if path.is_file() else time.time()
