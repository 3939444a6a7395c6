import shutil

import numpy as np
import pytest
from support import QUICK_TSCAR, ecg, recording, write_manifest

import subnyq
from subnyq import SubnyqError
from subnyq.evaluation.metrics import prd
from subnyq.io import write_wfdb


def rows(patients, numbers, **columns):
    folder = patients.parent
    return [{"path": folder / f"p{n}.hea", "subject": f"p{n}", **columns} for n in numbers]


def test_one_seed_gives_one_file_and_another_seed_another(tscar, patients, tmp_path):
    tscar.save(tmp_path / "first")
    subnyq.train("tscar", patients, settings=QUICK_TSCAR).save(tmp_path / "again")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "again").read_bytes()
    assert subnyq.train("tscar", patients, seed=1, settings=QUICK_TSCAR).key != tscar.key


def test_the_card_holds_held_out_scores_and_only_hashes_of_the_recordings(tscar):
    assert tscar.card.validation["subjects"] == 1
    assert tscar.card.validation["windows"]["commonest_class"] == pytest.approx(0.5, abs=0.02)
    assert len(tscar.card.seen) == 6
    assert "p0" not in tscar.card.model_dump_json()


def test_a_warm_start_beats_a_cold_one_at_few_steps(tscar):
    source = recording(ecg()[100 * 256 : 200 * 256])
    original = source.samples([0], 512).reshape(100, 512)

    def distortion(warm):
        model = tscar.changed({"decoder.steps": 3, "decoder.warm_start": warm})
        return prd(original, model.run(source, reconstruct="all").waveform().reshape(100, 512))

    assert distortion(True).mean() < 0.95 * distortion(False).mean()


def test_evaluate_scores_the_test_rows_pooled_and_by_subject(tscar, patients):
    scores = subnyq.evaluate(tscar, patients)
    assert list(scores["by_subject"]) == ["p6", "p7"]
    assert scores["windows"]["count"] == 240
    assert scores["cost"]["measurements_per_s"] == 128


def test_evaluate_leaves_out_seen_subjects_even_under_another_name(tscar, patients, tmp_path):
    shutil.copytree(patients.parent, tmp_path / "copy")
    listed = rows(tmp_path / "copy" / "manifest.csv", [0, 6, 7])
    listed[0]["subject"] = listed[1]["subject"] = "renamed"
    scores = subnyq.evaluate(tscar, write_manifest(tmp_path / "m.csv", listed))
    assert (scores["subjects_left_out"], list(scores["by_subject"])) == (1, ["p7"])


def test_evaluate_refuses_if_no_subject_is_new(tscar, patients, tmp_path):
    with pytest.raises(SubnyqError, match="Add a split column"):
        subnyq.evaluate(tscar, write_manifest(tmp_path / "m.csv", rows(patients, range(3))))


def test_one_recording_under_two_names_is_one_subject(patients, tmp_path):
    twice = [*rows(patients, [0]), *rows(patients, [0], subject="twin")]
    model = subnyq.train("tscar", write_manifest(tmp_path / "m.csv", twice), settings=QUICK_TSCAR)
    assert model.card.validation["same_person"]
    assert model.card.validation["windows"]["count"] == 2 * 24  # the last fifth of each copy


def test_a_model_is_never_saved_over_another_kind_of_file(tscar, tmp_path):
    (tmp_path / "manifest.csv").write_text("path,subject\n")
    with pytest.raises(SubnyqError, match="exists and is not a model"):
        tscar.save(tmp_path / "manifest.csv")


def test_a_record_too_short_to_run_counts_as_a_miss(ecg_af, tmp_path):
    path = write_wfdb(recording(ecg()[150 * 256 : 155 * 256]), tmp_path / "short")
    manifest = write_manifest(tmp_path / "m.csv", [{"path": path, "subject": "s", "label": "AF"}])
    assert subnyq.evaluate(ecg_af, manifest)["records"]["confusion"]["AF"]["unreadable"] == 1


def test_a_record_with_one_label_is_scored_by_its_verdict(ecg_af, patients, tmp_path):
    listed = rows(patients, [6], label="AF") + rows(patients, [7], label="non-AF")
    scores = subnyq.evaluate(ecg_af, write_manifest(tmp_path / "m.csv", listed))["records"]
    assert (scores["count"], scores["sensitivity"], scores["specificity"]) == (2, 1, 0)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["AF"] * 4, r"one class only \(AF\)"),
        (["a", "a", "b", "b"], "the recipe flags AF, but the labels are a, b"),
    ],
)
def test_data_that_cannot_train_is_refused(patients, tmp_path, labels, message):
    listed = [rows(patients, [number], label=label)[0] for number, label in enumerate(labels)]
    with pytest.raises(SubnyqError, match=message):
        subnyq.train("tscar", write_manifest(tmp_path / "m.csv", listed))


def test_the_linear_decoder_is_a_recipe_choice(patients):
    model = subnyq.train(
        "tscar",
        patients,
        settings={"classifier.atoms": 8, "decoder.kind": "linear"},
    )
    source = recording(ecg(60))
    rebuilt = model.run(source, reconstruct="all").waveform().reshape(60, 512)
    assert np.median(prd(source.samples([0], 512).reshape(60, 512), rebuilt)) < 15
