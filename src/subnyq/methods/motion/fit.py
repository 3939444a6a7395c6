"""Trains the motion classifier, and chooses the sensor's levels on the way."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from subnyq.arrays import Doubles, Floats
from subnyq.evaluation.cases import NO_LABEL
from subnyq.methods.motion import levels
from subnyq.methods.motion.bouts import BoutDrawer
from subnyq.methods.motion.features import Features
from subnyq.methods.motion.network import MotionNetwork
from subnyq.methods.motion.sensor import Burst, BurstSensor
from subnyq.methods.motion.settings import BurstsSettings, MotionSettings
from subnyq.pipeline.energy import Costs
from subnyq.pipeline.stages import (
    CausalClassifier,
    Signal,
    Weights,
    require,
)
from subnyq.training.calibration import fit_calibration
from subnyq.training.job import Job
from subnyq.training.networks import seeded, tensor, train_network
from subnyq.training.onnx_export import export_onnx
from subnyq.training.rollouts import Rollouts, batches

RUNS = 24
RUN_WINDOWS = 16
LEVELS_A_BATCH = 4
STEADY_SHARE = 0.3  # of runs that stay at one level
CHOOSE_LEVELS_AT = 0.5  # of the training
SPREADS = {"g": 0.25, "rad/s": 1.0}


def fit_classifier(settings: MotionSettings, job: Job) -> dict[str, Weights]:
    sensing, signal = require(job.recipe.sensor, BurstsSettings), job.recipe.signal
    bursts = list(sensing.bursts or levels.propose(job.recipe))
    drawer, random = BoutDrawer(job, settings), job.random
    scales = _scales(signal, drawer.samples)
    features = Features(signal, scales)

    def loss() -> Tensor:
        bouts = drawer.draw(RUNS, RUN_WINDOWS)
        chances = 1 / np.array([burst.samples + burst.gyroscope_samples for burst in bursts]) ** 0.5
        some = random.choice(len(bursts), LEVELS_A_BATCH, p=chances / chances.sum())
        used = random.choice(some, (RUNS, RUN_WINDOWS))
        used = np.where(random.random((RUNS, 1)) < STEADY_SHARE, used[:, :1], used)
        rows, kept, kinds = zip(*drawer.read(bouts, bursts, used.ravel()), strict=True)
        logits = network.unroll(
            list(map(features, kept, kinds, strict=True)), np.concatenate(rows), RUNS
        )
        losses = functional.cross_entropy(
            logits,
            tensor(bouts.labels),
            ignore_index=NO_LABEL,
            label_smoothing=0.03,
            reduction="sum",
        )
        return losses / max(1, int((bouts.labels != NO_LABEL).sum()))

    def after_update(done: float) -> None:
        job.progress("Classifier", done)
        if not sensing.bursts and done - 1 / settings.updates < CHOOSE_LEVELS_AT <= done:
            bursts[:] = _select_bursts(job, network, features, bursts)

    with seeded(job):
        network = MotionNetwork(len(signal.channels), len(job.pipeline.classes), settings)
        train_network(
            network,
            loss,
            updates=settings.updates,
            learning_rate=settings.learning_rate,
            weight_decay=0.1,
            progress=after_update,
            mixed_precision=False,  # these layers are too small to gain from it
        )
    examples = []
    used = np.arange(64 * len(bursts)) % len(bursts)
    for _, kept, burst in drawer.read(drawer.draw(64, len(bursts)), bursts, used):
        inputs, summary = features(kept, burst)
        memory = random.uniform(-1, 1, (len(kept), settings.memory, 1, 1)).astype(np.float32)
        examples.append(
            {"signal": inputs[:, :, None], "summary": summary[..., None, None], "memory": memory}
        )
    identity = np.eye(1, len(job.pipeline.classes) + 1, dtype=np.float32).repeat(len(bursts), 0)
    classifier: dict[str, np.ndarray] = {
        "network.onnx": export_onnx(network, examples),
        "scales": scales,
        "multiply_adds": np.array([network.multiply_adds(burst) for burst in bursts]),
        "calibration": identity,
    }
    learned: dict[str, Weights] = {"sensor": {"bursts": np.array(bursts)}, "classifier": classifier}
    classifier["calibration"] = _calibrate(job, learned)
    return learned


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


def _calibrate(job: Job, learned: dict[str, Weights]) -> Floats:
    """Fit one temperature a level, on held-out subjects sensed at levels that keep changing."""
    pipeline = job.with_weights(learned)
    classifier, count = require(pipeline.classifier, CausalClassifier), len(pipeline.sensor.levels)
    rollouts = Rollouts(job.validation, job.recipe, pipeline.sensor)
    trace = rollouts.play(classifier, lambda _, size: job.random.integers(count, size=size), count)
    known = trace.labels != NO_LABEL
    # A few subjects can't say which labels are common, so there are no biases.
    return np.array(
        [
            fit_calibration(trace.logits[chosen], trace.labels[chosen], biases=False)
            for chosen in (known & (trace.levels == level) for level in range(count))
        ]
    )
