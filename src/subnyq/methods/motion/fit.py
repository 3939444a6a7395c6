"""Trains the motion classifier, and chooses the sensor's levels on the way."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from subnyq.arrays import Doubles, Floats, Indices
from subnyq.evaluation.cases import NO_LABEL
from subnyq.methods.motion import levels
from subnyq.methods.motion.bouts import BoutDrawer
from subnyq.methods.motion.features import EXTRA_CHANNELS, EXTRA_SUMMARIES, Features
from subnyq.methods.motion.sensor import SHORTEST_BURST, Burst, BurstSensor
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
from subnyq.training.networks import convolution, descend, seeded, store, tensor
from subnyq.training.rollouts import Rollouts

RUNS = 24
RUN_WINDOWS = 16
LEVELS_A_BATCH = 4
STEADY_SHARE = 0.3  # of runs that stay at one level
CHOOSE_LEVELS_AT = 0.5  # of the training
SPREADS = {"g": 0.25, "rad/s": 1.0}

Inputs = tuple[Floats, Floats]


class MotionNetwork(nn.Module):
    """Short convolutions, pooled over the burst, feed a gated memory with straight-line gates.

    `forward` takes one window, and is what is stored. `over_runs` applies the same layers as
    plain matrix products, to bursts of many lengths at once.
    """

    def __init__(self, channels: int, classes: int, settings: MotionSettings) -> None:
        super().__init__()
        width, memory, summaries = settings.width, settings.memory, channels + EXTRA_SUMMARIES
        self.shapes = convolution(channels + EXTRA_CHANNELS, width, SHORTEST_BURST)
        self.posture = convolution(summaries, width, 1, bias=True)
        self.mix = convolution(width, width, 1, bias=True)
        self.describe = convolution(2 * width + summaries, width, 1, bias=True)
        self.write = convolution(width + summaries, 2 * memory, 1, bias=True)
        self.recall = convolution(memory, 2 * memory, 1)
        self.decide = convolution(width + summaries + memory, classes, 1, bias=True)

    def forward(self, signal: Tensor, summary: Tensor, memory: Tensor) -> Tensor:
        steps = self.mix((self.shapes(signal) + self.posture(summary)).relu()).relu()
        pooled = steps.mean(dim=3, keepdim=True), steps.amax(dim=3, keepdim=True), summary
        features = torch.cat([self.describe(torch.cat(pooled, dim=1)).relu(), summary], dim=1)
        memory = self._remember(memory, self.write(features) + self.recall(memory))
        return torch.cat([self.decide(torch.cat([features, memory], dim=1)), memory], dim=1)

    def over_runs(self, groups: Sequence[Inputs], order: Indices, runs: int) -> Tensor:
        """Return logits (runs * windows, classes). `order` places the groups' windows in them."""
        pooled = []
        for signal, summary in (map(tensor, group) for group in groups):
            patches = signal.unfold(2, SHORTEST_BURST, 1).transpose(1, 2).flatten(2)
            steps = _dense(self.shapes, patches) + _dense(self.posture, summary)[:, None]
            steps = _dense(self.mix, steps.relu_()).relu_()
            pooled.append(torch.cat([steps.mean(dim=1), steps.max(dim=1).values, summary], dim=1))
        joined = torch.cat(pooled)[tensor(np.argsort(order))]
        described = _dense(self.describe, functional.dropout(joined, 0.05, self.training)).relu()
        features = torch.cat([described, joined[:, -self.posture.in_channels :]], dim=1)
        memory = features.new_zeros(runs, self.recall.in_channels)
        recall, memories = self.recall.weight.flatten(1).T, []
        for drive in _dense(self.write, features).unflatten(0, (runs, -1)).unbind(1):
            memories.append(memory := self._remember(memory, torch.addmm(drive, memory, recall)))
        remembered = torch.stack(memories, dim=1).flatten(0, 1)
        return _dense(self.decide, torch.cat([features, remembered], dim=1))

    @staticmethod
    def _remember(memory: Tensor, drive: Tensor) -> Tensor:
        gate, news = functional.hardtanh(drive).split(memory.shape[1], dim=1)
        updated: Tensor = memory + (gate + 1) * (news - memory) * 0.5
        return updated

    def multiply_adds(self, burst: Burst) -> int:
        each_step = self.shapes.weight.numel() + self.mix.weight.numel()
        once = sum(weight.numel() for weight in self.parameters() if weight.ndim > 1) - each_step
        return each_step * (burst.samples - SHORTEST_BURST + 1) + once


def _dense(layer: nn.Conv2d, rows: Tensor) -> Tensor:
    return functional.linear(rows, layer.weight.flatten(1), layer.bias)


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
        logits = network.over_runs(list(map(features, kept, kinds)), np.concatenate(rows), RUNS)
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
            bursts[:] = _best_bursts(job, network, features, bursts)

    with seeded(job):
        network = MotionNetwork(len(signal.channels), len(job.pipeline.classes), settings)
        descend(
            network,
            loss,
            updates=settings.updates,
            learning_rate=settings.learning_rate,
            weight_decay=0.1,
            progress=after_update,
            halve_precision=False,  # these layers are too small to gain from it
        )
    examples = []
    used = np.arange(64 * len(bursts)) % len(bursts)
    for _, kept, burst in drawer.read(drawer.draw(64, len(bursts)), bursts, used):
        inputs, summary = features(kept, burst)
        memory = random.uniform(-1, 1, (len(kept), settings.memory, 1, 1)).astype(np.float32)
        examples.append(
            {"signal": inputs[:, :, None], "summary": summary[..., None, None], "memory": memory}
        )
    unchanged = np.eye(1, len(job.pipeline.classes) + 1, dtype=np.float32).repeat(len(bursts), 0)
    classifier: dict[str, np.ndarray] = {
        "network.onnx": store(network, examples),
        "scales": scales,
        "multiply_adds": np.array([network.multiply_adds(burst) for burst in bursts]),
        "calibration": unchanged,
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
def _best_bursts(
    job: Job, network: MotionNetwork, features: Features, bursts: list[Burst]
) -> list[Burst]:
    sensor = BurstSensor(job.recipe.signal, bursts)
    rollouts = Rollouts(job.validation, job.recipe, sensor)
    labels, order = tensor(rollouts.labels.ravel()), np.arange(rollouts.labels.size)
    network.eval()
    losses: Doubles = np.empty(len(bursts))
    for level, burst in enumerate(bursts):
        inputs = features(sensor.kept(rollouts.measure(level, order), level), burst)
        logits = network.over_runs([inputs], order, len(rollouts.labels))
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
