"""A folder that follows its stream holds what `run` makes of the stream so far."""

import json

import numpy as np
import pytest
from radio import Radio
from support import assert_same_results, ecg, eventful, motion, motion_recording

from subnyq.results.following import CHECKPOINT, follow
from subnyq.results.readers import read_result
from subnyq.results.result import STREAM


def varied():
    """Events, AF, a short gap within it and a long one after it."""
    samples = np.concatenate([eventful()[0], ecg()])
    samples[440 * 256 : 446 * 256] = samples[520 * 256 : 545 * 256] = np.nan
    return samples


def packets(model, *sessions, **radio):
    link = Radio(**radio)
    link.run_sessions(model, [(model.node(), samples) for samples in sessions])
    return link.heard


def grow(model, folder, pieces, every):
    """Append the pieces, and follow after each `every`. Return the editions."""
    folder.mkdir(exist_ok=True)
    editions = []
    for start in range(0, len(pieces), every):
        with (folder / STREAM).open("ab") as file:
            file.write(b"".join(pieces[start : start + every]))
        followed = follow(model, folder, (folder / STREAM).stat().st_size, "node")
        editions.append(followed.checkpoint.edition)
    return editions


@pytest.mark.parametrize("every", [3, 40])
def test_a_growing_stream_is_worked_on_once(ecg_af, tmp_path, every):
    heard = packets(ecg_af, varied())
    for part in (heard[: len(heard) // 2], heard[len(heard) // 2 :]):
        editions = grow(ecg_af, tmp_path / "node", part, every)
        result = assert_same_results(ecg_af, tmp_path / "node")
        assert len(set(editions)) == 1
    assert len(result.events["events"]) >= 4
    assert result.episodes.unreadable_s[result.episodes.label == "AF"].max() > 5
    read = read_result(tmp_path / "node", "node")
    assert read.summary["verdict"] == result.verdict
    np.testing.assert_allclose(
        read.waveform(), ecg_af.run(tmp_path / "node" / STREAM).waveform(), atol=1e-3
    )


def test_a_bad_radio_and_a_restart(ecg_af, tmp_path):
    heard = packets(ecg_af, ecg(), ecg(60), seed=2, loss=0.1, repeats=0.1, delay=2)
    grow(ecg_af, tmp_path / "node", heard, 11)
    assert len(assert_same_results(ecg_af, tmp_path / "node").summary["segments"]) == 2


def test_frames_that_come_too_late_are_put_in_their_place(ecg_af, tmp_path):
    heard = packets(ecg_af, ecg())
    editions = grow(
        ecg_af, tmp_path / "node", heard[:5] + heard[8:60] + heard[5:8] + heard[60:], 20
    )
    assert len(set(editions)) == 2
    assert "unreadable" not in assert_same_results(ecg_af, tmp_path / "node").windows.label


@pytest.mark.parametrize("spoilt", [CHECKPOINT, "windows.csv", "reconstructed.dat", "model"])
def test_what_is_spoilt_is_made_again(ecg_af, tmp_path, spoilt):
    heard, folder, model = packets(ecg_af, ecg()), tmp_path / "node", ecg_af
    before = grow(model, folder, heard[:-20], 1000)
    if spoilt == "model":
        model = ecg_af.changed({"episodes.shortest_s": 150})
    else:
        (folder / spoilt).write_bytes((folder / spoilt).read_bytes()[:100])
    assert grow(model, folder, heard[-20:], 1000) != before
    assert ("AF" in assert_same_results(model, folder).windows.label) == (spoilt != "model")


def test_a_stream_too_short_to_judge_has_no_summary_yet(ecg_af, tmp_path):
    heard, folder = packets(ecg_af, ecg(60)), tmp_path / "node"
    grow(ecg_af, folder, heard[:2], 1)
    assert not (folder / "summary.json").exists()
    grow(ecg_af, folder, heard[2:], 1000)
    assert json.loads((folder / "summary.json").read_text())["duration_s"] == 60


def test_activity(imu_activity, tmp_path):
    samples = np.concatenate([motion(gait) for gait in ("rest", "stroll", "sprint")])
    imu_activity.encode(motion_recording(samples), tmp_path / "walk.snq")
    data = (tmp_path / "walk.snq").read_bytes()
    pieces = [data[:-30][at : at + 500] for at in range(0, len(data) - 30, 500)] + [data[-30:]]
    grow(imu_activity, tmp_path / "node", pieces, 1)
    assert len(set(assert_same_results(imu_activity, tmp_path / "node").windows.label)) > 1
