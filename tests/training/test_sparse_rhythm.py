import numpy as np
import pytest
from support import ecg

import subnyq
from subnyq.evaluation import prd

pytest.importorskip("torch", reason="training networks needs the train extra")

SMALL = {
    "classifier.width": 8,
    "classifier.updates": 2,
    "classifier.atoms": 64,
    "classifier.dictionary_updates": 500,
    "decoder.windows": 500,
    "decoder.tuning_updates": 10,
}


def test_tscar_af_learns_codes_that_hold_a_new_patients_waveform(patients, tmp_path):
    subnyq.train("tscar-af", patients, settings=SMALL).save(tmp_path / "model")
    model, windows = subnyq.load(tmp_path / "model"), ecg(60, seed=9, rate_hz=512).reshape(-1, 512)
    sensed = model.sensor.measure(windows[..., None], 0)
    estimator = model.recipe.classifier.estimator(model.sensor, model.weights["classifier"])
    rough = estimator.estimate_counts(sensed, 64, 0) * model.recipe.signal.resolution
    assert prd(windows.reshape(-1, 64, 8).mean(axis=2), rough).mean() < 17
    source = subnyq.Recording.from_array(windows.ravel(), rate_hz=512, unit="mV")
    rebuilt = model.run(source, reconstruct="all").waveform().reshape(-1, 512)
    assert np.mean(prd(windows, rebuilt)) < 14
