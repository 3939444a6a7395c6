import pickle
from functools import partial

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.decomposition import MiniBatchDictionaryLearning, sparse_encode
from sklearn.utils.estimator_checks import parametrize_with_checks

from subnyq.errors import SubnyqError
from subnyq.sparse import (
    OnlineDictionaryLearning,
    TaskDrivenDictionaryLearning,
    fista,
    lasso,
    sparse_transform,
    tune_decoder,
    tune_dictionary,
)
from subnyq.sparse.learning import batches, unit_rows
from subnyq.sparse.task_driven import dictionary_gradient
from subnyq.sparse.unrolled import error_gradients

RANDOM = np.random.default_rng(0)
ATOMS = unit_rows(RANDOM.standard_normal((12, 40)))
CODES = RANDOM.standard_normal((900, 12)) * (RANDOM.random((900, 12)) < 0.2)
SIGNALS = unit_rows(CODES @ ATOMS + 0.01 * RANDOM.standard_normal((900, 40)))
SENSING = RANDOM.choice([-1, 1], (20, 40)) / 20**0.5
LEARNERS = [
    OnlineDictionaryLearning(6, n_batches=10, random_state=0),
    TaskDrivenDictionaryLearning(8, n_batches=40, random_state=0),
]


def slope(function, point, direction, step):
    return (function(point + step * direction) - function(point - step * direction)) / (2 * step)


@parametrize_with_checks(LEARNERS)
def test_learners_pass_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("learner", LEARNERS)
def test_one_seed_gives_one_dictionary(learner):
    def learn(seed):
        seeded = clone(learner).set_params(random_state=seed, max_shift=3)
        return seeded.fit(SIGNALS, CODES[:, 0] > 0).components_

    assert np.array_equal(learn(1), learn(1))
    assert not np.array_equal(learn(1), learn(2))


@pytest.mark.parametrize("learner", LEARNERS)
def test_progress_counts_the_batches(learner):
    calls = []
    clone(learner).fit(SIGNALS, CODES[:, 0] > 0, progress=lambda *call: calls.append(call))
    assert calls == [(done + 1, learner.n_batches) for done in range(learner.n_batches)]


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("name", ["n_atoms", "penalty", "n_batches", "batch_size", "max_shift"])
def test_a_bad_setting_is_named(learner, name):
    with pytest.raises(SubnyqError, match=f"{name} must be"):
        clone(learner).set_params(**{name: -1}).fit(SIGNALS, CODES[:, 0] > 0)


def test_online_learning_recovers_planted_atoms():
    learned = OnlineDictionaryLearning(14, 0.15, random_state=0).fit(SIGNALS).components_
    assert np.abs(ATOMS @ learned.T).max(axis=1).min() > 0.98
    assert np.linalg.norm(learned, axis=1).max() < 1 + 1e-5


def test_learning_piece_by_piece_does_as_well_as_scikit_learn():
    ours = OnlineDictionaryLearning(14, 0.15, random_state=0)
    peer = MiniBatchDictionaryLearning(14, alpha=0.15, random_state=0)
    for piece in np.split(SIGNALS[:800], 8) * 8:
        ours = pickle.loads(pickle.dumps(ours)).partial_fit(piece)
        peer.partial_fit(piece)

    def mean_objective(atoms):
        codes = sparse_encode(SIGNALS[800:], atoms.astype(float), alpha=0.15)
        return (np.square(SIGNALS[800:] - codes @ atoms).sum() / 2 + 0.15 * abs(codes).sum()) / 100

    assert ours.n_steps_ == 64
    assert ours.score(SIGNALS[800:]) == pytest.approx(-mean_objective(ours.components_), rel=1e-3)
    assert mean_objective(ours.components_) < 1.03 * mean_objective(peer.components_)
    assert ours.fit(SIGNALS).n_steps_ == ours.n_batches


def test_the_learner_codes_with_its_options_and_back_again():
    learner = OnlineDictionaryLearning(
        30, 0.01, ridge=0.01, positive=True, n_batches=30, random_state=0
    )
    codes = learner.fit_transform(SIGNALS)
    assert codes.min() == 0
    assert np.square(learner.inverse_transform(codes) - SIGNALS).sum(axis=1).mean() < 0.2
    with pytest.raises(SubnyqError, match="codes must have 30 columns"):
        learner.inverse_transform(SIGNALS)


def test_tuning_for_a_view_lowers_the_error_in_it():
    view, common = np.eye(40)[:, :5], {"sensing_matrix": SENSING, "steps": 4, "random_state": 0}
    errors = []
    for atoms in (
        ATOMS,
        tune_dictionary(SIGNALS, ATOMS, 0.02, n_batches=150, **common),
        tune_dictionary(SIGNALS, ATOMS, 0.02, view=view, n_batches=150, **common),
    ):
        codes = fista(SIGNALS @ SENSING.T, atoms @ SENSING.T, 0.02, steps=4)
        errors.append(np.linalg.norm((codes @ atoms - SIGNALS) @ view, axis=1).mean())
    assert errors[0] > errors[1] > errors[2]


def test_atoms_that_start_out_dead_are_reseeded():
    mostly_flat = np.vstack([SIGNALS, np.zeros((2000, 40))])
    learner = OnlineDictionaryLearning(12, 0.6, random_state=0).fit(mostly_flat)
    assert learner.transform(SIGNALS).any(axis=0).all()


def test_shifted_rows_keep_their_mean_and_norm():
    signals = (SIGNALS + 0.3).astype(np.float32)
    ((rows, batch),) = batches(signals, 1, 50, 5, np.random.RandomState(0), None)
    assert not np.allclose(batch, signals[rows], atol=0.01)
    for measure in (np.mean, np.linalg.norm):
        np.testing.assert_allclose(measure(batch, axis=1), measure(signals[rows], axis=1), 1e-5)


def test_the_task_driven_gradient_matches_finite_differences():
    random = np.random.default_rng(1)
    measurements, targets = SIGNALS[:6] @ SENSING.T, random.standard_normal((6, 12))

    def code(atoms):
        return lasso(measurements, atoms @ SENSING.T, 0.05, tolerance=1e-12)

    def loss(atoms):
        return 0.5 * ((code(atoms) - targets) ** 2).sum()

    codes = code(ATOMS)
    gradient = dictionary_gradient(measurements, ATOMS @ SENSING.T, codes, codes - targets, 0.0)
    for direction in random.standard_normal((3, *ATOMS.shape)):
        expected = slope(loss, ATOMS, direction, 1e-7)
        assert np.vdot(gradient @ SENSING, direction) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("steps", [25, None])
def test_three_classes_are_learned_through_a_sensing_matrix(steps):
    labels = np.array(["a", "b", "c"])[CODES.reshape(900, 3, 4).sum(axis=2).argmax(axis=1)]
    rows = np.flatnonzero(CODES.reshape(900, 3, 4).sum(axis=2).max(axis=1) > 0.3)
    training, held_out = np.split(rows, [350])
    learner = TaskDrivenDictionaryLearning(
        16, sensing_matrix=SENSING, steps=steps, n_batches=150, random_state=0
    ).fit(SIGNALS[training], labels[training])
    assert learner.coef_.shape == (3, 16)
    assert learner.score(SIGNALS[held_out], labels[held_out]) > 0.85


def test_one_class_is_refused():
    with pytest.raises(SubnyqError, match="one class only"):
        TaskDrivenDictionaryLearning().fit(SIGNALS, np.zeros(900))


def test_the_sparse_transform_recovers_a_linear_map_and_ignores_unused_atoms():
    transform = sparse_transform(np.c_[CODES, np.zeros(900)], CODES @ ATOMS)
    np.testing.assert_allclose(transform, np.r_[ATOMS, np.zeros((1, 40))], atol=1e-6)


def test_the_sparse_transform_needs_codes_of_the_same_signals():
    with pytest.raises(SubnyqError, match="900 and 5 rows"):
        sparse_transform(CODES, CODES[:5])


def decoding_errors(signals, atoms, start, steps=4):
    codes = fista(signals @ SENSING.T, atoms @ SENSING.T, 0.005, steps=steps, start=start)
    return np.linalg.norm(signals - codes @ atoms, axis=1) / np.linalg.norm(signals, axis=1)


def test_the_unrolled_gradients_match_finite_differences_of_fista():
    random = np.random.default_rng(2)
    signals, start = 2 * SIGNALS[:5], random.standard_normal((5, 12))
    by_atoms, by_start = error_gradients(signals, ATOMS, start, SENSING, 0.005, 4)
    for gradient, point, loss in [
        (by_atoms, ATOMS, lambda atoms: decoding_errors(signals, atoms, start).sum()),
        (by_start, start, lambda codes: decoding_errors(signals, ATOMS, codes).sum()),
    ]:
        direction = random.random(point.shape) * np.sign(gradient)  # steep, since FISTA is float32
        expected = slope(loss, point, direction, 2e-4)
        assert np.vdot(gradient, direction) == pytest.approx(expected, rel=0.005)


def test_tuning_lowers_the_error_of_a_few_warm_steps():
    coder = partial(fista, dictionary=ATOMS @ SENSING.T, penalty=0.3, steps=4)
    source = coder(SIGNALS @ SENSING.T)
    before = ATOMS, sparse_transform(source, lasso(SIGNALS, ATOMS, 0.005))
    options = {"steps": 4, "n_batches": 150, "random_state": 0}
    after = tune_decoder(
        SIGNALS[:700], *before, 0.005, sensing_matrix=SENSING, source_coder=coder, **options
    )
    errors = [
        np.median(decoding_errors(SIGNALS[700:], atoms, source[700:] @ transform))
        for atoms, transform in (before, after)
    ]
    assert errors[1] < 0.9 * errors[0]
