"""`subnyq review` as a process, in Chromium."""

import json
from contextlib import closing

import numpy as np
import pytest
from support import GAITS, command, ecg, eventful, motion, motion_recording, recording, rows_of
from wards import Served, until

import subnyq
from subnyq.io import write_wfdb
from subnyq.results.corrections import Correction
from subnyq.service.review import views
from subnyq.service.review.desk import Desk

HOSTILE = '<img src=x onerror="alert(1)"> 5%'


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    """Four studies with two AF episodes each, and one with events."""
    home = tmp_path_factory.mktemp("review")
    for name in ("night", "shared", "drawn", "holed"):
        write_wfdb(recording(np.concatenate([ecg(), ecg(seed=2)])), home / name)
    np.save(home / f"{HOSTILE}.npy", eventful()[0])
    subnyq.run("ecg-af", list(home.glob("*.hea")), home / "out")
    subnyq.run("ecg-af", home / f"{HOSTILE}.npy", home / "out", rate=256, unit="mV")
    with closing(Served(home / "out", model=None)) as served:
        yield served


class Tab:
    def __init__(self, context, served, name):
        self.page, self.folder = context.new_page(), served.folder / name
        self.page.on("pageerror", lambda error: pytest.fail(str(error)))
        self.page.on(
            "request",
            lambda request: request.url.startswith(served.page) or pytest.fail(request.url),
        )
        self.page.goto(f"{served.page}/?token={served.token}")
        self.page.get_by_text(name).click()
        self.page.wait_for_selector("#list li")

    def press(self, keys, then):
        """Wait until the list's outcomes, or else some text, are these."""
        for key in keys:
            self.page.keyboard.press(key)
        if isinstance(then, str):
            self.page.get_by_text(then).first.wait_for()
        else:
            outcomes = "[...document.querySelectorAll('#list b')].map(each => each.textContent)"
            until(lambda: self.page.evaluate(outcomes) == then)

    @property
    def burden(self):
        return float(self.page.inner_text("#reviewed").split("burden ")[1].rstrip("%"))

    @property
    def episodes(self):
        """The starts and ends of the model's AF, the doubtful first."""
        rows = sorted(
            rows_of(self.folder / "episodes.csv", label="AF"),
            key=lambda row: float(row["confidence"]),
        )
        return [(float(row["start_s"]), float(row["end_s"])) for row in rows]

    def reviewed(self):
        return json.loads((self.folder / "summary.json").read_text()).get("reviewed", {})


@pytest.fixture
def tab(browser, batch):
    with browser.new_context(viewport={"width": 1300, "height": 900}) as context:
        context.set_default_timeout(180_000)
        yield lambda name: Tab(context, batch, name)


def test_decisions_hold_through_undo_a_reload_and_another_run(tab, batch, ecg_af):
    night = tab("night")
    first_s, second_s = (end_s - start_s for start_s, end_s in night.episodes)
    assert night.burden == round((first_s + second_s) / 6, 1)
    night.press("r", ["rejected", ""])
    assert night.burden == round(second_s / 6, 1)
    assert len(rows_of(night.folder / "corrections.csv", label="non-AF")) == 1
    night.press("4", ["rejected", "now flutter"])
    assert night.burden == 0
    night.page.reload()
    night.press("", ["rejected", "now flutter"])
    night.press("u", ["rejected", ""])
    night.press("a", ["rejected", "accepted"])
    until(
        lambda: (
            night.reviewed().get("corrections") == 2 and night.reviewed()["seconds_by_label"]["AF"]
        )
    )
    until(lambda: "with 2 corrections" in (night.folder / "report.html").read_text())
    saved = (night.folder / "corrections.csv").read_bytes()
    (item,) = subnyq.run(
        ecg_af.changed({"events.pause_s": 4}), batch.folder.parent / "night.hea", batch.folder
    )
    assert item.summary["reviewed"]["seconds_by_label"]["AF"] == second_s
    assert (night.folder / "corrections.csv").read_bytes() == saved
    assert not list(night.folder.glob("*edited*"))
    night.page.reload()
    night.press("", ["rejected", "accepted"])
    assert night.burden == round(second_s / 6, 1)
    night.press("uu", ["", ""])
    until(lambda: not night.reviewed())


def test_two_tabs_keep_each_others_decisions(tab):
    one, two = tab("shared"), tab("shared")
    two.page.evaluate("onfocus = null")
    one.press("r", ["rejected", ""])
    two.press("a", "just been decided elsewhere")
    two.press("ja", ["rejected", "accepted"])
    one.press("u", ["", "accepted"])
    assert [row["label"] for row in rows_of(one.folder / "corrections.csv")] == ["AF"]


def test_an_edge_moves_and_the_calipers_add_a_finding(tab):
    drawn = tab("drawn")
    start_s, end_s = drawn.episodes[0]
    drawn.press(["s", "ArrowRight", "["], ["moved", ""])
    moved_s = float(rows_of(drawn.folder / "corrections.csv", label="AF")[0]["start_s"])
    assert moved_s == pytest.approx(start_s + 1.75, abs=0.1)
    drawn.press(["e", "ArrowRight", "c", "ArrowRight", "c"], "Calipers: 17")
    drawn.press("n6", ["moved", "", "added"])
    (pause,) = rows_of(drawn.folder / "corrections.csv", kind="pause")
    assert float(pause["start_s"]) == pytest.approx(end_s + 1.75, abs=0.1)
    assert drawn.page.inner_text("#finding").startswith("Pause")
    assert "1 pause (1.7 s)" in drawn.page.inner_text("#reviewed")


def test_accepting_keeps_what_was_decided_within(tab, batch):
    text = "start_s,end_s,label,note\n130,140,non-AF,sinus\n"
    (batch.folder / "holed" / "corrections.csv").write_text(text)
    holed = tab("holed")
    burden = holed.burden
    holed.press("aa", ["accepted", "accepted", "added"])
    assert holed.burden == burden
    assert (holed.folder / "corrections.csv").read_text().startswith(text)


def test_events_are_judged_on_a_phone_and_a_name_stays_text(tab):
    phone = tab(HOSTILE)
    phone.page.set_viewport_size({"width": 375, "height": 700})
    assert (phone.page.inner_text("h1"), phone.page.locator("img").count()) == (HOSTILE, 0)
    phone.page.select_option("#only", "Ventricular run")
    phone.press("", [""])
    for button, outcome in (
        ("tachycardia", "now tachycardia"),
        ("Reject", "rejected"),
        ("Accept", "accepted"),
    ):
        phone.page.get_by_role("button", name=button).click()
        phone.press("", [outcome])
        assert ("ventricular" in phone.page.inner_text("#reviewed")) == (outcome == "accepted")
    assert phone.page.evaluate("document.documentElement.scrollWidth") <= 375


def test_it_has_the_ward_pages_rules_of_access(batch):
    for path in ("/studies", "/review", "/findings?study=night", "/reviewed?study=night"):
        assert batch.get(path)[0] == 200
        assert batch.get(path, Authorization="Bearer wrong")[0] == 401
        assert batch.get(path, Host="elsewhere.example")[0] == 403
    assert batch.get("/decide", "POST", Origin="http://127.0.0.1:1")[0] == 403
    assert batch.get("/decide", "POST")[0] == 400
    for study in ("..", "../out/night", "%252E%252E", str(batch.folder / "night")):
        assert batch.get(f"/findings?study={study}")[0] == 404


def test_a_folder_without_results_is_refused(tmp_path):
    done = command("review", tmp_path)
    assert (done.returncode, "holds no results" in done.stderr) == (2, True)


def test_a_decision_never_goes_to_the_folders_next_recording(ecg_af, tmp_path):
    ecg_af.run(recording(ecg(30)), folder=tmp_path)
    with closing(Desk(tmp_path)) as desk:
        mark = desk.open(".").mark
        ecg_af.run(recording(ecg(30, seed=2)), folder=tmp_path)
        with pytest.raises(LookupError, match="Another recording"):
            desk.decide(".", mark, [], [], [Correction(0, 10, "AF")])
    assert not (tmp_path / "corrections.csv").exists()


def test_a_trace_tells_coarse_from_missing(ecg_af, tmp_path):
    result = ecg_af.run(recording(ecg()), folder=tmp_path, level=32)
    with closing(Desk(tmp_path)) as desk:
        shown = views.trace(desk.open("."), 60, 160)
    assert {(each["reconstructed"], each["coarse"]) for each in shown["windows"]} == {
        (False, False),
        (True, True),
    }
    samples = np.array(shown["samples"], float)
    assert np.isnan(samples[0])
    assert np.nanmax(samples) == pytest.approx(
        np.nanmax(result.waveform()[60 * 256 : 160 * 256]), abs=1e-3
    )


def test_every_bout_of_an_activity_is_a_finding(imu_activity, tmp_path):
    source = motion_recording(np.concatenate([motion(gait) for gait in GAITS]))
    episodes = imu_activity.run(source, folder=tmp_path).episodes
    with closing(Desk(tmp_path)) as desk:
        findings = views.describe(desk.open("."))["findings"]
    assert len(findings) == (episodes.label != "unreadable").sum()
    assert findings[0]["confidence"] == pytest.approx(episodes.confidence.min(), abs=1e-3)
