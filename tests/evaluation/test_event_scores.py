"""Beats, events, alarms and the operating curve, as `evaluate` scores them."""

import numpy as np
import pytest
from support import command, eventful, write_manifest

import subnyq
from subnyq.io import Channel, DataSet, Entry, Span, WaveformWriter, write_wfdb
from subnyq.io.datasets.dataset import Alarm


def annotated(folder, beats_s, wide_s, spans=()):
    writer = WaveformWriter(folder, "drawn", [Channel("II", "mV", 256)])
    writer.write(0, eventful()[0])
    types = np.where((wide_s[0] <= beats_s) & (beats_s < wide_s[1]), "V", "N")
    writer.close(300 * 256, spans, beats=beats_s, beat_types=types)
    return write_manifest(folder / "manifest.csv", [{"path": "drawn.hea", "subject": "a"}])


def counts(scores, *keys):
    return {kind: [own[key] for key in keys] for kind, own in scores["findings"].items()}


def test_beats_alone_are_enough_to_score_beats_and_events(ecg_af, tmp_path):
    _, beats_s, spans = eventful()
    manifest = annotated(tmp_path, beats_s, spans["ventricular"])
    scores = subnyq.evaluate(ecg_af, manifest)
    assert scores["beats"]["matched"] == scores["beats"]["called"] == len(beats_s)
    assert counts(scores, "true", "found", "with_strip", "false") == {
        "pause": [1, 1, 1, 0],
        "bradycardia": [1, 1, 1, 0],
        "tachycardia": [2, 2, 2, 0],
        "ventricular": [1, 1, 1, 0],
    }
    assert not any(
        n for (n,) in counts(subnyq.evaluate(ecg_af, manifest, level=16), "with_strip").values()
    )
    printed = command("evaluate", "ecg-af", manifest, "--report", tmp_path / "scores.html").stdout
    assert "ventricular" in printed
    assert "Beats and events" in (tmp_path / "scores.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("gap_s", "true", "false"), [(2.5, 0, 1), (2.9, 0, 0), (3.1, 0, 0), (3.3, 1, 0)]
)
def test_a_gap_near_the_threshold_counts_neither_way(ecg_af, tmp_path, gap_s, true, false):
    _, beats_s, spans = eventful()
    beats_s = np.sort(np.r_[beats_s, spans["pause"][0] + gap_s])
    scores = subnyq.evaluate(ecg_af, annotated(tmp_path, beats_s, (0, 0)))
    assert counts(scores, "true", "false")["pause"] == [true, false]
    assert counts(scores, "true", "false", "false_a_day")["ventricular"] == [0, 1, 288]


def test_rhythm_notes_alone_score_ventricular_runs(ecg_af, tmp_path):
    start_s, end_s = eventful()[2]["ventricular"]
    notes = [Span(0, start_s, "non-AF", "(N"), Span(start_s, end_s, "non-AF", "(VT")]
    notes += [Span(end_s, 280, "non-AF", "(N"), Span(280, 288, "non-AF", "(VFL")]
    scores = subnyq.evaluate(ecg_af, annotated(tmp_path, np.empty(0), (0, 0), notes))
    assert counts(scores, "true", "found", "false") == {"ventricular": [2, 1, 0]}
    assert scores["findings"]["ventricular"]["duration_sensitivity"] == pytest.approx(0.5, abs=0.06)


def test_an_alarm_is_raised_by_its_kind_in_the_last_sixteen_seconds(ecg_af, tmp_path):
    annotated(tmp_path, np.empty(0), (0, 0))
    alarms = [Alarm("pause", True, 45), Alarm("pause", True, 60), Alarm("ventricular", False, 45)]
    entries = tuple(Entry(tmp_path / "drawn.hea", "a", alarm=alarm) for alarm in alarms)
    assert subnyq.evaluate(ecg_af, DataSet("alarms", None, entries))["alarms"] == {
        "pause": {"true": 2, "true_raised": 1, "false": 0, "false_raised": 0},
        "ventricular": {"true": 0, "true_raised": 0, "false": 1, "false_raised": 0},
    }


@pytest.mark.parametrize("threshold", [0.2, 0.9])
def test_a_point_of_the_curve_is_what_that_threshold_scores(ecg_af, tmp_path, threshold):
    write_wfdb(subnyq.simulate_ecg(300, af=[(40, 90), (200, 260)]), tmp_path / "a.hea")
    rows = [
        {"path": "a.hea", "subject": "a", "label": label, "start_s": start_s, "end_s": end_s}
        for label, start_s, end_s in (("non-AF", 0, 40), ("AF", 40, 90), ("non-AF", 90, 300))
    ]
    manifest = write_manifest(tmp_path / "manifest.csv", rows)
    curve = subnyq.evaluate(ecg_af, manifest)["curve"]
    point = next(each for each in curve if each["threshold"] == threshold)
    scores = subnyq.evaluate(ecg_af.changed({"episodes.threshold": threshold}), manifest)
    for key in ("sensitivity", "positive_predictivity"):
        assert point[key] == scores["windows"][key]
        assert point[f"episode_{key}"] == scores["episodes"][key]
    assert point["false_a_day"] == scores["episodes"]["false_a_day"] == 288
    assert curve[0]["sensitivity"] > curve[-1]["sensitivity"]
