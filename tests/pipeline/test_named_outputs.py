"""A stage's own columns and event tables, and a recipe's own labels."""

import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same_windows, recording, write_manifest
from toy_plugin import KINDS, RECIPE, TEXTS, Spikes, installed

import subnyq
from subnyq import SubnyqError
from subnyq.cli.scores import show_scores
from subnyq.columns import Columns
from subnyq.io import Span, WaveformWriter
from subnyq.pipeline.recipe import parse_recipe
from subnyq.pipeline.tables import Update
from subnyq.results.writers import write_table

RATE_HZ, WINDOW, WINDOWS = 50, 32, 100
WINDOW_S = WINDOW / RATE_HZ
HIGH = slice(40, 70)
BEATS = np.arange(5, WINDOWS * WINDOW, 20)


def samples(seed=0):
    signal = np.random.default_rng(seed).normal(0.1, 0.01, (WINDOWS, WINDOW))
    signal[HIGH] += 0.4
    signal.ravel()[BEATS] = 2
    return signal.ravel().astype(np.float32)


def rough_samples():
    """With a gap in the flagged stretch, and a last window cut short."""
    signal = samples()[:-10]
    signal[50 * WINDOW : 53 * WINDOW] = np.nan
    return signal


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with installed(tmp_path_factory.mktemp("site"), toy=KINDS):
        yield subnyq.Model(parse_recipe(RECIPE, "toy"), ["AF", "non-AF"], {})


def write_study(folder, high="(AFIB"):
    rows = []
    for number in range(4):
        signal = recording(samples(number), RATE_HZ)
        edges_s = np.array([0, HIGH.start, HIGH.stop, WINDOWS]) * WINDOW_S
        labels = ["non-AF", "AF" if high == "(AFIB" else "non-AF", "non-AF"]
        spans = list(
            map(Span, edges_s[:-1], edges_s[1:], labels, ["(N", high, "(SBR"], strict=True)
        )
        writer = WaveformWriter(folder, f"p{number}", signal.channels, None)
        writer.write(0, samples(number))
        writer.close(WINDOWS * WINDOW, spans, beats=(BEATS / RATE_HZ).tolist())
        split = "train" if number < 2 else "test"
        rows.append({"path": f"p{number}.hea", "subject": number, "split": split})
    return write_manifest(folder / "manifest.csv", rows)


def read_table(path):
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return {name: [row[name] for row in rows] for name in rows[0]}


def assert_same_outputs(found, expected):
    assert_same_windows(expected.windows, found.windows)
    assert list(found.events) == list(expected.events)
    for name, table in expected.events.items():
        assert_same_windows(table, found.events[name])


def test_a_result_has_each_stages_columns_and_events(model):
    result = model.run(recording(samples(), RATE_HZ))
    windows, high = result.windows, np.isin(np.arange(WINDOWS), np.r_[HIGH])
    np.testing.assert_allclose(windows.median_v, np.where(high, 5e-4, 1e-4), atol=1e-5)
    np.testing.assert_allclose(windows.peak_mv, np.where(high, 2, np.nan))
    assert set(windows.remark) == set(TEXTS)
    np.testing.assert_allclose(result.beats_s, BEATS / RATE_HZ)
    np.testing.assert_allclose(result.events["runs"].end_s, windows.end_s[high])
    firsts = BEATS[np.searchsorted(BEATS, np.r_[HIGH] * WINDOW)]
    np.testing.assert_allclose(result.events["peaks"].time_s, firsts / RATE_HZ)
    assert result.summary["events"] == {"beats": len(BEATS), "runs": 30, "peaks": 30}


@given(st.lists(st.integers(0, WINDOWS * WINDOW), max_size=30))
def test_live_updates_add_up_to_the_result_however_the_input_is_cut(model, cuts):
    monitor, result = model.monitor(), model.run(recording(rough_samples(), RATE_HZ))
    updates = [monitor.push(chunk) for chunk in np.split(rough_samples(), sorted(cuts))]
    updates.append(monitor.finish())
    for update in updates:  # the empty ones too
        assert {"median_v", "remark"} <= vars(update.labels).keys()
        assert list(update.events) == ["beats", "runs", "peaks"]
    live = Update.join(updates)
    assert_same_outputs(live, result)
    assert_same_windows(live.labels, result.windows)


def test_outputs_survive_a_stream_and_a_gateway_that_is_saved_as_json(model, tmp_path):
    expected = model.run(recording(rough_samples(), RATE_HZ))
    model.encode(recording(rough_samples(), RATE_HZ), tmp_path / "a.snq")
    assert_same_outputs(model.run(tmp_path / "a.snq"), expected)
    stream, gateway, updates = (tmp_path / "a.snq").read_bytes(), model.gateway(), []
    for start in range(0, len(stream), 150):
        updates.append(gateway.receive(stream[start : start + 150]))
        gateway = model.resume(json.loads(json.dumps(gateway.save(), allow_nan=False)))
    assert_same_outputs(Update.join([*updates, gateway.finish()]), expected)


def test_a_long_gap_has_no_values_and_moves_later_events(model):
    gap = np.full(1200 * WINDOW, np.nan, np.float32)
    result = model.run(recording(np.r_[samples(), gap, samples()], RATE_HZ))
    unreadable = result.windows[result.windows.label == "unreadable"]
    assert len(unreadable) < 200
    assert np.isnan([unreadable.median_v, unreadable.peak_mv]).all()
    assert set(unreadable.remark) == {""}
    later = BEATS + len(gap) + WINDOWS * WINDOW
    np.testing.assert_allclose(result.beats_s, np.r_[BEATS, later] / RATE_HZ)


def test_the_folder_holds_every_output_with_text_as_text(model, tmp_path):
    result = model.run(recording(rough_samples(), RATE_HZ), folder=tmp_path)
    windows = read_table(tmp_path / "windows.csv")
    assert list(windows)[-5:-2] == ["median_v", "remark", "peak_mv"]
    assert windows["remark"] == [text.replace("=", "'=") for text in result.windows.remark]
    written = [float(cell or "nan") for cell in windows["median_v"]]
    np.testing.assert_allclose(written, result.windows.median_v, rtol=1e-6)
    assert set(read_table(tmp_path / "peaks.csv")["text"]) == {"'@peak"}
    assert list(map(float, read_table(tmp_path / "beats.csv")["time_s"])) == list(result.beats_s)
    np.testing.assert_allclose(subnyq.read(tmp_path / "reconstructed").beats(), result.beats_s)


def test_a_table_with_no_events_is_a_header(model, tmp_path):
    model.run(recording(samples()[: 30 * WINDOW], RATE_HZ), folder=tmp_path)
    assert (tmp_path / "runs.csv").read_text() == "start_s,end_s,kind\n"


def test_any_kind_of_column_can_be_written(tmp_path):
    columns = {
        "mixed": np.array([None, 3, "-x"], object),
        "text": np.array(["a", "+b", ""]),
        "flag": np.array([True, False, True]),
        "=tiny": np.array([1e-9, -2.5, np.nan]),
    }
    write_table(tmp_path / "table.csv", Columns.from_columns(columns))
    lines = ["mixed,text,flag,'=tiny", ",a,1,1e-09", "3,'+b,0,-2.5", "'-x,,1,"]
    assert (tmp_path / "table.csv").read_text().splitlines() == lines


def test_evaluate_scores_columns_events_and_beats(model, tmp_path, capsys):
    scores = subnyq.evaluate(model, write_study(tmp_path))
    assert scores["columns"] == {
        "median_v": pytest.approx({"AF": 5e-4, "non-AF": 1e-4}, rel=0.02),
        "peak_mv": pytest.approx({"AF": 2}),
    }
    assert scores["events"]["peaks"] == {"count": 60, "an_hour": pytest.approx(30 * 3600 / 64)}
    runs = scores["events"]["runs"]["by_kind"]["AF"]
    assert (runs["true"], runs["found"], runs["called"], runs["confirmed"]) == (2, 2, 60, 60)
    assert scores["beats"]["matched"] == scores["beats"]["true"] == 2 * len(BEATS)
    assert scores["by_subject"]["2"]["events"]["peaks"]["count"] == 30
    show_scores(json.loads(json.dumps(scores, allow_nan=False)))
    assert "Mean peak_mv: 2 in AF" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("attribute", "value", "message"),
    [
        ("columns", {"label": ""}, "can't name an output 'label'"),
        ("columns", {"peak_mv": 0}, "can't name an output 'peak_mv'"),
        ("events", {"../up": ("time_s",)}, r"can't name an output '\.\./up'"),
        ("events", {"windows": ("time_s",)}, "can't name an output 'windows'"),
        ("events", {"marks": ("size", "time_s")}, "marks must start with a time"),
        ("events", {"marks": ()}, "marks must start with a time"),
        ("events", {"beats": ("at_s",)}, "beats must start with time_s"),
    ],
)
def test_an_output_that_cant_be_written_is_refused(
    model, tmp_path, monkeypatch, attribute, value, message
):
    monkeypatch.setattr(Spikes, attribute, getattr(Spikes, attribute) | value)
    with pytest.raises(SubnyqError, match=message):
        subnyq.train(model.recipe, write_study(tmp_path))


@pytest.mark.parametrize("note", ["(VT", "VT"])
def test_a_recipe_gives_rhythm_notes_labels_of_its_own(model, tmp_path, note):
    manifest = write_study(tmp_path, high="(VT")
    with pytest.raises(SubnyqError, match=r"one class only \(non-AF\)"):
        subnyq.train(model.recipe, manifest)
    labels = {"labels.notes": {note: "fast", "(SBR": "slow"}, "labels.flagged": ["fast"]}
    trained = subnyq.train(model.recipe, manifest, settings=labels | {"labels.unscored": ["slow"]})
    trained.save(tmp_path / "toy.model")
    scores = subnyq.evaluate(tmp_path / "toy.model", manifest)
    assert trained.classes == ("fast", "non-AF")
    assert trained.card.validation["windows"]["confusion"]["fast"]["fast"] == 30
    assert scores["windows"]["confusion"]["fast"]["fast"] == 60
    assert scores["episodes"]["by_label"]["fast"]["found"] == 2
    assert scores["unscored"] == {"slow": {"non-AF": 60}}


def test_a_note_needs_a_label(model):
    with pytest.raises(SubnyqError, match=r"labels\.notes\.\(VT = ''"):
        model.recipe.changed({"labels.notes": {"(VT": ""}})
