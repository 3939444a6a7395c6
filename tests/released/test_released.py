"""Files as each released format wrote them, from simulated signals. Never write them again."""

import csv
import zlib
from pathlib import Path

import numpy as np
import pytest
from support import assert_same_windows, ecg, motion, motion_recording, recording

import subnyq

FORMAT_1, FORMAT_2 = (Path(__file__).with_name(f"format-{version}") for version in (1, 2))


def assert_as_stored(windows, table):
    with table.open() as file:
        rows = list(csv.DictReader(file))
    assert windows.label.tolist() == [row["label"] for row in rows]
    assert windows.measurements.tolist() == [int(row["measurements"]) for row in rows]
    assert windows.confidence == pytest.approx(
        [float(row["confidence"]) for row in rows], abs=0.002
    )


def test_a_released_model_and_stream_give_the_results_that_they_gave():
    windows = subnyq.load(FORMAT_1 / "tiny.model").run(FORMAT_1 / "simulated.snq").windows
    assert_as_stored(windows, FORMAT_1 / "windows.csv")


def test_a_format_2_stream_decodes_to_the_signal_that_it_was_made_from(ecg_af):
    """However the model is trained again, its sensing and the coder's tables must stay."""
    result = ecg_af.run(FORMAT_2 / "ecg-af.snq", reconstruct="all")
    assert not any(result.summary["frames"].values())
    assert set(result.windows.level) == {"16", "64", "96"}
    assert result.summary["measurements"] == 11791
    assert np.std(result.waveform() - ecg()) < 0.15 * np.std(ecg())


@pytest.mark.parametrize("name", ["ecg-af", "imu-activity", "imu-activity-cut"])
def test_a_stream_of_a_shipped_model_gives_the_results_that_it_gave(name):
    """The last has windows that were cut across frames."""
    result = subnyq.load(name.removesuffix("-cut")).run(FORMAT_1 / f"{name}.snq")
    assert_as_stored(result.windows, FORMAT_1 / f"{name}.csv")
    assert not any(result.summary["frames"].values())


def test_a_stream_of_the_first_ecg_af_keeps_its_waveforms(ecg_af, tmp_path):
    subnyq.run(ecg_af, FORMAT_1 / "ecg-af.snq", tmp_path)
    rebuilt = subnyq.read(tmp_path / "ecg-af" / "reconstructed.hea").samples([0], 256)
    assert np.isfinite(rebuilt).sum() == 98 * 256
    assert np.nanstd(rebuilt) == pytest.approx(0.2068, rel=0.002)
    assert "ecg-af of 0.1.0" in (tmp_path / "ecg-af" / "summary.json").read_text()
    assert subnyq.info(FORMAT_1 / "ecg-af.snq")["format"] == 1


def test_a_format_1_stream_needs_its_own_model_and_a_file(ecg_af):
    tiny = subnyq.load(FORMAT_1 / "tiny.model")
    for model, name in ((tiny, "ecg-af.snq"), (ecg_af, "simulated.snq")):
        with pytest.raises(subnyq.SubnyqError, match="has format 1, and was made for the model"):
            model.run(FORMAT_1 / name)
    (trouble,) = tiny.gateway().receive((FORMAT_1 / "simulated.snq").read_bytes()).troubles
    assert "export it again" in trouble.message


def test_a_format_1_stream_may_be_damaged_but_not_mixed(ecg_af, tmp_path):
    data, path = (FORMAT_1 / "ecg-af.snq").read_bytes(), tmp_path / "a.snq"
    path.write_bytes(data[:200] + data[201:-30])
    result = ecg_af.run(path)
    assert (result.summary["frames"]["damaged"], result.summary["frames"]["truncated"]) == (1, 1)
    assert 0 < result.summary["seconds_by_label"]["unreadable"] <= 16
    path.write_bytes(data + b"".join(ecg_af.node().push(ecg(20))))
    with pytest.raises(subnyq.SubnyqError, match=f"then 2 from byte {len(data)}"):
        ecg_af.run(path)
    path.write_bytes(data + rewritten_first_frame(data))
    with pytest.raises(subnyq.SubnyqError, match="a second recording"):
        ecg_af.run(path)


def rewritten_first_frame(data):
    size = int.from_bytes(data[data[5] :][:2], "little")
    body = data[data[5] :][: size - 5] + b"\0"
    return body + zlib.crc32(body, int.from_bytes(data[6:10], "little")).to_bytes(4, "little")


def test_a_format_1_model_sends_format_2_with_the_same_labels(tmp_path):
    tiny, source = subnyq.load(FORMAT_1 / "tiny.model"), recording(ecg())
    direct = tiny.encode(source, tmp_path / "a.snq")
    assert subnyq.info(tmp_path / "a.snq")["format"] == 2
    assert tiny.run(tmp_path / "a.snq").windows.label.tolist() == direct.windows.label.tolist()


def test_a_new_stream_of_the_first_imu_activity_opens_under_its_name(imu_activity, tmp_path):
    first = subnyq.load(Path(subnyq.__file__).parent / "models" / "format-1" / "imu-activity.model")
    direct = first.encode(motion_recording(motion("stroll")), tmp_path / "a.snq")
    assert_same_windows(imu_activity.run(tmp_path / "a.snq").windows, direct.windows)
