"""Compressed sensing for wearables: sense less, decide early, reconstruct only what matters."""

from importlib import import_module
from typing import TYPE_CHECKING

from subnyq.errors import SubnyqError

if TYPE_CHECKING:
    from subnyq import sparse
    from subnyq.evaluation.evaluate import evaluate
    from subnyq.io import Recording, read, simulate_ecg
    from subnyq.runtime.demo import demo
    from subnyq.runtime.info import info
    from subnyq.runtime.model import Model, load
    from subnyq.runtime.result import Result
    from subnyq.training.train import train

__all__ = [
    "Model",
    "Recording",
    "Result",
    "SubnyqError",
    "demo",
    "evaluate",
    "info",
    "load",
    "read",
    "simulate_ecg",
    "sparse",
    "train",
]

_HOMES = {
    "Model": "runtime.model",
    "Recording": "io",
    "Result": "runtime.result",
    "demo": "runtime.demo",
    "evaluate": "evaluation.evaluate",
    "info": "runtime.info",
    "load": "runtime.model",
    "read": "io",
    "simulate_ecg": "io",
    "train": "training.train",
}


def __getattr__(name: str) -> object:
    """Import a name on first use, so that `subnyq --help` starts at once."""
    if name == "sparse":
        return import_module("subnyq.sparse")
    if name not in _HOMES:
        raise AttributeError(f"module 'subnyq' has no attribute {name!r}")
    return getattr(import_module(f"subnyq.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
