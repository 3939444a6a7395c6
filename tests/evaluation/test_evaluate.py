"""What counts in the scores, and how they are printed."""

import tracemalloc

import numpy as np
import pytest
from support import ecg, recording, write_manifest

import subnyq
from subnyq import Recording, SubnyqError
from subnyq.cli.scores import _show_labels, show_scores
from subnyq.evaluation.metrics import label_scores
from subnyq.io import Span, write_wfdb


def manifest(folder, *labelled):
    rows = [
        {"path": write_wfdb(source, folder / f"r{at}"), "subject": at, "label": label}
        for at, (source, label) in enumerate(labelled)
    ]
    return write_manifest(folder / "m.csv", rows)


def annotated(*spans, **more):
    return Recording.from_array(ecg(), rate_hz=256, unit="mV", annotations=spans, **more)


TRUE = annotated(Span(0, 100, "non-AF"), Span(100, 200, "AF"), Span(200, 300, "non-AF"))


def test_a_record_with_one_label_also_counts_by_second_and_by_episode(ecg_af, tmp_path):
    scores = subnyq.evaluate(ecg_af, manifest(tmp_path, (TRUE, ""), (TRUE, "non-AF")))
    assert (scores["windows"]["count"], scores["records"]["count"]) == (600, 1)
    assert scores["windows"]["specificity"] == pytest.approx(0.8, abs=0.02)
    assert scores["episodes"]["positive_predictivity"] == 0.5


def test_ec57_leaves_neither_flutter_nor_unlabelled_time_out(ecg_af, tmp_path):
    others = annotated(Span(0, 50, "non-AF"), Span(50, 300, "flutter")), annotated(Span(0, 9, "AF"))
    scores = subnyq.evaluate(ecg_af, manifest(tmp_path, *((each, "") for each in (TRUE, *others))))
    assert [scores["episodes"][key] for key in ("true", "found", "called", "confirmed")] == [
        2,
        1,
        3,
        1,
    ]
    assert scores["windows"]["count"] == 300 + 50 + 9
    assert sum(scores["unscored"]["flutter"].values()) == 250


def test_records_without_rhythms_and_unknown_labels_are_reported_apart(ecg_af, tmp_path, capsys):
    listed = (TRUE, ""), (annotated(beats=[1, 2]), ""), (TRUE, "paced"), (TRUE, "noise")
    scores = subnyq.evaluate(ecg_af, manifest(tmp_path, *listed))
    assert (scores["windows"]["count"], scores["recordings_without_labels"]) == (300, ["r1"])
    assert scores["unscored_records"] == {"paced": {"AF": 1}}
    assert (scores["episodes"]["called"], scores["recordings_of_noise"]) == (1, ["r3"])
    show_scores(scores)
    assert "no label paced" in capsys.readouterr().out
    with pytest.raises(SubnyqError, match="knows none of its labels; use some of AF, non-AF"):
        subnyq.evaluate(ecg_af, manifest(tmp_path, listed[2]))


def test_no_f1_is_printed_without_positives(ecg_af, tmp_path, capsys):
    show_scores(subnyq.evaluate(ecg_af, manifest(tmp_path, (recording(ecg()), "non-AF"))))
    printed = capsys.readouterr().out
    assert "Specificity" in printed
    assert "F1" not in printed


def test_eighteen_labels_fit_eighty_columns_unbroken(capsys):
    labels = [f"folding_clothes{number}" for number in range(18)] + ["unreadable"]
    matrix = np.random.default_rng(0).integers(20_000, size=(19, 19))
    _show_labels("windows", label_scores(matrix, labels, np.zeros(19, bool)))
    lines = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= 80
    assert set(labels) <= {line.split()[0] for line in lines if line.strip()}


def peak_bytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_evaluate_holds_one_recording_at_a_time(ecg_af, tmp_path):
    np.savetxt(tmp_path / "0.csv", ecg(), "%.3f", header="ecg (mV)", comments="")
    rows = []
    for number in range(12):
        (path := tmp_path / f"r{number}.csv").write_bytes((tmp_path / "0.csv").read_bytes())
        rows.append({"path": path, "subject": number, "label": "AF", "rate": 256})
    _, few, many = (
        peak_bytes(
            lambda n=n: subnyq.evaluate(ecg_af, write_manifest(tmp_path / "m.csv", rows[:n]))
        )
        for n in (1, 3, 12)
    )
    assert many - few < ecg().nbytes
