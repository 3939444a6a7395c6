import numpy as np
import pytest

from subnyq import SubnyqError
from subnyq.io import open_data


def write(folder, subject, sensor, trials):
    """`trials` gives each activity's stamps, in seconds. Every axis rises with the time."""
    path = folder / "wisdm" / "raw" / "watch" / sensor / f"data_{subject}_{sensor}_watch.txt"
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = (
        f"{subject},{code},{round((90_000 + time) * 1e9)},{time},{-time},9.80665;\n"
        for code, times in trials.items()
        for time in times.tolist()
    )
    path.write_text("".join(rows))
    return path


def test_the_publishers_files_give_both_sensors_on_one_clock(tmp_path, monkeypatch):
    monkeypatch.setenv("SUBNYQ_DATA", str(tmp_path))
    times = np.arange(200) * 0.0495
    for subject in (1600, 1601):
        write(tmp_path, subject, "accel", {"A": times, "B": times[::-1], "O": times, "S": times})
        write(tmp_path, subject, "gyro", {"A": times[::2] + 1, "B": times, "O": times})
    entries = open_data("wisdm").entries
    assert [(each.subject, each.label, each.split) for each in entries] == [
        ("w1600", "walking", "train"),
        ("w1600", "catch", "train"),
        ("w1601", "walking", "test"),
        ("w1601", "catch", "test"),
    ]
    samples, since = entries[0].read().samples(range(6), 20), 1 + np.arange(177) / 20
    assert samples[:177, 0] * 9.80665 == pytest.approx(since, abs=1e-4)
    assert samples[:177, 4] == pytest.approx(-since, abs=1e-4)
    assert samples[:, 2] == pytest.approx(1)


@pytest.mark.parametrize("text", ["1600,A,1,2", "1600, A, 1, 2, 3, 4;\n"])
def test_a_damaged_file_is_named(tmp_path, monkeypatch, text):
    monkeypatch.setenv("SUBNYQ_DATA", str(tmp_path))
    write(tmp_path, 1600, "accel", {"A": np.arange(99) / 20})
    write(tmp_path, 1600, "gyro", {"A": np.arange(99) / 20}).write_text(text)
    with pytest.raises(SubnyqError, match=r"gyro_watch\.txt: is missing or damaged"):
        open_data("wisdm")
