import tracemalloc
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
import wfdb

from subnyq.errors import SubnyqError
from subnyq.io import Span, read
from subnyq.io.units import standard_unit

TWO_LEADS = "r 2 100 1000\nr.dat 16 100/mV 16 0 0 0 0 V5\nr.dat 16 2/uV 16 0 0 0 0 MLII\n"
CODES = np.arange(2000, dtype="<i2").reshape(1000, 2)


def save(folder, header=TWO_LEADS, codes=CODES, name="r"):
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.hea").write_text(header)
    np.asarray(codes, "<i2").tofile(folder / f"{name}.dat")
    return folder / f"{name}.hea"


@pytest.mark.parametrize("name", ["r", "r.hea", "r.dat"])
def test_a_record_opens_by_any_of_its_names(tmp_path, name):
    header = save(tmp_path / "odd [name] é")
    recording = read(header.with_name(name))
    assert (recording.name, recording.path, recording.duration_s) == ("r", header, 10)
    np.testing.assert_allclose(recording.samples([0, 1], 100), CODES / [100, 2000], rtol=1e-6)


@pytest.mark.parametrize(
    ("channel", "names"),
    [
        ("mlii", ["MLII"]),
        (1, ["MLII"]),
        ("0", ["V5"]),
        (["MLII", 0], ["MLII", "V5"]),
        ("1, V5", ["MLII", "V5"]),
    ],
)
def test_channels_are_chosen_by_name_number_or_list(tmp_path, channel, names):
    header = save(tmp_path)
    recording = read(header, channel=channel)
    assert [each.name for each in recording.channels] == names
    column = ["V5", "MLII"].index(names[0])
    np.testing.assert_array_equal(recording.samples([0], 50), read(header).samples([column], 50))


@pytest.mark.parametrize("channel", ["II", 2, -1, []])
def test_an_unknown_channel_is_refused_with_those_there_are(tmp_path, channel):
    with pytest.raises(SubnyqError, match=r"0 \(V5\), 1 \(MLII\)"):
        read(save(tmp_path), channel=channel)


def test_a_given_unit_replaces_the_headers_but_a_rate_may_not_contradict_it(tmp_path):
    header = save(tmp_path)
    assert read(header, channel=0, unit="V", rate=100).samples([0], 100)[1] == pytest.approx(20)
    with pytest.raises(SubnyqError, match="100 Hz, not 250"):
        read(header, rate=250)


def test_each_signal_keeps_its_own_rate_and_all_line_up_in_time(tmp_path):
    header = "r 2 100 1000\nr.dat 16x2 1/mV 16 0 0 0 0 fast\nr.dat 16 1/mV 16 0 0 0 0 slow\n"
    recording = read(save(tmp_path, header, 2 * np.arange(1000)[:, None] + [0, 1, 0]))
    assert [channel.rate_hz for channel in recording.channels] == [200, 100]
    np.testing.assert_array_equal(recording.samples([0], 200)[:, 0], np.arange(2000))
    fast, slow = recording.samples([0, 1], 128)[50:-50].T
    np.testing.assert_allclose(fast, slow, atol=0.01)


def test_segments_keep_their_own_gains_and_units_and_gaps_are_invalid(tmp_path):
    save(tmp_path, "a 1 10 2\na.dat 16 2/mV 16 0 0 0 0 II\n", [2, -32768], "a")
    save(tmp_path, "b 1 10 2\nb.dat 16 1/uV 16 0 0 0 0 II\n", [3000, 4000], "b")
    (tmp_path / "l.hea").write_text("l 2 10 0\n~ 0 1/mV 16 0 0 0 0 V\n~ 0 1/mV 16 0 0 0 0 II\n")
    (tmp_path / "r.hea").write_text("r/4 2 10 5\nl 0\na 2\n~ 1\nb 2\n")
    absent, lead = read(tmp_path / "r").samples([0, 1], 10).T
    np.testing.assert_allclose(lead, [1, np.nan, np.nan, 3, 4], rtol=1e-6)
    assert np.isnan(absent).all()


def test_a_header_without_a_length_takes_it_from_the_signal_file(tmp_path):
    assert read(save(tmp_path, TWO_LEADS.replace(" 1000", ""))).duration_s == 10


def test_rhythm_notes_become_merged_spans_on_their_own_clock(tmp_path):
    header = save(tmp_path)
    assert read(header).annotations() == ()
    assert len(read(header).beats()) == 0
    notes = ["(N\0", "", "(B", "(AFIB\0", "MISSB", "(AFL", "(AFIB"]
    times = np.array([0, 500, 1000, 2000, 3000, 6000, 20_000])
    marks = wfdb.Annotation("r", "atr", times, symbol=list('+V++"++'), aux_note=notes, fs=1000)
    wfdb.write_annotations(tmp_path / "r.atr", marks)
    assert read(header).annotations() == (
        Span(0, 1, "non-AF"),
        Span(1, 2, "non-AF"),
        Span(2, 6, "AF"),
        Span(6, 10, "flutter"),
    )
    assert [span.note for span in read(header).annotations()] == ["(N", "(B", "(AFIB", "(AFL"]
    assert list(read(header).beats()) == [0.5]


def annotated(folder, *marks):
    header = save(folder)
    times, symbols, notes = map(list, zip(*marks, strict=True))
    found = wfdb.Annotation("r", "atr", np.array(times), symbol=symbols, aux_note=notes)
    wfdb.write_annotations(folder / "r.atr", found)
    return [(*vars(span).values(),) for span in read(header).annotations()]


@pytest.mark.parametrize(
    ("symbol", "note"), [("s", "(ST0-"), ("T", "(T1+"), ('"', "(lead off)"), ("N", "(N")]
)
def test_only_a_rhythm_annotation_ends_a_rhythm(tmp_path, symbol, note):
    spans = annotated(tmp_path, (10, "+", "(AFIB"), (300, symbol, note), (900, "+", "(VT"))
    assert spans == [(0.1, 9, "AF", "(AFIB"), (9, 10, "non-AF", "(VT")]


def test_a_rhythm_note_may_lack_its_bracket(tmp_path):
    spans = annotated(tmp_path, (0, "+", "N\0"), (200, "+", "AF\0"), (500, "+", "AFL"))
    assert spans == [(0, 2, "non-AF", "N"), (2, 5, "AF", "AF"), (5, 10, "flutter", "AFL")]


def test_time_after_the_note_that_ends_an_episode_has_no_label(tmp_path):
    assert annotated(tmp_path, (100, "+", "(AFIB"), (200, "+", "(other")) == [(1, 2, "AF", "(AFIB")]


def test_beats_alone_give_no_spans(tmp_path):
    assert annotated(tmp_path, (100, "N", ""), (200, "V", "")) == []


@pytest.mark.parametrize("name", ["r", "r.mat"])
@pytest.mark.parametrize(
    ("stated", "start", "note"),
    [
        ("10:00:00 01/02/2024", datetime(2024, 2, 1, 10), None),
        ("10:00:00", None, None),
        ("0:0:0 0/0/0", None, None),
        ("2024-02-01 10:00:00", datetime(2024, 2, 1, 10), "read as 2024-02-01 10:00:00"),
        ("2024-02-01T10:00:00.5", datetime(2024, 2, 1, 10, 0, 0, 500_000), "read as"),
        ("01-Feb-2024 9:00:00", datetime(2024, 2, 1, 9), "read as"),
        ("10:00:00 02/13/2024", datetime(2024, 2, 13, 10), "read as"),
        ("01/02/2024 10:00:00", None, "left out"),
        ("10:00:00 01.02.2024", None, "left out"),
        ("10:00:00 13/02/2024 PM", None, "left out"),
        ("25:00:00 13/02/2024", None, "left out"),
    ],
)
def test_an_odd_record_line_is_read_and_its_start_if_unambiguous(
    tmp_path, name, stated, start, note
):
    recording = read(
        save(tmp_path, TWO_LEADS.replace("r 2 100 1000", f"{name} 2 100 1000 {stated}"))
    )
    assert recording.start == start
    assert [note in each for each in recording.notes] == ([True] if note else [])
    assert recording.files == (tmp_path / "r.hea", tmp_path / "r.dat")
    np.testing.assert_allclose(recording.samples([0, 1], 100), CODES / [100, 2000], rtol=1e-6)


def test_a_record_named_after_its_signal_file_is_read_where_links_are_forbidden(
    tmp_path, monkeypatch
):
    def forbid(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "symlink_to", forbid)
    recording = read(save(tmp_path, TWO_LEADS.replace("r 2", "r.dat 2")))
    np.testing.assert_allclose(recording.samples([0], 100), CODES[:, :1] / 100, rtol=1e-6)


@pytest.mark.parametrize("name", ["challenge2020", "iso_date", "st_note"])
def test_the_reported_records_are_read(format_samples, name):
    recording = read(format_samples / "reported" / name)
    assert recording.samples([0], 100).mean() == pytest.approx(0.07876, abs=1e-5)
    if name == "st_note":
        assert recording.annotations()[0] == Span(0.1, 9, "AF")
    else:
        assert (recording.start, len(recording.notes)) == (datetime(2024, 2, 1, 10), 1)


def test_signals_that_share_a_name_keep_their_order_in_a_variable_layout(tmp_path):
    save(tmp_path, "a 2 10 1\n" + "a.dat 16 1/mV 16 0 0 0 0 ECG\n" * 2, [1, 2], "a")
    (tmp_path / "l.hea").write_text("l 2 10 0\n" + "~ 0 1/mV 16 0 0 0 0 ECG\n" * 2)
    (tmp_path / "r.hea").write_text("r/2 2 10 1\nl 0\na 1\n")
    assert read(tmp_path / "r").samples([0, 1], 10).tolist() == [[1, 2]]


def test_the_digest_follows_the_samples_and_not_the_name_or_the_chosen_channel(tmp_path):
    digest = read(save(tmp_path)).digest()
    renamed = save(tmp_path / "copy", TWO_LEADS.replace("r", "s"), name="s")
    assert read(renamed, channel=1).digest() == digest
    assert read(save(tmp_path, codes=np.where(CODES == 999, 0, CODES))).digest() != digest


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("", "not a valid WFDB header"),
        ("<html>Not found</html>", "not a valid WFDB header"),
        ("r 0 100 1000\n", "no samples"),
        (TWO_LEADS.replace("1000", "1001"), "truncated"),
        (TWO_LEADS.replace("1000", "9" * 14), "days"),
        (TWO_LEADS.replace("2 100", "2 0"), "not a valid WFDB header"),
        (TWO_LEADS.replace("2 100", "2 999999999"), "rate"),
        (TWO_LEADS.replace("r 2", "r 3"), "not a valid WFDB header"),
        (TWO_LEADS.replace("dat 16", "dat 17"), "damaged"),
        (TWO_LEADS.replace("dat 16", "dat 16x99999999"), "rate"),
        (TWO_LEADS.replace("r.dat", "gone.dat"), "gone.dat is missing"),
        ("r/1 2 100 1000\ngone 1000\n", "gone.hea is missing"),
        ("r/1 2 100 1000\nr 1000\n", "segments"),
    ],
)
def test_a_bad_record_is_refused_on_opening_in_one_line_that_names_it(tmp_path, header, message):
    with pytest.raises(SubnyqError, match=message) as caught:
        read(save(tmp_path, header))
    assert str(caught.value).startswith(str(tmp_path))
    assert "\n" not in str(caught.value)


def test_what_is_no_record_is_refused(tmp_path):
    (tmp_path / "scan.pdf").touch()
    with pytest.raises(SubnyqError, match="no such recording"):
        read(tmp_path / "absent.hea")
    with pytest.raises(SubnyqError, match="Give a WFDB record"):
        read(tmp_path / "scan.pdf")


def test_a_day_is_read_in_a_fraction_of_its_size(tmp_path):
    length = 86_400 * 360
    header = save(tmp_path, f"r 1 360 {length}\nr.dat 16 200/mV 16 0 0 0 0 II\n", [0])
    with (tmp_path / "r.dat").open("r+b") as file:
        file.truncate(2 * length)
    blocks = read(header).blocks([0], 256)
    total = len(next(blocks))
    tracemalloc.start()
    total += sum(len(block) for block in blocks)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert total == 86_400 * 256
    assert peak < 30e6


def test_every_sample_record_gives_wfdbs_own_values_at_its_full_rate(format_samples):
    headers = [each for each in format_samples.glob("wfdb/**/*.hea") if "layout" not in each.stem]
    assert len(headers) > 40
    for header in headers:
        recording = read(header)
        expected = wfdb.read_record(header, layout="expanded")
        for index, channel in enumerate(recording.channels):
            _, factor = standard_unit(expected.metadata.signals[index].units or "mV")
            np.testing.assert_allclose(
                recording.samples([index], channel.rate_hz)[:, 0],
                expected.signals.values[index] * factor,
                rtol=1e-6,
                err_msg=f"{header.name}, {channel.name}",
            )
