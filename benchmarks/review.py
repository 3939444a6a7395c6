"""The report's length and the review's speed, on MIT-BIH's records joined at random into days."""

import re
import shutil
import tempfile
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import subnyq
from benchmarks.timing import print_row
from subnyq.evaluation import load_cases
from subnyq.io import write_wfdb
from tests.wards import Served

RATE_HZ, DAYS, STEPS = 256, (1, 14), 40

TIMED = """async (key) => {
  const began = performance.now(), text = () => document.getElementById("finding").textContent, before = text();
  dispatchEvent(new KeyboardEvent("keydown", { key }));
  while (text() === before || document.querySelector("main canvas[aria-busy=true]")) await new Promise(requestAnimationFrame);
  return (performance.now() - began) / 1000;
}"""  # noqa: E501


def make_studies(folder):
    model, random = subnyq.load("ecg-af"), np.random.default_rng(0)
    cases = load_cases("mitdb", "train") + load_cases("mitdb", "test")
    records = [case.samples(model.recipe) for case in cases]
    for days in DAYS:
        joined = np.concatenate([records[at] for at in random.integers(len(cases), size=48 * days)])
        source = subnyq.Recording.from_array(
            joined[: days * 86_400 * RATE_HZ],
            rate_hz=RATE_HZ,
            unit="mV",
            start=datetime(2026, 3, 1, 9, 30),
        )
        with tempfile.TemporaryDirectory() as scratch:
            subnyq.run(model, write_wfdb(source, Path(scratch) / f"days-{days}"), folder)


def measure(browser, folder, days):
    """The server has opened another study, and has not seen this one."""
    with closing(Served(folder, model=None)) as served, browser.new_page() as page:
        page.goto((folder / f"days-{days}" / "report.html").as_uri())
        pages = [
            len(re.findall(rb"/Type /Page\b", page.pdf(format=each))) for each in ("A4", "Letter")
        ]
        page.goto(f"{served.page}/?token={served.token}")
        began = time.perf_counter()
        page.goto(f"{served.page}/review?study=days-{days}")
        for name in ("trace", "around", "overview"):
            page.wait_for_selector(f"#{name}[aria-busy=false]")
        opening_s = time.perf_counter() - began
        moves, decisions = ([page.evaluate(TIMED, key) for _ in range(STEPS)] for key in "jr")
        spreads = (
            f"{np.median(each):.2f} s, at most {max(each):.2f} s" for each in (moves, decisions)
        )
        print_row(
            days, page.inner_text("#progress").split()[2], *pages, f"{opening_s:.1f} s", *spreads
        )
        served.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        make_studies(folder := Path(scratch) / "studies")
        subnyq.demo(folder / "a-demo")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        print_row(
            "Days",
            "Findings",
            "A4 pages",
            "Letter",
            "Opening",
            "Next finding",
            "Reject, and next",
            header=True,
        )
        for days in DAYS:
            measure(browser, folder, days)
