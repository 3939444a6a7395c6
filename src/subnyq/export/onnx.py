"""Writes a model's networks as they are stored, with what a user needs to run them alone."""

import json
from os import PathLike
from typing import Any

import onnx

from subnyq.errors import SubnyqError
from subnyq.export.folder import ExportFolder
from subnyq.export.merit import warning_for
from subnyq.export.rendering import TEMPLATES
from subnyq.pipeline.stages import OnnxForm
from subnyq.results.model import Model

NETWORK = "network.onnx"


def to_onnx(model: Model, folder: str | PathLike[str]) -> dict[str, Any]:
    stages = [stage for stage, own in model.recipe.stages.items() if hasattr(own, "onnx_form")]
    if not stages:
        raise SubnyqError(
            f"the {model.recipe.classifier.kind} classifier is not a network, so there is no "
            "ONNX to write; a model of the tscar recipe can use --to verilog"
        )
    graphs = {
        stage: onnx.load_from_string(model.weights[stage][NETWORK].tobytes()) for stage in stages
    }
    facts = {
        "name": model.recipe.name,
        "labels": model.classes,
        "levels": [level._asdict() for level in model.sensor.levels],
        "signal": model.recipe.signal.model_dump(mode="json", exclude_none=True),
        "episodes": model.recipe.episodes.model_dump(),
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
    return {
        "networks": list(facts["networks"]),
        "description": "model.json",
        **example,
    } | warning_for(model)


def _describe(model: Model, stage: str, graph: onnx.ModelProto) -> dict[str, Any]:
    form: OnnxForm = getattr(model.recipe, stage).onnx_form(model)
    channels = {
        each.name: each.type.tensor_type.shape.dim[1].dim_value for each in graph.graph.input
    }
    weights = model.weights[stage]
    facts: dict[str, Any] = {
        "axes": ["batch", "channels", "1", "steps"],
        "inputs": {
            name: {"shape": [1, channels[name], 1, steps], "type": "float32", "meaning": meaning}
            for name, (steps, meaning) in form.inputs.items()
        },
        "output": form.output,
    }
    if "calibration" in weights:
        # For each level: probabilities = softmax(gain × logits + biases).
        rows = weights["calibration"].tolist()
        facts["calibration"] = [{"gain": gain, "biases": biases} for gain, *biases in rows]
    return {**facts, **form.facts}
