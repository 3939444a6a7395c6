"""Batches: naming, resuming, workers, and never touching what isn't ours."""

import csv
import errno
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import edfio
import numpy as np
import pytest
from support import die_on_three, ecg, recording

import subnyq
from subnyq import SubnyqError
from subnyq.io import write_wfdb
from subnyq.runtime.workers import share_out


@pytest.fixture
def ward(tmp_path):
    folder = tmp_path / "ward"
    for name, (start_s, end_s) in {"calm": (0, 60), "af": (110, 170), "half": (70, 130)}.items():
        write_wfdb(recording(ecg()[start_s * 256 : end_s * 256]), folder / name)
    return folder


@pytest.fixture
def many(ward, tmp_path):
    for copy in range(40):
        shutil.copytree(ward, tmp_path / "many" / f"day{copy:02}")
    return tmp_path / "many"


def contents(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def redone(items):
    return [item.folder.name for item in items if not item.reused]


def test_the_index_ranks_by_flagged_time_and_lists_failures(ecg_af, ward, tmp_path):
    (ward / "broken.hea").write_text("broken 1 360 1000\nbroken.dat 16\n")
    (ward / "manifest.csv").write_text("path,subject\naf.hea,1\n")
    subnyq.run(ecg_af, ward, tmp_path / "out")
    with (tmp_path / "out" / "index.csv").open() as file:
        rows = list(csv.DictReader(file))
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
    (ward / "wide.txt").write_text("time (s)\tecg (mV)\n0\t1\n", encoding="utf-16")
    (ward / "off.csv").write_text("time (s),ecg (mV)\n" + "error,sensor off\n" * 5)
    failed = [item.path.name for item in subnyq.run(ecg_af, ward, tmp_path / "out") if item.error]
    assert failed == ["off.csv", "wide.txt"]


def test_a_full_disk_leaves_the_earlier_result_whole(ecg_af, ward, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    subnyq.run(ecg_af, ward / "af.hea", tmp_path / "out")
    before = contents(tmp_path / "out")
    monkeypatch.setattr("subnyq.runtime.result.write_table", full)
    (item,) = subnyq.run(ecg_af, ward / "af.hea", tmp_path / "out", level=16)
    assert "No space left" in item.error
    assert contents(tmp_path / "out") == before


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def start(stack, *line):
    process = subprocess.Popen(
        [sys.executable, "-m", *map(str, line)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    stack.callback(process.wait)
    stack.callback(process.kill)
    return process


def test_after_a_kill_two_workers_finish_with_the_outputs_of_one(ecg_af, many, tmp_path):
    with ExitStack() as stack:
        start(stack, "subnyq", "run", "ecg-af", many, "-o", tmp_path / "two")
        wait_for(lambda: len(list(tmp_path.glob("two/*/windows.csv"))) >= 5)
    items = subnyq.run(ecg_af, many, tmp_path / "two", jobs=2)
    assert 0 < len(redone(items)) <= len(items) - 5
    subnyq.run(ecg_af, many, tmp_path / "one")
    assert contents(tmp_path / "two") == contents(tmp_path / "one")


def test_only_the_task_that_kills_its_worker_is_given_up():
    done = share_out(die_on_three, range(6), 2, lambda number: -number, jobs=2, scheduler=None)
    assert sorted(done) == [-3, 0, 1, 2, 4, 5]


def test_a_dask_cluster_survives_losing_a_worker(ecg_af, many, tmp_path):
    distributed = pytest.importorskip("distributed", reason="needs the cluster extra")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    with ExitStack() as stack:
        start(stack, "dask", "scheduler", "--port", port, *local)
        options = "--nthreads", 1, "--no-nanny", "--local-directory", tmp_path / "dask", *local
        workers = [start(stack, "dask", "worker", address, *options) for _ in range(2)]
        with distributed.Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        items = subnyq.run(
            ecg_af, many, tmp_path / "far", scheduler=address, on_item=lambda _: workers[0].kill()
        )
    assert not any(item.error for item in items)
    subnyq.run(ecg_af, many, tmp_path / "near")
    assert contents(tmp_path / "far") == contents(tmp_path / "near")


def test_each_stretch_becomes_an_edf_file_at_its_clock_time(ecg_af, tmp_path):
    samples = ecg().copy()
    samples[150 * 256 : 155 * 256] = np.nan
    began = datetime(2020, 3, 4, 23, 59)
    source = subnyq.Recording.from_array(samples, rate_hz=256, unit="mV", start=began)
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
