"""The pages, in headless Chromium."""

import numpy as np
import pytest
from support import GAITS, ecg, motion, motion_recording, recording

import subnyq
from subnyq.io import Channel
from subnyq.report.recording import write_report
from subnyq.report.strips import draw_strip
from subnyq.results.model import Model

PIXELS_PER_MM = 96 / 25.4


@pytest.fixture
def visit(browser):
    """Open a file on a phone's screen, and check that it fits and fetches nothing."""
    page = browser.new_page(viewport={"width": 375, "height": 700})
    requests = []
    page.on("request", lambda request: requests.append(request.url))

    def visit(path):
        requests.clear()
        page.goto(path.as_uri())
        assert requests == [path.as_uri()]
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        return page

    yield visit
    page.close()


def report(model, source, folder, **options):
    model.run(source, folder=folder, writers=[write_report], **options)
    return folder / "report.html"


def test_clicking_an_episode_shows_its_onset_at_25_mm_a_second(ecg_af, visit, tmp_path):
    page = visit(report(ecg_af, recording(ecg()), tmp_path))
    text = page.inner_text("body")
    assert page.inner_text("h1") == "Verdict: AF"
    assert "No pause or ventricular run was found" in text
    assert text.count("no medical device") == 1
    page.click("table a")
    onset = page.locator("figure").first
    assert "onset" in onset.inner_text()
    assert 0 <= onset.bounding_box()["y"] < 700
    width = onset.locator("path").last.evaluate("path => path.getBoundingClientRect().width")
    assert width / PIXELS_PER_MM == pytest.approx(7 * 25, abs=0.5)
    assert page.pdf(format="A4").startswith(b"%PDF")


def test_a_millivolt_is_ten_millimetres_and_a_gap_lifts_the_pen(ecg_af):
    samples = np.array([0, 1, np.nan, 1, 0], np.float32)
    (path,) = draw_strip([samples], Channel("II", "mV", 250), ecg_af.recipe.signal, 0).paths
    assert path == "M100 150l1 -100M103 50l1 100"


def test_a_day_of_many_episodes_stays_under_five_megabytes(ecg_af, visit, tmp_path):
    day = recording(np.tile(ecg()[60 * 256 : 170 * 256] * 5, 786))
    path = report(ecg_af, day, tmp_path, level=32)
    assert path.stat().st_size < 5e6
    text = visit(path).inner_text("body")
    assert "shorter episodes are not listed" in text
    assert "coarse" in text


def test_labels_and_file_names_stay_text(ecg_af, visit, tmp_path):
    label, name = "=<img src=x>", '=<b>"&#?'
    recipe = ecg_af.recipe.changed({"labels.flagged": [label]})
    model = Model(recipe, [label, *ecg_af.classes[1:]], ecg_af.weights, ecg_af.card)
    np.save(tmp_path / f"{name}.npy", ecg())
    subnyq.run(
        model, [tmp_path / f"{name}.npy", tmp_path / "<i>"], tmp_path / "out", rate=256, unit="mV"
    )
    page = visit(tmp_path / "out" / "index.html")
    assert page.locator("img, i").count() == 0
    page.get_by_text(name).click()
    assert page.inner_text("h1") == f"Verdict: {label}"
    assert f",'{label}," in (tmp_path / "out" / name / "episodes.csv").read_text()
    assert f",'{label}," in (tmp_path / "out" / "index.csv").read_text()


def test_an_activity_report_lists_every_episode(imu_activity, visit, tmp_path):
    source = motion_recording(np.concatenate([motion(gait) for gait in GAITS]))
    page = visit(report(imu_activity, source, tmp_path))
    assert page.locator("table tr").count() == 1 + len(imu_activity.run(source).episodes)
    assert "medical" not in page.inner_text("body")


def test_the_scores_page_has_the_curve_the_matrix_subjects_and_waveforms(
    ecg_af, patients, visit, tmp_path
):
    scores = subnyq.evaluate(ecg_af, patients, sweep=True)
    subnyq.report_scores(tmp_path / "scores.html", ecg_af, patients, scores)
    page = visit(tmp_path / "scores.html")
    assert page.locator(".plot:not(#curve) .dot").count() == 6
    assert page.locator("#curve .dot").count() == 9
    assert page.locator("path.original").count() == 2
    assert all(text in page.inner_text("body") for text in ("True \\ called", "p6", "p7"))
