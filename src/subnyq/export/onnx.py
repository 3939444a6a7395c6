"""Writes a model's networks as they are stored, with what a user needs to run them alone."""

import json
from os import PathLike
from typing import Any

import onnx

from subnyq.errors import SubnyqError
from subnyq.export.folder import ExportFolder
from subnyq.export.rendering import TEMPLATES
from subnyq.runtime.model import Model
from subnyq.stages.classifiers import rhythm
from subnyq.stages.decoders import residual
from subnyq.stages.sensors.bursts import BurstSensor

NETWORK = "network.onnx"

Description = tuple[dict[str, tuple[int, str]], str]
"""For each input, the steps that give one window's output and its meaning; then the output's."""


def to_onnx(model: Model, folder: str | PathLike[str]) -> dict[str, Any]:
    stages = [each for each in ("classifier", "decoder") if NETWORK in model.weights.get(each, {})]
    if not stages:
        raise SubnyqError(
            f"the {model.recipe.classifier.kind} classifier is not a network, so there is no "
            "ONNX to write; use --to verilog"
        )
    graphs = {
        stage: onnx.load_from_string(model.weights[stage][NETWORK].tobytes()) for stage in stages
    }
    facts = {
        "name": model.recipe.name,
        "labels": model.classes,
        "levels": [level._asdict() for level in model.sensor.levels],
        "signal": model.recipe.signal.model_dump(mode="json", exclude_none=True),
        "networks": {f"{stage}.onnx": _describe(model, stage, graphs[stage]) for stage in stages},
        "data": model.card.data,
    }
    target = ExportFolder(folder, "snq-onnx", ["run.py"])
    with target.writing() as scratch:
        for stage, graph in graphs.items():
            onnx.save(graph, scratch / f"{stage}.onnx")
        (scratch / "model.json").write_text(json.dumps(facts, indent=2) + "\n", "ascii")
        (scratch / "run.py").write_text(TEMPLATES.get_template("onnx/run.py.j2").render(), "ascii")
    example = target.facts or {"example": "run.py"}
    return {"networks": list(facts["networks"]), "description": "model.json", **example}


def _describe(model: Model, stage: str, graph: onnx.ModelProto) -> dict[str, Any]:
    inputs, output = DESCRIBERS[getattr(model.recipe, stage).kind](model)
    channels = {
        each.name: each.type.tensor_type.shape.dim[1].dim_value for each in graph.graph.input
    }
    weights = model.weights[stage]
    facts: dict[str, Any] = {
        "axes": ["batch", "channels", "1", "steps"],
        "inputs": {
            name: {"shape": [1, channels[name], 1, steps], "type": "float32", "meaning": meaning}
            for name, (steps, meaning) in inputs.items()
        },
        "output": output,
    }
    if "calibration" in weights:
        # For each level: probabilities = softmax(gain × logits + biases).
        rows = weights["calibration"].tolist()
        facts["calibration"] = [{"gain": gain, "biases": biases} for gain, *biases in rows]
    if "scales" in weights:
        facts["offsets"], facts["spreads"] = weights["scales"].tolist()
    if isinstance(model.sensor, BurstSensor):
        facts["bursts"] = [burst._asdict() for burst in model.sensor.bursts]
    return facts


def _rhythm(model: Model) -> Description:
    settings = model.recipe.classifier
    assert isinstance(settings, rhythm.RhythmSettings)
    steps, cells, pooled = rhythm.STEPS_PER_WINDOW, settings.cells, 2 * settings.pooling + 1
    signal = (
        f"{steps} steps a window. Take the signal's mean over {cells} equal cells a window, "
        f"subtract the moving average of {cells // 2 + 1} cells, divide by the mean peak of the "
        f"readable windows within {rhythm.SCALE_REACH} of this one, and clip to {rhythm.CLIP:g}. "
        f"The first {cells // steps} channels are a step's cells. Then one channel a level, which "
        "is 1 up to the window's level and 0 above. An unreadable window is all zeros."
    )
    readable = (
        f"1 for a readable window, else 0; without the first and last {rhythm.ENCODER_REACH} "
        "windows of the signal."
    )
    windows = pooled + 2 * rhythm.ENCODER_REACH
    output = f"One logit a label, for each window but the first and last {windows // 2}."
    return {"signal": (windows * steps, signal), "readable": (pooled, readable)}, output


def _motion(model: Model) -> Description:
    assert isinstance(model.sensor, BurstSensor)
    signal = (
        "One step for each sample of the burst. First each channel over its spread, less the "
        "burst's mean unless it is a gyroscope's, which is 0 while off. Then 1 while the "
        "gyroscope is on. Then the scaled acceleration and rotation along the burst's mean "
        "acceleration. Every value x becomes sign(x) * sqrt(abs(x))."
    )
    summary = (
        "For each channel (burst's mean - offset) / spread / 2, or 0 for a gyroscope's. Then "
        "log2(stride) / 2, samples / 24 and gyroscope_samples / 12."
    )
    memory = "The last window's memory; zeros at the start and after an unreadable window."
    steps = model.sensor.bursts[0].samples
    inputs = {"signal": (steps, signal), "summary": (1, summary), "memory": (1, memory)}
    return inputs, "One logit a label, then the new memory."


def _cnn(model: Model) -> Description:
    signal = "A window in physical units, with zeros for the samples that the level skips."
    return {"signal": (model.recipe.signal.window, signal)}, "One logit a label."


def _residual(model: Model) -> Description:
    steps = residual.STEPS_PER_WINDOW
    margin = (residual.ResidualDecoder.context - 1) * steps + residual.EARLY_REACH
    signal = (
        f"{steps} steps a window, with {margin} steps of context on each side. The first "
        f"{model.recipe.signal.window // steps} channels are the differences between a step's "
        "samples of the coarse estimate and those before them, in physical units. Then one channel "
        "a level, which holds the quantiser's step for the first row at the window's level, else 0."
    )
    return {"signal": (steps + 2 * margin, signal)}, "What to add to each step's coarse samples."


DESCRIBERS = {"rhythm": _rhythm, "motion": _motion, "cnn": _cnn, "residual": _residual}
