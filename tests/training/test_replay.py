"""Beats replayed to other rhythms, and the targets that go with them."""

import numpy as np
import pytest
from support import write_manifest

import subnyq
from subnyq.evaluation.cases import NO_LABEL
from subnyq.methods.rhythm import beats as head
from subnyq.methods.rhythm import targets
from subnyq.training.augment.beat_times import SPARE_S, Rhythms
from subnyq.training.beats import ATRIAL, NORMAL, VENTRICULAR, Beats, BeatTimes

QUICK = {"classifier.updates": 3, "classifier.width": 16, "decoder.kind": "linear"}


@pytest.mark.parametrize("duration_s", [2, 12, 52])
def test_a_rhythm_lasts_long_enough_and_recorded_ones_keep_their_pattern(duration_s):
    intervals = np.resize([1.0, 0.5, 1.25], 3000)
    labels = np.where(np.arange(3000) < 2000, 1, NO_LABEL)
    beats = Beats(np.cumsum(intervals), np.where(intervals == 0.5, ATRIAL, NORMAL))
    rhythms, replayed = Rhythms([BeatTimes(beats, labels)], 0, np.random.default_rng(0)), 0
    for _ in range(200):
        rhythm = rhythms.draw(duration_s)
        assert rhythm.intervals_s[1:].sum() > duration_s + 1
        assert not rhythm.p_gains[rhythm.in_af | (rhythm.kinds == VENTRICULAR)].any()
        if len(np.unique(rhythm.intervals_s.round(6))) == 3:
            replayed += 1
            assert rhythm.intervals_s.sum() >= duration_s + SPARE_S
            assert ((rhythm.kinds == ATRIAL) == (rhythm.intervals_s < 0.6)).all()
            assert not rhythm.in_af.any()
    assert 50 < replayed < 120


def test_targets_peak_at_each_beat_and_cover_only_fast_ventricular_runs():
    kinds = np.array([NORMAL, *[VENTRICULAR] * 3, NORMAL, *[VENTRICULAR] * 3])
    beats = Beats(10 + np.array([0.52, 1.02, 1.42, 1.82, 3.02, 4.02, 5.02, 6.02]), kinds)
    marks = np.full((7, head.QUARTERS, head.OUTPUTS), np.nan, np.float32)
    targets.mark_beats(marks, beats, 10, 1)
    targets.mark_ventricular(marks, targets.ventricular_runs(beats), 10, 1)
    peaks = np.flatnonzero(marks[..., head.BEAT].ravel() > 0.85)
    np.testing.assert_allclose((peaks + 0.5) / 32 + 10, beats.times_s, atol=1 / 64)
    assert np.flatnonzero(marks[..., head.VENTRICULAR_RHYTHM]).tolist() == [3, 4, 5, 6, 7]
    assert marks[..., head.VENTRICULAR_BEAT].ravel()[peaks // 4].tolist() == (kinds > 0).tolist()


def test_data_without_annotated_beats_gives_a_model_that_finds_none(tmp_path):
    rows = []
    for person in range(6):
        af = [(0, 40)] * (person % 2)
        samples = subnyq.simulate_ecg(40, af=af, seed=person).samples([0], 256)
        np.save(tmp_path / f"{person}.npy", samples)
        row = {"path": f"{person}.npy", "subject": person, "rate": 256, "unit": "mV"}
        rows.append(row | {"label": "AF" if af else "non-AF"})
    model = subnyq.train("ecg-af", write_manifest(tmp_path / "manifest.csv", rows), settings=QUICK)
    assert not model.run(subnyq.simulate_ecg(20)).events
