"""The service's rules, with no network and no clock."""

import json
import time
from concurrent.futures import Future
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same_results, ecg, eventful, motion
from wards import Bench, findings, standing

from subnyq import SubnyqError
from subnyq.io.discovery import find_recordings
from subnyq.service import database
from subnyq.service.admission import LARGEST_MESSAGE
from subnyq.service.names import CLOSED, folder_name
from subnyq.service.scribe import Outcome

START = datetime(2026, 3, 1, 22, 30, tzinfo=UTC)


def samples():
    return np.concatenate([eventful()[0], ecg()])


@pytest.fixture
def bench(ecg_af, tmp_path):
    bench = Bench(ecg_af, tmp_path / "ward", most_nodes=3)
    bench.nodes["a"] = ecg_af.node(start=START, serial=7)
    yield bench
    bench.ward.close()


def finish(bench, name="a"):
    bench.deliver(name, bench.nodes[name].finish())
    bench.write_up()
    return assert_same_results(bench.model, bench.folder / name)


def close(bench, name):
    bench.filing.close(name, None, filed := Future())
    bench.write_up(everything=False)
    return filed.result(0)


def test_each_finding_is_raised_while_it_goes_on_and_ends_under_the_same_id(bench):
    bench.play("a", samples())
    live = list(bench.alerts)
    result = finish(bench)
    assert bench.alerts == live  # the folder had nothing to correct
    assert standing(live) == findings(result)
    assert {each["kind"] for each in live} >= {"AF", "pause", "bradycardia", "ventricular"}
    for number in {each["id"] for each in live}:
        raised, ended = (each for each in live if each["id"] == number)
        assert (raised["status"], ended["status"]) == ("raised", "ended")
        moment = START + timedelta(seconds=raised["start_s"])
        assert abs(datetime.fromisoformat(raised["start"]) - moment) < timedelta(milliseconds=1)
    assert set(result.windows.level[result.windows.label == "AF"]) == {"96"}
    assert (bench.folder / "a" / "report.html").is_file()


@pytest.mark.parametrize("seed", range(2))
def test_restarts_change_no_result_and_no_id(bench, seed):
    random = np.random.default_rng(seed)
    for part in np.split(samples(), np.sort(random.integers(1, 600, 25)) * 256):
        bench.play("a", part) if len(part) else None
        if random.random() < 0.4:
            bench.write_up()
        bench.restart()
    result = finish(bench)
    assert standing(bench.alerts) == findings(result)
    assert len({each["id"] for each in bench.alerts}) == len(findings(result))
    assert "unreadable" not in result.windows.label[60:]


def test_what_was_missed_while_it_was_down_is_asked_for(bench):
    first, missed, rest = np.split(ecg(), [90 * 256, 130 * 256])
    bench.play("a", first)
    assert list(bench.nodes["a"].push(missed))
    bench.restart()
    bench.play("a", rest)
    result = finish(bench)
    assert "unreadable" not in result.windows.label
    assert standing(bench.alerts) == findings(result) != []


def test_the_journal_restores_what_a_power_cut_takes_from_a_stream(bench):
    bench.play("a", ecg(50))
    stream = bench.folder / "a" / "stream.snq"
    whole = stream.read_bytes()
    stream.write_bytes(whole[:100] + bytes(50))
    bench.restart()
    assert stream.read_bytes() == whole


def test_the_journal_forgets_what_the_streams_hold(bench):
    bench.play("a", ecg(50))
    bench.wait(15)
    bench.ward._streams._flushing[0].result()
    bench.wait(1)
    assert not bench.ward.database.execute("SELECT * FROM journal").fetchall()


def test_the_streams_alone_give_the_results_and_the_index_again(bench):
    bench.play("a", ecg())
    bench.deliver("a", bench.nodes["a"].finish())
    bench.ward.close()
    (bench.folder / database.NAME).unlink()
    bench.ward, bench.alerts = None, []
    bench.restart()
    assert standing(bench.alerts) == [] != findings(result := finish(bench))
    assert standing(bench.alerts) == findings(result)


def test_a_newer_model_goes_on_and_withdraws_what_it_does_not_find(bench, ecg_af):
    first, rest = np.split(samples(), [450 * 256])
    bench.play("a", first)
    bench.write_up()
    before = {each["kind"]: each["id"] for each in bench.alerts}
    bench.restart(ecg_af.changed({"events.pause_s": 6}))
    bench.play("a", rest[: 20 * 256])
    assert bench.ward.studies["a"].status["time_s"] > 460
    bench.write_up()
    bench.play("a", rest[20 * 256 :])
    result = finish(bench)
    assert standing(bench.alerts) == findings(result)
    last = {each["id"]: each["status"] for each in bench.alerts}
    assert (last[before["pause"]], last[before["AF"]]) == ("withdrawn", "ended")


def test_silence_is_told_once_even_over_a_restart_and_so_is_the_return(bench):
    def links():
        return [(each["kind"], each["status"]) for each in bench.alerts if each["type"] == "link"]

    bench.play("a", ecg()[: 40 * 256])
    bench.wait(20)
    assert links() == []
    bench.wait(10)
    bench.restart()
    bench.wait(200)
    assert links() == [("silent", "raised")]
    assert bench.ward.studies["a"].live is None  # it holds no memory meanwhile
    bench.play("a", ecg()[40 * 256 : 60 * 256])
    bench.deliver("a", bench.nodes["a"].finish())
    bench.wait(60)
    assert links() == [("silent", "raised"), ("silent", "ended"), ("back", "ended")]


def test_the_latest_alerts_are_repeated_to_a_broker_that_may_have_lost_them(bench):
    bench.play("a", eventful()[0][: 60 * 256])
    bench.deliver("a", bench.nodes["a"].finish())
    raised, ended = bench.alerts
    for seconds in (300, 20):
        bench.restart()
        bench.ward.alerts.outbox.joined(0)
        bench.wait(seconds)
    assert bench.alerts == [raised, ended, ended]


def test_a_node_without_a_clock_gets_the_services(bench, ecg_af):
    bench.nodes["b"], before = ecg_af.node(), time.time()
    bench.play("b", eventful()[0][: 48 * 256])
    moment = datetime.fromisoformat(bench.alerts[0]["start"]).timestamp()
    assert before - 48 <= moment - bench.alerts[0]["start_s"] <= time.time() - 32


def test_closing_files_a_study_away_and_the_next_patient_starts_afresh(bench, ecg_af):
    bench.play("a", ecg()[: 160 * 256])
    archive = close(bench, "a")
    assert archive.parent == bench.folder / CLOSED
    assert standing(bench.alerts) == findings(assert_same_results(ecg_af, archive)) != []
    bench.restart()
    bench.play("a", ecg()[160 * 256 : 180 * 256])
    assert bench.refusals[0] == "closed"
    assert not (bench.folder / "a").exists()
    bench.nodes["a"] = ecg_af.node(serial=8)
    bench.play("a", ecg(60))
    assert finish(bench).summary["seconds_by_label"] == {"AF": 0, "non-AF": 60, "unreadable": 0}


def test_a_kill_while_closing_leaves_it_to_the_next_start(bench):
    bench.play("a", ecg(30))
    bench.filing.close("a", None, Future())
    bench.restart()
    bench.write_up(everything=False)
    (archive,) = (bench.folder / CLOSED).iterdir()
    assert json.loads((archive / "summary.json").read_text())["duration_s"] == 24


def test_what_is_refused_says_why_and_spoils_no_study(bench, ecg_af, imu_activity, tmp_path):
    def header(model=ecg_af, **node):
        return next(model.node(**node).push(np.zeros((1, 6 if model is imu_activity else 1))))

    (bench.folder / "mine").mkdir()
    (bench.folder / "mine" / "notes.txt").touch()
    garbage, first, rest = np.random.default_rng(0).bytes(9000), *np.split(ecg(100), 2)
    bench.play("a", first)
    for node, message, reason in [
        ("a", garbage, "sensing"),
        ("a", header(imu_activity), "sensing"),
        ("a", header(serial=9), "foreign"),
        ("a", bytes(LARGEST_MESSAGE + 1), "size"),
        ("junk", garbage, "sensing"),
        ("A", header(), "id"),
        ("x" * 65, header(), "id"),
        ("\x1b[2J", header(), "id"),
        ("mine", header(), "id"),
        ("..", header(), None),
        ("c", header(), None),
        ("d", header(), "nodes"),
    ]:
        bench.published.clear()
        bench.ward.tick(10)
        bench.deliver(node, [message])
        assert bench.refusals == [reason] * bool(reason), node
    bench.play("a", rest)
    assert "unreadable" not in finish(bench).windows.label
    assert {each.name for each in bench.folder.glob("[!.]*")} == {"a", "mine", "%2E%2E", "c"}
    assert [each.name for each in tmp_path.iterdir()] == ["ward"]


def test_a_running_stranger_never_enters_a_study_but_a_restart_does(bench, ecg_af):
    bench.play("a", ecg(60))
    for serial in (9, 7):
        bench.nodes["a"] = ecg_af.node(serial=serial)
        assert list(bench.nodes["a"].push(ecg(16)))  # the header is lost
        bench.play("a", ecg(40))
    summary = finish(bench).summary
    assert set(bench.refusals) == {"foreign"}
    assert (len(summary["segments"]), summary["seconds_by_label"]["non-AF"]) == (2, 56 + 56)


def test_a_node_that_answers_but_senses_nothing_is_silent(bench):
    bench.play("a", ecg(40))
    for _ in range(40):
        bench.wait(1)
        bench.deliver("a", bench.nodes["a"].frames())
    assert [each["kind"] for each in bench.alerts] == ["silent"]


def test_a_clock_at_the_end_of_time_stops_nothing(bench, ecg_af):
    bench.nodes["a"] = ecg_af.node(start=datetime(9999, 12, 31, 23, 59, 50))
    bench.play("a", eventful()[0][: 48 * 256])
    assert bench.alerts[0]["kind"] == "pause"


def test_a_model_of_other_sensing_is_refused_and_spoils_nothing(bench, ecg_af, imu_activity):
    bench.play("a", ecg(30))
    with pytest.raises(SubnyqError, match="other sensing than imu-activity"):
        bench.restart(imu_activity)
    bench.restart(ecg_af)
    assert finish(bench).summary["duration_s"] == 30


def test_a_node_restarted_during_the_closing_begins_the_next_study(bench, ecg_af):
    first = bench.nodes["a"]
    bench.play("a", ecg(30))
    for _ in range(2):
        bench.filing.close("a", None, Future())
        bench.nodes["a"] = ecg_af.node(serial=7)
        bench.play("a", ecg(40)[: 10 * 256])
        bench.write_up(everything=False)
        bench.play("a", ecg(40)[10 * 256 :])
    bench.filing.close("a", 1, stale := Future())
    assert isinstance(stale.exception(0), LookupError)
    bench.deliver("a", first.push(ecg(10)))
    assert bench.refusals == ["closed"]
    assert finish(bench).summary["seconds_by_label"]["non-AF"] == 40


def test_a_closing_that_fails_says_so_and_ends_the_alerts(bench):
    bench.play("a", ecg()[: 160 * 256])
    bench.filing.close("a", None, filed := Future())
    bench.filing.take(Outcome(*bench.filing.jobs(), error="its writer died"))
    bench.settle()
    assert "not completed: its writer died" in str(filed.exception(0))
    assert [each["status"] for each in bench.alerts] == ["raised", "ended"]


def test_a_run_over_the_ward_takes_only_the_streams(bench):
    bench.play("a", ecg())
    finish(bench)
    assert [each.name for each in find_recordings([bench.folder])] == ["stream.snq"]


def test_a_damaged_index_is_named(bench):
    bench.ward.close()
    (bench.folder / database.NAME).write_bytes(bytes(range(256)) * 20)
    with pytest.raises(SubnyqError, match="is damaged"):
        bench.restart()


def test_a_flood_is_cut_off_and_waits_its_turn(bench, ecg_af):
    flood = b"".join(ecg_af.node(level=128).push(ecg(200)))
    bench.ward.store([("flood", flood)] * 200)
    assert bench.refusals == ["rate"]
    assert not bench.ward.flooding  # the gate alone copes with so few
    bench.ward.store([("flood", b"")] * 3000)
    assert bench.ward.flooding == {"flood"}
    bench.ward.store([("a", b"".join(bench.nodes["a"].push(ecg(10))))])
    bench.published.clear()
    bench.settle()
    assert bench.published["stored"][0][0] == "a"


def test_two_nodes_with_one_serial_are_a_fault_that_keeps_the_results_so_far(bench, ecg_af):
    one, two = ecg_af.node(serial=5, start=START), ecg_af.node(serial=5, start=START)
    for number, part in enumerate(np.split(ecg(200), 25)):
        for node in (one, two)[: 1 + (number > 10)]:
            bench.ward.tick(1)
            bench.deliver("b", node.push(part))
    bench.restart()
    bench.write_up()
    assert "second node" in bench.ward.studies["b"].describe(True, time.time())["problem"]
    assert [each["kind"] for each in bench.alerts if each["type"] == "link"] == ["fault"]
    assert len(json.loads((close(bench, "b") / "summary.json").read_text())["segments"]) == 1
    assert bench.alerts[-1]["kind"] == "fault"
    assert bench.alerts[-1]["status"] == "ended"


@pytest.mark.parametrize("serials", [(0, 0), (7, 0), (0, 7)])
def test_a_second_patient_under_a_live_id_is_refused(bench, ecg_af, serials):
    bench.nodes["a"], other = (ecg_af.node(serial=serial) for serial in serials)
    af = np.split(ecg()[100 * 256 : 180 * 256], 10)
    for number, part in enumerate(np.split(ecg(96), 12)):
        bench.play("a", part)
        if number > 1:
            bench.deliver("a", other.push(af.pop(0)))
    summary = finish(bench).summary
    bench.deliver("a", other.push(ecg(16)))
    assert (set(bench.refusals), bench.alerts) == ({"foreign"}, [])
    assert summary == finish(bench).summary
    assert summary["seconds_by_label"]["non-AF"] == 96


@pytest.mark.parametrize("serial", [0, 7])
def test_a_quick_restart_loses_nothing_and_is_no_silence(bench, ecg_af, serial):
    for start, seconds in (START, 47), (START - timedelta(1), 96):
        bench.nodes["a"] = ecg_af.node(serial=serial, start=start + timedelta(0, serial))
        bench.play("a", ecg(seconds))
        bench.wait(5)
    assert bench.alerts == []
    bench.deliver("a", bench.nodes["a"].finish())
    bench.write_up()
    summary = json.loads((bench.folder / "a" / "summary.json").read_text())
    assert summary["seconds_by_label"]["non-AF"] == 40 + 96


def test_what_a_node_sensed_just_before_it_died_is_told(bench):
    def af():
        return [each["status"] for each in bench.alerts if each["kind"] == "AF"]

    bench.play("a", np.concatenate([ecg(60), ecg()[130 * 256 : 159 * 256]]))
    assert af() == []
    for seconds, statuses in (30, ["raised"]), (70, ["raised", "ended"]):
        bench.wait(seconds)
        bench.write_up(everything=False)
        assert af() == statuses


def test_a_backlog_from_before_the_closing_opens_no_study(bench, ecg_af):
    bench.play("a", ecg(32))
    bench.ward.studies["a"].heard -= 600
    close(bench, "a")
    for start_s, opens in (100, False), (700, True):
        bench.nodes["a"] = ecg_af.node(serial=7, start=START + timedelta(0, start_s))
        bench.play("a", ecg(20))
        assert ("a" in bench.ward.studies) == opens


def test_the_page_shows_af_before_its_episode_is_certain(bench):
    for part in np.split(ecg()[: 160 * 256], 20):
        bench.play("a", part)
        if bench.ward.studies["a"].status["label"] == "AF":
            break
    assert bench.alerts == []


def test_other_settings_raise_no_second_alert_for_an_episode(bench, ecg_af):
    af = np.tile(ecg()[120 * 256 : 180 * 256], 2)
    bench.play("a", af)
    bench.write_up()
    bench.restart(ecg_af.changed({"episodes.threshold": 0.56}))
    bench.play("a", af)
    assert len({each["id"] for each in bench.alerts if each["kind"] == "AF"}) == 1


def test_a_live_folder_follows_its_corrections_and_a_typo_holds_nothing_up(bench):
    bench.play("a", ecg()[: 200 * 256])
    corrections = bench.folder / "a" / "corrections.csv"
    corrections.write_text("start_s,end_s,label\n0,190,nope\n")
    bench.write_up()
    assert "line 2" in bench.ward.studies["a"].describe(True, time.time())["problem"]
    assert "corrections are not applied" in (bench.folder / "a" / "report.html").read_text()
    corrections.write_text("start_s,end_s,label\n0,300,non-AF\n")
    bench.play("a", ecg()[200 * 256 :])
    assert finish(bench).summary["reviewed"]["verdict"] == "non-AF"


def test_the_most_urgent_node_is_ranked_first(bench, ecg_af):
    for name, own in {
        "a": ecg(160),
        "af": ecg()[: 160 * 256],
        "pause": eventful()[0][:16_000],
    }.items():
        bench.nodes[name] = ecg_af.node()
        bench.deliver(name, bench.nodes[name].push(own))
    rows = [study.describe(True, time.time()) for study in bench.ward.studies.values()]
    assert [row["node"] for row in sorted(rows, key=lambda row: row["rank"])] == [
        "pause",
        "af",
        "a",
    ]
    assert [row["label"] for row in rows] == ["non-AF", "AF", "non-AF"]
    assert rows[2]["rate_bpm"] == pytest.approx(70, abs=1)
    assert not bench.ward.studies["pause"].describe(True, time.time() + 3600)["findings"]


def test_an_activity_model_tells_of_every_change(bench, imu_activity):
    bench.restart(imu_activity)
    bench.nodes["a"] = imu_activity.node(rate_hz=50)
    bench.play("a", np.concatenate([motion(gait) for gait in ("rest", "sprint")]), 50)
    live, result = standing(bench.alerts), finish(bench)
    assert len(live) > 1
    assert standing(bench.alerts) == findings(result, imu_activity.classes)
    assert all(each["status"] != "withdrawn" for each in bench.alerts)


@given(st.text(min_size=1) | st.text("./\\_%: a2E", min_size=1))
def test_a_folders_name_is_one_harmless_step_that_gives_the_id_back(node):
    name = folder_name(node)
    assert unquote(name) == node
    assert name[0] not in "._- "
    assert not {*'/\\:*?"<>|\0'} & {*name}
