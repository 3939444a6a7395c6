"""Clocks, counters and keys are known by their values, whatever their headings."""

import numpy as np
import pytest

from subnyq.errors import SubnyqError
from subnyq.io import read

ALL = np.arange(20_000)
KEPT = np.r_[True, True, np.random.default_rng(0).random(496) > 0.2, True, True]
SLOTS = ALL[np.repeat(KEPT, 40)]


def write(folder, header, *columns):
    path = folder / "a.csv"
    lines = (",".join(map(str, row)) for row in zip(*columns, strict=True))
    path.write_text("\n".join([header, *lines, ""]), "utf-8")
    return path


def assert_placed(recording, slots, rate_hz=250, within=0):
    """The first channel holds the number of each sample."""
    assert (recording.channels[0].name, recording.channels[0].rate_hz) == ("ecg", rate_hz)
    found = recording.samples([0], rate_hz)[:, 0]
    places = np.flatnonzero(np.isfinite(found))
    np.testing.assert_array_equal(found[places], slots)
    assert np.abs(places - slots).max() <= within


@pytest.mark.parametrize(
    ("heading", "stamps"),
    [
        ("uptime (s)", SLOTS / 250),
        ("Czas (s)", SLOTS // 40 * 40 / 250),
        ("uptime_ms", (60_000 + 4 * SLOTS) % 2**16),
        ("utc", 1_700_000_000_000 + 4 * SLOTS),
    ],
)
@pytest.mark.parametrize("rate", [None, 250])
def test_a_column_that_rises_in_a_unit_of_time_is_the_clock(tmp_path, heading, stamps, rate):
    recording = read(write(tmp_path, f"{heading},ecg (mV)", stamps, SLOTS), rate=rate)
    assert len(recording.channels) == 1
    assert_placed(recording, SLOTS)


@pytest.mark.parametrize(
    ("heading", "stamps"),
    [
        ("Heure", SLOTS / 250),
        ("時刻", 4 * SLOTS),
        ("Отсчёт (мс)", 4 * SLOTS),
        ("ticks", SLOTS * 32_768 // 250),
        ("sample", SLOTS // 40 * 40),
        ("index", SLOTS),
        ("", SLOTS),
        ("nSeq", SLOTS % 256),
        ("lfd", (SLOTS + 60_000) % 2**16),
        ("counter", SLOTS // 40),
        ("Paket", SLOTS // 40 % 16),
    ],
)
def test_a_column_that_rises_in_no_known_unit_needs_the_rate_and_keeps_its_gaps(
    tmp_path, heading, stamps
):
    path = write(tmp_path, f"{heading},ecg (mV)", stamps, SLOTS)
    with pytest.raises(SubnyqError, match="Pass --rate"):
        read(path)
    recording = read(path, rate=250)
    assert len(recording.channels) == 1
    assert_placed(recording, SLOTS)


def test_whole_seconds_and_milliseconds_that_step_by_one_are_no_counters(tmp_path):
    slots = np.r_[0:5100, 6000:20_000]
    path = write(tmp_path, "Tid,ecg (mV)", slots // 250, slots)
    assert_placed(read(path, rate=250), slots, within=2)
    path = write(tmp_path, "Tid,ecg (mV)", ALL * 1000 // 800, ALL)
    assert_placed(read(path, rate=800), ALL, 800)


def test_a_devices_counter_outranks_row_numbers_and_a_clock_outranks_both(tmp_path):
    rows = np.arange(len(SLOTS))
    path = write(tmp_path, ",nSeq,ecg (mV)", rows, SLOTS % 256, SLOTS)
    assert_placed(read(path, rate=250), SLOTS)
    path = write(tmp_path, "nSeq,uptime (s),ecg (mV)", 2 * rows, SLOTS / 250, SLOTS)
    assert_placed(read(path), SLOTS)


def test_a_counter_that_runs_back_is_refused(tmp_path):
    counts = np.r_[0:5000, 4000:9000]
    with pytest.raises(SubnyqError, match="counter runs backwards at sample 5,001"):
        read(write(tmp_path, "index,ecg (mV)", counts, counts), rate=250)


@pytest.mark.parametrize(
    ("stamps", "message"),
    [
        (ALL[::-1] / 250, "Reverse"),
        ([f"0 days 00:00:{each / 250:06.3f}" for each in ALL], "can't be read"),
    ],
)
def test_an_unlisted_clock_that_cant_be_used_is_refused(tmp_path, stamps, message):
    with pytest.raises(SubnyqError, match=message):
        read(write(tmp_path, "Czas (s),ecg (mV)", stamps, ALL), rate=250)


@pytest.mark.parametrize("draw", range(5))
def test_what_comes_and_goes_is_no_clock_and_no_key(tmp_path, draw):
    random = np.random.default_rng(draw)
    beat = np.isin(ALL, np.cumsum(random.integers(150, 250, 200)))
    others = {
        "rr (ms)": np.repeat(random.integers(600, 1000, 100), 200),
        "pulse": 70 + np.cumsum(np.repeat(random.random(80) < 0.3, 250) * (ALL % 250 == 0)) ** 0.99,
        "beat": 1 * beat,
        "kind": np.where(beat, "N", "-"),
        "mode": np.repeat([1, 2, 4, 7], 5000),
    }
    ecg = np.convolve(beat, np.hanning(9), "same") + random.normal(0, 0.01, len(ALL))
    path = write(tmp_path, ",".join(["ecg (mV)", *others]), ecg, *others.values())
    np.testing.assert_allclose(read(path, rate=250).samples([0], 250)[:, 0], ecg, atol=1e-6)


def test_beside_a_clock_a_signal_with_a_unit_may_rise(tmp_path):
    recording = read(write(tmp_path, "t (s),ecg (mV),skin (°C),km", ALL / 250, ALL, ALL, ALL))
    assert [each.name for each in recording.channels] == ["ecg", "skin"]
    assert recording.notes == ("the column km keeps rising like a counter, and was left out",)


@pytest.mark.parametrize("keys", [("ECG", "PPG"), ("I", "II"), (1, 2)])
@pytest.mark.parametrize("packet", [1, 20])
@pytest.mark.parametrize("rate", [None, 250])
def test_signals_that_share_a_column_are_refused(tmp_path, keys, packet, rate):
    turn = ALL // packet % 2
    times = (ALL // (2 * packet) * packet + ALL % packet) / 250
    values = np.where(turn, np.sin(7 * times), 0.5 * np.cos(9 * times)).round(3)
    columns = [np.take(keys, turn), values, times][: 3 - bool(rate)]
    path = write(tmp_path, "signal,value (mV)" + ",time (s)" * (not rate), *columns)
    with pytest.raises(SubnyqError, match="column 1 names a different signal from row to row"):
        read(path, rate=rate)


@pytest.mark.parametrize(
    "stamps", [SLOTS * 32_768 // 250, [f"{45_000.4 + each / 250 / 86_400:.10f}" for each in SLOTS]]
)
def test_a_clock_of_an_unusual_unit_needs_the_rate(tmp_path, stamps):
    path = write(tmp_path, "timestamp,ecg (mV)", stamps, SLOTS)
    with pytest.raises(SubnyqError, match=r"has no unit.*Pass --rate"):
        read(path)
    assert_placed(read(path, rate=250), SLOTS)


@pytest.mark.parametrize("ticks", [1024, 2000, 10**7])
@pytest.mark.parametrize("slots", [ALL, SLOTS], ids=["whole", "lossy"])
def test_a_guessed_unit_gives_way_to_the_rate(tmp_path, ticks, slots):
    recording = read(write(tmp_path, "time,ecg (mV)", slots * ticks // 250, slots), rate=250)
    assert_placed(recording, slots)
    assert "ticks a second" in recording.notes[0]


@pytest.mark.parametrize("start_s", [39_570, 86_370, 3_000])
@pytest.mark.parametrize("mark", [".", ""])
def test_a_time_of_day_without_colons_runs_on_from_minute_to_minute(tmp_path, start_s, mark):
    ms = (1000 * start_s + 4 * SLOTS) % 86_400_000
    stamps = [
        f"{n // 3_600_000:02}{n // 60_000 % 60:02}{n // 1000 % 60:02}{mark}{n % 1000:03}"
        for n in ms
    ]
    assert_placed(read(write(tmp_path, "time,ecg (mV)", stamps, SLOTS)), SLOTS)


def test_seconds_that_only_look_like_a_time_of_day_keep_their_pause(tmp_path):
    slots = np.r_[0:2500, 25_000:27_500]
    assert_placed(read(write(tmp_path, "time,ecg (mV)", 105_900 + slots / 250, slots)), slots)


def test_a_date_without_separators_is_refused(tmp_path):
    stamps = 20_240_131_105_900_000 + 4 * ALL[:5000]
    with pytest.raises(SubnyqError, match="can't be read"):
        read(write(tmp_path, "time,ecg (mV)", stamps, ALL[:5000]))


def test_the_counter_that_shows_the_loss_is_the_one_that_is_read(tmp_path):
    path = write(tmp_path, "time,i,packet,ecg (mV)", 0 * SLOTS, SLOTS % 40, SLOTS // 40, SLOTS)
    assert_placed(read(path, rate=250), SLOTS)


def test_a_counter_needs_no_heading(tmp_path):
    slots = np.delete(ALL, [50, 700, 701])
    path = write(tmp_path, "", slots % 16, slots)
    assert_placed(read(path, rate=250, channel="ecg", unit="mV"), slots)


def test_twelve_numbered_leads_in_one_column_are_no_counter(tmp_path):
    values = np.sin(ALL // 12 / 30) * (1 + ALL % 12)
    with pytest.raises(SubnyqError, match="column 2 names a different signal"):
        read(write(tmp_path, "t (s),lead,value (mV)", ALL // 12 / 250, ALL % 12, values))
