"""The command in a container, and at the end of a pipe."""

import os
import shutil
from pathlib import Path

from support import command, motion, motion_recording

import subnyq
from subnyq.cli.printing import show_table
from subnyq.io import write_wfdb


def test_a_read_only_install_runs_without_a_home(tmp_path):
    # Permissions don't bind root, but nobody can make a folder where a file is.
    package, home, temporary = tmp_path / "site" / "subnyq", tmp_path / "home", tmp_path / "tmp"
    source = Path(subnyq.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    home.touch()
    temporary.mkdir()
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("NUMBA", "ORT", "XDG"))
    } | {"PYTHONPATH": str(package.parent), "HOME": str(home), "TMPDIR": str(temporary)}
    record = write_wfdb(motion_recording(motion("sprint")), tmp_path / "walk")
    done = command("run", "imu-activity", record, "-o", tmp_path / "out", env=environment)
    assert (done.returncode, done.stderr) == (0, "")
    assert "wrote" in done.stdout
    assert not list(temporary.rglob("*.nb[ic]"))


def test_a_table_fits_80_columns_in_a_pipe(capsys, monkeypatch):
    monkeypatch.setattr("subnyq.cli.printing.out._width", 200)
    show_table([f"column {number}" for number in range(12)], [12 * [123456]])
    assert max(map(len, capsys.readouterr().out.splitlines())) <= 80
