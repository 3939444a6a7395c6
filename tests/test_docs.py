"""The guides' examples run, in order, and the docs' links lead somewhere."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from support import MOTION, command, write_manifest, write_walkers

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def write_pumps(folder):
    rows, time = [], np.arange(20 * 1024) / 1024
    for pump in range(6):
        random = np.random.default_rng(pump)
        for label, knocks in (("smooth", 0), ("rattle", 2)):
            hum = np.sin(2 * np.pi * random.uniform(20, 30) * time) + random.normal(
                0, 0.1, len(time)
            )
            signal = hum + knocks * np.sin(2 * np.pi * 90 * time) * (time * 7 % 1 < 0.2)
            name, header = f"{label}{pump}.csv", "time (s),vibration (g)"
            np.savetxt(folder / name, np.c_[time, signal], "%.7f", ",", header=header, comments="")
            split = "train" if pump < 5 else "test"
            rows.append({"path": name, "subject": pump, "label": label, "split": split})
    write_manifest(folder / "manifest.csv", rows)


@pytest.mark.parametrize("guide", ["monitoring", "training", "sparse", "hardware"])
def test_the_examples_of_a_guide_run(guide, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if guide == "hardware":
        pytest.importorskip("amaranth", reason="needs the hardware extra")
    if guide == "training":
        pytest.importorskip("torch", reason="training networks needs the train extra")
        header = ",".join(f"{name} ({'g' if 'acc' in name else 'rad/s'})" for name in MOTION)
        for name in ("walkers", "pumps"):
            (tmp_path / name).mkdir()
        write_walkers(tmp_path / "walkers", header, range(6))
        write_pumps(tmp_path / "pumps")
    text = (ROOT / "docs" / f"{guide}.md").read_text(encoding="utf-8")
    examples = re.findall(r"^```(python|sh|toml)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert examples
    names = {}
    for language, example in examples:
        if language == "python":
            exec(example, names)
        elif language == "toml":
            Path(example.split()[1]).write_text(example)
        else:
            for line in example.splitlines():
                done = command(*shlex.split(line)[1:])
                assert (done.returncode, done.stderr) == (0, ""), line


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
