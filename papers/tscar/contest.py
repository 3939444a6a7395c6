"""Every method, tuned and fitted on one split. Each is fitted once."""

from functools import cached_property, partial

from benchmarks import tscar_protocol as protocol
from papers.tscar import cnn, residual, svm
from papers.tscar.data import RECIPE, Sensed, Split, thinned
from papers.tscar.methods import Method, dictionary_classifier, dictionary_decoder
from papers.tscar.published import COLD_STEPS, RESIDUAL_ATOMS, WARM_STEPS

AS_PUBLISHED = {"classifier.through_sensor": False, "decoder.tuning_updates": 0}
"""Dictionaries learned on whole signals, and the transform by least squares alone."""

RESIDUAL_LEARNERS = {"ResL-DLSI": residual.fit_dlsi, "ResL-LRSDL": residual.fit_lrsdl}
RECIPE_NAME = "The tscar recipe"


class Contest:
    def __init__(self, sides, effort):
        self.effort = effort
        self.sides = thinned(sides, effort.thinning)
        self.published = self.fit_tscar(AS_PUBLISHED)
        self.split = Split(*(Sensed(self.published.sensor, *side) for side in self.sides))
        self.chosen = {}  # each rival's tuned setting

    def fit_tscar(self, settings):
        """One seed, so every model has the same sensing matrix."""
        shortened = {
            "classifier.updates": self.effort.batches(RECIPE.classifier.updates),
            "decoder.tuning_updates": self.effort.batches(RECIPE.decoder.tuning_updates),
        }
        return protocol.fit(*self.sides.train, self.effort.seed, shortened | settings)

    @cached_property
    def recipe(self):
        return self.fit_tscar({})

    @cached_property
    def methods(self):
        cold = dictionary_decoder(self.published, COLD_STEPS, warm=False)
        network = partial(cnn.fit, effort=self.effort)
        methods = {
            "CL-SVM": Method(self._tuned("CL-SVM", svm.fit, svm.SETTINGS, _accuracy)),
            "CL-CNN + REC": Method(self._tuned("CL-CNN", network, cnn.SETTINGS, _accuracy), cold),
        }
        for name, learner in RESIDUAL_LEARNERS.items():
            fit = partial(learner, atoms=RESIDUAL_ATOMS, effort=self.effort)
            methods[name] = self._tuned(name, fit, residual.SETTINGS, _accuracy_less_prd)
        return methods | {
            "CL-TDDL + REC": Method(dictionary_classifier(self.published), cold),
            "TS-CAR": two_stages(self.published),
            RECIPE_NAME: two_stages(self.recipe),
        }

    def _tuned(self, name, fit, settings, merit):
        self.chosen[name] = self.split.tune(fit, settings[: self.effort.choices], merit)
        return fit(self.split.train, self.chosen[name])


def two_stages(model):
    return Method(dictionary_classifier(model), dictionary_decoder(model, WARM_STEPS, warm=True))


def scores(method, sensed):
    row = {"Accuracy": _accuracy(method.classifier, sensed)}
    return row | ({"PRD": sensed.prd(method.decoder.run(sensed))} if method.decoder else {})


def _accuracy(classifier, sensed):
    return sensed.accuracy(classifier.run(sensed))


def _accuracy_less_prd(method, sensed):
    """Residual learning has one code for both jobs, so its setting must serve both."""
    accuracy, prd = scores(method, sensed).values()
    return accuracy - prd
