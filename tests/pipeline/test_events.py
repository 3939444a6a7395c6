"""Beats, events and their evidence, on drawn ECG."""

import csv
import json

import numpy as np
import pytest
import wfdb
from radio import Radio, received
from support import assert_same_windows, ecg, eventful, heartbeats, recording, regular

import subnyq
from subnyq.io import write_wfdb
from subnyq.pipeline.tables import Update
from subnyq.report.recording import write_report
from subnyq.results.collect import collect


@pytest.fixture(scope="module")
def result(ecg_af):
    return ecg_af.run(recording(eventful()[0]))


def of_kind(result, kind):
    events = result.events["events"]
    return events[events.kind == kind]


def is_rebuilt(result, start_s, end_s):
    windows = result.windows[int(max(start_s, 0)) : int(np.ceil(end_s))]
    return (windows.reconstructed & ~windows.coarse).all()


@pytest.mark.parametrize("level", [None, 16])
def test_every_beat_is_found_within_two_hundredths_of_a_second(ecg_af, level):
    simulated = subnyq.simulate_ecg(120, af=[(40, 90)], seed=3)
    found = ecg_af.run(simulated, level=level, reconstruct="none").beats_s
    np.testing.assert_allclose(found, simulated.beats(), atol=0.02)


@pytest.mark.parametrize(
    ("kind", "rate", "slack_s"),
    [
        ("pause", np.nan, 0.05),
        ("bradycardia", 32, 0.1),
        ("tachycardia", 170, 0.5),
        ("ventricular", 180, 1),
    ],
)
def test_each_kind_is_found_with_its_rate_and_ten_seconds_around_it(result, kind, rate, slack_s):
    event, span = of_kind(result, kind)[:1], eventful()[2][kind]
    np.testing.assert_allclose([event.start_s[0], event.end_s[0]], span, atol=slack_s)
    np.testing.assert_allclose(event.rate_bpm, rate, rtol=0.03)
    assert event.confidence[0] > 0.5
    assert is_rebuilt(result, event.start_s[0] - 10, event.end_s[0] + 10)


def test_nothing_else_is_raised_or_rebuilt(result):
    counts = {kind: own["count"] for kind, own in result.summary["events_by_kind"].items()}
    assert counts == {"pause": 1, "bradycardia": 1, "tachycardia": 2, "ventricular": 1, "marked": 0}
    assert not result.windows.reconstructed[235:].any()
    assert result.summary["seconds_by_label"]["non-AF"] == 300


def test_rates_are_given_for_the_whole_and_for_each_episode(ecg_af, result):
    rates = result.summary["heart_rate"]
    np.testing.assert_allclose([rates["lowest_bpm"], rates["highest_bpm"]], [32, 180], rtol=0.02)
    assert rates["mean_bpm"] == pytest.approx(60 / np.diff(eventful()[1]).mean(), rel=0.02)
    simulated = subnyq.simulate_ecg(300, af=[(100, 200)], seed=1)
    episodes, beats_s = ecg_af.run(simulated).episodes, simulated.beats()
    for episode, start_s in enumerate((0, 100, 200)):
        own = beats_s[(beats_s >= start_s) & (beats_s < start_s + 100)]
        assert episodes.mean_bpm[episode] == pytest.approx(60 / np.diff(own).mean(), rel=0.03)
    assert (episodes.lowest_bpm < episodes.mean_bpm).all()
    assert (episodes.mean_bpm < episodes.highest_bpm).all()


@pytest.mark.parametrize("lead_in", range(0, 8, 3))
def test_a_live_event_comes_within_fifteen_seconds_and_again_when_it_ends(ecg_af, lead_in):
    samples, _, spans = eventful()
    monitor, raised, updates = ecg_af.monitor(), {}, []
    for now_s, second in enumerate(samples.reshape(-1, 256)[lead_in:], 1 + lead_in):
        updates.append(monitor.push(second))
        events = updates[-1].events["events"]
        for kind in events.kind[np.isnan(events.end_s)]:
            raised.setdefault(kind, now_s)
    needed_s = {
        "pause": 3,
        "bradycardia": 4 * 1.875,
        "tachycardia": 16 * 60 / 170,
        "ventricular": 1.4,
    }
    for kind, seconds in needed_s.items():
        assert 0 < raised[kind] - (spans[kind][0] + seconds) <= 15
    events = Update.join([*updates, monitor.finish()]).events["events"]
    is_open = np.isnan(events.end_s)
    assert sorted(events.start_s[is_open]) == sorted(events.start_s[~is_open])


def test_a_stream_a_bad_radio_and_a_resumed_gateway_give_the_same_tables(ecg_af, tmp_path):
    samples, radio = eventful()[0], Radio(loss=0.1)
    live = radio.run(ecg_af, samples)
    (tmp_path / "a.snq").write_bytes(b"".join(radio.heard))
    gateway, updates = ecg_af.gateway(), []
    for packet in radio.heard:
        updates.append(gateway.receive(packet))
        gateway = ecg_af.resume(json.loads(json.dumps(gateway.save())))
    resumed = collect(ecg_af, gateway, [*updates, gateway.finish()])
    assert len(live.events["events"]) == 5
    for other in (ecg_af.run(tmp_path / "a.snq"), resumed, received(ecg_af, radio.heard)):
        assert_same_windows(live.windows, other.windows)
        for name, table in live.events.items():
            assert_same_windows(table, other.events[name])


@pytest.mark.parametrize(
    ("setting", "value", "kind"),
    [
        ("pause_s", 6, "pause"),
        ("bradycardia_bpm", 30, "bradycardia"),
        ("bradycardia_beats", 40, "bradycardia"),
        ("tachycardia_bpm", 190, "tachycardia"),
    ],
)
def test_thresholds_can_be_set(ecg_af, setting, value, kind):
    changed = ecg_af.changed({f"events.{setting}": value}).run(recording(eventful()[0]))
    assert not len(of_kind(changed, kind))
    assert len(of_kind(changed, "ventricular"))


def test_a_long_slow_stretch_is_fetched_at_its_ends_only(ecg_af):
    beats_s = regular((40, 70), (300, 34), (60, 70))
    result = ecg_af.run(recording(heartbeats(beats_s, 400)))
    (start_s,), (end_s,) = (
        getattr(of_kind(result, "bradycardia"), key) for key in ("start_s", "end_s")
    )
    assert end_s - start_s > 295
    assert is_rebuilt(result, start_s - 10, start_s + 10)
    assert is_rebuilt(result, end_s - 10, end_s + 10)
    assert not result.windows.reconstructed[110:320].any()


@pytest.mark.parametrize("left", ["P waves", "hiss", "a flat line"])
def test_a_standstill_is_one_pause_and_is_doubtful_if_it_may_be_a_loose_lead(ecg_af, left):
    beats_s = regular((40, 70), (30, 0), (50, 70))
    p_waves_s = np.arange(40.6, 70, 0.85) if left == "P waves" else ()
    samples = heartbeats(beats_s, 120, p_waves_s=p_waves_s)
    if left == "a flat line":
        samples[41 * 256 : 70 * 256] = 0
    result = ecg_af.run(recording(samples))
    events = result.events["events"]
    assert events.kind.tolist() == ["pause"]
    np.testing.assert_allclose([*events.start_s, *events.end_s], [39.8, 70.7], atol=0.1)
    assert left == "P waves" or events.confidence[0] < 0.5
    assert is_rebuilt(result, 30, 41)
    assert left == "P waves" or set(result.windows.reason[45:65]) == {"lead off"}


def test_invalid_samples_lost_frames_and_noise_say_so_and_are_no_pause(ecg_af):
    samples = np.tile(ecg()[: 90 * 256], 4)
    samples[40 * 256 : 55 * 256] = np.nan
    samples[280 * 256 : 310 * 256] = np.random.default_rng(0).normal(0, 2, 30 * 256)
    result = Radio(outage_s=(120, 220)).run(ecg_af, samples)
    episodes = result.episodes[result.episodes.label == "unreadable"]
    assert episodes.reason.tolist() == ["lead off", "link", "noise"]
    assert not len(result.events["events"])
    assert is_rebuilt(result, 280, 288), "the first seconds of what can't be read"
    assert not result.windows.reconstructed[296:305].any()
    by_reason = result.summary["unreadable_by_reason"]
    assert sum(by_reason.values()) == result.summary["seconds_by_label"]["unreadable"]
    assert result.summary["heart_rate"]["lowest_bpm"] > 50


def test_a_long_gap_in_a_recording_is_a_lead_off_throughout(ecg_af):
    samples = np.r_[ecg(60), np.full(3600 * 256, np.nan), ecg(60)]
    result = ecg_af.run(recording(samples))
    assert result.summary["unreadable_by_reason"] == {"link": 0, "lead off": 3600, "noise": 0}
    assert not len(result.events["events"])


def test_each_hour_gets_one_baseline_strip_where_it_is_first_readable(ecg_af):
    samples = np.resize(ecg()[: 90 * 256], 3700 * 256)
    samples[3590 * 256 : 3630 * 256] = np.nan
    rebuilt = np.flatnonzero(ecg_af.run(recording(samples)).windows.reconstructed)
    assert rebuilt.tolist() == [*range(10), *range(3585, 3590), *range(3630, 3640)]


@pytest.mark.parametrize("pressed_s", [0, 47.5, 90.25, 90.5])
def test_the_button_makes_an_event_with_its_strip(ecg_af, pressed_s):
    samples, monitor = ecg()[: int(90.5 * 256)], ecg_af.monitor()
    updates = [monitor.push(samples[: int(pressed_s * 256)])]
    monitor.mark()
    updates += [monitor.push(samples[int(pressed_s * 256) :]), monitor.finish()]
    result = collect(ecg_af, monitor.gateway, updates)
    marks = of_kind(result, "marked")
    assert marks.start_s.tolist() == [int(pressed_s)]
    assert marks.confidence[0] == 1
    assert is_rebuilt(result, pressed_s - 10, min(pressed_s + 10, 90))
    with pytest.raises(subnyq.SubnyqError, match="finished"):
        monitor.mark()


def test_a_mark_survives_the_loss_of_its_frame(ecg_af):
    node, gateway, updates = ecg_af.node(), ecg_af.gateway(), []
    for now_s, second in enumerate(ecg().reshape(-1, 256)[:90]):
        if now_s == 42:
            node.mark()
        for frame in node.push(second):
            if now_s != 47:
                updates.append(gateway.receive(frame))
                node.receive(updates[-1].reply)
    events = Update.join(updates).events["events"]
    assert gateway.faults.recovered
    assert (events.kind.tolist(), events.start_s.tolist()) == (["marked"], [42])


def test_a_model_without_beats_has_no_events_and_refuses_a_mark(former):
    assert not former.run(recording(ecg(30))).events
    with pytest.raises(subnyq.SubnyqError, match="finds no events"):
        former.monitor().mark()


def test_the_result_folder_has_beats_and_events_and_shows_the_urgent_first(ecg_af, tmp_path):
    result = ecg_af.run(recording(eventful()[0]), folder=tmp_path, writers=[write_report])
    with (tmp_path / "events.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["start_s", "end_s", "kind", "confidence", "rate_bpm"]
    assert [row["kind"] for row in rows[:3]] == ["pause", "bradycardia", "tachycardia"]
    times_s = np.loadtxt(tmp_path / "beats.csv", delimiter=",", skiprows=1, usecols=0)
    notes = wfdb.read_annotations(tmp_path / "reconstructed.atr")
    symbols = np.array(notes.symbol)
    np.testing.assert_allclose(
        notes.sample[np.isin(symbols, ["N", "V"])] / 256, times_s, atol=0.004
    )
    assert (symbols == "V").sum() == pytest.approx(25, abs=2)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.index("1 ventricular run") < page.index("1 pause") < page.index("Verdict")
    assert page.count('<h3 id="strip-') >= len(result.events["events"])


def steady(duration_s):
    return heartbeats(regular((duration_s, 70)), duration_s)


@pytest.mark.parametrize(("start_s", "gain", "blind_s"), [(2, 0.1, 5), (2, 0.05, 5), (60, 0.1, 32)])
def test_beats_are_found_again_after_the_lead_shrinks(ecg_af, start_s, gain, blind_s):
    samples = steady(180)
    samples[start_s * 256 :] *= gain
    result = ecg_af.run(recording(samples * 3))
    events = result.events["events"]
    assert events.kind.tolist() in ([], ["pause"])
    assert (events.confidence < 0.5).all()
    assert len(result.beats_s) >= (180 - blind_s) * 70 / 60
    assert result.summary["heart_rate"]["lowest_bpm"] > 60


def test_a_flat_stretch_is_no_interval_between_beats(ecg_af):
    samples = steady(240)
    samples[60 * 256 : 180 * 256] = 0
    result = ecg_af.run(recording(samples))
    np.testing.assert_allclose(list(result.summary["heart_rate"].values()), 70, atol=1)
    assert np.nanmax(result.events["beats"].interval_s) < 1


@pytest.mark.parametrize(
    ("start_s", "length", "noise"), [(61, 1, np.nan), (66, 1, np.nan), (20, 40 * 256, 2)]
)
def test_asystole_is_raised_through_a_failed_read_and_after_noise(ecg_af, start_s, length, noise):
    samples = heartbeats(regular((60, 70)), 150)
    samples[start_s * 256 :][:length] += noise * np.random.default_rng(0).normal(size=length)
    pauses = of_kind(ecg_af.run(recording(samples)), "pause")
    assert (len(pauses), pauses.end_s[0]) == (1, 150)
    assert pauses.start_s[0] < 64
    assert pauses.confidence[0] < 0.5


def test_a_batch_ranks_ventricular_runs_then_af_then_a_loose_lead(ecg_af, tmp_path):
    loose = steady(60)
    loose[30 * 256 :] = 0
    for name, samples in (("a", steady(60)), ("b", loose), ("c", ecg()), ("d", eventful()[0])):
        write_wfdb(recording(samples), tmp_path / "ward" / f"{name}.hea")
    subnyq.run(ecg_af, tmp_path / "ward", tmp_path / "out", report=False)
    with (tmp_path / "out" / "index.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["folder"] for row in rows] == ["d", "c", "b", "a"]
    assert "1 doubtful" in rows[2]["urgent"]


def test_an_update_without_rows_has_the_column_types_of_one_with_rows(ecg_af, result):
    def types(table):
        return {name: column.dtype for name, column in vars(table).items()}

    nothing = ecg_af.monitor().push(np.zeros(1))
    for name in ("beats", "events"):
        assert len(result.events[name]) > len(nothing.events[name]) == 0
        assert types(nothing.events[name]) == types(result.events[name])
