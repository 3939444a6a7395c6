import tracemalloc
from datetime import datetime

import numpy as np
import pytest
import wfdb
from hypothesis import given
from hypothesis import strategies as st

from subnyq.errors import SubnyqError
from subnyq.io import (
    Channel,
    Recording,
    Span,
    WaveformWriter,
    find_recordings,
    read,
    simulate_ecg,
    write_wfdb,
)
from subnyq.io.wfdb.reader import WfdbSource

LEAD = [Channel("II", "mV", 256)]
ECG = simulate_ecg(4, rate_hz=256).samples([0], 256)


def read_back(folder):
    return wfdb.read_record(folder / "r", layout="uniform").signals.values


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 50)), max_size=6), st.integers(1, 400))
def test_stretches_land_where_they_were_put_and_the_rest_is_invalid(tmp_path_factory, parts, total):
    folder = tmp_path_factory.mktemp("record")
    writer = WaveformWriter(folder, "r", [*LEAD, Channel("acc x", "g", 256)])
    signal = np.hstack([ECG, -ECG])
    signal[::17, 1] = np.nan
    expected = np.full_like(signal, np.nan)
    end = 0
    for gap, length in parts:
        start, end = end + gap, end + gap + length
        writer.write(start, signal[start:end])
        expected[start:end] = signal[start:end]
    writer.close(total, [])
    np.testing.assert_allclose(read_back(folder), expected[:total], atol=1e-4)
    assert not wfdb.check_record(folder / "r")


@pytest.mark.parametrize("height", [1e-9, 0.1, 10, 1e12])
@pytest.mark.parametrize("offsets", [(0, 0), (3000, 3000), (0, -3000)])
def test_detail_survives_any_scale_and_offset(tmp_path, height, offsets):
    signal = height * np.concatenate([ECG + offset for offset in offsets])
    writer = WaveformWriter(tmp_path, "r", LEAD)
    writer.write(0, signal)
    writer.close(len(signal), [])
    np.testing.assert_allclose(read_back(tmp_path), signal, rtol=0, atol=height * 1e-4)


@pytest.mark.parametrize("level", [0, -300.5])
def test_a_flat_signal_keeps_its_level(tmp_path, level):
    write_wfdb(Recording.from_array(np.full(9, level), rate_hz=9, unit="mV"), tmp_path / "r")
    assert np.all(read_back(tmp_path) == level)


def test_episodes_become_rhythm_notes_that_end_when_they_do(tmp_path):
    episodes = [Span(0, 2, "non-AF"), Span(2, 50, "AF"), Span(900, 1000, "VT")]
    WaveformWriter(tmp_path, "r", LEAD).close(256_000, episodes, [(3, "coarse")])
    found = wfdb.read_annotations(tmp_path / "r.atr")
    assert list(zip(found.sample / found.fs, found.symbol, found.aux_note, strict=True)) == [
        (0, "+", "(non-AF"),
        (2, "+", "(AFIB"),
        (3, '"', "coarse"),
        (50, "+", "(other"),
        (900, "+", "(VT"),
        (900, '"', 'subnyq span: {"label": "VT"},'),
    ]


def test_an_empty_result_is_still_a_record(tmp_path):
    WaveformWriter(tmp_path, "r", LEAD).close(100, [])
    assert np.isnan(read_back(tmp_path)).sum() == 100
    assert len(wfdb.read_annotations(tmp_path / "r.atr").sample) == 0
    assert sorted(each.name for each in tmp_path.iterdir()) == ["r.atr", "r.dat", "r.hea"]


def test_a_stretch_out_of_order_is_refused(tmp_path):
    writer = WaveformWriter(tmp_path, "r", LEAD)
    writer.write(10, ECG)
    with pytest.raises(ValueError, match="before"):
        writer.write(20, ECG)


def test_a_saved_recording_comes_back_with_its_rhythms_and_beats(tmp_path):
    original = simulate_ecg(60, af=[(20, 40)])
    copy = read(write_wfdb(original, tmp_path / "new" / "r.hea"))
    assert (copy.channels, copy.annotations()) == (original.channels, original.annotations())
    np.testing.assert_array_equal(copy.beats(), original.beats())
    np.testing.assert_allclose(copy.samples([0], 360), original.samples([0], 360), atol=1e-4)
    assert (tmp_path / "new" / "r.dat").stat().st_size == 2 * 60 * 360


def test_the_clock_time_and_an_odd_rate_and_unit_are_kept(tmp_path):
    start = datetime(2024, 3, 1, 23, 5, 7, 250_000)
    original = Recording.from_array(ECG, rate_hz=130.02, unit="rad/s", start=start)
    copy = read(write_wfdb(original, tmp_path / "r"))
    assert (copy.start, copy.channels) == (start, original.channels)


def test_a_name_that_wfdb_cannot_hold_is_refused_and_leaves_nothing(tmp_path):
    with pytest.raises(SubnyqError, match="record name"):
        write_wfdb(simulate_ecg(1), tmp_path / "two words")
    assert not list(tmp_path.iterdir())


def test_a_long_record_is_written_in_a_fraction_of_its_size(tmp_path):
    block = np.tile(ECG, (100, 1))
    tracemalloc.start()
    writer = WaveformWriter(tmp_path, "r", LEAD)
    for index in range(100):
        writer.write(index * len(block), block)
    writer.close(86_400 * 256, [])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 15e6


def test_unreadable_time_never_reads_back_as_a_healthy_rhythm(tmp_path):
    spans = (Span(0, 2, "AF"), Span(2, 4, "unreadable"))
    recording = Recording.from_array(np.zeros(400), rate_hz=100, unit="mV", annotations=spans)
    assert read(write_wfdb(recording, tmp_path / "a")).annotations() == spans


def through_a_record(folder, spans):
    recording = Recording.from_array(np.zeros(100), rate_hz=1, unit="mV", annotations=spans)
    return read(write_wfdb(recording, folder / "r")).annotations()


@pytest.mark.parametrize("start_s", [0, 5])
@pytest.mark.parametrize(
    "label", ["VT", "walking", "歩行", "other", "AFIB", "N", " odd, ", "ход" * 100], ids=range(8)
)
def test_a_label_of_ones_own_comes_back_and_unlabelled_time_stays_so(tmp_path, label, start_s):
    spans = (Span(start_s, 10, label), Span(20, 30, "AF"), Span(30, 99, label))
    assert through_a_record(tmp_path, spans) == spans


def test_notes_come_back_beside_their_labels(tmp_path):
    spans = (Span(0, 1, "non-AF", "(N"), Span(1, 2, "non-AF", "(VT"), Span(2, 3, "歩行", "(洞調律"))
    assert list(map(vars, through_a_record(tmp_path, spans))) == list(map(vars, spans))


def test_a_span_that_overlaps_af_comes_back_without_ending_it_for_other_tools(tmp_path):
    spans = (Span(0, 50, "sleep"), Span(10, 60, "AF"), Span(20, 30, "apnea"))
    assert through_a_record(tmp_path, spans) == spans
    found = wfdb.read_annotations(tmp_path / "r.atr")
    marks = zip(found.sample, found.symbol, found.aux_note, strict=True)
    assert [(at, note) for at, symbol, note in marks if symbol == "+"] == [
        (10, "(AFIB"),
        (60, "(other"),
    ]


@given(
    st.lists(
        st.tuples(
            st.integers(0, 99),
            st.integers(1, 100),
            st.sampled_from(["AF", "non-AF", "VT", "other"]),
        )
    )
)
def test_every_second_keeps_all_its_labels(tmp_path_factory, rows):
    def seconds(spans):
        return {
            (at, each.label) for each in spans for at in range(int(each.start_s), int(each.end_s))
        }

    spans = [Span(*row) for row in rows]
    assert seconds(through_a_record(tmp_path_factory.mktemp("record"), spans)) == seconds(spans)


def test_beats_keep_their_types(tmp_path):
    types = tuple("NLRBAaJSVrFejnE/fQ?")
    WaveformWriter(tmp_path, "r", LEAD).close(25_600, [], beats=range(len(types)), beat_types=types)
    assert WfdbSource(tmp_path / "r.hea").beat_types() == types
    assert list(read(tmp_path / "r").beats()) == list(range(len(types)))


@given(
    st.lists(
        st.tuples(st.sampled_from(["signal", "gap", "skipped"]), st.integers(1, 50)),
        min_size=1,
        max_size=8,
    )
)
def test_gaps_take_no_space_and_change_no_sample(tmp_path_factory, parts):
    plain, segmented = tmp_path_factory.mktemp("plain"), tmp_path_factory.mktemp("segmented")
    start, signal = datetime(2024, 3, 1, 23), np.hstack([ECG, -ECG])
    for folder in (plain, segmented):
        writer = WaveformWriter(folder, "r", [*LEAD, Channel("acc x", "g", 256)], start)
        end, gaps = 0, []
        for kind, length in parts:
            if kind == "signal":
                writer.write(end, signal[end : end + length])
            elif kind == "gap" and folder == segmented:
                gaps.append((end, end + length))
            end += length
        writer.close(end, [Span(0, end / 256, "AF")], gaps=gaps)
    np.testing.assert_array_equal(read_back(segmented), read_back(plain))
    expected, found = read(plain / "r"), read(segmented / "r")
    np.testing.assert_array_equal(found.samples([0, 1], 256), expected.samples([0, 1], 256))
    assert (found.start, found.channels) == (start, expected.channels)
    assert found.annotations() == expected.annotations()
    assert list(find_recordings([segmented])) == [segmented / "r.hea"]
    stored = sum(length for kind, length in parts if kind != "gap")
    assert (segmented / "r.dat").stat().st_size * end == (plain / "r.dat").stat().st_size * stored


def test_a_gap_of_a_month_takes_no_space(tmp_path):
    resumed = len(ECG) + 30 * 86_400 * 256
    writer = WaveformWriter(tmp_path, "r", LEAD)
    writer.write(0, ECG)
    writer.write(resumed, ECG)
    episode = Span(resumed / 256, resumed / 256 + 2, "AF")
    writer.close(resumed + len(ECG), [episode], gaps=[(len(ECG), resumed)])
    assert sum(each.stat().st_size for each in tmp_path.iterdir()) < 5000
    assert read(tmp_path / "r").annotations() == (episode,)
    last = wfdb.read_record(tmp_path / "r", layout="uniform", start=resumed).signals.values
    np.testing.assert_allclose(last, ECG, atol=1e-4)


@pytest.mark.parametrize("gaps", [[(5, 11)], [(2000, 2100), (2050, 2200)]])
def test_a_gap_over_samples_or_another_gap_is_refused(tmp_path, gaps):
    writer = WaveformWriter(tmp_path, "r", LEAD)
    writer.write(10, ECG)
    with pytest.raises(ValueError, match="overlaps"):
        writer.close(3000, [], gaps=gaps)


def test_channels_that_share_a_name_are_not_mixed_up_by_a_gap(tmp_path):
    writer = WaveformWriter(tmp_path, "r", LEAD * 2)
    writer.write(10, np.hstack([ECG, -ECG]))
    writer.close(10 + len(ECG), [], gaps=[(0, 10)])
    np.testing.assert_allclose(read_back(tmp_path)[10:], np.hstack([ECG, -ECG]), atol=1e-4)


def test_a_long_gap_is_found_and_replacing_the_record_leaves_no_segment_behind(tmp_path):
    signal = np.concatenate([ECG, np.full((3600 * 256, 1), np.nan), ECG])
    write_wfdb(simulate_ecg(1), tmp_path / "r_0009")
    for _ in range(2):
        header = write_wfdb(Recording.from_array(signal, rate_hz=256, unit="mV"), tmp_path / "r")
    np.testing.assert_allclose(read(header).samples([0], 256), signal, atol=1e-4)
    assert (tmp_path / "r.dat").stat().st_size == 4 * len(ECG)
    write_wfdb(simulate_ecg(1), header)
    assert {each.stem for each in tmp_path.iterdir()} == {"r", "r_0009"}
