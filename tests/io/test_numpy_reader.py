import numpy as np
import pytest

from subnyq.errors import SubnyqError
from subnyq.io import Channel, read

VALUES = np.random.default_rng(0).normal(size=(500, 3)).astype(np.float32)


@pytest.mark.parametrize("array", [VALUES, VALUES.T, VALUES.astype(">f8")])
def test_time_runs_along_the_longer_axis(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    recording = read(tmp_path / "a.npy", channel="x,y,z", rate=50, unit="g")
    assert recording.channels[2] == Channel("acc_z", "g", 50)
    np.testing.assert_array_equal(recording.samples(range(3), 50), VALUES)


def test_an_archive_may_hold_the_rate(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", signal=VALUES, fs=250)
    recording = read(tmp_path / "a.npz", channel=1, unit="mV")
    np.testing.assert_array_equal(recording.samples([0], 250)[:, 0], VALUES[:, 1])


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (VALUES[:, 0], {}, "--rate"),
        (VALUES[:, 0], {"rate": 50}, "--unit"),
        (VALUES, {"rate": 50, "unit": "g"}, "--channel"),
        (VALUES[None], {}, "has shape"),
        (VALUES.astype(object), {}, "not a whole array of numbers"),
    ],
)
def test_what_an_array_leaves_open_is_refused_with_the_remedy(tmp_path, array, options, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(SubnyqError, match=f"a.npy: .*{message}"):
        read(tmp_path / "a.npy", **options)


def test_an_archive_with_nowhere_to_unpack_is_not_blamed(tmp_path, monkeypatch):
    np.savez(tmp_path / "a.npz", signal=np.ones(500), fs=250)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    with pytest.raises(SubnyqError, match="Set TMPDIR"):
        read(tmp_path / "a.npz", unit="mV")
