"""TS-CAR's experiments, on a fifth of the windows and with little training."""

import pytest


@pytest.fixture(scope="module")
def output(quick_run):
    return quick_run("tscar")


@pytest.fixture
def tables(output):
    return output[0]


def test_the_tables_and_figures_are_written(output):
    assert output[1] == {"tables.md", "tables.json", "atoms.png", "steps-and-cost.png"}


def test_every_method_beats_chance_when_windows_are_split_at_random(tables):
    methods = tables["Accuracy and PRD, %"]
    accuracies = [row["Accuracy, at random"] for name, row in methods.items() if name != "ecg-af"]
    assert len(accuracies) == 7
    assert min(accuracies) > 53


def test_new_patients_defeat_one_second_windows_but_not_the_default_model(tables):
    tscar, default = (tables["Accuracy and PRD, %"][name] for name in ("TS-CAR", "ecg-af"))
    assert tscar["Accuracy, by subject"] < tscar["Accuracy, at random"] - 5
    assert default["Accuracy, by subject"] > 90
    assert default["PRD, by subject"] < tscar["PRD, by subject"] < 10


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


def test_the_dictionaries_serve_other_random_matrices(tables):
    prd = tables["TS-CAR over random matrices, at random"]["PRD, 40 cold steps"]
    assert prd["Least"] < prd["Most"] < 9


def test_all_three_solvers_reconstruct_acceptably(tables):
    assert [row["PRD"] < 9 for row in tables["Solvers"].values()] == [True] * 3
