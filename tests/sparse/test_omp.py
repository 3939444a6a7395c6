import numpy as np
import pytest
from sklearn.linear_model import orthogonal_mp

from subnyq.errors import SubnyqError
from subnyq.sparse import omp
from subnyq.sparse.learning import unit_rows

RANDOM = np.random.default_rng(0)
SIGNALS, ATOMS = (unit_rows(RANDOM.standard_normal((count, 30))) for count in (21, 67))


@pytest.mark.parametrize("rows", [1, 21])
@pytest.mark.parametrize(("count", "error"), [(1, None), (12, None), (None, 0.05)])
def test_the_codes_are_scikit_learns(rows, count, error):
    expected = orthogonal_mp(ATOMS.T, SIGNALS[:rows].T, n_nonzero_coefs=count, tol=error).T
    codes = omp(SIGNALS[:rows], ATOMS, n_nonzero=count, tolerance=error)
    np.testing.assert_allclose(codes, expected.reshape(rows, -1), atol=1e-9)


def test_the_order_recursive_rule_takes_the_atom_that_lowers_the_error_most():
    def error(signal, chosen):
        return np.linalg.lstsq(ATOMS[chosen].T, signal)[1][0]

    for signal, code in zip(
        SIGNALS[:9], omp(SIGNALS, ATOMS, n_nonzero=8, order_recursive=True), strict=False
    ):
        chosen = []
        for _ in range(8):
            errors = {at: error(signal, [*chosen, at]) for at in range(67) if at not in chosen}
            chosen.append(min(errors, key=errors.get))
        assert set(np.flatnonzero(code)) == set(chosen)


@pytest.mark.parametrize("scale", [1, 1e-15])
def test_float32_gives_the_same_fit_in_any_unit(scale):
    signals, atoms = np.float32(SIGNALS * scale), np.float32(ATOMS)
    for count in 12, 30:
        fitted = omp(signals, atoms, n_nonzero=count) @ ATOMS / scale
        np.testing.assert_allclose(fitted, omp(SIGNALS, ATOMS, n_nonzero=count) @ ATOMS, atol=1e-3)


def test_whichever_limit_comes_first_holds():
    codes = omp(SIGNALS, ATOMS, n_nonzero=9, tolerance=0.12)
    counts, errors = (codes != 0).sum(axis=1), np.square(SIGNALS - codes @ ATOMS).sum(axis=1)
    assert counts.min() < counts.max() == 9
    assert errors[counts < 9].max() <= 0.12 < errors.max()
    assert not omp(SIGNALS, ATOMS, tolerance=1.01).any()


@pytest.mark.parametrize("order_recursive", [False, True])
def test_norms_copies_and_zero_atoms_change_no_fit(order_recursive):
    norms = 10 ** RANDOM.uniform(-20, 20, (67, 1))
    awkward = np.vstack([np.zeros((3, 30)), ATOMS * norms, -ATOMS])
    plain, other = (
        omp(SIGNALS, each, n_nonzero=12, order_recursive=order_recursive) @ each
        for each in (ATOMS, awkward)
    )
    np.testing.assert_allclose(other, plain, atol=1e-9)


def test_it_stops_at_an_exact_fit_or_a_full_span():
    planted = np.zeros((9, 67))
    planted[1:, [5, 60]] = 2, -3
    np.testing.assert_array_equal(omp(planted @ ATOMS, ATOMS, n_nonzero=99) != 0, planted != 0)
    flat = ATOMS[:, :4] @ ATOMS[:4]
    fitted = omp(SIGNALS, flat, tolerance=0) @ flat
    np.testing.assert_allclose(fitted, SIGNALS @ np.linalg.pinv(ATOMS[:4]) @ ATOMS[:4], atol=1e-9)
    assert omp(np.empty((0, 30)), ATOMS, n_nonzero=1).shape == (0, 67)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order_recursive", [False, True])
def test_more_of_a_coherent_dictionarys_atoms_never_do_harm(dtype, order_recursive):
    bells = np.exp(-(((np.arange(128) - np.linspace(0, 127, 256)[:, None]) / 6) ** 2))
    atoms, signals = (
        dtype(unit_rows(bells)),
        dtype(unit_rows(RANDOM.normal(size=(40, 128)).cumsum(1))),
    )
    few, many = (
        np.square(
            signals - omp(signals, atoms, n_nonzero=count, order_recursive=order_recursive) @ atoms
        ).sum(axis=1)
        for count in (15, 128)
    )
    assert (many < few).all()


def test_float32_meets_a_tolerance_near_its_own_rounding():
    signals, atoms = np.float32(SIGNALS), np.float32(unit_rows(ATOMS + 0.3))
    assert (
        np.square(signals - omp(signals, atoms, tolerance=1e-6) @ atoms).sum(axis=1).max() <= 1e-6
    )


def test_a_dictionary_larger_than_the_gram_cache_is_solved():
    signals, atoms = (unit_rows(RANDOM.standard_normal((count, 6))) for count in (4000, 6000))
    expected = orthogonal_mp(atoms.T, signals[-3:].T, n_nonzero_coefs=3).T
    np.testing.assert_allclose(omp(signals, atoms, n_nonzero=3)[-3:], expected, atol=1e-9)


@pytest.mark.parametrize(
    ("signal", "limits", "message"),
    [
        (1, {}, "give n_nonzero, tolerance or both"),
        (1, {"n_nonzero": 0.5}, "n_nonzero must be a whole number"),
        (1, {"tolerance": -1}, "tolerance must be"),
        (np.nan, {"n_nonzero": 1}, "row 0 of signals holds NaN"),
        (1e-200, {"n_nonzero": 1}, "rescale"),
    ],
)
def test_bad_input_gets_a_clear_error(signal, limits, message):
    with pytest.raises(SubnyqError, match=message):
        omp([[signal, 0]], np.eye(2), **limits)
