import re
from contextlib import suppress
from datetime import date, datetime, timedelta

import edfio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from subnyq.errors import SubnyqError
from subnyq.io import Channel, Span, read, recording, simulate_ecg, write_edf

START = datetime(2021, 5, 14, 23, 59, 58, 250_000)
ECG = simulate_ecg(8, rate_hz=256).samples([0], 256)[:, 0].astype(float)
LEAD = Channel("II", "mV", 256)
NOTES = [(1, None, "(AFIB"), (3, None, "(N"), (8, 1, "late"), (2, 1, "Placeholder woke")]


def exported(kind=edfio.Edf, signal=edfio.EdfSignal, notes=NOTES):
    return kind(
        [
            signal(np.arange(80.0), 10, label="Accel X", physical_dimension="mg"),
            signal(1000 * ECG, 256, label="ECG II", physical_dimension="uV"),
        ],
        patient=edfio.Patient(name="Patient_Placeholder", birthdate=date(1961, 2, 2)),
        recording=edfio.Recording(startdate=START.date()),
        starttime=START.time(),
        annotations=[edfio.EdfAnnotation(*note) for note in notes],
    ).to_bytes()


WHOLE = exported()


def opened(folder, content, name="night.edf"):
    (folder / name).write_bytes(content)
    return read(folder / name)


@pytest.fixture(autouse=True)
def short_chunks(monkeypatch):
    monkeypatch.setattr(recording, "_BLOCK_VALUES", 400)


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.EDF", WHOLE), ("a.bdf", exported(edfio.Bdf, edfio.BdfSignal))],
    ids=["EDF", "BDF"],
)
def test_signals_keep_their_rates_and_labels_leave_out_the_patient(tmp_path, name, content):
    found = opened(tmp_path, content, name)
    assert found.channels == (Channel("acc_x", "g", 10), Channel("ECG II", "mV", 256))
    assert found.start == START
    assert found.annotations() == (Span(1, 3, "AF"), Span(3, 8, "non-AF"))
    np.testing.assert_allclose(found.samples([1], 256)[:, 0], ECG, atol=1e-4)


def test_a_code_is_private_and_a_remark_is_no_rhythm(tmp_path):
    notes = [(1, None, "(AFIB"), (2, 1, "P123 sleeps"), (3, None, "(pressed the button")]
    content = exported(notes=notes).replace(b"Patient_Placeholder", b"P123".ljust(19))
    assert opened(tmp_path, content).annotations() == (Span(1, 8, "AF"),)


@pytest.mark.parametrize("declared", [b"EDF+D", b"EDF+C"])
def test_a_gap_between_records_stays_a_gap(tmp_path, declared):
    content = WHOLE.replace(b"EDF+C", declared)
    for old, new in ((b"+7.25", b"+9.75"), (b"+6.25", b"+8.75")):
        content = content.replace(old + b"\x14\x14", new + b"\x14\x14")
    expected = np.insert(ECG, 6 * 256, np.full(640, np.nan))
    np.testing.assert_allclose(
        opened(tmp_path, content).samples([1], 256)[:, 0], expected, atol=1e-4
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (WHOLE[:-10], "shorter than its header says"),
        (WHOLE[:236] + b"99999999" + WHOLE[244:], "shorter than its header says"),
        (WHOLE[:252] + b"9999" + WHOLE[256:], "more than the limit"),
        (WHOLE[:244] + b"1e-9    " + WHOLE[252:], "outside"),
        (WHOLE[:8] + b"Placeholder" * 100, "no valid EDF or BDF header"),
    ],
    ids=range(5),
)
def test_a_damaged_file_is_refused_without_quoting_it(tmp_path, content, message):
    with pytest.raises(SubnyqError, match=f"night.edf: .*{message}") as refusal:
        opened(tmp_path, content)
    assert "lace" not in str(refusal.value)


@given(st.integers(0, 1100), st.text("0123456789-+. eDnaif", min_size=1, max_size=8))
def test_no_damage_to_a_header_ends_in_a_traceback(tmp_path_factory, start, text):
    content = WHOLE[:start] + text.encode() + WHOLE[start + len(text) :]
    with suppress(SubnyqError):
        opened(tmp_path_factory.getbasetemp(), content).annotations()


def with_field(content, first, width, text, encoding="utf-8"):
    return content[:first] + text.encode(encoding).ljust(width) + content[first + width :]


@pytest.mark.parametrize("kind", [b"EDF+C", b"EDF+D"])
@pytest.mark.parametrize(("count", "noted"), [(0, True), (3, True), (8, False), (-1, False)])
def test_records_past_the_headers_count_are_read_with_a_note(tmp_path, kind, count, noted):
    content = with_field(WHOLE.replace(b"EDF+C", kind), 236, 8, str(count))
    found = opened(tmp_path, content + b"half a record")
    np.testing.assert_allclose(found.samples([1], 256)[:, 0], ECG, atol=1e-4)
    note = f"the header counts only {count} s, and all 8 s in the file are read"
    assert found.notes == (note,) * noted


def test_padding_after_the_records_of_a_file_with_gaps_is_no_signal(tmp_path):
    found = opened(tmp_path, WHOLE.replace(b"EDF+C", b"EDF+D") + bytes(4096))
    assert (found.duration_s, found.notes) == (8, ())


@pytest.mark.parametrize(
    ("stated", "digits", "year"),
    [
        ("Startdate 14-MAY-1979 X X X", "79", 1979),
        ("Startdate 14-May-2091 X X X", "yy", 2091),
        ("Startdate 14-MAY-2021 X X X", "85", 2021),
        ("Startdate unknown", "99", 1999),
        ("ward 4", "21", 2021),
        ("ward 4", "yy", None),
    ],
)
def test_the_full_start_year_outranks_its_two_digits(tmp_path, stated, digits, year):
    content = with_field(with_field(WHOLE, 88, 80, stated), 174, 2, digits)
    assert opened(tmp_path, content).start == (year and START.replace(year=year))


def test_only_a_file_with_gaps_needs_its_records_to_keep_time(tmp_path):
    def untimed(found):
        return found[1] + bytes(len(found[0]) - len(found[1]))

    content = re.sub(
        rb"\+\d\.25\x14\x14\0([^\0]*)", untimed, exported(notes=[(0.5, None, "(AFIB")])
    )
    found = opened(tmp_path, content)
    np.testing.assert_allclose(found.samples([1], 256)[:, 0], ECG, atol=1e-4)
    assert found.start == START.replace(microsecond=0)
    assert found.annotations() == (Span(0.75, 8, "AF"),)
    with pytest.raises(SubnyqError, match="record 0 has no time"):
        opened(tmp_path, content.replace(b"EDF+C", b"EDF+D"))


@pytest.mark.parametrize(
    ("first", "field", "encoding", "text"),
    [
        (8, "Jo Placeholder, AF, sleep study 2", "ascii", "Placeholder's turn"),
        (8, "PLACEHOLDER^JO", "ascii", "jo_woke"),
        (8, "JoPlaceholder", "ascii", "Mr Placeholder"),
        (8, "X F X Jo Example-Placeholder", "ascii", "Placeholder"),
        (8, "X X X Sleep_AF_Placeholder", "ascii", "JoPlaceholder"),
        (8, "born 02.02.1961", "ascii", "02-FEB-1961"),
        (8, "MRN 0234567", "ascii", "id 0234567"),
        (8, "Plätzhalter", "utf-8", "Plätzhalter"),
        (8, "Plätzhalter", "latin-1", "PLATZHALTER"),
        (8, "张三", "utf-8", "张三醒了"),
        (88, "sleep of Jo Placeholder", "ascii", "Placeholder woke"),
        (88, "Startdate 14-MAY-2021 X Jo_Placeholder X", "ascii", "Placeholder woke"),
    ],
)
def test_the_patient_reaches_no_label_or_note(tmp_path, first, field, encoding, text):
    honest = ["AF", "sleep", "Sleep stage 2", "knitting"]
    notes = [(at, 1, label) for at, label in enumerate([*honest, text])]
    content = with_field(exported(notes=[*notes, (6, None, f"(N {text}")]), 8, 80, "X X X X")
    spans = opened(tmp_path, with_field(content, first, 80, field, encoding)).annotations()
    assert [(span.label, span.note) for span in spans] == [
        (each, "") for each in [*honest, "non-AF"]
    ]


def test_rhythm_notes_are_kept_and_other_brackets_end_no_rhythm(tmp_path):
    texts = ["(AFIB", "(ST0-", "(T1+", "(lead off)", "(T", "(VT", "(other"]
    found = opened(tmp_path, exported(notes=[(at, None, text) for at, text in enumerate(texts)]))
    assert found.annotations() == (Span(0, 4, "AF"), Span(4, 5, "non-AF"), Span(5, 6, "non-AF"))
    assert [span.note for span in found.annotations()] == ["(AFIB", "(T", "(VT"]


@pytest.mark.parametrize(("name", "notes"), [("count_too_low", 1), ("no_timekeeping", 0)])
def test_the_reported_files_are_read_whole(format_samples, name, notes):
    found = read(format_samples / "reported" / f"{name}.edf")
    assert (found.duration_s, len(found.notes)) == (10, notes)
    assert found.samples([0], 100).mean() == pytest.approx(0.07876, abs=1e-4)


def test_the_sample_files_give_edfios_values(format_samples):
    path = format_samples / "edf" / "test_generator_2.edf"
    found = read(path, unit="as stored")
    for index, signal in enumerate(edfio.read_edf(path).signals):
        values = found.samples([index], signal.sampling_frequency)[:, 0]
        np.testing.assert_allclose(values, signal.data, rtol=1e-6, atol=1e-6)
    with pytest.raises(SubnyqError, match="holds no samples"):
        read(path.with_name("test_edfann.edf"))


@pytest.mark.parametrize(("length", "kept"), [(2048, 2048), (1920, 1920), (1003, 1000)])
def test_a_stretch_keeps_its_clock_time_and_is_never_padded(tmp_path, length, kept):
    path, spans = tmp_path / "stretch.edf", [Span(0, 50, "non-AF"), Span(90, 102, "AF")]
    write_edf(path, ECG[:length], LEAD, start=START, offset_s=100, annotations=spans)
    found = read(path)
    assert (found.channels, found.start) == ((LEAD,), START + timedelta(seconds=100))
    assert found.annotations() == (Span(0, 2, "AF"),)
    np.testing.assert_allclose(found.samples([0], 256)[:, 0], ECG[:kept], atol=1e-4)
    assert edfio.read_edf(path).local_patient_identification == "X X X X"


def test_without_a_clock_the_date_is_withheld(tmp_path):
    write_edf(tmp_path / "stretch.edf", ECG, LEAD, offset_s=3600)
    assert read(tmp_path / "stretch.edf").start is None
    assert edfio.read_edf(tmp_path / "stretch.edf").starttime.hour == 1


def test_a_gap_is_never_written(tmp_path):
    with pytest.raises(SubnyqError, match="cannot mark a gap"):
        write_edf(tmp_path / "stretch.edf", np.append(ECG, np.nan), LEAD)
