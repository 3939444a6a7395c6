"""Training holds each value once: its peak is compared between two amounts of data."""

import tracemalloc

import numpy as np
import pytest
from support import ecg, motion, motion_recording, recording, write_manifest

import subnyq
from subnyq.io import write_wfdb
from subnyq.training import rollouts

pytest.importorskip("torch", reason="training networks needs the train extra")


def peak(recipe, manifest, settings):
    tracemalloc.start()
    try:
        subnyq.train(recipe, manifest, settings=settings)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def bytes_a_value(recipe, sources, settings, folder):
    """`sources` gives each label's samples, and the function that makes a recording of them."""
    rows, values = [], 0
    for subject in range(12):
        for label, (samples, record) in sources.items():
            path = write_wfdb(record(samples * (1 + subject / 50)), folder / f"{label}{subject}")
            rows.append({"path": path, "subject": subject, "label": label})
            values += samples.size * (subject >= 4)
    few = write_manifest(folder / "few.csv", rows[: 4 * len(sources)])
    many = write_manifest(folder / "many.csv", rows)
    subnyq.train(recipe, few, settings=settings)  # imports and compiles
    return (peak(recipe, many, settings) - peak(recipe, few, settings)) / values


def test_ecg_training_makes_no_copy_of_its_data(ecg_af, tmp_path, monkeypatch):
    # Exporting doesn't depend on the data, and is very slow while traced.
    for method, stage in (("rhythm", "classifier"), ("residual", "decoder")):
        graph = ecg_af.weights[stage]["network.onnx"]
        monkeypatch.setattr(f"subnyq.methods.{method}.fit.export_onnx", lambda *_, own=graph: own)
    seconds = ecg().reshape(300, 256)
    sources = {
        label: (np.tile(seconds[start : start + 100].ravel(), 10), recording)
        for label, start in (("non-AF", 0), ("AF", 100))
    }
    settings = {"classifier.updates": 1, "decoder.updates": 1, "controller.kind": "fixed"}
    assert 3 < bytes_a_value("ecg-af", sources, settings, tmp_path) < 6


def test_motion_training_makes_no_copy_of_its_data(tmp_path, monkeypatch):
    from subnyq.methods.motion import fit

    export, graphs = fit.export_onnx, []

    def export_once(*arguments):
        graphs.append(graphs[0] if graphs else export(*arguments))
        return graphs[0]

    monkeypatch.setattr(fit, "export_onnx", export_once)
    monkeypatch.setattr(rollouts, "MOST_PIECES", 2)  # so that both amounts reach the limit
    sources = {gait: (motion(gait, 250), motion_recording) for gait in ("stroll", "sprint")}
    settings = {"classifier.updates": 2, "classifier.width": 8, "sensor.bursts": [[1, 8, 8]]}
    assert 3 < bytes_a_value("imu-activity", sources, settings, tmp_path) < 6
