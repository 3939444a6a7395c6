import os

import numpy as np
import pytest

from subnyq.errors import SubnyqError
from subnyq.io import find_recordings, read, simulate_ecg, write_wfdb
from subnyq.io.discovery import Skipped, survey

ACC = "t (s),acc_x (g),acc_y (g),acc_z (g)"
GYRO = "t (s),gyro_x (rad/s),gyro_y (rad/s),gyro_z (rad/s)"


def write(path, header, start_s=0.0, rate_hz=50):
    """Four seconds of a signal that equals its time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    times = start_s + np.arange(4 * rate_hz) / rate_hz
    columns = np.column_stack([times] * (header.count(",") + 1))
    np.savetxt(path, columns, "%.4f", ",", header=header, comments="")
    return path


def found(*paths):
    return [each.relative_to(paths[0]).as_posix() for each in find_recordings(paths)]


def test_sensors_are_aligned_by_time_and_invalid_where_one_was_off(tmp_path):
    files = write(tmp_path / "a.csv", ACC, 0.0, 100), write(tmp_path / "b.csv", GYRO, 1.005)
    recording = read(tmp_path)
    assert recording.files == files
    assert [each.rate_hz for each in recording.channels] == 3 * [100] + 3 * [50]
    acc, gyro = recording.samples([0, 3], 50).T
    np.testing.assert_allclose(gyro[60:170], acc[60:170], atol=0.01)  # Half a sample.
    assert np.isnan(gyro[:50]).all()
    assert np.isnan(acc[201:]).all()


def test_sensors_that_start_a_moment_apart_leave_no_gap(tmp_path):
    write(tmp_path / "a.csv", ACC)
    write(tmp_path / "b.csv", GYRO, 0.04)
    assert np.isfinite(read(tmp_path).samples(range(6), 50)).all()


def test_gravity_is_put_back_where_an_app_logs_it_apart(tmp_path):
    alone = read(write(tmp_path / "Accelerometer.csv", "seconds_elapsed,z,y,x"))
    assert alone.notes == ("gravity is missing from the acceleration",)
    write(tmp_path / "Gravity.csv", "seconds_elapsed,z,y,x")
    (tmp_path / "Metadata.csv").write_text("version,device name\n3,phone\n")
    both = read(tmp_path)
    assert both.channels[0].name == "acc_x"
    np.testing.assert_array_equal(both.samples([0], 50), 2 * alone.samples([0], 50))
    assert found(tmp_path) == ["."]


@pytest.mark.parametrize(
    ("first", "second", "start_s"),
    [(ACC, ACC, 0), (ACC, GYRO, 60), ("t (s),II (mV)", "t (s),V1 (mV)", 0)],
)
def test_the_same_sensor_or_another_time_makes_a_batch(tmp_path, first, second, start_s):
    write(tmp_path / "a.csv", first)
    write(tmp_path / "b.csv", second, start_s)
    assert found(tmp_path) == ["a.csv", "b.csv"]
    with pytest.raises(SubnyqError, match="not one recording"):
        read(tmp_path)


@pytest.fixture
def study(tmp_path):
    for name in ("b", "part1", "part2"):
        write_wfdb(simulate_ecg(2), tmp_path / name)
    (tmp_path / "long.hea").write_text("long/2 1 360 1440\npart1 720\npart2 720\n")
    write(tmp_path / "a" / "phone" / "acc.csv", ACC)
    write(tmp_path / "a" / "phone" / "gyro.csv", GYRO)
    for name in ("out/b/windows.csv", "out/index.csv", ".hidden.csv", "z.txt"):
        write(tmp_path / name, ACC)
    for name in ("out/b/.subnyq.json", "out/b/reconstructed.hea", "c.snq", "empty.csv", "x.png"):
        (tmp_path / name).touch()
    (tmp_path / "manifest.csv").write_text("Path;Subject\nb.hea;1\n")
    (tmp_path / "labels.csv").write_text("b,AF\nlong,AF\n")
    (tmp_path / "notes.txt").write_text("Recorded in May.\n")
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    return tmp_path


def test_a_folder_yields_each_recording_once_in_order(study):
    assert found(study) == ["a/phone", "b.hea", "c.snq", "empty.csv", "long.hea", "z.txt"]


def test_all_that_is_no_part_of_a_recording_is_skipped_with_a_reason(study):
    (study / "a" / "phone" / "meta").mkdir()
    for name in ("a/phone/meta/device.csv", "a/phone/photo.jpg", "b.atr", "b.pdf", "lone.dat"):
        (study / name).touch()
    (study / "a" / "phone" / "settings.csv").write_text("name,value\nmode,fast\n")
    (study / "renamed.hea").write_text("renamed 1 360 720\nsignals.bin 16\n")
    (study / "signals.bin").touch()
    (study / "latest").symlink_to("nowhere")
    (study / "zz.txt").symlink_to("z.txt")
    os.mkfifo(study / "pipe.csv")
    skipped = [each for each in survey([study]) if isinstance(each, Skipped)]
    assert {path.relative_to(study).as_posix(): reason for path, reason in skipped} == {
        ".hidden.csv": "is hidden",
        "a/loop": f"is the same as {study}",
        "a/phone/photo.jpg": "is in no format that subnyq reads",
        "b.pdf": "is in no format that subnyq reads",
        "labels.csv": "holds words, not samples",
        "latest": "is a broken link, or may not be opened",
        "lone.dat": "has no WFDB header that names it",
        "manifest.csv": "is a manifest",
        "notes.txt": "holds words, not samples",
        "out/b": "holds an earlier result",
        "out/index.csv": "has the name of a batch's index",
        "pipe.csv": "is a pipe, a socket or a device",
        "x.png": "is in no format that subnyq reads",
        "zz.txt": f"is the same as {study / 'z.txt'}",
    }


def test_files_named_by_a_wildcard_count_once_and_missing_ones_stay(study):
    named = [*study.glob("[blmp]*.???"), study / "gone.edf"]
    named.remove(study / "labels.csv")
    assert sorted(each.name for each in find_recordings(named)) == ["b.hea", "gone.edf", "long.hea"]


def test_a_record_lists_the_files_of_all_its_segments(study):
    names = [each.name for each in read(study / "long").files]
    assert names == ["long.hea", "part1.hea", "part1.dat", "part2.hea", "part2.dat"]


def test_a_folder_of_recordings_is_not_taken_for_the_record_of_its_name(tmp_path):
    write_wfdb(simulate_ecg(10), tmp_path / "a.hea")
    (tmp_path / "a").mkdir()
    assert read(tmp_path / "a").path == tmp_path / "a.hea"
    files = write(tmp_path / "a" / "acc.csv", ACC), write(tmp_path / "a" / "gyro.csv", GYRO)
    assert read(tmp_path / "a").files == files
    assert list(find_recordings([tmp_path / "a"])) == [tmp_path / "a"]
