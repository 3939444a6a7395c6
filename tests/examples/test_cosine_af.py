"""The plug-in example, installed by pip and used as its guide says."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import AF_S, assert_same_windows, command, ecg, recording
from toy_plugin import installed

import subnyq
from subnyq import SubnyqError
from subnyq.io import write_wfdb
from subnyq.pipeline.tables import Update

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "cosine-af"
RECIPE = EXAMPLE / "cosine-af.toml"


@pytest.fixture(scope="module", autouse=True)
def plugin(tmp_path_factory):
    """Install a copy, as a build leaves files beside its source."""
    folder = tmp_path_factory.mktemp("plugin")
    source, site = shutil.copytree(EXAMPLE, folder / "source"), folder / "site"
    options = "--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--target"
    subprocess.run([sys.executable, "-m", "pip", "install", *options, site, source], check=True)
    (folder / "torch.py").write_text("raise ImportError('the commands must do without torch')")
    with installed(site), pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", f"{site}{os.pathsep}{folder}", prepend=os.pathsep)
        yield


@pytest.fixture(scope="module")
def model(plugin, patients):
    return subnyq.train(RECIPE, patients)


def succeed(*arguments, cwd=None):
    done = command(*arguments, cwd=cwd)
    assert (done.returncode, done.stderr) == (0, ""), arguments
    return done.stdout


def test_the_commands_work_from_anywhere_and_after_the_recipe_is_gone(model, patients, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "mine")
    succeed("train", "mine/cosine-af.toml", patients, "-o", "a.model", cwd=tmp_path)
    shutil.rmtree(tmp_path / "mine")
    assert subnyq.info(tmp_path / "a.model")["key"] == f"{model.key:08x}"
    write_wfdb(recording(ecg()), tmp_path / "record.hea")
    model.encode(tmp_path / "record.hea", tmp_path / "stream.snq")
    succeed("run", "a.model", "record.hea", "stream.snq", "-o", "out", "--jobs", 2, cwd=tmp_path)
    tables = [
        (tmp_path / "out" / name / "windows.csv").read_text() for name in ("record", "stream")
    ]
    assert tables[0] == tables[1]
    assert ",coarse,heart_rate_bpm," in tables[0].splitlines()[0]
    assert "<svg" in (tmp_path / "out" / "stream" / "report.html").read_text(encoding="utf-8")


def test_it_finds_simulated_af(model, patients):
    scores = subnyq.evaluate(model, patients)
    assert scores["windows"]["f1"] > 0.85
    assert 50 < scores["columns"]["heart_rate_bpm"]["non-AF"] < 100


def test_the_model_file_holds_the_matrix_but_no_pickle_or_folder(model, tmp_path):
    model.save(tmp_path / "a.model")
    with zipfile.ZipFile(tmp_path / "a.model") as archive:
        assert json.loads(archive.read("model.json"))["recipe"]["sensor"]["matrix"] == "cosines.csv"
        arrays = {
            name: np.load(archive.open(name), allow_pickle=False)
            for name in archive.namelist()
            if name != "model.json"
        }
    matrix = np.loadtxt(EXAMPLE / "cosines.csv", delimiter=",")
    np.testing.assert_array_equal(arrays["sensor/matrix.npy"], matrix)


def test_live_results_are_those_of_the_whole_recording(model):
    samples = ecg(rate_hz=128).copy()
    samples[40 * 128 : 80 * 128] = np.nan
    windows, monitor = model.run(recording(samples, 128)).windows, model.monitor()
    updates = [monitor.push(chunk) for chunk in np.array_split(samples, 211)]
    assert_same_windows(windows, Update.join([*updates, monitor.finish()]).windows)
    assert set(windows.label[40:80]) == {"unreadable"}
    assert np.isnan(windows.heart_rate_bpm[40:80]).all()
    assert (windows.label[slice(*AF_S)] == "AF").mean() > 0.8


def test_another_matrix_is_found_from_the_working_folder(patients, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("mine.csv", np.random.default_rng(0).normal(size=(48, 128)), delimiter=",")
    model = subnyq.train(RECIPE, patients, settings={"sensor.matrix": "mine.csv"})
    assert model.describe()["levels"] == ["49"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, r"mine\.csv: no such file; correct sensor\.matrix"),
        ("a,b\n1,2\n", r"mine\.csv: is no CSV table of numbers"),
        ("1,2\n3,4\n", "the matrix is 2 × 2; give it 128 columns"),
    ],
)
def test_a_faulty_matrix_is_refused(patients, tmp_path, content, message):
    if content:
        (tmp_path / "mine.csv").write_text(content)
    with pytest.raises(SubnyqError, match=message):
        subnyq.train(RECIPE, patients, settings={"sensor.matrix": tmp_path / "mine.csv"})


def test_the_guide_runs_on_mitdb_and_holds_its_floor(real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(EXAMPLE, "examples/cosine-af")
    guide = (ROOT / "docs" / "plugins.md").read_text(encoding="utf-8")
    guide = guide.replace("$SUBNYQ_DATA", shlex.quote(str(real_data)))
    printed = {}
    for line in re.findall(r"^subnyq (?!data fetch)(.*)", guide, re.MULTILINE):
        words = shlex.split(line, comments=True)
        printed[words[0]] = succeed(*words, *["--json"] * (words[0] == "evaluate"))
    scores = json.loads(printed["evaluate"])
    assert (scores["subjects"], scores["subjects_left_out"]) == (22, 0)
    assert scores["windows"]["sensitivity"] > 0.9
    assert scores["windows"]["specificity"] > 0.6
    assert Path("out/201/report.html").is_file()
