"""The parts of `subnyq.evaluate`, with which anyone's labels and waveforms are scored alike."""

from subnyq.evaluation.cases import NO_LABEL, Case, Truth, load_cases
from subnyq.evaluation.evaluate import score, score_labels
from subnyq.evaluation.metrics import match_beats, prd
from subnyq.evaluation.splits import hold_out

__all__ = [
    "NO_LABEL",
    "Case",
    "Truth",
    "hold_out",
    "load_cases",
    "match_beats",
    "prd",
    "score",
    "score_labels",
]
