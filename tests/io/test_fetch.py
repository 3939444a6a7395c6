import hashlib
import io
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest
from typer.testing import CliRunner

from subnyq.cli.data import app
from subnyq.errors import SubnyqError
from subnyq.io import Span, open_data, simulate_ecg, write_wfdb
from subnyq.io.datasets.fetch import fetch, folder_digest
from subnyq.io.datasets.named import NAMED_SETS


class Publisher(BaseHTTPRequestHandler):
    """Serves `server.files`, and breaks off a file as often as `server.breaks` says."""

    def do_GET(self):
        path = unquote(self.path)
        self.server.asked.append(path.rpartition("/")[2])
        content = self.server.files[path]
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        name = self.server.asked[-1]
        broken = self.server.asked.count(name) <= self.server.breaks.get(name, 0)
        self.wfile.write(content[: len(content) // 2] if broken else content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("SUBNYQ_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
    with HTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.files, server.breaks, server.asked = {}, {}, []
        server.mirror = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def publish(server, name, files):
    """Serve an archive, or a folder with its checksums, at the publisher's path."""
    path = unquote(urlsplit(NAMED_SETS[name].download).path)
    if isinstance(files, bytes):
        server.files[path] = files
        return
    sums = "".join(f"{hashlib.sha256(each).hexdigest()} {file}\n" for file, each in files.items())
    for file, content in {**files, "SHA256SUMS.txt": sums.encode()}.items():
        server.files[path + file] = content


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def noise(server, tmp_path):
    for name in ("bw", "em", "ma"):
        write_wfdb(simulate_ecg(2), tmp_path / "site" / name)
    publish(
        server, "nstdb", {each.name: each.read_bytes() for each in (tmp_path / "site").iterdir()}
    )
    return tmp_path / "data" / "nstdb"


def test_the_command_shows_the_licence_and_retries_a_broken_download(server, noise):
    server.breaks["em.dat"] = 2
    assert "nstdb: not fetched" in CliRunner().invoke(app, ["list"]).output
    assert "ODC-By" in CliRunner().invoke(app, ["fetch", "nstdb", "--mirror", server.mirror]).output
    assert "nstdb: present" in CliRunner().invoke(app, ["list"]).output
    assert [each.name for each in noise.parent.iterdir()] == ["nstdb"]
    assert "bw.atr" not in server.asked


def test_an_interrupted_download_is_no_data_set_and_carries_on(server, noise):
    server.breaks["em.dat"] = 4
    with pytest.raises(SubnyqError, match=r"em\.dat: could not be downloaded"):
        fetch("nstdb", mirror=server.mirror)
    assert not noise.exists()
    shares = []
    assert (
        fetch("nstdb", mirror=server.mirror, progress=lambda _, done: shares.append(done)) == noise
    )
    assert shares[-1] == 1
    assert {server.asked.count(each.name) for each in noise.iterdir()} == {1, 5}


def test_a_file_with_the_wrong_checksum_is_refused(server, noise):
    server.files["/files/nstdb/1.0.0/ma.dat"] += b"\0"
    with pytest.raises(SubnyqError, match="wrong checksum"):
        fetch("nstdb", mirror=server.mirror)
    assert not noise.exists()


def test_files_that_are_in_the_way_are_left_alone(server, noise):
    noise.mkdir(parents=True)
    (noise / "mine.txt").touch()
    with pytest.raises(SubnyqError, match="Move it away"):
        fetch("nstdb", mirror=server.mirror)


def test_cinc2017_is_unpacked_beside_its_newest_labels(server):
    records = {"training2017/A00005.hea": "", "training2017/REFERENCE-v3.csv": "A00005,N\n"}
    publish(
        server, "cinc2017", {"REFERENCE-v3.csv": b"A00005,A\n", "training2017.zip": zipped(records)}
    )
    fetch("cinc2017", mirror=server.mirror)
    assert [entry.label for entry in open_data("cinc2017").entries] == ["AF"]


HAPT = {
    "RawData/labels.txt": "3 2 5 1 4\n3 2 7 5 6\n3 2 4 7 9\n",
    "RawData/acc_exp03_user02.txt": "1 0 0\n" * 10,
    "RawData/gyro_exp03_user02.txt": "0 0 0.5\n" * 10,
}


def test_an_archive_must_match_the_checksum_of_its_files(server, tmp_path, monkeypatch):
    publish(server, "hapt", zipped({**HAPT, "../README.txt": ""}))
    with pytest.raises(SubnyqError, match="don't match their checksum"):
        fetch("hapt", mirror=server.mirror)
    zipfile.ZipFile(io.BytesIO(zipped(HAPT))).extractall(tmp_path / "copy")
    digest = folder_digest(tmp_path / "copy", NAMED_SETS["hapt"].files)
    monkeypatch.setitem(NAMED_SETS, "hapt", replace(NAMED_SETS["hapt"], digest=digest))
    fetch("hapt", mirror=server.mirror)
    (entry,) = open_data("hapt").entries
    assert entry.split == "test"
    assert entry.read().annotations() == (Span(0, 0.08, "standing"), Span(0.12, 0.18, "sitting"))


def test_uci_har_is_an_archive_in_an_archive(server, monkeypatch):
    files = {}
    for side in ("train", "test"):
        files[f"{side}/subject_{side}.txt"] = "1\n1\n" if side == "train" else "2\n2\n"
        files[f"{side}/y_{side}.txt"] = "6\n1\n"
        for number, stem in enumerate(["total_acc", "body_acc", "body_gyro"]):
            for axis in "xyz":
                rows = (f"  {number}.0e+000" * 128 + "\r\n") * 2
                files[f"{side}/Inertial Signals/{stem}_{axis}_{side}.txt"] = rows
    inner = zipped({f"UCI HAR Dataset/{name}": text for name, text in files.items()})
    publish(server, "uci_har", zipped({"UCI HAR Dataset.zip": inner}))
    monkeypatch.setitem(NAMED_SETS, "uci_har", replace(NAMED_SETS["uci_har"], digest=None))
    fetch("uci_har", mirror=server.mirror)
    recording = open_data("uci_har").entries[1].read()
    assert recording.annotations() == (Span(0, 2.56, "lying"), Span(2.56, 5.12, "walking"))
    np.testing.assert_array_equal(recording.samples([0, 3, 6], 50), [[0, 1, 2]] * 256)


def test_motionsense_adds_gravity_to_the_users_acceleration(server):
    trials = "dws_1 dws_2 dws_11 jog_9 jog_16 sit_5 sit_13 std_6 std_14 ups_3 ups_4 ups_12"
    trials += " wlk_7 wlk_8 wlk_15"
    sensors = ("gravity", "rotationRate", "userAcceleration")
    text = (
        "".join(f",{each}.{axis}" for each in sensors for axis in "xyz") + "\n0,0,1,0,4,5,6,1,1,1\n"
    )
    files = {
        f"A_DeviceMotion_data/{trial}/sub_{number}.csv": text
        for trial in trials.split()
        for number in range(1, 25)
    }
    publish(server, "motionsense", zipped(files)[:-30])
    with pytest.raises(SubnyqError, match="not the data set that was published"):
        fetch("motionsense", mirror=server.mirror)
    publish(server, "motionsense", zipped(files))
    fetch("motionsense", mirror=server.mirror)
    recording = open_data("motionsense").entries[0].read()
    assert recording.samples(range(6), 50).tolist() == [[1, 2, 1, 4, 5, 6]]


@pytest.mark.parametrize("name", ["hapt", "uci_har"])
def test_the_stored_checksums_are_those_of_the_real_files(real_data, name):
    assert folder_digest(real_data / name, NAMED_SETS[name].files) == NAMED_SETS[name].digest
