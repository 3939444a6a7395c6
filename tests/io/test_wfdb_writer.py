import tracemalloc
from datetime import datetime

import numpy as np
import pytest
import wfdb
from hypothesis import given
from hypothesis import strategies as st

from subnyq.errors import SubnyqError
from subnyq.io import Channel, Recording, Span, WaveformWriter, read, simulate_ecg, write_wfdb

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
    episodes = [Span(0, 2, "non-AF"), Span(2, 50, "AF"), Span(900, 1000, "歩")]
    WaveformWriter(tmp_path, "r", LEAD).close(256_000, episodes, [(3, "coarse")])
    found = wfdb.read_annotations(tmp_path / "r.atr")
    assert list(zip(found.sample / found.fs, found.symbol, found.aux_note, strict=True)) == [
        (0, "+", "(non-AF"),
        (2, "+", "(AFIB"),
        (3, '"', "coarse"),
        (50, "+", "(other"),
        (900, "+", r"(\u6b69"),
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
