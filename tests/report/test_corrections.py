"""`corrections.csv`, as people write it, and what a result makes of it."""

import json
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import command, ecg, eventful, recording

import subnyq
from subnyq.io import write_wfdb
from subnyq.results.corrections import Correction, change_corrections, read_corrections
from subnyq.results.folder import rewrite
from subnyq.results.reviewed import with_corrections

LABELS = "AF", "non-AF", "unreadable", "flutter"
ROWS = [Correction(10.5, 70, "non-AF"), Correction(80, 84.25, "rejected", "pause")]


@cache
def result():
    """Events, then AF with a gap in it."""
    samples = np.concatenate([eventful()[0], ecg()])
    samples[450 * 256 : 455 * 256] = np.nan
    return subnyq.load("ecg-af").run(recording(samples))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("start_s,end_s,label,kind\n10.5,70,non-AF\n80,84.25,rejected,pause", "utf-8-sig"),
        (
            "Start (s);End (s);Label;Kind;Wer\r\n"
            "10,5;70;Non AF;;Jürgen\r\n\r\n80;84,25;Reject;Pause\r\n",
            "cp1252",
        ),
        (
            "# by hand\nkind\tlabel\tstart\tend\n\tnonAF\t10.5\t70\npause\tunreadable\t80\t84.25\n",
            "utf-16",
        ),
    ],
)
def test_a_file_as_people_save_it_is_read_and_keeps_what_is_theirs(tmp_path, text, encoding):
    path, new = tmp_path / "corrections.csv", [Correction(1.125, 2, "pause", "pause")]
    path.write_bytes(text.encode(encoding))
    assert read_corrections(tmp_path, LABELS) == ROWS
    change_corrections(tmp_path, [], new, LABELS)
    assert read_corrections(tmp_path, LABELS) == ROWS + new
    change_corrections(tmp_path, new, [], LABELS)
    assert path.read_text("utf-8-sig").split() == text.split()


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,2,AFib", "line 2: the label is 'AFib'. Write one of AF, non-AF"),
        ("5,2,AF", "is not after start_s"),
        ("0:10,0:20,AF", "seconds from the study's start"),
        ('1,2,AF,"\n3,4,AF', "line 2: a quote is not closed"),
        ("1,2", "label is empty"),
        ("1,2,AF,pause", "Write one of accepted, rejected"),
        ("1,2,rejected,gap", "the kind is 'gap'"),
        ("900,910,AF", "line 2: starts at 900 s, but the study lasts 600 s"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, cause):
    (tmp_path / "corrections.csv").write_text(f"start_s,end_s,label,kind\n{row}\n")
    with pytest.raises(subnyq.SubnyqError, match=cause):
        with_corrections(result(), read_corrections(tmp_path, LABELS))


def test_a_label_stays_text_and_a_file_gains_the_column_for_events(tmp_path):
    (tmp_path / "corrections.csv").write_text("start_s,end_s,label\n")
    rows = [Correction(0, 1, '=1,"é"'), ROWS[1]]
    change_corrections(tmp_path, [], rows, ['=1,"é"'])
    assert read_corrections(tmp_path, ['=1,"é"']) == rows
    assert "\"'=1" in (tmp_path / "corrections.csv").read_text("utf-8")


@given(
    st.lists(
        st.tuples(st.integers(0, 1199), st.integers(1, 600), st.sampled_from(LABELS)), min_size=1
    )
)
def test_each_half_second_has_its_last_label_unless_it_had_no_signal(rows):
    windows = result().windows
    expected = windows.label.repeat(2)
    for start, length, label in rows:
        expected[start : start + length] = label
    expected[np.isin(windows.reason, ["link", "lead off"]).repeat(2)] = "unreadable"
    corrections = [
        Correction(start / 2, (start + length) / 2, label) for start, length, label in rows
    ]
    summary = with_corrections(result(), corrections).summary
    assert summary["seconds_by_label"] == result().summary["seconds_by_label"]
    for label in LABELS:
        assert (
            summary["reviewed"]["seconds_by_label"].get(label, 0) == (expected == label).sum() / 2
        )


def test_events_are_rejected_relabelled_accepted_and_added():
    spans = eventful()[2]
    reviewed = with_corrections(
        result(),
        [
            Correction(*spans["pause"], "rejected", "pause"),
            Correction(*spans["ventricular"], "tachycardia", "ventricular"),
            Correction(0, 600, "accepted", "bradycardia"),
            Correction(590, 594, "pause", "pause"),
        ],
    ).reviewed
    events, own = reviewed.events["events"], result().events["events"]
    assert list(events.start_s[events.kind == "pause"]) == [590]
    assert (events.kind == "tachycardia").sum() == (own.kind == "tachycardia").sum()  # joined
    assert "ventricular" not in events.kind
    assert (
        own.confidence[own.kind == "bradycardia"]
        < events.confidence[events.kind == "bradycardia"]
        == 1
    )


def test_a_correction_names_an_event_by_its_first_kind():
    span = eventful()[2]["ventricular"]
    rows = [Correction(*span, "pause", "ventricular"), Correction(0, 600, "rejected", "pause")]
    kinds = with_corrections(result(), rows).summary["reviewed"]["events_by_kind"]
    assert (kinds["pause"]["count"], kinds["ventricular"]["count"]) == (1, 0)


def test_corrections_never_go_to_the_next_recording_of_that_name(ecg_af, former, tmp_path):
    ecg_af.run(recording(ecg(60)), folder=tmp_path)
    (tmp_path / "corrections.csv").write_text("start_s,end_s,label\n0,20,AF\n")
    for model, samples in (ecg_af, ecg(60, seed=2)), (former, ecg(40, seed=2)):
        with pytest.raises(subnyq.SubnyqError, match="is not the recording"):
            model.run(recording(samples), folder=tmp_path)
    for model, samples in (ecg_af, ecg(60)[:-999]), (former, ecg(60)[:-999]):
        assert model.run(recording(samples), folder=tmp_path, level=32).reviewed


def test_the_rates_leave_out_what_is_called_unreadable():
    summary = with_corrections(result(), [Correction(130, 300, "unreadable")]).summary
    assert summary["reviewed"]["events_by_kind"]["ventricular"]["count"] == 0
    assert (
        summary["reviewed"]["heart_rate"]["highest_bpm"]
        < 150
        < summary["heart_rate"]["highest_bpm"]
    )


def test_each_run_applies_them_and_a_bad_file_loses_nothing(tmp_path):
    record, folder = write_wfdb(recording(ecg()), tmp_path / "night"), tmp_path / "out" / "night"

    def summary():
        (item,) = subnyq.run("ecg-af", record, tmp_path / "out")
        return item.error or json.loads((folder / "summary.json").read_text())

    assert "reviewed" not in summary()
    (corrections := folder / "corrections.csv").write_text(
        text := "start_s,end_s,label\n0,300,non-AF\n"
    )
    done = command("run", "ecg-af", record, "-o", tmp_path / "out")
    assert "reviewed: non-AF (non-AF 0:05:00)" in done.stdout
    assert (summary()["verdict"], summary()["reviewed"]["verdict"]) == ("AF", "non-AF")
    assert "The model alone: AF." in (folder / "report.html").read_text()
    corrections.write_text(text + "1,2,maybe\n")
    assert "corrections.csv, line 3" in summary()
    assert corrections.read_text().startswith(text)
    corrections.unlink()
    assert "reviewed" not in summary()
    assert not list(folder.glob("*edited*"))


def test_a_new_summary_does_not_make_a_users_edit_ours(ecg_af, tmp_path):
    ecg_af.run(recording(ecg(30)), folder=tmp_path)
    (tmp_path / "episodes.csv").write_text("mine")
    rewrite(tmp_path, {"summary.json": "{}"})
    ecg_af.run(recording(ecg(30)), folder=tmp_path)
    assert [each.read_text() for each in tmp_path.glob("*edited*")] == ["mine"]
