"""What holds for every ECG recipe."""

import csv
import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same_windows, ecg, recording

import subnyq
from subnyq import SubnyqError
from subnyq.pipeline.tables import Update


@pytest.fixture(scope="module", params=["tscar", "ecg_af"])
def model(request):
    return request.getfixturevalue(request.param)


def test_windows_and_episodes_tile_the_recording(model):
    result = model.run(recording(ecg()[:-100]))
    for table in (result.windows, result.episodes):
        assert table.start_s[0] == 0
        np.testing.assert_array_equal(table.start_s[1:], table.end_s[:-1])
        assert table.end_s[-1] == pytest.approx(300 - 100 / 256)
    assert sum(result.summary["seconds_by_label"].values()) == pytest.approx(300 - 100 / 256)


def test_without_margins_only_flagged_windows_are_reconstructed(model):
    model = model.changed({"events.margin_s": 0, "events.baseline_every_s": 0})
    result = model.run(recording(ecg()))
    flagged = result.windows.label == "AF"
    assert flagged.any()
    np.testing.assert_array_equal(result.windows.reconstructed, flagged)
    np.testing.assert_array_equal(np.isfinite(result.waveform()).reshape(300, -1).all(1), flagged)
    assert np.isnan(model.run(recording(ecg()), reconstruct="none").waveform()).all()


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (0.2, -3), (8, 250)])
def test_waveforms_come_back_in_millivolts_with_their_offset_and_scale(model, gain, offset):
    source = recording(ecg(60, seed=2) * gain + offset)
    original = source.samples([0], model.recipe.signal.rate_hz)[:, 0]
    error = model.run(source, level=128, reconstruct="all").waveform() - original
    assert error.std() < 0.15 * original.std()
    assert abs(error.mean()) < 0.01 * original.std()


@pytest.mark.parametrize("fill", [np.nan, 0.0, 0.73])
def test_gaps_and_flat_stretches_are_unreadable_and_the_run_goes_on(model, fill):
    samples = ecg(rate_hz=360).copy()
    samples[140 * 360 : 150 * 360] = fill
    result = model.run(recording(samples, 360), reconstruct="all")
    unreadable = result.windows.label == "unreadable"
    assert unreadable[140:150].all()
    assert not unreadable[:138].any()
    assert not unreadable[152:].any()
    assert np.isnan(result.waveform().reshape(300, -1)[140:150]).all()


def test_a_dead_recording_is_unreadable(model):
    assert model.run(recording(np.zeros(256 * 40))).verdict == "unreadable"


def test_a_recording_that_is_too_short_leaves_no_output(model, tmp_path):
    with pytest.raises(SubnyqError, match=r"array: the recording lasts 0\.5 s.*at least"):
        model.run(recording(ecg()[:128]), folder=tmp_path / "out")
    assert not list(tmp_path.iterdir())


@settings(max_examples=8)
@given(sizes=st.lists(st.integers(0, 30_000), max_size=30))
def test_pushing_chunks_of_any_size_gives_the_results_of_a_whole_run(model, sizes):
    samples = ecg(rate_hz=360)[:-77]
    whole = model.run(recording(samples, 360))
    monitor = model.monitor(rate_hz=360)
    updates = [monitor.push(chunk) for chunk in np.split(samples, np.cumsum(sizes, dtype=int))]
    live = Update.join([*updates, monitor.finish()])
    assert_same_windows(live.labels, whole.windows)
    assert_same_windows(live.windows, whole.windows)
    np.testing.assert_array_equal(
        replace(whole, stored=live.waveforms).waveform(), whole.waveform()
    )


def test_a_monitor_runs_in_constant_memory(model):
    monitor, sizes = model.monitor(rate_hz=256), []
    monitor.push(np.tile(ecg(), 20))
    tracemalloc.start()
    for _ in range(32):
        monitor.push(ecg())
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(sizes[16:]) < max(sizes[:16]) + 200_000


def test_pushing_the_wrong_shape_is_refused(model):
    with pytest.raises(SubnyqError, match=r"shape \(10, 3\).*\(samples, 1\)"):
        model.monitor().push(np.zeros((10, 3)))


def test_the_folder_holds_what_the_run_found(model, tmp_path):
    result = model.run(recording(ecg()))
    model.run(recording(ecg()), folder=tmp_path)
    with (tmp_path / "windows.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert ",".join(rows[0]).startswith(
        "start_s,end_s,label,confidence,level,measurements,reconstructed"
    )
    assert [row["label"] for row in rows] == result.windows.label.tolist()
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary == result.summary
    assert summary["measurements"] == sum(int(row["measurements"]) for row in rows)
    stored = subnyq.read(tmp_path / "reconstructed")
    assert [(each.rate_hz, each.unit) for each in stored.channels] == [
        (result.channel.rate_hz, "mV")
    ]
    np.testing.assert_allclose(
        stored.samples([0], result.channel.rate_hz)[:, 0], result.waveform(), atol=1e-3
    )
