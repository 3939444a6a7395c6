"""TS-CAR's experiments, on a fifth of the windows and with little training.

Over seeds, one method's accuracy on these 400 windows moves by up to 10 points, and the mean of all
seven by 3. So the bounds are on that mean where they can be, and the others are wide.
"""

import numpy as np
import pytest


@pytest.fixture(scope="module")
def output(quick_run):
    return quick_run("tscar")


@pytest.fixture
def tables(output):
    return output[0]


def test_the_tables_and_figures_are_written(output):
    assert output[1] == {"tables.md", "tables.json", "atoms.png", "steps-and-cost.png"}


def column(tables, title):
    """The figures of the methods that judge one-second windows."""
    methods = tables["Accuracy and PRD, %"]
    return [row[title] for name, row in methods.items() if "-af" not in name and row[title] != ""]


def test_the_methods_beat_chance_when_windows_are_split_at_random(tables):
    accuracies = column(tables, "Accuracy, at random")
    assert len(accuracies) == 7
    assert np.mean(accuracies) > 60
    assert tables["Accuracy and PRD, %"]["TS-CAR"]["Accuracy, at random"] > 62


def test_every_decoder_reconstructs(tables):
    assert [prd < 20 for prd in column(tables, "PRD, at random")] == [True] * 6


def test_new_patients_defeat_one_second_windows_but_not_the_default_model(tables):
    at_random, by_subject = (
        np.mean(column(tables, f"Accuracy, {split}")) for split in ("at random", "by subject")
    )
    assert by_subject < at_random - 5
    tscar, default = (tables["Accuracy and PRD, %"][name] for name in ("TS-CAR", "ecg-af"))
    assert default["Accuracy, by subject"] > 90
    assert default["PRD, by subject"] < tscar["PRD, by subject"] < 14


def test_a_warm_start_leads_early_and_ends_where_a_cold_one_does(tables):
    warm, cold = (tables["PRD against steps"][name] for name in ("Warm (CAR)", "Cold (REC)"))
    assert cold["0"] == pytest.approx(100, abs=0.5)
    assert all(warm[steps] < cold[steps] for steps in ("0", "10", "25"))
    assert warm["100"] == pytest.approx(cold["100"], rel=0.02)


def test_multiplications_agree_with_a_count_from_the_papers_sizes(tables):
    counted = tables["Thousand multiplications against % of AF"]["TS-CAR"]
    classifying = 128 * 100 + 25 * 100 * 101 + 100 * 2
    decoding = 100 * 150 + 128 * 150 + 25 * 150 * 151 + 150 * 512
    assert 1000 * counted["30"] == pytest.approx(classifying + 0.3 * decoding)


def test_tscar_af_is_in_the_table_within_the_multiplications_that_the_paper_claims(tables):
    row = tables["Accuracy and PRD, %"]["tscar-af"]
    assert row["Accuracy, by subject"] > 90
    assert 340 < row["Thousand multiplications at 10% AF"] <= 360


def test_the_dictionaries_serve_other_random_matrices(tables):
    prd = tables["TS-CAR over random matrices, at random"]["PRD, 40 cold steps"]
    assert prd["Least"] < prd["Most"] < 9


def test_all_three_solvers_reconstruct_acceptably(tables):
    assert [row["PRD"] < 9 for row in tables["Solvers"].values()] == [True] * 3
