"""Fits the goal controller: a table of risks, and what each price buys on held-out subjects."""

from functools import partial

import numpy as np

from subnyq.arrays import Doubles, Floats, Indices
from subnyq.evaluation.cases import NO_LABEL
from subnyq.integer.arithmetic import fixed
from subnyq.io.spans import UNKNOWN
from subnyq.methods.goal.controller import (
    BITS,
    EDGES,
    OUT_OF_REACH,
    PRICES,
    cheapest,
    relative_costs,
    situations,
)
from subnyq.pipeline.stages import (
    CausalClassifier,
    Weights,
    require,
)
from subnyq.training.job import Job
from subnyq.training.rollouts import PIECE, Rollouts, Trace

HORIZON = 3
"""Windows over which a level's risk is counted: what it finds out helps the next ones too."""

SHRINKAGE = 30
"""A situation seen fewer times than this leans on those of the same confidence."""


def fit_controller(job: Job) -> dict[str, Weights]:
    pipeline, classifier = job.pipeline, require(job.pipeline.classifier, CausalClassifier)
    held_out = Rollouts(job.validation, job.recipe, pipeline.sensor)
    count = len(pipeline.sensor.levels)
    risks = _tabulate(job, classifier, held_out)
    steady = held_out.play(classifier, lambda _, runs: np.arange(runs) * count // runs, count)
    best = _accuracy(steady, count).max()
    weights = {"risks": risks}
    choices = pipeline.choices()
    for saved, costs in (("samples", choices.shares), ("energy", choices.microwatts)):
        policy = partial(_priced, fixed(risks, BITS, "a level's risk"), relative_costs(costs))
        trace = held_out.play(classifier, policy, len(PRICES))
        sensed = trace.levels[:, None] == np.arange(count)[:, None]
        usage = (sensed & held_out.readable[trace.places][:, None]).sum(axis=2)
        usage = usage.reshape(len(PRICES), -1, count).sum(axis=1)
        weights[f"usage-{saved}"] = usage / usage.sum(axis=1, keepdims=True)
        # A higher price can't be trusted to lose less than a lower one did.
        weights[f"loss-{saved}"] = np.maximum.accumulate(best - _accuracy(trace, len(PRICES)))
    return {"controller": weights}


def _priced(risks: Indices, costs: Indices, probabilities: Floats | None, runs: int) -> Indices:
    now = np.full(runs, -1) if probabilities is None else situations(probabilities)
    pairs = zip(risks[now], PRICES.repeat(runs // len(PRICES)), strict=True)
    return np.array([cheapest(own, costs, int(price), OUT_OF_REACH) for own, price in pairs])


def _accuracy(trace: Trace, copies: int) -> Doubles:
    right = (trace.probabilities.argmax(axis=2) == trace.labels).reshape(copies, -1).sum(axis=1)
    accuracy: Doubles = right / ((trace.labels != NO_LABEL).sum() / copies)
    return accuracy


def _tabulate(job: Job, classifier: CausalClassifier, held_out: Rollouts) -> Floats:
    """Return (situations + 1, levels): the errors to expect from trying each level next."""
    sensor, random = job.pipeline.sensor, job.random
    count, bands = len(sensor.levels), len(EDGES) + 1
    size = classifier.class_count * bands + 1
    totals, seen = np.zeros((size, count)), np.zeros((size, 1))
    chances = 1 / job.pipeline.costs.reads**2
    chances /= chances.sum()

    def wander(_: Floats | None, runs: int) -> Indices:
        return random.choice(count, runs, p=chances)

    for rollouts, copies in ((held_out, 3), (Rollouts(job.tracks, job.recipe, sensor), 1)):
        trace = rollouts.play(classifier, wander, copies)
        before = situations(trace.probabilities.reshape(-1, classifier.class_count))
        before = np.roll(before.reshape(trace.labels.shape), 1, axis=1)
        before[:, 0] = size - 1
        starts = rollouts.readable[trace.places] & (np.arange(PIECE) <= PIECE - HORIZON)
        places, situation = trace.places[starts], before[starts]
        later = [wander(None, len(places)) for _ in range(HORIZON - 1)]
        for level in range(count):
            memory = trace.memories[starts]
            for ahead, levels in enumerate([np.full(len(places), level), *later]):
                _, probabilities, memory = rollouts.step(classifier, places + ahead, levels, memory)
                labels = rollouts.labels.ravel()[places + ahead]
                wrong = (1 - probabilities[np.arange(len(labels)), labels]) * (labels != NO_LABEL)
                totals[:, level] += np.bincount(situation, wrong, size)
        seen[:, 0] += np.bincount(situation, minlength=size)
    band = np.r_[np.arange(size - 1) % bands, bands]
    alike = band[:, None] == band
    usual = (alike @ totals + totals.sum(axis=0) / seen.sum()) / (alike @ seen + 1)
    risks: Floats = ((totals + SHRINKAGE * usual) / (seen + SHRINKAGE)).astype(np.float32)
    if job.recipe.classifier.learns_unknown:
        # No held-out window shows what to do here. While `unknown` is in doubt, sense as for the
        # least sure of labels. Once it is sure, no level is worth more than the cheapest.
        first = job.pipeline.classes.index(UNKNOWN) * bands
        risks[first : first + bands - 1], risks[first + bands - 1] = usual[0], 0
    return risks
