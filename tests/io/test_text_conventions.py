"""Vendors' layouts, translated titles, whole words and encodings."""

import csv
import gzip
import json
from datetime import datetime

import numpy as np
import pytest

from subnyq.errors import SubnyqError
from subnyq.io import read
from subnyq.io.text import cells

VALUES = np.round(400 * np.sin(np.arange(300) / 9), 1)
ECG = "".join(f"{index / 250:.3f},{value}\n" for index, value in enumerate(VALUES))
MOTION = "".join(f"{index / 50:.2f},1,2,3\n" for index in range(100))


def opened(folder, text, name="a.csv", encoding="utf-8", **options):
    data = text.encode(encoding)
    (folder / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return read(folder / name, **options)


def channels(recording):
    return [(each.name, each.unit, each.rate_hz) for each in recording.channels]


def first_channel(recording):
    return recording.samples([0], recording.channels[0].rate_hz)[:, 0]


@pytest.mark.parametrize(
    ("recorded", "rate", "lead", "unit"),
    [
        (
            "Fecha de registro",
            "Frecuencia de muestreo,512 hercios",
            "Derivación,Derivación I",
            "Unidad",
        ),
        (
            "Date d'enregistrement",
            "Fréquence d\u2019échantillonnage,512",
            "Dérivation,Dérivation I",
            "Unité",
        ),
        ("Data di registrazione", "Frequenza,512\xa0hertz", "Derivazione,Derivazione I", "Unità"),
        ("記録日", "サンプルレート,512ヘルツ", "リード,リードI", "単位"),
        ("记录日期", "采样速率,512赫兹", "导联,导联I", "单位"),
        ("기록된 날짜", "샘플률,512헤르츠", "유도,유도 I", "단위"),
    ],
)
def test_apples_export_is_read_in_its_languages(tmp_path, recorded, rate, lead, unit):
    text = f"{recorded},2024-02-01 10:00:00 +0100\n{rate}\n\n{lead}\n{unit},µV\n\n"
    recording = opened(tmp_path, text + "".join(f"{value}\n" for value in VALUES))
    assert channels(recording) == [("Lead I", "mV", 512)]
    assert recording.start == datetime(2024, 2, 1, 10)


@pytest.mark.parametrize("name", ["squat", "tobias", "girl", "magnus", "berlin_acc", "triangular"])
def test_a_word_inside_a_files_name_names_no_sensor(tmp_path, name):
    recording = opened(tmp_path, "time (s),x (g),y (g),z (g)\n" + MOTION, f"{name}.csv")
    assert channels(recording) == [(f"acc_{axis}", "g", 50) for axis in "xyz"]
    assert recording.notes == ()


def test_a_word_inside_a_heading_names_no_sensor_and_no_time(tmp_path):
    header = "time (s),squat acc x (g),squat acc y (g),timer (ms)\n"
    assert [name for name, *_ in channels(opened(tmp_path, header + MOTION))] == [
        "acc_x",
        "acc_y",
        "timer",
    ]


def test_a_word_inside_a_titles_key_states_nothing(tmp_path):
    title = "Leader: II\nUnited: V\nRestarts: 2024-02-01 10:00:00\nProofs: 9 Hz\nfs: 250\n\n"
    text = title + "".join(f"{value}\n" for value in VALUES)
    with pytest.raises(SubnyqError, match="no unit"):
        opened(tmp_path, text)
    recording = opened(tmp_path, text, unit="uV")
    assert (channels(recording), recording.start) == ([("channel 0", "mV", 250)], None)


def test_sample_is_a_signal_only_where_there_is_no_other(tmp_path):
    assert channels(opened(tmp_path, "t (s),Sample\n" + ECG, unit="uV")) == [("Sample", "mV", 250)]
    assert channels(opened(tmp_path, "t (s),Sample,ECG Status1,ecg (mV)\n" + MOTION)) == [
        ("ecg", "mV", 50)
    ]


@pytest.mark.parametrize("start", ["1706781600.000000", "2024-02-01 10:00:00"])
def test_empaticas_first_rows_are_its_start_and_rate(tmp_path, start):
    text = f"{start}, {start}, {start}\n32.000000, 32.000000, 32.000000\n" + "16,64,-8\n" * 64
    for options in ({}, {"channel": "acc_x,acc_y,acc_z", "rate": 32, "unit": "g"}):
        recording = opened(tmp_path, text, "ACC.csv", **options)
        assert (recording.start, recording.duration_s) == (datetime(2024, 2, 1, 10), 2)
        assert recording.samples(range(3), 32)[0].tolist() == [0.25, 1, -0.125]
    pulse = opened(tmp_path, f"{start}\n64.000000\n" + "-0.5\n" * 64, "BVP.csv")
    assert (channels(pulse), pulse.duration_s) == ([("BVP", "a.u.", 64)], 1)


@pytest.mark.parametrize(
    ("facts", "value"),
    [
        ({"device": "bitalino_rev", "resolution": [4, 1, 10, 10]}, 768),
        ({"device": "biosignalsplux", "resolution": [16, 16]}, 49152),
        ({"device": "biosignalsplux", "resolution": [16, 16], "convertedValues": 1}, 0.75),
    ],
)
def test_opensignals_counts_become_millivolts(tmp_path, facts, value):
    device = {"sensor": ["EDA", "ECG"], "column": ["nSeq", "DI", "A1", "A2"], "label": ["A1", "A2"]}
    device |= {"sampling rate": 1000, "date": "2024-2-1", "time": "9:5:3.25", **facts}
    title = f"# OpenSignals Text File Format\n# {json.dumps({'00:07': device})}\n# EndOfHeader\n"
    rows = "".join(f"{index % 16}\t0\t7\t{value}\t\n" for index in range(50))
    recording = opened(tmp_path, title + rows, "a.txt")
    assert channels(recording) == [("A1", "", 1000), ("A2", "mV", 1000)]
    assert recording.samples([0, 1], 1000)[0].tolist() == [7, 0.75]
    assert recording.start == datetime(2024, 2, 1, 9, 5, 3, 250_000)


@pytest.mark.parametrize("order", ["date format dd/MM/yyyy", ""])
@pytest.mark.parametrize("day", ["03/02/2024 ", ""])
def test_the_first_rows_time_outranks_the_titles(tmp_path, order, day):
    date = "03/02/2024" if order else "2024-02-03"
    title = f"ActiGraph {order}\nStart Time 10:00:00\nStart Date {date}\n"
    rows = "".join(f"{day}10:25:40.{20 * index:03},0,1,0\n" for index in range(50))
    header = "Timestamp,Accelerometer X,Accelerometer Y,Accelerometer Z\n"
    assert opened(tmp_path, title + header + rows).start == datetime(2024, 2, 3, 10, 25, 40)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("name", ["a.txt", "a.csv.gz"])
@pytest.mark.parametrize("sample_bytes", [1 << 18, 1000, 1001, 1002])
def test_text_is_read_in_its_encoding(tmp_path, monkeypatch, encoding, name, sample_bytes):
    monkeypatch.setattr(cells, "_SAMPLE_BYTES", sample_bytes)
    text = (
        "\ufeff" * (encoding == "utf-16-be")
        + "time (s),ecg (µV),état\n"
        + ECG.replace("\n", ",é\r\n")
    )
    recording = opened(tmp_path, text, name, encoding)
    np.testing.assert_allclose(first_channel(recording), VALUES / 1000, atol=1e-7)


def test_what_is_no_text_is_refused(tmp_path):
    (tmp_path / "a.csv").write_bytes(bytes(range(256)) * 9)
    with pytest.raises(SubnyqError, match="CSV UTF-8"):
        read(tmp_path / "a.csv")


@pytest.mark.parametrize("negative", ["({})", "{}-"])
@pytest.mark.parametrize("first", [0, 290])
def test_a_spreadsheets_negative_numbers_are_read(tmp_path, negative, first):
    values = np.where(np.arange(300) < first, 1, -1 - np.abs(VALUES))
    texts = [negative.format(-each) if each < 0 else each for each in values]
    rows = "".join(f"{index / 250:.3f},{text},1\n" for index, text in enumerate(texts))
    recording = opened(tmp_path, "time (s),I (mV),II (mV)\n" + rows)
    np.testing.assert_allclose(first_channel(recording), values)


def test_a_signal_in_other_notation_is_refused_unless_others_are_chosen(tmp_path):
    text = "time (s),I (mV),II (mV)\n" + ECG.replace("\n", ",0.1 mV\n")
    with pytest.raises(SubnyqError, match="II holds no plain numbers"):
        opened(tmp_path, text)
    assert "left out" in opened(tmp_path, text, channel="I").notes[0]


@pytest.mark.parametrize("cell", ["O.OOO", "0.0o0", "#VALUE!", "start", "0..000", "########"])
@pytest.mark.parametrize(
    "text", ["time (s),ecg (uV)\n" + ECG, "t (s),x (g),y (g),z (g)\n" + MOTION]
)
def test_a_damaged_first_time_is_refused_with_its_line(tmp_path, cell, text):
    header, first, rest = text.split("\n", 2)
    with pytest.raises(SubnyqError, match="line 2: is not a row"):
        opened(
            tmp_path,
            "\n".join([header, cell + first[first.index(",") :], rest]),
            rate=250,
            unit="uV",
        )


@pytest.mark.parametrize("line", [2, 100])
def test_a_spreadsheets_error_in_a_lone_column_is_no_comment(tmp_path, line):
    lines = ["ecg (uV)", *map(str, VALUES)]
    lines[line - 1] = "#DIV/0!"
    with pytest.raises(SubnyqError, match=f"line {line}: is not a row"):
        opened(tmp_path, "\n".join(lines), rate=250)


@pytest.mark.parametrize("empty", ['""', "NA", "nan", ",", '"",""'])
@pytest.mark.parametrize("leading", [0, 3, 150_000])
def test_a_row_of_empty_cells_is_an_invalid_sample_and_a_blank_line_is_none(
    tmp_path, empty, leading
):
    header, row = ("I (mV),II (mV)", "1,2") if "," in empty else ("I (mV)", "1")
    lines = [header, *[empty] * leading, *[row] * 20, empty, "", row, "# lap", empty]
    found = first_channel(opened(tmp_path, "\n".join(lines), rate=250))
    np.testing.assert_array_equal(found, [*[np.nan] * leading, *[1] * 20, np.nan, 1, np.nan])


@pytest.mark.parametrize("leading", [400, 60_000])
@pytest.mark.parametrize("heading", ["ecg (mV)", "ecg"])
def test_a_signal_may_begin_long_after_its_stamps(tmp_path, leading, heading):
    rows = (f"{4 * index};{'0,5' * (index >= leading)}\n" for index in range(leading + 300))
    found = first_channel(opened(tmp_path, f"time (ms);{heading}\n" + "".join(rows), unit="mV"))
    np.testing.assert_array_equal(found, [*[np.nan] * leading, *[0.5] * 300])


def test_every_reported_text_file_is_read_right(format_samples):
    folder = format_samples / "reported"
    for row in csv.DictReader((folder / "expected.csv").read_text().splitlines()):
        if not row["file"].endswith((".csv", ".txt")):
            continue
        words = row["options"].removesuffix(" (today)").split()
        options = {key[2:]: value for key, value in zip(words[::2], words[1::2], strict=True)}
        options |= {"rate": float(options["rate"])} if "rate" in options else {}
        for given in [options, *[{}] * row["file"].startswith("empatica")]:
            facts = read(folder / row["file"], **given).describe()
            found = facts["channels"]
            assert [f"{each['name']} ({each['unit']})" for each in found] == row["channels"].split(
                ";"
            )
            assert {each["rate_hz"] for each in found} == {float(row["rate_hz"])}, row["file"]
            means = list(map(float, row["channel_means"].split(";")))
            assert [each["mean"] for each in found] == pytest.approx(means, abs=1e-5), row["file"]
            assert facts["duration_s"] == pytest.approx(float(row["duration_s"]), abs=1e-5)


def test_a_column_that_stays_empty_is_left_out_with_a_note(tmp_path):
    recording = opened(tmp_path, "time (s),I (mV),II (mV)\n" + ECG.replace("\n", ",\n"))
    assert channels(recording) == [("I", "mV", 250)]
    assert recording.notes == ("the column II holds no plain numbers, and was left out",)


def test_a_row_of_sums_is_no_sample(tmp_path):
    rows = "".join(f"rest,{line}\n" for line in ECG.split())
    with pytest.raises(SubnyqError, match="last row is stamped long after"):
        opened(tmp_path, f"label,time (s),ecg (uV)\n{rows}Total,179.4,2500\n")


def titled(folder, title, header="ecg (uV)", **options):
    return opened(folder, f"{title}\n\n{header}\n" + "\n".join(map(str, VALUES)), **options)


@pytest.mark.parametrize(
    "title",
    [
        "Line frequency,60 Hz",
        "LPF,100 Hz",
        "Tiefpass,150 Hz",
        "Frequency response,0.05-150 Hz",
        "Netzfrequenz,50 Hz",
        "Bandbreite,500 Hz\nLead,Lead I\nUnit,µV",
        "FS: 2 g",
        "Accelerometer sample rate,100 Hz",
        "Temperature sample rate,1 Hz",
        "[Motion]\nSample rate,100 Hz\n[Heart]\nSample rate,250 Hz",
    ],
)
def test_a_frequency_that_may_not_be_the_sample_rate_gives_way_to_the_one_given(tmp_path, title):
    with pytest.raises(SubnyqError, match="Pass --rate"):
        titled(tmp_path, title)
    assert channels(titled(tmp_path, title, rate=250)) == [("ecg", "mV", 250)]


@pytest.mark.parametrize(
    "title",
    [
        "LPF,100 Hz\nSample rate,250 Hz\nLine frequency,60 Hz",
        "Accelerometer sample rate,100 Hz\nECG sample rate,250 Hz",
        "Sample rate (ACC): 100\nSample rate (EKG): 250",
        "Gyro ODR,100\nSample rate,250",
        "# gain=6, fs=250, notch=50 Hz",
        "Sample rate (kHz),0.25",
        "samplingRateHz,250",
        "Sampling rate,Hz,250",
        "Sampled at 250 Hz",
        "Sample rate: 250 samples/s",
    ],
)
def test_the_title_gives_the_rate_of_the_tables_own_sensor(tmp_path, title):
    assert channels(titled(tmp_path, title)) == [("ecg", "mV", 250)]


def test_motion_takes_the_accelerometers_rate(tmp_path):
    text = "ECG sample rate,250 Hz\nAccelerometer sample rate,100 Hz\nx (g),y (g),z (g)\n"
    assert channels(opened(tmp_path, text + "0,0,1\n" * 50))[0] == ("acc_x", "g", 100)


@pytest.mark.parametrize("rate", ["512 hertz", '"511,422 Hz"', "512赫茲"])
def test_apples_layout_gives_the_rate_in_a_language_that_is_not_listed(tmp_path, rate):
    text = f"Mintavétel,{rate}\n\n\nElvezetés,I. elvezetés\nEgység,µV\n\n"
    recording = opened(tmp_path, text + "\n".join(map(str, VALUES)), unit="uV")
    assert recording.channels[0].rate_hz == pytest.approx(512, abs=0.6)


WALK = "".join(
    f"{index / 50:.2f},0.1,{1 + each / 900:.3f},0\n" for index, each in enumerate(VALUES)
)
IN_G = "time (s),x (g),y (g),z (g)\n"


@pytest.mark.parametrize(
    "name", ["bias_test", "orientation_day1", "Euler_walk", "gravity_run", "walk_mag", "attitude"]
)
def test_the_unit_outranks_a_word_in_the_files_name(tmp_path, name):
    recording = opened(tmp_path, IN_G + WALK, f"{name}.csv")
    assert channels(recording) == [(f"acc_{axis}", "g", 50) for axis in "xyz"]


@pytest.mark.parametrize(
    ("name", "rows", "first"),
    [
        ("Gravity", WALK, "gravity_x"),
        ("band_Gravity_100Hz", MOTION, "gravity_x"),
        ("Accelerometer Uncalibrated", WALK, "x"),
    ],
    ids=lambda each: each[:12],
)
def test_a_file_that_is_named_after_its_sensor_keeps_it(tmp_path, name, rows, first):
    assert opened(tmp_path, IN_G + rows, f"{name}.csv").channels[0].name == first


@pytest.mark.parametrize(
    ("header", "values"), [("z,y,x", [3, 2, 1]), ("x,y,z", [1, 2, 3]), ("u,v1,w1", [1, 2, 3])]
)
def test_channel_names_axes_that_the_headings_leave_open(tmp_path, header, values):
    options = {"channel": "acc_x,acc_y,acc_z", "unit": "g"}
    recording = opened(tmp_path, f"time (s),{header}\n{MOTION}", "Euler_walk.csv", **options)
    assert channels(recording) == [(f"acc_{axis}", "g", 50) for axis in "xyz"]
    assert recording.samples(range(3), 50)[0].tolist() == values


def test_channel_renames_no_sensor_that_the_headings_name(tmp_path):
    with pytest.raises(SubnyqError, match="no channel 'acc_x'"):
        opened(tmp_path, "t (s),gyro_x,gyro_y,gyro_z\n" + MOTION, channel="acc_x,acc_y,acc_z")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("end", ["1.200,5,übel\n", "1.200,5,\nGerät gestoppt\n"])
def test_an_accent_may_come_long_after_a_head_in_ascii(tmp_path, monkeypatch, encoding, end):
    monkeypatch.setattr(cells, "_SAMPLE_BYTES", 1000)
    text = "time (s),ecg (uV),note\n" + ECG.replace("\n", ",\n")
    found = first_channel(opened(tmp_path, text + end, encoding=encoding))
    np.testing.assert_allclose(found, np.r_[VALUES, 5] / 1000, atol=1e-7)
    with pytest.raises(SubnyqError, match="line 302: is not a row"):
        opened(tmp_path, text + "1.200,5ü,\n1.204,5,\n", encoding=encoding)
