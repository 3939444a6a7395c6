import csv
import pickle

import numpy as np
import pytest

from subnyq.errors import SubnyqError
from subnyq.io import choose_lead, open_data


@pytest.mark.parametrize(
    "name", ["mitdb", "cinc2017", "aftdb", "svdb", "vfdb", "chapman", "motionsense", "wisdm"]
)
def test_a_named_set_agrees_with_the_manifest_that_fixes_its_split(real_data, name):
    data = open_data(name)
    assert data.entries == open_data(real_data / name / "manifest.csv").entries
    assert "Licence" in data.credit


@pytest.mark.parametrize(("name", "count"), [("hapt", 61), ("uci_har", 30)])
def test_the_waist_sets_hold_out_the_same_people(real_data, name, count):
    data = open_data(name)
    assert len(set(pickle.loads(pickle.dumps(data.entries)))) == count
    tested = {int(entry.subject[4:]) for entry in data.entries if entry.split == "test"}
    assert tested == {2, 4, 9, 10, 12, 13, 18, 20, 24}
    assert len({span.label for span in data.entries[-1].read().annotations()}) == 6
    assert "commercial use is forbidden" in data.credit


def test_the_last_ten_minutes_of_each_noise_are_for_testing(real_data):
    entries = open_data("nstdb").entries
    assert [entry.subject for entry in entries] == ["bw", "bw", "em", "em", "ma", "ma"]
    for train, test in zip(entries[::2], entries[1::2], strict=True):
        assert (train.split, test.split, test.label) == ("train", "test", "noise")
        assert (train.start_s, train.end_s) == (0, test.start_s)
        assert test.end_s == test.read().duration_s == pytest.approx(test.start_s + 600)


def test_only_two_training_records_of_mitdb_have_af(real_data):
    training = [entry for entry in open_data("mitdb").entries if entry.split == "train"]
    assert [
        entry.subject
        for entry in training
        if any(span.label == "AF" for span in entry.read().annotations())
    ] == ["203", "217"]


def test_the_lead_is_found_where_mitdb_moves_or_lacks_it(real_data):
    recordings = {entry.path.stem: entry.read() for entry in open_data("mitdb").entries}
    assert [choose_lead(recordings[name], ["MLII"]) for name in ("100", "114", "102")] == [0, 1, 0]


def test_cinc2017_is_listed_from_the_publishers_files_without_its_repeats(tmp_path, monkeypatch):
    monkeypatch.setenv("SUBNYQ_DATA", str(tmp_path))
    records = tmp_path / "cinc2017" / "training2017"
    records.mkdir(parents=True)
    (records.parent / "REFERENCE-v3.csv").write_text("A00001,O\nA00005,A\nA00006,~\nA01176,N\n")
    (records / "A00001.hea").touch()
    with pytest.raises(SubnyqError, match=r"lacks 2 of the 3 records.*A00005"):
        open_data("cinc2017")
    (records / "A00005.hea").touch()
    (records / "A00006.hea").touch()
    assert [(entry.label, entry.split) for entry in open_data("cinc2017").entries] == [
        ("non-AF", "train"),
        ("AF", "test"),
        ("unreadable", "train"),
    ]


def test_an_absent_set_says_where_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("SUBNYQ_DATA", str(tmp_path))
    with pytest.raises(SubnyqError, match=r"physionet\.org/content/mitdb.*SUBNYQ_DATA"):
        open_data("mitdb")


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(SubnyqError, match="mitdb, cinc2017"):
        open_data("mitbih")


def test_alarms_agree_with_the_table_that_fixes_their_split(real_data):
    kinds = {"Asys": "pause", "Brad": "bradycardia", "Tach": "tachycardia", "Vent": "ventricular"}
    with (real_data / "cinc2015" / "alarms.csv").open() as file:
        expected = {
            row["path"]: (kinds[row["alarm"][:4]], row["true"] == "True", row["split"])
            for row in csv.DictReader(file)
        }
    entries = open_data("cinc2015").entries
    assert {each.path.name: (*each.alarm[:2], each.split) for each in entries} == expected


@pytest.mark.parametrize(("name", "count"), [("ltafdb", 84), ("vitaldb", 482)])
def test_beat_times_have_beats_and_rhythms_and_no_signal(real_data, name, count):
    entries = open_data(name).entries
    recording = entries[0].read()
    assert (len(entries), recording.channels) == (count, ())
    assert len(recording.beats()) == len(recording.beat_types()) > 1000
    assert 0.4 < np.median(np.diff(recording.beats())) < 1.5
    assert recording.annotations()[0].label == "non-AF"


def test_vitaldb_leaves_out_rows_that_are_no_beats_and_its_af(tmp_path, monkeypatch):
    monkeypatch.setenv("SUBNYQ_DATA", str(tmp_path))
    folder = tmp_path / "beat-times" / "vitaldb"
    folder.mkdir(parents=True)
    with pytest.raises(SubnyqError, match="is not there"):
        open_data("vitaldb")
    rows = "1,N,N\n2,S,SND\n2.5,,Noise\n3,S,AFIB/AFL\n4,V,N\n5,N,N\n"
    (folder / "Annotation_file_7.csv").write_text(
        f"time_second,beat_type,rhythm_label\n{rows}", "utf-8-sig"
    )
    recording = open_data("vitaldb").entries[0].read()
    assert (recording.beats().tolist(), "".join(recording.beat_types())) == (
        [1, 2, 3, 4, 5],
        "NSSVN",
    )
    assert [(span.start_s, span.end_s) for span in recording.annotations()] == [
        (1, 2),
        (2, 2.5),
        (4, 5),
    ]
