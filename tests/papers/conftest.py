"""Runs a paper's quick mode as a user does. The tests must pass at any SUBNYQ_PAPERS_SEED."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def quick_run(real_data, tmp_path_factory):
    """A function of a paper's name, which returns its tables and the names of its files."""
    pytest.importorskip("torch", reason="the papers' networks need the train extra")

    def run(paper):
        folder = tmp_path_factory.mktemp(paper)
        command = [sys.executable, "-m", f"papers.{paper}", "--quick", "-o", folder]
        command += ["--seed", os.environ.get("SUBNYQ_PAPERS_SEED", "0")]
        one_thread = os.environ | {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"}
        done = subprocess.run(command, cwd=ROOT, env=one_thread, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        tables = json.loads((folder / "tables.json").read_text())
        return tables, {path.name for path in folder.iterdir()}

    return run
