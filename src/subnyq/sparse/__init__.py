"""Sparse coding and dictionary learning on plain arrays: rows of signals, rows of atoms."""

from importlib import import_module
from typing import TYPE_CHECKING

from subnyq.sparse.learning import Adam, batches
from subnyq.sparse.proximal import Fista, fista
from subnyq.sparse.pursuit import omp
from subnyq.sparse.routing import lasso
from subnyq.sparse.transform import sparse_transform
from subnyq.sparse.unrolled import tune_decoder, tune_dictionary

if TYPE_CHECKING:
    from subnyq.sparse.online import OnlineDictionaryLearning
    from subnyq.sparse.task_driven import TaskDrivenDictionaryLearning

__all__ = [
    "Adam",
    "Fista",
    "OnlineDictionaryLearning",
    "TaskDrivenDictionaryLearning",
    "batches",
    "fista",
    "lasso",
    "omp",
    "sparse_transform",
    "tune_decoder",
    "tune_dictionary",
]

_LEARNERS = {"OnlineDictionaryLearning": "online", "TaskDrivenDictionaryLearning": "task_driven"}


def __getattr__(name: str) -> object:
    """Load a learner on first use: scikit-learn is slow to import and the solvers don't need it."""
    if name not in _LEARNERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LEARNERS[name]}"), name)
