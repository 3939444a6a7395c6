import numpy as np
import pytest

from subnyq.errors import SubnyqError
from subnyq.sparse import Fista, fista

RANDOM = np.random.default_rng(0)
SIGNALS = RANDOM.standard_normal((203, 29)) / 5
DICTIONARY = RANDOM.standard_normal((41, 29)) / 5
START = RANDOM.standard_normal((203, 41)) / 10


def algorithm_2(signals, dictionary, penalty, steps, start):
    step = 1 / np.linalg.norm(dictionary, 2) ** 2
    alpha, beta, kappa = start, start, 1
    for _ in range(steps):
        moved = alpha - step * (alpha @ dictionary - signals) @ dictionary.T
        next_beta = np.sign(moved) * np.maximum(np.abs(moved) - penalty * step, 0)
        next_kappa = (1 + np.sqrt(1 + 4 * kappa**2)) / 2
        alpha = next_beta + (kappa - 1) / next_kappa * (next_beta - beta)
        beta, kappa = next_beta, next_kappa
    return beta


@pytest.mark.parametrize("steps", [0, 1, 2, 25])
@pytest.mark.parametrize("start", [None, START])
def test_fixed_steps_follow_the_papers_algorithm(steps, start):
    expected = algorithm_2(SIGNALS, DICTIONARY, 0.05, steps, 0 * START if start is None else start)
    codes = fista(SIGNALS, DICTIONARY, 0.05, steps=steps, start=start)
    np.testing.assert_allclose(codes, expected, atol=2e-5)


@pytest.mark.parametrize("size", [1, 7, 64])
def test_a_row_gets_the_same_bits_in_any_batch(size):
    solver = Fista(DICTIONARY, 0.05)
    parts = [slice(first, first + size) for first in range(0, len(SIGNALS), size)]
    pieces = [solver.solve(SIGNALS[part], steps=25, start=START[part]) for part in parts]
    assert np.vstack(pieces).tobytes() == solver.solve(SIGNALS, steps=25, start=START).tobytes()


def test_the_start_is_left_untouched():
    start = START.astype(np.float32)
    fista(SIGNALS, DICTIONARY, 0.05, steps=3, start=start)
    np.testing.assert_array_equal(start, START.astype(np.float32))


def test_a_tolerance_out_of_reach_is_an_error():
    with pytest.raises(SubnyqError, match=r"short of tolerance 1e-14.*use lasso"):
        fista(SIGNALS[:2], DICTIONARY, 0.05, tolerance=1e-14)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": -1}, "steps must be a whole number"),
        ({"steps": 2.5}, "steps must be a whole number"),
        ({"start": START[:5]}, "start has 5 rows"),
        ({"start": START[:, :5]}, "start must have 41 columns"),
        ({"tolerance": 0}, "tolerance must be"),
    ],
)
def test_bad_options_get_a_clear_error(options, message):
    with pytest.raises(SubnyqError, match=message):
        fista(SIGNALS, DICTIONARY, 0.05, **options)
