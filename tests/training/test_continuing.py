"""`train --from`: a model goes on from another, on reviewed results or on recordings."""

from pathlib import Path

import numpy as np
import pytest
from support import command, ecg, eventful, motion, motion_recording, recording, write_manifest

import subnyq
from subnyq.evaluation import load_cases, score

pytest.importorskip("torch", reason="training networks needs the train extra")


@pytest.fixture
def quickly(monkeypatch):
    monkeypatch.setattr("subnyq.methods.rhythm.refit.UPDATES", 12)
    monkeypatch.setattr("subnyq.methods.rhythm.refit.HEARTS", 100)


def reviewed(model, source, folder, rows):
    model.run(source, folder=folder)
    (folder / "corrections.csv").write_text(f"start_s,end_s,label,kind\n{rows}\n")
    return folder


def test_a_review_halves_a_patients_false_af_and_other_af_is_still_found(
    ecg_af, real_data, tmp_path
):
    (case,) = (each for each in load_cases("svdb", "train") if each.subject == "sv842")
    folder = reviewed(ecg_af, case.open(), tmp_path / "study", "0,600,non-AF")
    done = command("train", "ecg-af", folder, "--from", "ecg-af", "-o", tmp_path / "new.model")
    assert f"Continued from ecg-af ({ecg_af.key:08x}) on 600 windows" in done.stdout, done.stderr
    models = ecg_af, subnyq.load(tmp_path / "new.model")
    before, after = (
        (each.run(case.open(), reconstruct="none").windows.label[600:] == "AF").sum()
        for each in models
    )
    assert after < before / 2
    with_af = [
        case
        for case in load_cases("mitdb", "test")
        if any(each.label == "AF" for each in case.spans)
    ]
    before, after = (
        score(each, with_af, reconstruct="none")["windows"]["sensitivity"] for each in models
    )
    assert after > before - 0.01


def test_only_decided_spans_count_and_all_else_stays(ecg_af, quickly, tmp_path):
    samples = np.concatenate([ecg(), eventful()[0]])
    rows = "100,140,non-AF\n110,120,flutter\n320,340,rejected,pause"
    reviewed(ecg_af, recording(samples), tmp_path / "bed-4", rows)
    ecg_af.run(recording(ecg(seed=3)), folder=tmp_path / "unreviewed")
    model, again = (subnyq.train("ecg-af", tmp_path, from_model="ecg-af") for _ in range(2))
    assert ecg_af.key != model.key == again.key
    (parent,) = model.card.continued_from
    assert (parent.name, parent.key, parent.windows) == ("ecg-af", f"{ecg_af.key:08x}", 30)
    assert parent.wrong_after < parent.wrong_before
    assert not ecg_af.card.continued_from
    assert "bed-4" not in model.card.model_dump_json()
    old, new = (each.run(tmp_path / "bed-4" / "measurements.snq") for each in (ecg_af, model))
    np.testing.assert_array_equal(old.beats_s, new.beats_s)
    assert list(old.events["events"].kind) == list(new.events["events"].kind)


def test_evaluate_leaves_out_whom_either_model_has_seen(ecg_af, quickly, patients, tmp_path):
    rows = [{"path": patients.parent / f"p{at}.hea", "subject": at} for at in range(4)]
    first = subnyq.train(
        "ecg-af", write_manifest(tmp_path / "first.csv", rows[:1]), from_model=ecg_af
    )
    ecg_af.encode(rows[1]["path"], tmp_path / "sent.snq", level=32)
    reviewed(ecg_af, tmp_path / "sent.snq", tmp_path / "out" / "a", "0,50,non-AF")
    reviewed(ecg_af, rows[2]["path"], tmp_path / "out" / "b", "70,100,AF")
    subnyq.train("ecg-af", tmp_path / "out", from_model=first).save(tmp_path / "second.model")
    scores = subnyq.evaluate(tmp_path / "second.model", write_manifest(tmp_path / "all.csv", rows))
    assert (scores["subjects_left_out"], list(scores["by_subject"])) == (3, ["3"])
    facts = subnyq.info(tmp_path / "second.model")
    assert [each["key"] for each in facts["continued_from"]] == [
        f"{each.key:08x}" for each in (ecg_af, first)
    ]
    assert set(ecg_af.card.data) < set(facts["data"])


def test_an_activity_model_learns_from_a_review_too(imu_activity, tmp_path):
    def verdict(model, gait, seed):
        return model.run(motion_recording(motion(gait, seed=seed))).verdict

    label = next(
        each for each in ("upstairs", "walking") if each != verdict(imu_activity, "stroll", 0)
    )
    source = motion_recording(motion("stroll", seed=0))
    folder = reviewed(imu_activity, source, tmp_path, f"0,{source.duration_s},{label}")
    model = subnyq.train("imu-activity", folder, from_model="imu-activity")
    assert verdict(model, "stroll", 0) == label
    assert verdict(model, "sprint", 1) == verdict(imu_activity, "sprint", 1) != label
    assert model.sensing_key == imu_activity.sensing_key


@pytest.mark.parametrize(
    ("recipe", "rows", "options", "cause"),
    [
        ("ecg-af", "0,9,AF", {}, "Only `train` with --from"),
        ("ecg-af", "0,9,rejected,pause", {"from_model": "ecg-af"}, "no result in which a stretch"),
        ("ecg-af", "0,9,flutter", {"from_model": "ecg-af"}, "no readable window"),
        ("ecg-af", "0,9,AF", {"from_model": "imu-activity"}, "of other kinds"),
        ("imu-activity", "0,9,unreadable", {"from_model": "imu-activity"}, "sensing"),
        (
            "ecg-af",
            "0,9,AF",
            {"from_model": "ecg-af", "settings": {"sensor.fineness": 9}},
            "sensing differs",
        ),
        (
            "ecg-af",
            "0,9,AF",
            {"from_model": "ecg-af", "settings": {"classifier.pooling": 5}},
            "doesn't fit",
        ),
    ],
)
def test_what_cannot_be_continued_says_why(ecg_af, tmp_path, recipe, rows, options, cause):
    with pytest.raises(subnyq.SubnyqError, match=cause):
        subnyq.train(recipe, reviewed(ecg_af, recording(ecg(30)), tmp_path, rows), **options)


def test_a_folder_of_an_earlier_shipped_model_names_the_model_that_can_learn_from_it(
    imu_activity, quickly, tmp_path
):
    stream = Path(__file__).parents[1] / "released" / "format-1" / "imu-activity.snq"
    reviewed(imu_activity, stream, tmp_path / "old", "0,20,walking")
    with pytest.raises(subnyq.SubnyqError, match="Run the recording again") as raised:
        subnyq.train("imu-activity", tmp_path, from_model="imu-activity")
    former = str(raised.value).rpartition("that model, ")[2]
    model = subnyq.train("imu-activity", tmp_path, from_model=former)
    assert model.card.continued_from[0].windows == 7
