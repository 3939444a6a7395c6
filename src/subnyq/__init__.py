"""Compressed sensing for wearables: sense less, decide early, reconstruct only what matters."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from subnyq.errors import SubnyqError

if TYPE_CHECKING:
    from subnyq import export, sparse
    from subnyq.evaluation.evaluate import evaluate
    from subnyq.io import Recording, read, simulate_ecg
    from subnyq.pipeline.recipe import read_recipe
    from subnyq.report.demo import demo
    from subnyq.report.fleet import run
    from subnyq.report.scores import report_scores
    from subnyq.results.info import info
    from subnyq.results.model import Model, load
    from subnyq.results.result import Result
    from subnyq.service.review.review import review
    from subnyq.service.send import send
    from subnyq.service.serve import serve
    from subnyq.training.train import train

__all__ = [
    "Model",
    "Recording",
    "Result",
    "SubnyqError",
    "demo",
    "evaluate",
    "export",
    "info",
    "load",
    "read",
    "read_recipe",
    "report_scores",
    "review",
    "run",
    "send",
    "serve",
    "simulate_ecg",
    "sparse",
    "train",
]

# Or ONNX Runtime reports its use, and complains if it can't keep an identifier in the home.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_HOMES = {
    "Model": "results.model",
    "Recording": "io",
    "Result": "results.result",
    "demo": "report.demo",
    "evaluate": "evaluation.evaluate",
    "info": "results.info",
    "load": "results.model",
    "read": "io",
    "read_recipe": "pipeline.recipe",
    "report_scores": "report.scores",
    "review": "service.review.review",
    "run": "report.fleet",
    "send": "service.send",
    "serve": "service.serve",
    "simulate_ecg": "io",
    "train": "training.train",
}


def __getattr__(name: str) -> object:
    """Import a name on first use, so that `subnyq --help` starts at once."""
    if name in ("export", "sparse"):
        return import_module(f"subnyq.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'subnyq' has no attribute {name!r}")
    return getattr(import_module(f"subnyq.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
