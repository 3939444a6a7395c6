import io
import json
import zipfile
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same_windows, ecg, recording

import subnyq
from subnyq import SubnyqError


@pytest.fixture(scope="module")
def saved(tscar, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "tscar.model"
    tscar.save(path)
    return path


def rewrite(source, target, name, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return target


def test_a_saved_model_opens_whole(tscar, saved):
    loaded = subnyq.load(saved)
    assert loaded.describe() == tscar.describe()
    assert_same_windows(*(model.run(recording(ecg(20))).windows for model in (tscar, loaded)))


@pytest.mark.parametrize(
    ("old", "new"), [('"resolution": 0.001', '"resolution": 0.002'), ('"AF"', '"VT"')]
)
def test_an_edited_model_is_refused(saved, tmp_path, old, new):
    path = rewrite(
        saved, tmp_path / "a", "model.json", lambda text: text.decode().replace(old, new)
    )
    with pytest.raises(SubnyqError, match="damaged or edited"):
        subnyq.load(path)


@pytest.mark.parametrize("edit", [None, "memory", "classes"])
def test_a_file_without_a_checksum_opens_if_it_fits_its_weights(imu_activity, tmp_path, edit):
    def change(text):
        index = json.loads(text)
        del index["checksum"]
        index["recipe"]["classifier"]["memory"] -= edit == "memory"
        return json.dumps(index | {"classes": index["classes"][edit == "classes" :]})

    imu_activity.save(tmp_path / "a")
    path = rewrite(tmp_path / "a", tmp_path / "b", "model.json", change)
    with pytest.raises(SubnyqError, match="damaged") if edit else nullcontext():
        assert subnyq.load(path).describe() == imu_activity.describe()


def test_a_newer_format_is_refused_with_the_remedy(saved, tmp_path):
    def newer(index):
        return json.dumps(json.loads(index) | {"format": 99})

    with pytest.raises(SubnyqError, match=r"format 99 is newer.*upgrade"):
        subnyq.load(rewrite(saved, tmp_path / "new.model", "model.json", newer))


@pytest.mark.parametrize("array", [np.array([print], object), np.zeros(3, np.float32)])
def test_a_pickle_or_a_swapped_array_is_refused(saved, tmp_path, array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    path = rewrite(saved, tmp_path / "a.model", "sensor/signs.npy", lambda _: buffer.getvalue())
    with pytest.raises(SubnyqError, match="damaged"):
        subnyq.load(path)


@given(place=st.floats(0, 1, exclude_max=True), flip=st.integers(0, 255))
def test_a_damaged_file_is_refused_or_unharmed(tscar, saved, place, flip):
    data = bytearray(saved.read_bytes())
    at = int(place * len(data))
    data[at] ^= flip
    path = saved.with_name("damaged.model")
    path.write_bytes(data if flip else data[:at])
    try:
        outcome = subnyq.load(path).describe()
    except SubnyqError as error:
        outcome = str(error)
    assert outcome == tscar.describe() or outcome.startswith(str(path))


def test_only_run_time_settings_change_after_training(tscar):
    assert tscar.changed({"decoder.steps": 40}).recipe.decoder.steps == 40
    with pytest.raises(SubnyqError, match="after training, only"):
        tscar.changed({"classifier.atoms": 5})
