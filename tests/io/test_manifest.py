import csv
import io
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from subnyq.errors import SubnyqError
from subnyq.io import Entry, open_data, simulate_ecg, write_wfdb

PLAIN = """path,subject,label,start_s,end_s,split
ecg/a.hea,Zoë,AF,0,1.5,train
ecg/a.hea,Zoë,non-AF,1.5,2.125,train
ecg/b.hea,#2,,,,test
"""
SEMICOLONS = PLAIN.replace(",", ";")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    for name in "ab":
        write_wfdb(simulate_ecg(3), folder / "ecg" / name)
    return folder


def entries(folder, text):
    (folder / "manifest.csv").write_bytes(text.encode())
    return open_data(folder / "manifest.csv").entries


SAVED_AS = {
    "plain": PLAIN,
    "tabs": PLAIN.replace(",", "\t"),
    "padded cells": PLAIN.replace(",", " , "),
    "decimal commas": SEMICOLONS.replace("1.5", "1,5").replace("2.125", "2,125"),
    "byte order mark and CRLF": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "blank rows": PLAIN.replace("\n", "\n\n,,,,,\n"),
    "title and comments": "sep=;\nMy study\n" + SEMICOLONS + "# checked; twice\n",
    "other letter case": PLAIN.replace("AF", "af")
    .replace("Zoë,non", "ZOË,non")
    .replace("train", "Train")
    .replace("ecg/b", "ECG/B"),
    "accents as macOS writes them": PLAIN.replace("Zoë,non", "Zoe\u0308,non"),
    "spelled-out header": PLAIN.replace("path", "PATH").replace("start_s,end_s", "Start (s),End"),
    "Windows paths": PLAIN.replace("ecg/a", r".\ecg\a").replace("ecg/b", r"C:\My study\ecg\b"),
    "other file suffixes": PLAIN.replace("a.hea", "a").replace("b.hea", "b.dat"),
    "a column of one's own": PLAIN.replace("split", "split,date").replace("test", "test,May"),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_manifest_reads_the_same_however_it_was_saved(folder, way):
    assert entries(folder, SAVED_AS[way]) == (
        Entry(folder / "ecg/a.hea", "Zoë", "AF", 0, 1.5, "train"),
        Entry(folder / "ecg/a.hea", "Zoë", "non-AF", 1.5, 2.125, "train"),
        Entry(folder / "ecg/b.hea", "#2", split="test"),
    )


def test_an_entry_reads_its_recording_with_the_options_of_its_row(folder):
    (entry,) = entries(folder, "subject,path,channel,rate,unit\n#1,ecg/a,II,360,uV")
    assert 0.0005 < entry.read().samples([0], 360).max() < 0.002


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "path and subject"),
        ("file,person\necg/a,1", "path and subject"),
        ("path,subject\n", "no recordings"),
        (
            PLAIN.replace("#2", "zoë"),
            "line 4: subject 'Zoë' is in test here and in train on line 2",
        ),
        (PLAIN.replace("#2", ""), "line 4: the subject is empty"),
        ("\n" + PLAIN.replace("b.hea", "c.hea"), "line 5: there is no recording 'ecg/c.hea'"),
        (PLAIN.replace("test", "dev"), "line 4: the split is 'dev'"),
        (PLAIN.replace(",0,", ",soon,"), "line 2: start_s is 'soon'"),
        (PLAIN.replace(",0,", ",nan,"), "line 2: start_s is 'nan'"),
        (PLAIN.replace(",0,", ",2,"), "line 2: end_s, 1.5, is not after"),
        (PLAIN.replace("1.5", "1,5"), "line 2: has more cells"),
        (SEMICOLONS.replace("2.125", "2,125"), "line 3: .* Write 2125 or 2.125"),
        (SEMICOLONS.replace("1.5", "1,5"), "line 3: .* Write 2125 or 2,125"),
        (PLAIN.replace("split", "spilt"), "line 1: .* looks like split"),
        (PLAIN.replace("split", "label"), "line 1: has two columns named label"),
    ],
)
def test_a_faulty_manifest_is_refused_with_the_line_and_the_cause(folder, text, message):
    with pytest.raises(SubnyqError, match=f"manifest.csv.*{message}"):
        entries(folder, text)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_manifest_in_a_windows_encoding_reads_the_same(folder, encoding):
    (folder / "windows.csv").write_text(PLAIN, encoding=encoding)
    assert open_data(folder / "windows.csv").entries == entries(folder, PLAIN)


@given(
    st.lists(
        st.tuples(st.text('ab ,;|"é7', min_size=1).filter(str.strip), st.integers(0, 9999)),
        min_size=1,
    ),
    st.permutations(["path", "subject", "start_s"]),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_whatever_a_csv_writer_saves_is_read_back(folder, rows, columns, separator, ending):
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, delimiter=separator, lineterminator=ending)
    writer.writeheader()
    writer.writerows({"path": "ecg/a", "subject": name, "start_s": at / 4} for name, at in rows)
    found = [(entry.subject, entry.start_s) for entry in entries(folder, text.getvalue())]
    assert found == [(name.strip(), at / 4) for name, at in rows]


@given(
    st.integers(0, len(PLAIN)),
    st.integers(0, 12),
    st.text(',;"\n\r\0\\/.:*[#-9eßC ', max_size=8) | st.text(max_size=8),
)
def test_no_damage_to_a_manifest_ends_in_a_traceback(folder, start, length, text):
    with suppress(SubnyqError):
        entries(folder, PLAIN[:start] + text + PLAIN[start + length :])
