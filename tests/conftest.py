"""Settings and data shared by all tests."""

import ctypes
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest
from c_nodes import CNode
from hypothesis import settings
from support import QUICK_TSCAR, write_patients

import subnyq
from subnyq.export import toolchain
from subnyq.export.c import Library

SANITIZED = ("-Werror", "-g", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

settings.register_profile("quick", max_examples=40, derandomize=True, database=None, deadline=None)
settings.register_profile("thorough", max_examples=2000, database=None, deadline=None)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def _folder(variable: str, content: str) -> Path:
    value = os.environ.get(variable)
    if not value or not Path(value).is_dir():
        pytest.skip(f"set {variable} to a folder of {content}")
    return Path(value)


@pytest.fixture(scope="session")
def real_data() -> Path:
    """The folder of named data sets."""
    return _folder("SUBNYQ_DATA", "the named data sets")


@pytest.fixture(scope="session")
def format_samples() -> Path:
    """Files as devices and other tools write them; wfdb-python's sample records are in `wfdb/`."""
    return _folder("SUBNYQ_FORMATS", "sample files")


def pytest_collection_modifyitems(items):
    """Training takes longest, so it starts first, and no worker is left with it at the end."""
    items.sort(key=lambda item: not item.nodeid.startswith("tests/training/"))


def _forbid_skip(report):
    if os.environ.get("SUBNYQ_NO_SKIPS") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"SUBNYQ_NO_SKIPS is set. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))


@pytest.fixture(scope="session")
def patients(tmp_path_factory):
    """A manifest of simulated patients: six to train on and two to test."""
    return write_patients(tmp_path_factory.mktemp("patients"))


@pytest.fixture(scope="session")
def tscar(patients):
    return subnyq.train("tscar", patients, settings=QUICK_TSCAR)


@pytest.fixture(scope="session")
def ecg_af():
    return subnyq.load("ecg-af")


@pytest.fixture(scope="session")
def tscar_af():
    return subnyq.load("tscar-af")


@pytest.fixture(scope="session")
def former():
    """The ecg-af of 0.1.0, with nested sums."""
    return subnyq.load(Path(subnyq.__file__).parent / "models" / "format-1" / "ecg-af.model")


@pytest.fixture(scope="session")
def imu_activity():
    return subnyq.load("imu-activity")


@pytest.fixture(scope="session")
def imu_wrist():
    return subnyq.load("imu-wrist")


@pytest.fixture(scope="session")
def compile_c():
    """Compile in a folder, strictly and with the sanitizers, and return the program."""
    compiler = toolchain.host_compiler()
    if not compiler:
        pytest.skip("install a C compiler")

    def build(folder, *arguments):
        flags = *toolchain.STRICT, *SANITIZED
        subprocess.run([*compiler, *flags, *arguments, "-o", "program"], cwd=folder, check=True)
        return folder / "program"

    return build


@pytest.fixture(scope="session")
def c_node(tmp_path_factory):
    if not toolchain.host_compiler():
        pytest.skip("install a C compiler")

    @cache
    def build(model):
        folder, library = tmp_path_factory.mktemp("node"), Library(model, "node")
        library.write(folder)
        flags = "-shared", "-fPIC", *library.parts["node"], "-o", "node.so"
        subprocess.run([*toolchain.host_compiler(), *flags], cwd=folder, check=True)
        return ctypes.CDLL(folder / "node.so")

    return lambda model, **setup: CNode(build(model), **setup)


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser
        browser.close()
