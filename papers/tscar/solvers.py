"""FISTA against the greedy solvers, on the same two dictionaries."""

from functools import partial

from sklearn.linear_model import LogisticRegression

from papers.tscar.pursuits import orthogonal_matching_pursuit, subspace_pursuit
from subnyq.sparse import fista

CLASSIFYING_SPARSITIES = 10, 5, 20
DECODING_SPARSITIES = 30, 20, 45, 60


def compare(contest):
    recipe, choices = contest.published.recipe, contest.effort.choices
    sparsities = CLASSIFYING_SPARSITIES[:choices], DECODING_SPARSITIES[:choices]
    penalties = [recipe.classifier.penalty], [recipe.decoder.penalty]
    return {
        # The paper stops each solver on a threshold here, and not after 25 steps.
        "FISTA": _row(contest, partial(fista, tolerance=0.01), *penalties),
        "OMP": _row(contest, orthogonal_matching_pursuit, *sparsities),
        "Subspace pursuit": _row(contest, subspace_pursuit, *sparsities),
    }


def _row(contest, solve, classifying, decoding):
    split, weights = contest.split, contest.published.weights
    coarse, fine = (weights[stage]["dictionary"] for stage in ("classifier", "decoder"))

    def fit_classifier(data, setting):
        """The linear layer is fitted anew, as the model's own has only met FISTA's codes."""

        def code(sensed):
            return solve(sensed.rows, coarse @ sensed.matrix.T, setting)

        linear = LogisticRegression(alpha=0.01, max_iter=1000).fit(code(data), data.labels)
        return lambda sensed: sensed.accuracy(linear.predict(code(sensed)))

    def prd(sensed, setting):
        return sensed.prd(solve(sensed.rows[sensed.af], fine @ sensed.matrix.T, setting) @ fine)

    first = split.tune(fit_classifier, classifying, lambda accuracy, sensed: accuracy(sensed))
    second = min(decoding, key=partial(prd, split.validation))
    return {
        "Accuracy": fit_classifier(split.train, first)(split.test),
        "PRD": prd(split.test, second),
        "Penalties or sparsities": f"{first}, {second}",
    }
