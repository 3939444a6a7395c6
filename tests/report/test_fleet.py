"""Batches: naming, resuming, workers, and never touching what isn't ours."""

import csv
import errno
import gzip
import html
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from threading import Event

import edfio
import numpy as np
import pytest
from support import command, die_on_three, ecg, recording

import subnyq
from subnyq import SubnyqError
from subnyq.io import find_recordings, write_wfdb
from subnyq.results.workers import share_out

HANG_S = 300  # Only a test that has already failed waits this long.


@pytest.fixture
def ward(tmp_path):
    folder = tmp_path / "ward"
    for name, (start_s, end_s) in {"calm": (0, 60), "af": (110, 170), "half": (70, 130)}.items():
        write_wfdb(recording(ecg()[start_s * 256 : end_s * 256]), folder / name)
    return folder


def contents(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def index(folder):
    with (folder / "index.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def redone(items):
    return [item.folder.name for item in items if not item.reused]


def test_the_index_ranks_by_flagged_time_and_lists_failures(ecg_af, ward, tmp_path):
    (ward / "broken.hea").write_text("broken 1 360 1000\nbroken.dat 16\n")
    subnyq.run(ecg_af, ward, tmp_path / "out")
    rows = index(tmp_path / "out")
    assert [Path(row["input"]).stem for row in rows] == ["af", "half", "calm", "broken"]
    assert "broken" in rows[-1]["error"]
    assert not (tmp_path / "out" / "broken").exists()


def test_a_second_run_redoes_only_what_changed(ecg_af, ward):
    out = ward / "out"  # inside the input, so that earlier results lie in the way
    assert len(redone(subnyq.run(ecg_af, ward, out))) == 3
    assert redone(subnyq.run(ecg_af, ward, out)) == []
    write_wfdb(recording(ecg()[: 50 * 256]), ward / "calm")
    (out / "half" / "windows.csv").unlink()
    assert redone(subnyq.run(ecg_af, ward, out)) == ["calm", "half"]
    assert len(redone(subnyq.run(ecg_af, ward, out, level=64))) == 3
    assert len(redone(subnyq.run(ecg_af.changed({"patience": 5}), ward, out, level=64))) == 3
    subnyq.run(ecg_af, ward, out, report=False)
    assert not list(out.glob("*/report.html"))


def test_inputs_with_one_stem_keep_their_own_folders_across_runs(ecg_af, ward, tmp_path):
    other = shutil.copytree(ward, tmp_path / "other")
    first, second = (
        subnyq.run(ecg_af, each / "af.hea", tmp_path / "out") for each in (ward, other)
    )
    again = subnyq.run(ecg_af, [other / "af.hea", ward / "af.hea"], tmp_path / "out")
    assert [item.folder.name for item in first + second + again] == ["af", "af-2", "af-2", "af"]


def test_files_that_are_not_ours_are_never_overwritten(ecg_af, ward, tmp_path):
    theirs = [tmp_path / "out" / "af" / "windows.csv", tmp_path / "out" / "calm" / "notes.txt"]
    for path in theirs:
        path.parent.mkdir(parents=True)
        path.write_text("mine")
    for level in (16, 32):
        items = subnyq.run(ecg_af, ward, tmp_path / "out", level=level)
    assert ["in the way" in (item.error or "") for item in items] == [True, False, False]
    (tmp_path / "out" / "index.csv").write_text("mine")
    with pytest.raises(SubnyqError, match=r"index\.csv: is in the way"):
        subnyq.run(ecg_af, ward, tmp_path / "out")
    assert {path.read_text() for path in theirs} == {"mine"}


def test_a_result_that_someone_edited_is_kept(ecg_af, ward, tmp_path):
    subnyq.run(ecg_af, ward, tmp_path / "out")
    (tmp_path / "out" / "af" / "episodes.csv").write_text("my notes")
    assert redone(subnyq.run(ecg_af, ward, tmp_path / "out")) == []
    subnyq.run(ecg_af, ward, tmp_path / "out", level=64)
    assert [path.read_text() for path in tmp_path.glob("out/*/*edited*")] == ["my notes"]


def test_files_that_went_wrong_fail_by_name_and_are_not_skipped(ecg_af, ward, tmp_path):
    (ward / "torn.csv.gz").write_bytes(gzip.compress(b"time (s),ecg (mV)\n0,1\n")[:20])
    (ward / "off.csv").write_text("time (s),ecg (mV)\n" + "error,sensor off\n" * 5)
    failed = [item.path.name for item in subnyq.run(ecg_af, ward, tmp_path / "out") if item.error]
    assert failed == ["off.csv", "torn.csv.gz"]


def test_a_full_disk_leaves_the_earlier_result_whole(ecg_af, ward, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    subnyq.run(ecg_af, ward / "af.hea", tmp_path / "out")
    before = contents(tmp_path / "out")
    monkeypatch.setattr("subnyq.results.writers.write_table", full)
    (item,) = subnyq.run(ecg_af, ward / "af.hea", tmp_path / "out", level=16)
    assert "No space left" in item.error
    assert contents(tmp_path / "out") == before


KILLED_IN_THE_SIXTH_RESULT = """
import itertools, os, sys
import subnyq
from subnyq.results import writers

write, calls = writers.write_table, itertools.count(1)

def write_and_die(*arguments):
    write(*arguments)
    if arguments[0].name == "windows.csv" and next(calls) == 6:
        os.kill(os.getpid(), 9)

writers.write_table = write_and_die
subnyq.run("ecg-af", *sys.argv[1:])
"""


def test_after_a_kill_two_workers_finish_with_the_outputs_of_one(ecg_af, ward, tmp_path):
    many, one, two = (tmp_path / name for name in ("many", "one", "two"))
    for copy in range(22):  # enough for tasks of more than one input
        shutil.copytree(ward, many / f"day{copy:02}")
    subprocess.run([sys.executable, "-c", KILLED_IN_THE_SIXTH_RESULT, many, two], check=False)
    assert len(list(two.glob("*.partial/windows.csv"))) == 1
    assert len(list(two.glob("*.lock"))) == 1
    items = subnyq.run(ecg_af, many, two, jobs=2)
    assert [item.reused for item in items] == 5 * [True] + 61 * [False]
    subnyq.run(ecg_af, many, one)
    assert contents(two) == contents(one)


def test_a_batch_lists_what_it_skips_and_still_succeeds(ward, tmp_path):
    (ward / "manifest.csv").write_text("path,subject\naf.hea,1\n")
    (ward / "<b>.png").touch()
    expected = {"<b>.png": "is in no format that subnyq reads", "manifest.csv": "is a manifest"}
    done = command("run", "ecg-af", ward, "-o", tmp_path / "out")
    assert (done.returncode, done.stderr) == (0, "")
    rows = index(tmp_path / "out")[3:]
    assert {Path(row["input"]).name: row["skipped"] for row in rows} == expected
    assert not any(row["error"] for row in rows)
    page = (tmp_path / "out" / "index.html").read_text(encoding="utf-8")
    for name, reason in expected.items():
        assert f"skipped {ward / name}: {reason}" in done.stdout
        assert f"{html.escape(name)}: {reason}" in page


def test_thousands_of_skipped_files_take_a_line_a_reason(ward, tmp_path):
    for number in range(2000):
        (ward / f"{number}.png").touch()
    (ward / "notes.txt").write_text("Recorded in May.\n")
    output = command("run", "ecg-af", ward, "-o", tmp_path / "out").stdout
    assert [line for line in output.splitlines() if line.startswith("skipped")] == [
        f"skipped {ward / '0.png'} and 1,999 like it: is in no format that subnyq reads",
        f"skipped {ward / 'notes.txt'}: holds words, not samples",
    ]
    assert len(index(tmp_path / "out")) == 3 + 2001


def test_a_folder_of_nothing_but_skipped_files_says_why(ecg_af, tmp_path):
    (tmp_path / "a.dat").touch()
    with pytest.raises(SubnyqError, match=r"holds no recording.*\n.*a\.dat has no WFDB header"):
        subnyq.run(ecg_af, tmp_path, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("wildcard", [False, True])
def test_broken_links_fail_by_name_and_stop_nothing(ecg_af, ward, tmp_path, wildcard):
    (ward / "gone.csv").symlink_to("nowhere")
    (ward / "loop.edf").symlink_to("loop.edf")
    items = subnyq.run(ecg_af, sorted(ward.iterdir()) if wildcard else ward, tmp_path / "out")
    errors = {item.path.name: item.error for item in items if item.error}
    assert (len(items), list(errors)) == (5, ["gone.csv", "loop.edf"])
    assert "links to nowhere" in errors["gone.csv"]


@pytest.mark.parametrize("wildcard", [False, True])
def test_what_may_not_be_read_fails_by_name_and_stops_nothing(ward, tmp_path, wildcard):
    as_user = []
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("root reads everything, and setpriv is not there to stop it")
        as_user = ["setpriv", "--inh-caps=-all", "--bounding-set=-dac_override,-dac_read_search"]
    for name in ("closed/a.csv", "listed/b.csv", "secret.csv", "secret.hea"):
        (ward / name).parent.mkdir(exist_ok=True)
        (ward / name).write_text("1\n")
    modes = {"closed": 0, "listed": 0o400, "secret.csv": 0, "secret.hea": 0}
    inputs = [*ward.iterdir(), ward / "listed" / "b.csv"] if wildcard else [ward]
    for name, mode in modes.items():
        (ward / name).chmod(mode)
    line = [sys.executable, "-m", "subnyq", "run", "ecg-af", *inputs, "-o", tmp_path / "out"]
    status = subprocess.run([*as_user, *line], capture_output=True, check=False).returncode
    for name in modes:
        (ward / name).chmod(0o700)
    assert status == 1
    rows = index(tmp_path / "out")
    denied = {Path(row["input"]).name for row in rows if "Permission denied" in row["error"]}
    assert (len(rows), denied) == (7, {"closed", "b.csv", "secret.csv", "secret.hea"})


@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "cp1252"])
def test_names_that_the_terminal_cannot_encode_stop_nothing(ward, tmp_path, encoding):
    table = np.c_[np.arange(60 * 256) / 256, ecg()[110 * 256 : 170 * 256]]
    name = "心电" + os.fsdecode(b"\xff") * (sys.platform == "linux")
    ward, out = ward.rename(tmp_path / name), tmp_path / f"{name}-out"
    np.savetxt(ward / f"{name}.csv", table, "%.6f", ",", header="t (s),II (mV)", comments="")
    (ward / f"{name}.edf").touch()
    (ward / f"{name}.png").touch()
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    done = command("run", "ecg-af", ward, "-o", out, "--edf", env=environment, encoding=encoding)
    shown = name.encode(encoding, "backslashreplace").decode(encoding)
    assert done.returncode == 1
    assert (f"{shown}.csv" in done.stdout, f"{shown}.png" in done.stdout) == (True, True)
    assert [f"{shown}.edf" in line for line in done.stderr.splitlines()] == [True]
    assert [bool(row["verdict"]) for row in index(out)] == 4 * [True] + 2 * [False]
    for path in (out / "index.html", out / name / "report.html", out / name / "summary.json"):
        assert path.read_text(encoding="utf-8")


@pytest.mark.parametrize("output", [".", "af", "out"])
def test_an_output_folder_among_the_inputs_hides_none(ecg_af, ward, output):
    for name in ("af/deep/night", "out/calm/night"):
        write_wfdb(recording(ecg(60)), ward / name)
    inputs = list(find_recordings([ward]))
    first = subnyq.run(ecg_af, ward, ward / output)
    assert not [item for item in first for path in inputs if item.folder in path.parents]
    before = index(ward / output)
    again = subnyq.run(ecg_af, ward, ward / output)
    assert [(item.path, item.reused) for item in again] == [(path, True) for path in inputs]
    assert index(ward / output) == before
    assert len(before) == 5


def test_recordings_that_share_a_folder_with_a_result_are_found(ecg_af, ward):
    inputs = write_wfdb(recording(ecg(60)), ward / "af" / "night"), ward / "af" / "deep" / "day.hea"
    write_wfdb(recording(ecg(60)), inputs[1])
    subnyq.run(ecg_af, ward / "af.hea", ward)
    (ward / "af" / "reconstructed.hea").write_text("edited")
    (ward / "af" / "corrections.csv").write_text("start_s,end_s,label\n0,9,AF\n")
    subnyq.run(ecg_af, ward / "af.hea", ward, level=64)
    expected = {*inputs, *ward.glob("*.hea")}
    assert set(find_recordings([ward])) == set(find_recordings(ward.glob("[!.]*"))) == expected


def test_a_second_run_into_one_folder_waits_for_the_first(ecg_af, ward, tmp_path):
    other, out = shutil.copytree(ward, tmp_path / "other"), tmp_path / "out"
    waiting, second = Event(), []
    with ThreadPoolExecutor() as pool:

        def start_second(_):
            if not second:
                options = {"on_wait": lambda reason: waiting.set()}
                second.append(pool.submit(subnyq.run, ecg_af, other, out, **options))
                assert waiting.wait(HANG_S)

        first = subnyq.run(ecg_af, ward, out, on_item=start_second)
    assert redone(first + second[0].result()) == ["af", "calm", "half", "af-2", "calm-2", "half-2"]
    assert {row["folder"] for row in index(out)} == {"af-2", "calm-2", "half-2"}
    assert not list(out.rglob("*.lock"))


@pytest.mark.parametrize("exists", [False, True])
def test_a_batch_spares_a_result_that_is_being_written(ecg_af, ward, tmp_path, exists):
    out = tmp_path / "out"
    if exists:
        subnyq.run(ecg_af, ward / "af.hea", out, level=16)

    def run_batch(*_):
        assert subnyq.run(ecg_af, ward / "af.hea", out)[0].error is None

    ecg_af.run(ward / "calm.hea", folder=out / "af", writers=[run_batch])
    ecg_af.run(ward / "calm.hea", folder=tmp_path / "alone" / "af")
    assert contents(out) == contents(tmp_path / "alone")


def test_only_the_task_that_kills_its_worker_is_given_up():
    done = share_out(die_on_three, range(6), 2, lambda number: -number, jobs=2, scheduler=None)
    assert sorted(done) == [-3, 0, 1, 2, 4, 5]


def test_each_stretch_becomes_an_edf_file_at_its_clock_time(ecg_af, tmp_path):
    samples = ecg().copy()
    samples[150 * 256 : 165 * 256] = np.nan
    began = datetime(2020, 3, 4, 23, 59)
    source = subnyq.Recording.from_array(samples, rate_hz=256, unit="mV", start=began)
    ecg_af = ecg_af.changed({"events.margin_s": 0, "events.baseline_every_s": 0})
    subnyq.run(ecg_af, write_wfdb(source, tmp_path / "night"), tmp_path / "out", edf=True)
    result = ecg_af.run(tmp_path / "night.hea")
    episodes = result.episodes[result.episodes.label == "AF"]
    paths = sorted(tmp_path.glob("out/night/*.edf"))
    assert len(paths) == len(episodes) == 2
    for path, start_s, end_s in zip(paths, episodes.start_s, episodes.end_s, strict=True):
        edf = edfio.read_edf(path)
        assert (datetime.combine(edf.startdate, edf.starttime) - began).total_seconds() == start_s
        assert "AF" in [note.text for note in edf.annotations]
        expected = result.waveform()[int(start_s * 256) : int(end_s * 256)]
        np.testing.assert_allclose(edf.signals[0].data, expected, atol=1e-3)


def test_a_patients_name_and_birth_date_reach_no_output(ecg_af, tmp_path):
    signal = edfio.EdfSignal(ecg().astype(float), 256, label="ECG", physical_dimension="mV")
    patient = edfio.Patient(name="Secret_Name", birthdate=datetime(1951, 8, 2).date())
    edfio.Edf([signal], patient=patient).write(tmp_path / "a.edf")
    subnyq.run(ecg_af, tmp_path / "a.edf", tmp_path / "out", edf=True)
    written = contents(tmp_path / "out")
    assert len(written) >= 8
    assert not [name for name, data in written.items() if b"Secret" in data or b"AUG-1951" in data]


@pytest.mark.parametrize(("gain", "unit"), [(1000, "uV"), (0.001, "V")])
def test_a_wrong_unit_is_refused_with_its_likely_cause(ecg_af, tmp_path, gain, unit):
    path = write_wfdb(recording(ecg(60) * gain), tmp_path / "a")
    assert f"pass --unit {unit}" in subnyq.run(ecg_af, path, tmp_path / "out")[0].error
    assert subnyq.run(ecg_af, path, tmp_path / "out", unit=unit)[0].summary["verdict"] == "non-AF"
