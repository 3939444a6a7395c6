"""Stage one's codes, judged over half a minute."""

import json

import numpy as np
import pytest
from support import AF_S, assert_same_windows, ecg, recording

import subnyq
from subnyq.evaluation import prd
from subnyq.pipeline.stages import MISSING, Measurements
from subnyq.sparse import Fista


@pytest.fixture(scope="module")
def samples():
    own = ecg(rate_hz=512).copy()
    own[40 * 512 : 47 * 512] = np.nan
    return own


@pytest.fixture(scope="module")
def result(tscar_af, samples):
    return tscar_af.run(recording(samples, 512))


def test_it_finds_the_episode_and_rebuilds_that_alone(result, samples):
    is_af = result.windows.label == "AF"
    assert np.mean(is_af != np.isin(np.arange(300), range(*AF_S))) < 0.05
    assert (result.windows.label[40:47] == "unreadable").all()
    np.testing.assert_array_equal(result.windows.reconstructed, is_af)
    assert prd(*(each.reshape(-1, 512)[is_af] for each in (samples, result.waveform()))).mean() < 12


def test_live_and_resumed_runs_give_the_files_labels_and_waveforms(
    tscar_af, samples, result, tmp_path
):
    tscar_af.encode(recording(samples, 512), tmp_path / "a.snq")
    replayed = tscar_af.run(tmp_path / "a.snq")
    assert_same_windows(replayed.windows, result.windows)
    np.testing.assert_array_equal(replayed.waveform(), result.waveform())
    node, gateway, labels = tscar_af.node(), tscar_af.gateway(), []
    for packet in [*node.push(samples), *node.finish()]:
        gateway = tscar_af.resume(gateway.save())
        labels += list(gateway.receive(packet).windows.confidence)
    labels += list(gateway.finish().windows.confidence)
    np.testing.assert_array_equal(labels, result.windows.confidence)


def test_each_window_is_coded_once_and_only_flagged_ones_twice(tscar_af, monkeypatch):
    solved, solve = {100: 0, 150: 0}, Fista.solve

    def counted(self, signals, **options):
        solved[len(self.dictionary)] += len(signals)
        return solve(self, signals, **options)

    monkeypatch.setattr(Fista, "solve", counted)
    windows = tscar_af.run(recording(ecg(rate_hz=512), 512)).windows
    assert solved == {100: 300, 150: windows.reconstructed.sum()}


def test_codes_found_elsewhere_are_judged_as_its_own(tscar_af, samples):
    classifier = tscar_af.classifier
    sensed = tscar_af.sensor.measure(samples.reshape(-1, 512, 1), 0)
    gap = sensed[np.zeros(classifier.past, int)]
    gap.levels[:] = MISSING
    own = classifier.classify(Measurements.join([gap, sensed, gap]))
    np.testing.assert_array_equal(classifier.judge(sensed, own.codes), own.probabilities)


def test_a_window_must_divide_into_cells(patients):
    with pytest.raises(subnyq.SubnyqError, match=r"multiple of classifier\.cells"):
        subnyq.train("tscar-af", patients, settings={"signal.window": 500})


def test_the_head_exports_with_what_turns_codes_into_its_input(tscar_af, tmp_path):
    subnyq.export.to_onnx(tscar_af, tmp_path)
    head = json.loads((tmp_path / "model.json").read_text())["networks"]["classifier.onnx"]
    np.testing.assert_array_equal(head["readout"], tscar_af.weights["classifier"]["readout"])
    assert head["inputs"]["signal"]["shape"][1] == 3
