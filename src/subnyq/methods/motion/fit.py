"""Trains the motion classifier, and chooses the sensor's levels on the way."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from subnyq.arrays import Doubles, Floats
from subnyq.evaluation.cases import NO_LABEL
from subnyq.methods.motion import levels
from subnyq.methods.motion.bouts import BoutDrawer
from subnyq.methods.motion.features import Features, network_inputs
from subnyq.methods.motion.network import MotionNetwork, load_network
from subnyq.methods.motion.sensor import Burst, BurstSensor
from subnyq.methods.motion.settings import BurstsSettings, MotionSettings
from subnyq.methods.motion.thresholds import MOST_MARGIN, choose_margin, choose_noise
from subnyq.pipeline.energy import Costs
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.stages import (
    CausalClassifier,
    Signal,
    Weights,
    require,
)
from subnyq.training.calibration import fit_calibration
from subnyq.training.job import Job
from subnyq.training.networks import seeded, tensor, train_network
from subnyq.training.onnx_export import Examples, export_onnx, with_layers
from subnyq.training.rollouts import Rollouts, Trace, batches

BATCH = 512  # windows
LEVELS_A_BATCH = 4
STEADY_SHARE = 0.3  # of runs that stay at one level
CHOOSE_LEVELS_AT = 0.5  # of the training
SPREADS = {"g": 0.25, "rad/s": 1.0}


def fit_classifier(settings: MotionSettings, job: Job) -> dict[str, Weights]:
    sensing, signal = require(job.recipe.sensor, BurstsSettings), job.recipe.signal
    bursts = list(sensing.bursts or levels.propose(job.recipe, sensing.fastest_hz))
    drawer = BoutDrawer(job, settings)
    scales = _scales(signal, drawer.samples)
    features = Features(signal, scales)

    def after_update(done: float) -> None:
        job.progress("Classifier", done)
        if not sensing.bursts and done - 1 / settings.updates < CHOOSE_LEVELS_AT <= done:
            bursts[:] = _select_bursts(job, network, features, bursts)

    with seeded(job):
        network = MotionNetwork(len(signal.channels), len(job.pipeline.classes), settings)
        batch = partial(_loss, network, drawer, features, bursts, settings.run_windows, job.random)
        _train(network, batch, settings.updates, settings.learning_rate, after_update)
    identity = np.eye(1, len(job.pipeline.classes) + 1, dtype=np.float32).repeat(len(bursts), 0)
    classifier: dict[str, np.ndarray] = {
        "network.onnx": export_onnx(network, _examples(job, drawer, features, bursts, settings)),
        "scales": scales,
        "multiply_adds": np.array([network.multiply_adds(burst) for burst in bursts]),
        "calibration": identity,
    }
    learned: dict[str, Weights] = {"sensor": {"bursts": np.array(bursts)}, "classifier": classifier}
    pipeline = job.with_weights(learned)
    trace = _play_at_random(job, pipeline)
    known = len(pipeline.classes) - settings.unknown
    classifier["calibration"] = _calibrate(trace, known, identity)
    if settings.unknown:
        margin = settings.unknown_margin
        if margin is None:
            # Someone whom the network knows would set it too low for anyone else.
            is_known = job.validation[0].subject in {track.subject for track in job.tracks}
            margin = MOST_MARGIN if is_known else choose_margin(trace.logits, trace.labels)
        classifier["unknown"] = np.array([margin, _choose_noise(job, pipeline)], np.float32)
    return learned


def extend_classifier(settings: MotionSettings, job: Job) -> dict[str, Weights]:
    """Go on at the chosen levels. The calibration and the thresholds stay."""
    weights, sensor = job.pipeline.weights["classifier"], require(job.pipeline.sensor, BurstSensor)
    drawer, features = BoutDrawer(job, settings), Features(sensor.signal, weights["scales"])
    with seeded(job):
        network = load_network(weights["network.onnx"], settings)
        batch = partial(
            _loss, network, drawer, features, sensor.bursts, settings.run_windows, job.random
        )
        updates, progress = settings.updates // 2, partial(job.progress, "Classifier, on all data")
        _train(network, batch, updates, settings.learning_rate / 2, progress)
    examples = _examples(job, drawer, features, sensor.bursts, settings)
    graph = with_layers(weights["network.onnx"], list(network.children()), examples)
    return {"classifier": {**weights, "network.onnx": graph}}


def _train(
    network: MotionNetwork,
    loss: Callable[[], Tensor],
    updates: int,
    learning_rate: float,
    progress: Callable[[float], None],
) -> None:
    train_network(
        network,
        loss,
        updates=updates,
        learning_rate=learning_rate,
        weight_decay=0.1,
        progress=progress,
        mixed_precision=False,  # these layers are too small to gain from it
    )


def _loss(
    network: MotionNetwork,
    drawer: BoutDrawer,
    features: Features,
    bursts: Sequence[Burst],
    length: int,
    random: np.random.Generator,
) -> Tensor:
    runs = BATCH // length
    bouts = drawer.draw(runs, length)
    chances = 1 / np.array([burst.samples + burst.gyroscope_samples for burst in bursts]) ** 0.5
    some = random.choice(len(bursts), LEVELS_A_BATCH, p=chances / chances.sum())
    used = random.choice(some, (runs, length))
    used = np.where(random.random((runs, 1)) < STEADY_SHARE, used[:, :1], used)
    rows, kept, kinds = zip(*drawer.read(bouts, bursts, used.ravel()), strict=True)
    groups = list(map(features, kept, kinds, strict=True))
    logits, labels = network.unroll(groups, np.concatenate(rows), runs), tensor(bouts.labels)
    losses = functional.cross_entropy(
        logits, labels, ignore_index=NO_LABEL, label_smoothing=0.03, reduction="sum"
    )
    return losses / max(1, int((bouts.labels != NO_LABEL).sum()))


def _examples(
    job: Job,
    drawer: BoutDrawer,
    features: Features,
    bursts: Sequence[Burst],
    settings: MotionSettings,
) -> Examples:
    """Draw inputs at every level, from which the activations' ranges are taken."""
    examples = []
    used = np.arange(64 * len(bursts)) % len(bursts)
    for _, kept, burst in drawer.read(drawer.draw(64, len(bursts)), bursts, used):
        memory = job.random.uniform(-1, 1, (len(kept), settings.memory)).astype(np.float32)
        examples.append(network_inputs(*features(kept, burst), memory))
    return examples


def _scales(signal: Signal, samples: Floats) -> Floats:
    """Use fixed spreads for the motion units, so that the three axes of a sensor stay alike."""
    some = samples[:: -(-len(samples) // 100_000)]
    columns = [
        (0, SPREADS[unit]) if unit in SPREADS else (np.nanmean(column), np.nanstd(column) / 2 or 1)
        for unit, column in zip(signal.channels.values(), some.T, strict=True)
    ]
    return np.array(columns, np.float32).T.copy()


@torch.no_grad()
def _select_bursts(
    job: Job, network: MotionNetwork, features: Features, bursts: list[Burst]
) -> list[Burst]:
    sensor = BurstSensor(job.recipe.signal, bursts)
    rollouts = Rollouts(job.validation, job.recipe, sensor)
    labels, order = tensor(rollouts.labels.ravel()), np.arange(rollouts.labels.size)
    network.eval()
    losses: Doubles = np.empty(len(bursts))
    for level, burst in enumerate(bursts):
        kept = (sensor.kept(rollouts.measure(level, places), level) for places in batches(order))
        groups = [features(counts, burst) for counts in kept]
        logits = network.unroll(groups, order, len(rollouts.labels))
        # The chance of a wrong label, which a few confident mistakes can't dominate.
        wrong = 1 - logits.softmax(dim=1).gather(1, labels.clamp(min=0)[:, None])
        losses[level] = wrong[labels != NO_LABEL].mean()
    network.train()
    costs = Costs(job.recipe, sensor, np.array([network.multiply_adds(burst) for burst in bursts]))
    chosen = levels.select(losses, costs, [burst.gyroscope_samples > 0 for burst in bursts])
    return [bursts[level] for level in chosen]


def _play_at_random(job: Job, pipeline: Pipeline) -> Trace:
    """Sense the held-out subjects at levels that keep changing."""
    classifier, count = require(pipeline.classifier, CausalClassifier), len(pipeline.sensor.levels)
    rollouts = Rollouts(job.validation, job.recipe, pipeline.sensor)
    return rollouts.play(classifier, lambda _, size: job.random.integers(count, size=size), count)


def _calibrate(trace: Trace, known: int, identity: Floats) -> Floats:
    """Fit one temperature a level, to the first `known` classes."""
    calibration, scored = identity.copy(), (trace.labels != NO_LABEL) & (trace.labels < known)
    for level, own in enumerate(calibration):
        chosen = scored & (trace.levels == level)
        logits, labels = trace.logits[chosen, :known], trace.labels[chosen]
        # A few subjects can't say which labels are common, so there are no biases.
        own[0] = fit_calibration(logits, labels, biases=False)[0]
    return calibration


def _choose_noise(job: Job, pipeline: Pipeline) -> float:
    sensor, tracks = require(pipeline.sensor, BurstSensor), job.tracks + job.validation
    rollouts = Rollouts(tracks, job.recipe, sensor)
    places = batches(np.arange(rollouts.labels.size))
    counts = np.concatenate([sensor.kept(rollouts.measure(0, each), 0) for each in places])
    labels = np.where(rollouts.labels == len(pipeline.classes) - 1, NO_LABEL, rollouts.labels)
    return choose_noise(sensor.signal, counts.reshape(*labels.shape, *counts.shape[1:]), labels)
