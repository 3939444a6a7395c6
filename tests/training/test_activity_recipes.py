import numpy as np
import pytest
from support import MOTION, motion, motion_recording, write_manifest, write_walkers

import subnyq
from subnyq import SubnyqError
from subnyq.cli.scores import show_validation
from subnyq.methods.entropy.controller import EntropyController, normalised_entropy

pytest.importorskip("torch", reason="training networks needs the train extra")

SIX = ",".join(f"{name} ({'g' if 'acc' in name else 'rad/s'})" for name in MOTION)
QUICK = {"classifier.updates": 200, "classifier.width": 16}
QUICKER = QUICK | {f"training.{stage}_sees_all": False for stage in ("classifier", "controller")}


@pytest.fixture(scope="module")
def walkers(tmp_path_factory):
    return write_walkers(tmp_path_factory.mktemp("walkers"), SIX, range(6))


@pytest.fixture(scope="module")
def paper(walkers):
    # At the paper's learning rate, so few epochs leave the lowest rate to the luck of the seed.
    settings = {
        "classifier.epochs": 3,
        "classifier.tuning_epochs": 3,
        "classifier.learning_rate": 0.004,
    }
    return subnyq.train("adaptive-cnn", walkers, settings=settings)


def test_imu_activity_trains_and_is_scored_at_each_level_and_goal(walkers):
    model = subnyq.train("imu-activity", walkers, settings=QUICK)
    scores = subnyq.evaluate(model, walkers)
    assert scores["windows"]["accuracy"] > 0.95
    assert list(scores["levels"]) == [level.name for level in model.sensor.levels]
    assert scores["operating_points"]["budget_share=0.05"]["cost"]["share_of_samples"] <= 0.05
    assert {burst.stride for burst in model.sensor.bursts} <= {1, 2, 4}
    assert model.classes == ("rest", "sprint", "stroll", "unknown")
    assert scores["windows"]["by_label"]["rest"]["sensitivity"] > 0.95  # as still as a table
    assert not model.card.validation["same_person"]


def test_the_controller_is_fitted_again_on_all_who_are_held_out(patients, monkeypatch):
    subjects = []

    def note(_, job):
        subjects.append({track.subject for track in job.validation})
        assert subjects[-1].isdisjoint(track.subject for track in job.tracks)
        return {}

    monkeypatch.setattr("subnyq.methods.fixed.controller.FixedSettings.fit", note, raising=False)
    bare = {"classifier.updates": 1, "decoder.atoms": 4, "decoder.tuning_updates": 0}
    held = {"training.validation": 0.35, "training.controller_sees_all": True}
    subnyq.train("tscar", patients, settings=bare | held)
    assert len(subjects) == 2
    assert subjects[0] < subjects[1]


def test_an_accelerometer_alone_at_another_rate_trains(tmp_path):
    manifest = write_walkers(tmp_path, "acc_x (g),acc_y (g),acc_z (g)", range(3), rate_hz=80)
    model = subnyq.train("imu-activity", manifest, settings=QUICKER)
    assert list(model.recipe.signal.channels) == MOTION[:3]
    assert subnyq.evaluate(model, manifest, sweep=False)["windows"]["accuracy"] > 0.95


def test_other_channels_train_when_the_recipe_names_none(tmp_path):
    manifest = write_walkers(tmp_path, "strain (N),pressure (kPa)", [0, 1])
    model = subnyq.train("imu-activity", manifest, settings=QUICKER | {"signal.channels": {}})
    assert model.recipe.signal.channels == {"strain": "N", "pressure": "kPa"}
    assert subnyq.evaluate(model, manifest, sweep=False)["windows"]["accuracy"] > 0.9


@pytest.mark.parametrize(("length_s", "trains"), [(2, False), (2.6, True)])
def test_a_label_trains_if_it_fills_a_window_and_is_named_if_not(
    walkers, tmp_path, length_s, trains
):
    rows = [
        {
            "path": walkers.with_name(f"{gait}{person}.csv"),
            "subject": person,
            "label": gait,
            "end_s": length_s if gait == "sprint" else 30,
        }
        for person in range(4)
        for gait in ("rest", "sprint")
    ]
    manifest = write_manifest(tmp_path / "m.csv", rows)
    if trains:
        scores = subnyq.train("imu-activity", manifest, settings=QUICKER).card.validation
        assert scores["windows"]["confusion"]["sprint"]["sprint"] == 1
    else:
        with pytest.raises(SubnyqError, match=r"no readable 2\.56 s window of sprint"):
            subnyq.train("imu-activity", manifest, settings=QUICKER)


def test_one_person_trains_and_the_score_says_so(tmp_path, capsys):
    manifest = write_walkers(tmp_path, SIX, range(6), people=3)
    merged = {"labels.merged": {"moving": ["Stroll", "sprint"]}, "classifier.unknown": False}
    model = subnyq.train("imu-activity", manifest, settings=QUICK | merged)
    assert model.classes == ("moving", "rest")
    assert model.card.validation["windows"]["count"] == 3 * 3
    show_validation(model.describe())
    assert "same person" in capsys.readouterr().out
    scores = subnyq.evaluate(model, manifest, sweep=False)["windows"]
    assert (scores["count"], scores["accuracy"] > 0.9) == (90, True)


def test_the_papers_ten_rates_keep_whole_time_steps_by_weight(paper):
    masks = np.array(paper.sensor.masks)
    assert masks[:, 0].sum(axis=1).tolist() == [13, 26, 38, 51, 64, 77, 90, 102, 115, 128]
    assert (masks == masks[:, :1]).all()
    weight = np.abs(paper.weights["sensor"]["diagonal"]).sum(axis=0)
    assert weight[masks[4, 0]].min() >= weight[~masks[4, 0]].max()


def test_the_papers_network_serves_every_rate_and_five_operating_points(paper, walkers):
    scores = subnyq.evaluate(paper, walkers)
    accuracies = [each["windows"]["accuracy"] for each in scores["levels"].values()]
    assert min(accuracies) > 0.9
    shares = [each["cost"]["share_of_samples"] for each in scores["operating_points"].values()]
    assert len(shares) == 5
    assert shares[0] >= shares[-1]


def test_a_window_too_large_for_one_frame_survives_the_stream(paper, tmp_path):
    direct = paper.encode(motion_recording(motion("sprint")), tmp_path / "a.snq", level=100)
    assert set(direct.windows.measurements[:-1]) == {768}
    assert paper.run(tmp_path / "a.snq").summary == direct.summary


@pytest.mark.parametrize(
    ("point", "expected"),
    [
        ("high-accuracy", [3, 3, 3]),
        ("svm-minus-margin", [1, 3, 3]),
        ("svm", [1, 1, 3]),
        ("svm-plus-margin", [1, 1, 1]),
        ("high-compression", [1, 1, 1]),
    ],
)
def test_entropy_above_the_threshold_picks_the_classs_high_rate(point, expected):
    weights = {"boundaries": np.full(4, 0.6), "margins": np.full(4, 0.35)}
    controller = EntropyController(point, weights | {"rates": np.array([[0, 2], [1, 3]])})
    odds = np.array([[0.01, 0.99], [0.1, 0.9], [0.3, 0.7]])
    assert normalised_entropy(odds) == pytest.approx([0.081, 0.469, 0.881], abs=1e-3)
    assert [controller.choose({}, 0, row[None]) for row in odds] == expected
