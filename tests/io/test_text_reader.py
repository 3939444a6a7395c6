import csv
import gzip
import math
import tracemalloc
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from subnyq.errors import SubnyqError
from subnyq.io import read
from subnyq.io.text import rows, spool

START = datetime(2021, 5, 14, 23, 59, 58)
TIMES = np.arange(200) / 50
MOTION = np.column_stack([0.1 + np.sin(3 * TIMES), 0.95 + 0 * TIMES, np.cos(2 * TIMES) - 0.25])
AXES = ["acc_x", "acc_y", "acc_z"]
HEADER = "time (s),acc_x (g),acc_y (g),acc_z (g)"
METRES = 9.80665


def table(header, time="{:.2f}".format, scale=1, values=MOTION, times=TIMES):
    lines = [
        ",".join([*([time(at)] if time else []), *(f"{scale * each:.4f}" for each in row)])
        for at, row in zip(times, values, strict=True)
    ]
    return "\n".join([header, *lines]) + "\n"


def clock(pattern):
    return lambda at: f"{START + timedelta(seconds=at):{pattern}}"


def opened(folder, text, name="walk.csv", **options):
    (folder / name).write_bytes(text.encode())
    return read(folder / name, **options)


def samples(recording, count=3):
    return recording.samples(range(count), recording.channels[0].rate_hz)


PLAIN = table(HEADER)
SEMICOLONS = PLAIN.replace(",", ";").replace(".", ",")
ACTIGRAPH = (
    "--- Data File Created By ActiGraph GT3X+ date format dd/MM/yyyy at 50 Hz  Filter Normal ---\n"
    "Start Time 23:59:58\nStart Date 14/05/2021\nDownload Date 03/06/2021\n-----\n"
)
WRITTEN_AS = {
    "plain": PLAIN,
    "decimal commas and the Unicode minus": SEMICOLONS.replace("-", "−"),
    "quoted decimal commas": '"' + SEMICOLONS.replace(";", '","').replace("\n", '"\n"')[:-1],
    "tabs, a byte order mark and CRLF": "\ufeff" + PLAIN.replace(",", "\t").replace("\n", "\r\n"),
    "aligned with spaces": "# " + PLAIN.replace(",", "   ").replace("\n", "\n  "),
    "padded cells": PLAIN.replace(",", " , "),
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "title, blank rows and a footer": "Trial 3,,,\n\n" + PLAIN.replace("\n", "\n,,,\n") + "End\n",
    "a comment and the header again": PLAIN.replace("\n1.00", f"\n# lap\n{HEADER}\n1.00"),
    "a row of units": table("Time,AccX,AccY,AccZ\ns,g,g,g"),
    "units after the names": table("t_ms,ax_mg,ay_mg,az_mg", lambda at: f"{1000 * at:.0f}", 1000),
    "an index and a label": table("," + HEADER, lambda at: f"{50 * at:.0f},{at:.2f}")
    .replace("\n", ",sit\n")
    .replace("(g),sit", "(g),label"),
    "Polar": table(
        "Phone timestamp,sensor timestamp [ns],X [mg],Y [mg],Z [mg]",
        lambda at: f"{START.isoformat()},{6e17 + 1e9 * at:.0f}",
        1000,
    ),
    "phyphox in German": table(
        "Zeit (s)," + ",".join(f"Beschleunigung {axis} (m/s²)" for axis in "xyz"), scale=METRES
    ),
    "SensorLog": table(
        "accelerometerTimestamp_sinceReboot(s),"
        + ",".join(f"accelerometerAcceleration{axis}(G)" for axis in "XYZ")
    ),
    "Physics Toolbox with a clock": table(
        "time,gFx,gFy,gFz", lambda at: clock("%H:%M:%S:%f")(at)[:-3]
    ),
    "ActiGraph": table(ACTIGRAPH + "Accelerometer X,Accelerometer Y,Accelerometer Z", None),
    "dates with the day first": table(HEADER.replace(" (s)", ""), clock("%d.%m.%Y %H:%M:%S.%f")),
    "dates with AM and PM": table(HEADER.replace(" (s)", ""), clock("%m/%d/%y %I:%M:%S.%f %p")),
    "dates with the month's name": table(HEADER.replace(" (s)", ""), clock("%d-%b-%Y %H:%M:%S.%f")),
    "a time zone": table(HEADER.replace(" (s)", ""), clock("%Y-%m-%dT%H:%M:%S.%f+02:00")),
    "whole seconds": table(HEADER.replace(" (s)", ""), clock("%Y-%m-%d %H:%M:%S")),
    "Unix milliseconds": table(HEADER.replace(" (s)", ""), lambda at: f"{1.6e12 + 1e3 * at:.0f}"),
}


@pytest.fixture(params=[1 << 20, 5000], ids=["one block", "several blocks"])
def blocks(request, monkeypatch):
    monkeypatch.setattr(rows, "_BLOCK_CHARACTERS", request.param)


@pytest.mark.parametrize("way", WRITTEN_AS)
@pytest.mark.usefixtures("blocks")
def test_a_table_reads_the_same_however_it_was_written(tmp_path, way):
    recording = opened(tmp_path, WRITTEN_AS[way])
    assert [vars(each) for each in recording.channels] == [
        {"name": name, "unit": "g", "rate_hz": 50} for name in AXES
    ]
    np.testing.assert_allclose(samples(recording), MOTION, atol=1e-4)


@pytest.mark.parametrize(
    "way", ["Polar", "ActiGraph", "dates with the day first", "dates with AM and PM", "a time zone"]
)
def test_the_clock_time_is_kept(tmp_path, way):
    assert opened(tmp_path, WRITTEN_AS[way]).start == START


def test_a_date_that_can_be_read_two_ways_gives_no_clock_time(tmp_path):
    text = WRITTEN_AS["dates with AM and PM"].replace("/14/", "/03/").replace("/15/", "/04/")
    recording = opened(tmp_path, text)
    assert (recording.start, recording.duration_s) == (None, 4)


def test_gzipped_text_reads_the_same_and_must_be_whole(tmp_path):
    path, packed = tmp_path / "walk.csv.gz", gzip.compress(PLAIN.encode())
    path.write_bytes(packed)
    assert (read(path).name, read(path).files) == ("walk", (path,))
    assert read(path).digest() == opened(tmp_path, PLAIN).digest()
    path.write_bytes(packed[:-20])
    with pytest.raises(SubnyqError, match="not a whole gzip file"):
        read(path)


@pytest.mark.parametrize(
    ("header", "name", "unit"),
    [
        ("t (s),PPG (a.u.)", "PPG", "a.u."),
        ("Seconds,shaft [mm/s]", "shaft", "mm/s"),
        ("time (s),(mV)", "channel 0", "mV"),
        ("time,pleth_mV", "pleth", "mV"),
        ("t,T (°C)", "T", "°C"),
    ],
)
def test_one_signal_may_have_any_name_and_unit(tmp_path, header, name, unit):
    (channel,) = opened(tmp_path, table(header, values=MOTION[:, :1])).channels
    assert (channel.name, channel.unit, channel.rate_hz) == (name, unit, 50)


@pytest.mark.usefixtures("blocks")
def test_rounded_stamps_leave_the_samples_untouched_and_a_pause_stays_a_gap(tmp_path):
    values = np.random.default_rng(0).normal(size=(4000, 1)).round(4)
    times = np.r_[0:2000, 2720:4720] / 360
    text = table("t (s),ecg (mV)", "{:.3f}".format, values=values, times=times)
    expected = np.insert(values, 2000, np.full((720, 1), np.nan), axis=0)
    recording = opened(tmp_path, text)
    assert recording.channels[0].rate_hz == 360
    np.testing.assert_array_equal(samples(recording, 1), expected.astype(np.float32))


def test_an_empty_cell_is_one_invalid_sample(tmp_path):
    found = samples(opened(tmp_path, PLAIN.replace(f"1.00,{MOTION[50, 0]:.4f}", "1.00,")))
    assert np.argwhere(np.isnan(found)).tolist() == [[50, 0]]


WATCH = (
    'Name,Patient Placeholder\n{born},"2 Feb 1961"\n{recorded},2021-05-14 23:59:58 +0200\n'
    '{rate},"512{mark}000 Hertz"\n\n{lead},{lead} I\n{unit},µV\n\n'
)
ENGLISH = {"born": "Date of Birth", "recorded": "Recorded Date", "rate": "Sample Rate"}
GERMAN = {"born": "Geburtstag", "recorded": "Aufzeichnungsdatum", "rate": "Messrate"}


@pytest.mark.parametrize(
    "words",
    [
        {**ENGLISH, "lead": "Lead", "unit": "Unit", "mark": "."},
        {**GERMAN, "lead": "Ableitung", "unit": "Einheit", "mark": ","},
    ],
)
def test_a_title_block_gives_the_rate_unit_and_lead_but_not_the_patient(tmp_path, words):
    values = 400 * MOTION[:, 0]
    lines = "".join(f"{each:.3f}\n" for each in values).replace(".", words["mark"])
    recording = opened(tmp_path, WATCH.format(**words) + lines)
    assert vars(recording.channels[0]) == {"name": "Lead I", "unit": "mV", "rate_hz": 512}
    assert (recording.start, recording.notes) == (START, ())
    np.testing.assert_allclose(samples(recording, 1)[:, 0], values / 1000, atol=1e-6)


@pytest.mark.parametrize("title", ["Patient Placeholder", "Name: Placeholder", "Name,Placeholder"])
@pytest.mark.parametrize("time", [None, "{:.2f}".format])
def test_a_name_above_the_numbers_is_not_taken_for_a_header(tmp_path, title, time):
    recording = opened(tmp_path, table(title, time, values=MOTION[:, :1]), rate=50, unit="mV")
    assert [each.name for each in recording.channels] == ["channel 0"]


@pytest.mark.parametrize("names", ["x,y,z", "time,acc_x,acc_y,acc_z"])
@pytest.mark.parametrize("time", ["{:.2f}".format, clock("%Y-%m-%d %H:%M:%S.%f")])
def test_options_name_the_columns_of_a_file_without_a_header(tmp_path, names, time):
    recording = opened(tmp_path, table("", time), channel=names, unit="g")
    assert [each.name for each in recording.channels] == AXES
    np.testing.assert_allclose(samples(recording), MOTION, atol=1e-4)


def test_each_sensor_takes_the_unit_that_fits_it(tmp_path):
    text = table("timestamp,gyrX,gyrY,gyrZ,accX,accY,accZ", values=np.hstack([MOTION, MOTION]))
    recording = opened(tmp_path, text, unit="g,deg/s")
    assert [each.unit for each in recording.channels] == 3 * ["rad/s"] + 3 * ["g"]
    assert recording.notes == ("the time column has no unit, and was read in s",)
    with pytest.raises(SubnyqError, match=r"no unit for gyro_x\. Pass --unit"):
        opened(tmp_path, text, unit="g")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no table of numbers"),
        (table("", None, values=MOTION[:, :1]), "--rate .* --unit"),
        (table(HEADER, lambda at: f"{50 * at:.0f}").replace(" (s)", ""), "--rate"),
        (table("t,x,y,z"), "--unit"),
        (table(""), "--channel"),
        (PLAIN.replace("\n1.00,", "\nPlaceholder,"), "line 52: is not a row"),
        (PLAIN.replace("0.00,0.1000", "0.00,#DIV/0!"), "line 2: is not a row"),
        (PLAIN.replace("\n1.00,", "\n0.10,"), "time runs backwards at sample 51"),
        (PLAIN.replace("\n3.98,", "\n9e6,"), "a gap of 104 days"),
        ("t (ms);ecg (uV)\n0;980\n4;1,020\n8;990\n", "1,020 can be read two ways"),
        ("Sample rate: 5000000 Hz\necg (mV)\n1\n2\n", "outside"),
    ],
)
def test_what_a_file_leaves_open_is_refused_with_the_remedy(tmp_path, text, message):
    with pytest.raises(SubnyqError, match=f"walk.csv.*{message}") as refusal:
        opened(tmp_path, text)
    assert "Placeholder" not in str(refusal.value)


def test_a_long_table_is_read_in_constant_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "_BLOCK_CHARACTERS", 1 << 15)
    monkeypatch.setattr(spool, "_IN_MEMORY_BYTES", 1 << 15)
    path = tmp_path / "long.csv"
    path.write_text("ecg (mV)\n" + "0.125\n" * 2_000_000)
    read(path, rate=250)  # Imports don't count.
    tracemalloc.start()
    recording = read(path, rate=250)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert recording.duration_s == 8000
    assert peak < 4e6  # The samples alone are twice that.


@given(
    st.sampled_from(sorted(WRITTEN_AS)),
    st.integers(0, 400),
    st.integers(0, 40),
    st.text(',;"\n\0:.#-09eT ()', max_size=8) | st.text(max_size=8),
)
def test_no_damage_to_a_table_ends_in_a_traceback(tmp_path_factory, way, start, length, text):
    whole = WRITTEN_AS[way][:1500]
    with suppress(SubnyqError):
        opened(tmp_path_factory.getbasetemp(), whole[:start] + text + whole[start + length :])


SUPPLIED = {
    "channel names and unit": {"channel": "acc_x,acc_y,acc_z", "unit": "g"},
    "unit": {"unit": "m/s^2"},
    "rate and unit": {"rate": 250, "unit": "mV"},
}


def test_every_sample_file_is_read_right(format_samples):
    for row in csv.DictReader((format_samples / "expected.csv").read_text().splitlines()):
        path, options = format_samples / row["file"], SUPPLIED.get(row["user must supply"], {})
        if options:
            with pytest.raises(SubnyqError, match=".*".join(f"--{each}" for each in options)):
                read(path)
        facts = read(path, **options).describe()
        sensor, *means, unit = row["channel means"].split()
        channels = [each for each in facts["channels"] if each["unit"] == unit]
        if sensor != "ecg":
            assert [each["name"] for each in channels] == [f"{sensor}_{axis}" for axis in "xyz"]
        assert math.isclose(facts["duration_s"], float(row["span_s"]), rel_tol=0.01), path
        for channel, mean in zip(channels, means, strict=True):
            assert math.isclose(channel["mean"], float(mean), abs_tol=0.01), path
            assert math.isclose(channel["rate_hz"], float(row["rate_hz"]), rel_tol=0.01), path


def test_a_rate_that_may_hold_a_thousands_separator_must_be_given(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("Sampling rate: 1,000 Hz\necg (mV)\n" + "0.1\n0.2\n" * 500)
    with pytest.raises(SubnyqError, match="--rate"):
        read(path)
    assert read(path, rate=1000).duration_s == 1


def test_milliseconds_may_follow_a_colon(tmp_path):
    rows = [f"2021-05-13 10:00:00:{10 * row:03},0.{row}" for row in range(100)]
    (tmp_path / "a.csv").write_text("\n".join(["time,ecg (mV)", *rows]))
    assert read(tmp_path / "a.csv").channels[0].rate_hz == pytest.approx(100)


def test_the_second_of_two_accelerometers_is_noted_and_can_be_chosen(tmp_path):
    names = [f"{place}_acc_{axis}" for place in ("wrist", "ankle") for axis in "xyz"]
    header = ",".join(["time (s)", *(f"{name} (g)" for name in names)])
    (tmp_path / "a.csv").write_text(
        "\n".join([header, *(f"{t / 50},1,2,3,4,5,6" for t in range(99))])
    )
    assert "ankle_acc_x,ankle_acc_y,ankle_acc_z" in read(tmp_path / "a.csv").notes[-1]
    chosen = read(tmp_path / "a.csv", channel=names[3:]).describe()["channels"]
    assert [(each["name"], each["mean"]) for each in chosen] == [
        ("acc_x", 4),
        ("acc_y", 5),
        ("acc_z", 6),
    ]
