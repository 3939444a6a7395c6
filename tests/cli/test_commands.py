import json
import shutil
import subprocess
import sys

import pytest
from support import QUICK_TSCAR, command

from subnyq.cli import main


@pytest.fixture
def subnyq(monkeypatch, capsys, tmp_path):
    """Run the command in this process, in an empty folder. Return (status, output, errors)."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["subnyq", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return run


def test_train_evaluate_and_run_work_in_a_row(subnyq, patients, tmp_path):
    settings = [f"--set={key}={value}" for key, value in QUICK_TSCAR.items()]
    status, output, _ = subnyq("train", "tscar", patients, "-o", "m.model", *settings)
    assert status == 0
    assert "always guessing the commonest class" in output
    assert "who chose no setting" in output
    assert "few subjects" in output.splitlines()[-1]
    assert json.loads(subnyq("evaluate", "m.model", patients, "--json")[1])["subjects"] == 2
    assert "Sensitivity" in subnyq("evaluate", "m.model", patients)[1]
    assert json.loads(subnyq("info", "m.model", "--json")[1])["recipe"]["name"] == "tscar"
    status, output, _ = subnyq("run", "m.model", patients.with_name("p7.hea"), "-o", "out")
    assert (status, "(lead " in output) == (0, True)
    written = {path.name for path in (tmp_path / "out" / "p7").iterdir()}
    assert written >= {"windows.csv", "episodes.csv", "summary.json", "reconstructed.dat"}


def test_encode_then_run_writes_the_files_of_a_direct_run(subnyq, patients, tmp_path):
    record = patients.with_name("p7.hea")
    assert subnyq("encode", "ecg-af", record, "-o", "p7.snq")[0] == 0
    assert "model: ecg-af" in subnyq("info", "p7.snq")[1]
    assert subnyq("run", "ecg-af", record, "-o", "direct")[0] == 0
    assert subnyq("run", "ecg-af", "p7.snq", "-o", "streamed")[0] == 0
    for name in ("windows.csv", "episodes.csv", "summary.json", "reconstructed.dat"):
        direct, streamed = (tmp_path / way / "p7" / name for way in ("direct", "streamed"))
        assert direct.read_bytes() == streamed.read_bytes()


def test_info_gives_a_recordings_channels(subnyq, patients):
    facts = json.loads(subnyq("info", patients.with_name("p0.hea"), "--json")[1])
    assert facts["duration_s"] == 120
    assert (facts["channels"][0]["unit"], facts["channels"][0]["rate_hz"]) == ("mV", 360)
    assert "mV" in subnyq("info", patients.with_name("p0.hea"))[1]


def test_two_inputs_with_one_stem_get_two_folders_and_a_bad_one_stops_nothing(
    subnyq, patients, tmp_path
):
    shutil.copytree(patients.parent, tmp_path / "copy")
    inputs = patients.with_name("p0.hea"), "absent.hea", "copy/p0.hea"
    status, _, errors = subnyq("run", "ecg-af", *inputs, "-o", "out")
    assert (status, "absent.hea" in errors) == (1, True)
    assert len(list((tmp_path / "out").glob("p0*/summary.json"))) == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run ecg-af absent.hea -o out", "absent.hea"),
        ("run ecg-af absent.snq -o out", "absent.snq: No such file"),
        ("run absent.model a.hea -o out", "shipped models: ecg-af"),
        ("run tscar a.hea -o out", "subnyq train tscar DATA"),
        ("run ecg-af a.hea -o out --level 7", "choose from 16, 32, 64, 96, 128"),
        ("run ecg-af a.hea -o out --set confidense=1", "did you mean confidence"),
        ("run ecg-af a.hea -o out --set confidence", "KEY=VALUE"),
        ("run ecg-af a.hea", "Missing option"),
        ("train tscar absent.csv -o m.model", "absent.csv"),
    ],
)
def test_bad_input_gets_a_short_error_and_leaves_nothing(subnyq, tmp_path, line, message):
    status, _, errors = subnyq(*line.split())
    assert status == 2
    assert message in errors
    assert len(errors.splitlines()) <= 2
    assert not list(tmp_path.iterdir())


def test_the_demo_says_that_it_is_simulated(tmp_path):
    done = command("demo", "-o", tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "simulated ECG" in done.stdout
    assert json.loads((tmp_path / "simulated" / "summary.json").read_text())["verdict"] == "AF"


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [(["--help"], {"numpy", "numba", "pandas", "onnxruntime"}), (["demo"], {"torch", "sklearn"})],
)
def test_a_command_imports_only_what_it_needs(tmp_path, arguments, unwanted):
    line = [sys.executable, "-X", "importtime", "-m", "subnyq", *arguments]
    log = subprocess.run(line, capture_output=True, text=True, check=True, cwd=tmp_path).stderr
    imported = {row.rsplit("|", 1)[-1].strip() for row in log.splitlines()}
    assert "typer" in imported
    assert not imported & unwanted
