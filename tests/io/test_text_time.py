"""A device samples evenly, and stamps only locate its samples."""

import gc
import os
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from subnyq.errors import SubnyqError
from subnyq.io import read
from subnyq.io.text import rows, spool
from subnyq.io.text.timing import stamps as stamps_module
from subnyq.io.text.timing import timebase

HEADER = "time (s),ecg (mV)"


def write(folder, stamps, slots, header=HEADER):
    """Each row's value is the number of its sample, so any change to it shows."""
    path = folder / "a.csv"
    lines = (f"{stamp},{slot}" for stamp, slot in zip(stamps, slots, strict=True))
    path.write_text("\n".join([header, *lines, ""]))
    return path


def printed(times, digits):
    return [f"{each:.{digits}f}" for each in times]


def samples(recording, channel=0):
    return recording.samples([channel], recording.channels[channel].rate_hz)[:, 0]


def assert_placed(recording, rate_hz, slots, within=0):
    """Every sample is there untouched, `within` so many places of its own, and the rest are NaN."""
    found = samples(recording)
    assert recording.channels[0].rate_hz == pytest.approx(rate_hz, rel=1e-3 if within else 2e-4)
    places = np.flatnonzero(np.isfinite(found))
    np.testing.assert_array_equal(found[places], slots)
    assert np.abs(places - (slots - slots[0])).max() <= within


def received(random, packets, size, loss):
    """The samples that are left when packets are lost at random, but for those at the ends."""
    kept = random.random(packets) >= loss
    kept[[0, 1, -2, -1]] = True
    return np.flatnonzero(np.repeat(kept, size))


# When a row is stamped, in samples, given its own number and the first and last of its packet.
STAMPED = {
    "each row": lambda own, first, last: own,
    "first sample": lambda own, first, last: first,
    "last sample": lambda own, first, last: last,
    "on arrival": lambda own, first, last: last + 1 + 0.005 * (own - first),
}


@seed(0)
@settings(max_examples=150, deadline=None)
@given(
    way=st.sampled_from(sorted(STAMPED)),
    size=st.integers(1, 120),
    loss=st.sampled_from([0, 0.01, 0.05, 0.2, 0.4]),
    rate_hz=st.sampled_from([25, 50, 51.2, 100, 104, 128, 130, 200, 250, 256, 360, 500]),
    digits=st.sampled_from([3, 4, 6]),
    jitter=st.sampled_from([0, 0.1, 0.3]),
    draw=st.integers(0, 1000),
    block=st.sampled_from([1 << 12, 1 << 20]),
)
def test_every_sample_keeps_its_place_and_every_loss_its_length(
    tmp_path_factory, way, size, loss, rate_hz, digits, jitter, draw, block
):
    random = np.random.default_rng(draw)
    packets = max(150, 3000 // size)
    slots = received(random, packets, size, loss)
    first = slots // size * size
    # Jitter and rounding together stay within half of what one stamp stands for.
    apart = 1 if way == "each row" else size
    width = max(0, min(jitter * apart, 0.5 * apart - 10.0**-digits * rate_hz))
    late = random.uniform(0, width, slots[-1] + 1)[slots if way == "each row" else first]
    times = random.uniform(0, 9) + (STAMPED[way](slots, first, first + size - 1) + late) / rate_hz
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rows, "_BLOCK_CHARACTERS", block)
        recording = read(write(tmp_path_factory.getbasetemp(), printed(times, digits), slots))
    assert_placed(recording, rate_hz, slots, within=2 * (way == "each row" and width > 0))


@seed(0)
@settings(max_examples=60, deadline=None)
@given(
    rate_hz=st.sampled_from([50, 100, 104.3, 128, 130, 250, 256, 360]),
    tick_s=st.sampled_from([1, 0.1]),
    pauses=st.lists(st.floats(2.5, 4000), max_size=3),
    draw=st.integers(0, 1000),
)
def test_whole_seconds_place_stretches_that_begin_and_end_anywhere(
    tmp_path_factory, rate_hz, tick_s, pauses, draw
):
    random = np.random.default_rng(draw)
    slots = np.arange(round(40 * rate_hz))
    for index, pause_s in enumerate(pauses):
        slots[round((10 * index + random.uniform(8, 12)) * rate_hz) :] += round(pause_s * rate_hz)
    times = np.floor((random.random() + slots / rate_hz) / tick_s) * tick_s
    recording = read(write(tmp_path_factory.getbasetemp(), printed(times, int(tick_s < 1)), slots))
    assert_placed(recording, rate_hz, slots, within=2 + 2e-4 * slots[-1] * (rate_hz % 1 > 0) * 5)
    gaps = np.count_nonzero(np.diff(np.isnan(samples(recording)).astype(int)) == 1)
    assert gaps == len(pauses)


@pytest.mark.parametrize("loss", [0.01, 0.2])
def test_packets_lost_within_whole_seconds_leave_gaps_of_their_length(tmp_path, loss):
    slots = received(np.random.default_rng(0), 1500, 40, loss)
    recording = read(write(tmp_path, slots // 250, slots))
    assert_placed(recording, 250, slots, within=290)
    assert recording.duration_s == pytest.approx(240, abs=1)


@pytest.mark.parametrize("way", ["first sample", "last sample", "on arrival"])
def test_packets_of_many_sizes_tell_which_sample_was_stamped(tmp_path, way):
    random = np.random.default_rng(0)
    sizes = random.integers(12, 40, 300)
    packet = np.repeat(np.arange(300), sizes)
    slots = np.flatnonzero(~np.isin(packet, [20, 21, 100, 102, 250]))
    last = (np.cumsum(sizes) - 1)[packet[slots]]
    times = STAMPED[way](slots, last + 1 - sizes[packet[slots]], last) / 250
    assert_placed(read(write(tmp_path, printed(times, 5), slots)), 250, slots)


@pytest.mark.parametrize("way", STAMPED)
@pytest.mark.parametrize("size", [1, 25])
@pytest.mark.parametrize("every", [3, 5, 50])
def test_loss_that_keeps_a_beat_is_no_lower_rate(tmp_path, way, size, every):
    slots = np.flatnonzero(np.arange(400 * size) // size % every != every - 2)
    first = slots // size * size
    times = STAMPED[way](slots, first, first + size - 1) / 250
    assert_placed(read(write(tmp_path, printed(times, 5), slots)), 250, slots)


@pytest.mark.parametrize(
    ("rate_hz", "tick_s"),
    [
        (90, 0.01),
        (99.9, 0.01),
        (512, 1e-3),
        (800, 1e-3),
        (1024, 1e-3),
        (2000, 1e-3),
        (249.99, 1),
        (50, 1 / 64),
    ],
)
def test_rounding_is_no_loss(tmp_path, rate_hz, tick_s):
    slots = np.arange(60_000)
    times = np.floor(slots / rate_hz / tick_s + 1e-6) * tick_s
    stamps = printed(times, {1: 0, 0.01: 2, 1e-3: 3}.get(tick_s, 6))
    assert_placed(read(write(tmp_path, stamps, slots)), rate_hz, slots)


def test_the_rate_given_settles_whether_a_skipped_tick_is_a_loss(tmp_path):
    slots = np.flatnonzero(np.arange(2001) % 10 != 5)
    path = write(tmp_path, printed(slots / 100, 2), slots)
    assert read(path).channels[0].rate_hz == 90
    assert_placed(read(path, rate=100), 100, slots)


def test_a_pause_is_no_packet_where_few_rows_share_a_stamp(tmp_path):
    slots = np.r_[0:500, 8500:10_000]
    assert_placed(read(write(tmp_path, printed(slots // 5 / 10, 1), slots)), 50, slots)


def queued(arrivals, size):
    """Stamps of rows that are written one by one as their packets arrive, in order."""
    rows_s = 2e-5 * np.arange(len(arrivals) * size)
    return np.maximum.accumulate(np.repeat(arrivals - rows_s[::size], size)) + rows_s


DELAYS_S = {
    "uniform over three packets": lambda random, n: random.uniform(0, 0.24, n),
    "exponential": lambda random, n: random.exponential(0.04, n),
    "stalls of seconds": lambda random, n: (np.arange(n) % 300 == 99) * random.uniform(1, 4, n),
    "a connection interval": lambda random, n: -0.08 * np.arange(n) % 0.045,
    "slowly wandering": lambda random, n: 0.015 * np.sin(np.arange(n) / 40),
}


@pytest.mark.parametrize("delays", DELAYS_S)
@pytest.mark.parametrize("lost", [[], [500, 501, 502, 503, 504, 505]], ids=["whole", "one gap"])
def test_late_arrival_is_no_loss(tmp_path, delays, lost):
    arrivals = 0.08 * np.arange(1500) + DELAYS_S[delays](np.random.default_rng(0), 1500)
    slots = np.flatnonzero(~np.isin(np.arange(30_000) // 20, lost))
    recording = read(write(tmp_path, printed(queued(np.delete(arrivals, lost), 20), 5), slots))
    assert_placed(recording, 250, slots, within=120 * bool(lost))


@pytest.mark.parametrize("spread", [0.1, 0.25, 0.6, 2])
def test_jitter_of_single_stamps_is_no_loss_even_if_they_run_backwards(tmp_path, spread):
    slots = np.arange(20_000)
    times = 1 + (slots + np.random.default_rng(0).normal(0, spread, len(slots))) / 100
    assert_placed(read(write(tmp_path, printed(times, 6), slots)), 100, slots)


def test_stamps_counted_back_from_each_arrival_may_overlap(tmp_path):
    random = np.random.default_rng(0)
    slots = received(random, 200, 73, 0.05)
    times = slots / 130 + random.uniform(0, 0.06, 200)[slots // 73]
    assert_placed(read(write(tmp_path, printed(times, 3), slots)), 130, slots)


def test_only_a_packets_first_row_needs_a_stamp(tmp_path):
    slots = received(np.random.default_rng(0), 100, 10, 0.1)
    stamps = ["" if slot % 10 else f"{slot / 250:.3f}" for slot in slots]
    assert_placed(read(write(tmp_path, stamps, slots)), 250, slots)


def at_events(random, slots, size, rate_hz, interval_s, jitter_s):
    """Stamps of rows whose packets wait for a Bluetooth link's next connection event."""
    events = np.ceil((slots // size + random.random()) * size / rate_hz / interval_s).astype(int)
    return printed(events * interval_s + random.uniform(0, jitter_s, events[-1] + 1)[events], 3)


@seed(0)
@settings(max_examples=80, deadline=None)
@given(
    rate_hz=st.sampled_from([50, 104, 128, 130, 250, 256, 360, 500]),
    size=st.sampled_from([4, 5, 8, 10, 16, 20]),
    interval_s=st.sampled_from([0.0075, 0.015, 0.03, 0.0375, 0.045, 0.04875, 0.075]),
    loss=st.sampled_from([0, 0, 0.02, 0.2]),
    jitter_s=st.sampled_from([0, 0.002]),
    draw=st.integers(0, 1000),
)
def test_waiting_for_the_radio_never_gives_a_wrong_rate(
    tmp_path_factory, rate_hz, size, interval_s, loss, jitter_s, draw
):
    random = np.random.default_rng(draw)
    slots = received(random, 1500, size, loss)
    stamps = at_events(random, slots, size, rate_hz, interval_s, jitter_s)
    path = write(tmp_path_factory.getbasetemp(), stamps, slots)
    # A gap lies only within an event or so of its place.
    within = bool(loss) * 4 * (size + interval_s * rate_hz)
    assert_placed(read(path, rate=rate_hz), rate_hz, slots, within)
    try:
        assert_placed(read(path), rate_hz, slots, within)
    except SubnyqError as error:
        if not loss or "Pass --rate" not in str(error):
            raise


@pytest.mark.parametrize(("size", "interval_s"), [(20, 0.075), (10, 0.03), (20, 0.045), (5, 0.045)])
@pytest.mark.parametrize("loss", [0, 0.05])
def test_connection_events_are_followed_over_windows_and_a_pause(
    tmp_path, monkeypatch, size, interval_s, loss
):
    monkeypatch.setattr(timebase, "_WINDOW_ROWS", 1 << 14)
    random = np.random.default_rng(0)
    slots = received(random, 50_000 // size, size, loss)
    slots[slots >= 25_000] += 100_000
    path = write(tmp_path, at_events(random, slots, size, 250, interval_s, 0.002), slots)
    assert_placed(read(path), 250, slots, within=60)


def test_a_beat_that_fits_two_common_rates_needs_the_rate(tmp_path):
    slots = np.arange(10_000)
    path = write(tmp_path, at_events(np.random.default_rng(0), slots, 10, 200, 0.04, 0.002), slots)
    with pytest.raises(SubnyqError, match=r"250 Hz .* 200 Hz .* Pass --rate"):
        read(path)
    assert_placed(read(path, rate=200), 200, slots)


def test_jitter_of_half_a_packet_with_loss_is_no_higher_rate(tmp_path):
    random = np.random.default_rng(0)
    slots = received(random, 5000, 5, 0.02)
    arrivals = np.maximum.accumulate(0.02 * np.arange(5000) + random.exponential(0.01, 5000))
    path = write(tmp_path, printed(arrivals[slots // 5], 3), slots)
    with pytest.raises(SubnyqError, match="Pass --rate"):
        read(path)
    assert_placed(read(path, rate=250), 250, slots, within=25)


@seed(0)
@settings(max_examples=40, deadline=None)
@given(
    way=st.sampled_from(["each row", "first sample", "last sample"]),
    size=st.integers(1, 100),
    swapped=st.sets(st.integers(1, 30)),
    resent=st.sets(st.integers(1, 98)),
    window=st.sampled_from([1 << 12, 1 << 17]),
)
def test_packets_that_come_late_or_twice_end_up_once_in_their_place(
    tmp_path_factory, way, size, swapped, resent, window
):
    order = np.arange(100)
    for each in swapped:
        order[[3 * each, 3 * each + 1]] = 3 * each + 1, 3 * each
    resent = [each for each in sorted(resent)[:20] if each // 3 not in swapped]
    order = np.insert(order, resent, order[resent])
    slots = (size * order[:, None] + np.arange(size)).ravel()
    first = slots // size * size
    times = STAMPED[way](slots, first, first + size - 1) / 500
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stamps_module, "_WINDOW_ROWS", window)
        recording = read(write(tmp_path_factory.getbasetemp(), printed(times, 3), slots))
    assert_placed(recording, 500, np.arange(100 * size))
    notes = [f"{size * len(resent):,} rows repeat earlier ones, stamp and all: left out"]
    assert list(recording.notes) == notes * bool(resent)


def test_a_flat_signal_under_shared_stamps_is_no_repeat(tmp_path):
    slots = np.arange(10_000)
    stamps = at_events(np.random.default_rng(0), slots, 10, 250, 0.045, 0.002)
    recording = read(write(tmp_path, stamps, np.minimum(slots, 7000)))
    assert (recording.duration_s, recording.notes) == (40, ())


def test_rows_that_were_delivered_late_are_put_in_their_place(tmp_path):
    slots = np.arange(500)
    slots[[100, 101, 300, 303]] = 101, 100, 303, 300
    assert_placed(read(write(tmp_path, printed(slots / 50, 2), slots)), 50, np.arange(500))


def test_a_crystal_that_drifts_leaves_the_samples_untouched(tmp_path, monkeypatch):
    monkeypatch.setattr(timebase, "_WINDOW_ROWS", 1 << 14)
    slots = np.delete(np.arange(200_000), [70_000, 150_000])
    times = slots / 25 + 0.08 * np.sin(2 * np.pi * slots / 200_000)  # Up to 60 ppm.
    assert_placed(read(write(tmp_path, printed(times, 3), slots)), 25, slots)


@pytest.mark.parametrize(("digits", "slow"), [(2, 1.0001), (0, 1.00005)])
def test_a_slow_crystal_skips_ticks_with_nothing_lost(tmp_path, monkeypatch, digits, slow):
    monkeypatch.setattr(timebase, "_WINDOW_ROWS", 1 << 14)
    slots = np.arange(100_000)
    recording = read(write(tmp_path, printed(slots * slow / 100, digits), slots))
    assert_placed(recording, 100, slots)


def test_losses_are_found_across_the_windows_of_a_long_file(tmp_path, monkeypatch):
    monkeypatch.setattr(timebase, "_WINDOW_ROWS", 1 << 12)
    slots = received(np.random.default_rng(0), 3000, 20, 0.2)
    assert_placed(read(write(tmp_path, printed(slots // 20 * 0.08, 3), slots)), 250, slots)


STEPS_S = {
    "uniform": lambda random, n: random.uniform(0.005, 0.015, n),
    "skewed": lambda random, n: random.gamma(4, 0.0025, n),
    "halving its rate": lambda random, n: np.where(np.arange(n) < n // 2, 0.01, 0.02),
    "doubling its rate": lambda random, n: np.where(np.arange(n) < n // 3, 0.02, 0.01),
    "slowing by 3%": lambda random, n: np.linspace(0.01, 0.0103, n),
}


@pytest.mark.parametrize("steps", STEPS_S)
def test_a_phone_that_keeps_no_rate_is_interpolated_and_only_its_pause_is_a_gap(tmp_path, steps):
    times = np.r_[0, np.cumsum(STEPS_S[steps](np.random.default_rng(0), 9000))]
    times[7000:] += 5
    recording = read(write(tmp_path, printed(times, 6), times))
    found = samples(recording)
    at = np.arange(len(found)) / recording.channels[0].rate_hz
    assert "interpolated" in recording.notes[0]
    assert np.nanmax(np.abs(found - at)) < 0.02
    assert at[np.isnan(found)][[0, -1]] == pytest.approx(times[6999:7001], abs=0.04)


def test_uneven_stamps_accept_a_rate_that_lost_rows_would_explain(tmp_path):
    random = np.random.default_rng(0)
    times = np.r_[0, np.cumsum(STEPS_S["skewed"](random, 5000))]
    recording = read(write(tmp_path, printed(times, 6), times), rate=125)
    found = samples(recording)
    assert np.abs(found - np.arange(len(found)) / 125).max() < 0.02


def test_loss_that_the_stamps_are_too_coarse_to_measure_needs_the_rate(tmp_path):
    slots = received(np.random.default_rng(0), 1500, 40, 0.2)
    path = write(tmp_path, slots // 40 * 40 // 250, slots)
    with pytest.raises(SubnyqError, match=r"a\.csv: .* Pass --rate"):
        read(path)
    assert_placed(read(path, rate=250), 250, slots, within=250)


def test_a_stamp_that_never_advances_needs_the_rate_and_is_noted(tmp_path):
    path = write(tmp_path, ["1700000000"] * 100, range(100))
    with pytest.raises(SubnyqError, match="Pass --rate"):
        read(path)
    recording = read(path, rate=250)
    assert recording.duration_s == 0.4
    assert "could not be checked" in recording.notes[0]


@pytest.mark.parametrize("rate_hz", [125, 200, 500])
def test_a_rate_that_the_stamps_contradict_is_refused(tmp_path, rate_hz):
    slots = received(np.random.default_rng(0), 200, 20, 0.2)
    with pytest.raises(SubnyqError, match="250 Hz"):
        read(write(tmp_path, printed(slots // 20 * 0.08, 3), slots), rate=rate_hz)


@pytest.mark.parametrize(
    "stamp",
    [
        lambda slot: slot + 7,
        lambda slot: 1_700_000_000 + slot // 250,
        lambda slot: 1_700_000_000_000 + slot // 125 * 500,
        lambda slot: slot // 250,
        lambda slot: slot // 50 * 200,
    ],
    ids=["counts", "Unix seconds", "Unix ms", "seconds", "ms"],
)
def test_a_time_column_with_no_unit_keeps_its_gaps_when_the_rate_is_given(tmp_path, stamp):
    slots = np.r_[0:2000, 3000:5000]
    path = write(tmp_path, stamp(slots), slots, "timestamp,ecg (mV)")
    assert_placed(read(path, rate=250), 250, slots)


def test_times_that_cant_be_read_are_refused_though_the_rate_is_given(tmp_path):
    stamps = [f"10h00m{slot // 50:02}s" for slot in range(500)]
    with pytest.raises(SubnyqError, match="times in column 1 can't be read"):
        read(write(tmp_path, stamps, range(500), "time,ecg (mV)"), rate=50)


def clock(pattern, hour, cut=None):
    start = datetime(2024, 5, 1, hour, 59, 50)
    return lambda slot: f"{start + timedelta(seconds=slot / 100):{pattern}}"[:cut]


@pytest.mark.parametrize(
    ("heading", "stamp"),
    [
        ("time", clock("%M:%S.%f", 9, -5)),
        ("time", clock("%H:%M:%S.%f", 23)),
        ("time", clock("%I:%M:%S.%f", 12)),
        ("time (s)", lambda slot: f"{(86_390 + slot / 100) % 86_400:.2f}"),
        ("time (ms)", lambda slot: (60_000 + 10 * slot) % 2**16),
        ("timestamp", lambda slot: (2**32 - 10**7 + 10_000 * slot) % 2**32),
        ("time (us)", lambda slot: (2**32 - 10**7 + 10_000 * slot) % 2**32 - 2**31),
        ("time (ms)", lambda slot: (30_000 + 10 * slot) % 60_000),
        ("time (ms)", lambda slot: (3_570_000 + 10 * slot) % 3_600_000),
        ("time (s)", lambda slot: f"{(3000 + slot) % 6000 / 100:.2f}"),
        ("time (s)", lambda slot: (30 + slot // 100) % 60),
    ],
)
def test_a_clock_that_runs_over_carries_on(tmp_path, heading, stamp):
    slots = np.r_[0:6000, 8000:15_000]
    path = write(tmp_path, map(stamp, slots.tolist()), slots, f"{heading},ecg (mV)")
    assert_placed(read(path), 100, slots)


@pytest.mark.parametrize("modulus", [2**16, 60_000])
@pytest.mark.parametrize("stop", [6000, 12_000], ids=["its only wrap", "its first wrap"])
def test_a_clock_may_run_over_in_a_gap(tmp_path, modulus, stop):
    slots = np.r_[0:2900, 3200:stop]
    stamps = (10 * slots - 30_000) % modulus
    recording = read(write(tmp_path, stamps, slots, "time (ms),ecg (mV)"))
    assert_placed(recording, 100, slots)
    assert len(recording.notes) == (stop == 6000)


def test_after_a_date_two_numbers_are_hours_and_minutes(tmp_path):
    slots = np.arange(30_000)
    stamps = map(clock("%Y-%m-%d %H:%M", 9), slots.tolist())
    assert_placed(read(write(tmp_path, stamps, slots, "time,ecg (mV)")), 100, slots)


@pytest.mark.parametrize(("on", "every"), [(100, 500), (2500, 15_000), (20, 40)])
def test_a_sensor_that_sleeps_between_bursts_keeps_its_rate(tmp_path, on, every):
    slots = np.flatnonzero(np.arange(12 * every) % every < on)
    assert_placed(read(write(tmp_path, printed(slots / 250, 3), slots)), 250, slots)


@pytest.mark.parametrize(
    ("slots", "message"),
    [(np.r_[0:5000, 0:5000], "sample 5,001.*split the file"), (np.r_[500:0:-1], "Reverse")],
)
def test_a_clock_that_was_set_back_is_refused_with_advice_that_fits(tmp_path, slots, message):
    with pytest.raises(SubnyqError, match=message):
        read(write(tmp_path, 10 * slots, slots, "time (ms),ecg (mV)"))


@pytest.mark.parametrize(("gyro_hz", "offset_s"), [(50, 0.003), (50, 0), (20, 0.003), (200, 0.001)])
@pytest.mark.parametrize("shared", [False, True], ids=["own rows", "rows shared at equal times"])
def test_sensors_that_take_turns_keep_their_own_rates(tmp_path, gyro_hz, offset_s, shared):
    table = {}
    for sensor, (rate_hz, first_s) in enumerate([(50, 0), (gyro_hz, offset_s)]):
        for slot in range(10 * rate_hz):
            key = round(first_s + slot / rate_hz, 4), 0 if shared else sensor
            table.setdefault(key, [",,", ",,"])[sensor] = f"{slot},0,0"
    names = [
        f"{name}_{axis} ({unit})"
        for name, unit in [("acc", "g"), ("gyro", "rad/s")]
        for axis in "xyz"
    ]
    stamps, cells = zip(*((key[0], ",".join(table[key])) for key in sorted(table)), strict=True)
    recording = read(write(tmp_path, stamps, cells, ",".join(["time (s)", *names])))
    for channel, rate_hz in [(0, 50), (3, gyro_hz)]:
        assert recording.channels[channel].rate_hz == rate_hz
        np.testing.assert_array_equal(
            samples(recording, channel)[: 10 * rate_hz], np.arange(10 * rate_hz)
        )
        assert np.isfinite(samples(recording, channel)).all()


def test_sensors_that_share_their_columns_are_refused(tmp_path):
    cells = [f"{'ACC' if slot % 2 else 'GYRO'},1,2,3" for slot in range(100)]
    with pytest.raises(SubnyqError, match="different sensor from row to row"):
        read(write(tmp_path, range(0, 1000, 10), cells, "time (ms),type,x,y,z"), unit="g")


def test_a_month_without_rows_is_not_stored(tmp_path, monkeypatch):
    written = []
    monkeypatch.setattr(
        spool.Spool,
        "append",
        lambda self, block: (written.append(np.size(block)), self.write(len(self), block)),
    )
    slots = np.r_[0:2500, 30 * 86_400 * 250 + np.arange(2500)]
    recording = read(write(tmp_path, printed(slots / 250, 3), slots))
    assert recording.duration_s == 30 * 86_400 + 10
    assert sum(written) < 3 * len(slots)


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="needs a list of open files")
def test_the_scratch_file_goes_with_the_recording(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "_IN_MEMORY_BYTES", 1)
    path = write(tmp_path, printed(np.arange(500) / 50, 2), range(500))
    read(path)
    gc.collect()
    gc.disable()
    try:
        before = len(os.listdir("/dev/fd"))  # noqa: PTH208
        recording = read(path)
        assert len(os.listdir("/dev/fd")) == before + 1  # noqa: PTH208
        del recording
        assert len(os.listdir("/dev/fd")) == before  # noqa: PTH208
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("name", "duration_s", "gaps", "lost_s"),
    [
        ("af_arrival_stamps.csv", 120, 0, 0),
        ("day_gap.csv", 86_410, 1, 86_390),
        ("second_stamps_hour_gap.csv", 3720, 1, 3600),
        ("second_stamps_short_gaps.csv", 120, 6, 18),
        ("sinus_empty_cells.csv", 300, None, 64.4),
        ("sinus_lost_packets.csv", 300, None, 62.08),
        ("starts_empty.csv", 60, 1, 1.6),
        ("utf_16.txt", 60, 0, 0),
        ("windows_1252.txt", 60, 0, 0),
    ],
)
def test_sample_files_have_their_gaps_in_place(format_samples, name, duration_s, gaps, lost_s):
    options = {"rate": 250} if name == "sinus_empty_cells.csv" else {}
    recording = read(format_samples / "wrong-answers" / name, **options)
    assert (recording.channels[0].rate_hz, recording.channels[0].unit) == (250, "mV")
    assert (recording.duration_s, recording.notes) == (duration_s, ())
    invalid = np.concatenate([np.isnan(block[:, 0]) for block in recording.blocks([0], 250)])
    assert np.count_nonzero(invalid) == round(250 * lost_s)
    assert gaps in (None, np.count_nonzero(invalid[1:] > invalid[:-1]) + invalid[0])


def test_sample_files_of_motion_have_no_gaps(format_samples):
    paths = [*format_samples.glob("imu/phyphox*"), *format_samples.glob("imu/physics*")]
    for path in [*paths, format_samples / "wrong-answers" / "walking_alternate_rows.csv"]:
        recording = read(path)
        assert np.isfinite(recording.samples(range(len(recording.channels)), 50)).all(), path
    assert [each.rate_hz for each in recording.channels] == 6 * [50]
