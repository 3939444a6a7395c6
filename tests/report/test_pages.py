"""The pages, in headless Chromium."""

import re
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest
from support import GAITS, ecg, eventful, motion, motion_recording, recording, rows_of

import subnyq
from subnyq.formatting import length_of
from subnyq.io.modalities import ECG
from subnyq.pipeline.tables import Stretch, condense
from subnyq.report.recording import draw_report, write_report
from subnyq.report.strips import Paper, draw_strip
from subnyq.results.model import Model
from subnyq.service.review.desk import publish

START = datetime(2026, 3, 1, 23, 59)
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


def pages(page, paper):
    return len(re.findall(rb"/Type /Page\b", page.pdf(format=paper)))


def test_page_one_sums_up_and_links_to_the_onset_at_25_mm_a_second(ecg_af, visit, tmp_path):
    source = subnyq.Recording.from_array(ecg(), rate_hz=256, unit="mV", start=START)
    page = visit(report(ecg_af, source, tmp_path))
    text, (episode,) = page.inner_text(".first"), rows_of(tmp_path / "episodes.csv", label="AF")
    start_s, end_s = float(episode["start_s"]), float(episode["end_s"])
    assert page.inner_text("h1") == "Verdict: AF"
    assert f"AF burden\n{(end_s - start_s) / 300:.1%}" in text
    assert episode["start_time"] == (START + timedelta(0, start_s)).isoformat(
        timespec="milliseconds"
    )
    for expected in (
        "No pause or ventricular run",
        "Patient ID",
        "Signature",
        f"02 Mar {episode['start_time'][11:19]}",
    ):
        assert expected in text
    assert "battery" not in text
    assert page.inner_text("body").count("no medical device") == 1
    page.click("table a")
    onset = page.locator("#strip-1 ~ figure").first
    assert onset.inner_text().startswith("onset")
    assert any(each.startswith("end") for each in page.locator("figure").all_inner_texts())
    assert 0 <= onset.bounding_box()["y"] < 700
    # The onset lies in the middle, with what led up to it.
    assert onset.locator(".span").get_attribute("x") == "975"
    page.set_viewport_size({"width": 900, "height": 700})
    width = onset.locator("svg svg path").last.evaluate(
        "path => path.getBoundingClientRect().width"
    )
    assert width / PIXELS_PER_MM == pytest.approx(7 * 25, abs=0.5)


def test_a_study_without_findings_shows_its_baseline(ecg_af, visit, tmp_path):
    page = visit(report(ecg_af, recording(ecg(30)), tmp_path))
    assert page.inner_text(".first h3").startswith("Baseline")
    assert page.locator(".first .beat").count() >= 6


def test_a_study_without_signal_rules_nothing_out(ecg_af, visit, tmp_path):
    text = visit(report(ecg_af, recording(np.zeros(30 * 256)), tmp_path)).inner_text(".first")
    assert ("rule anything out" in text, "none" in text, "No pause" in text) == (True, False, False)


def test_a_reviewers_flutter_is_a_finding(ecg_af, visit, tmp_path):
    (tmp_path / "corrections.csv").write_text("start_s,end_s,label\n110,170,flutter\n")
    report(ecg_af, recording(ecg()), tmp_path)
    publish(tmp_path, "night", with_report=True)
    page = visit(tmp_path / "report.html")
    assert page.locator("h1").first.inner_text() == "flutter for 1 min"
    assert page.locator("h3").get_by_text("flutter").count() == 2
    assert "nan" not in page.inner_text("body")


def test_a_millivolt_is_ten_millimetres_and_a_gap_lifts_the_pen():
    samples = np.array([0, 1, np.nan, 1, 0], np.float32)
    strip = draw_strip([samples], Paper(ECG, "mV", 250, 7), 0)
    assert (strip.paths, strip.missing) == (["M100 150l1 -100M103 50l1 100"], [(102, 1)])


def repeated(result, times):
    """Return a result that holds this one so many times over, with a button press in each."""
    length_s, summary = result.summary["duration_s"], result.summary

    def tiled(table):
        shifts = np.repeat(np.arange(times) * length_s, len(table))
        table = table[np.tile(np.arange(len(table)), times)]
        for name in {"start_s", "end_s", "time_s"} & {*vars(table)}:
            vars(table)[name] += shifts
        return table

    tables = {name: tiled(table) for name, table in result.events.items()}
    seconds = {label: times * own for label, own in summary["seconds_by_label"].items()}
    shifts = np.arange(times) * round(length_s * 256)
    return replace(
        result,
        windows=tiled(condense([result.windows])),
        episodes=tiled(result.episodes),
        events=tables,
        summary=summary | {"duration_s": times * length_s, "seconds_by_label": seconds},
        stored=[Stretch(start + shift, own) for shift in shifts for start, own in result.stored],
    )


@pytest.mark.parametrize(("days", "most_pages", "gain"), [(1, 12, 1), (1, 12, 5), (14, 20, 2)])
def test_a_study_full_of_findings_prints_on_few_pages(
    ecg_af, visit, tmp_path, days, most_pages, gain
):
    node, samples = (
        ecg_af.node(start=START, level=64),
        np.concatenate([eventful()[0], ecg()]) * gain,
    )
    with (tmp_path / "study.snq").open("wb") as file:
        for part in np.split(samples, 2):
            file.writelines(node.push(part[:5000]))
            node.mark()
            file.writelines(node.push(part[5000:]))
        file.writelines(node.finish())
    (path := tmp_path / "report.html").write_text(
        draw_report(repeated(ecg_af.run(tmp_path / "study.snq"), 144 * days))
    )
    page = visit(path)
    assert max(pages(page, paper) for paper in ("A4", "Letter")) <= most_pages
    assert page.locator(".day").count() == days + 1
    assert path.stat().st_size < 2e6
    titles = " ".join(page.locator("h3").all_inner_texts())
    for kind in (
        "Ventricular run",
        "Pause",
        "AF",
        "Bradycardia",
        "Tachycardia",
        "Baseline",
        "Button press",
    ):
        assert kind in titles
    page.evaluate("document.querySelectorAll('.first ~ *').forEach(each => each.remove())")
    assert pages(page, "Letter") == 1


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


def test_an_activity_report_has_the_time_of_each_activity(imu_activity, visit, tmp_path):
    source = motion_recording(np.concatenate([motion(gait) for gait in GAITS]))
    page = visit(report(imu_activity, source, tmp_path))
    seconds = {
        label: own
        for label, own in imu_activity.run(source).summary["seconds_by_label"].items()
        if own
    }
    assert page.locator("#labels tr").count() == 1 + len(seconds)
    for label, own in seconds.items():
        assert f"{label}\t{length_of(own)}" in page.inner_text("#labels")
        assert f"{label} {length_of(own)}" in page.inner_text(".day")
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
