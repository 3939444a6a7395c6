"""Tells whoever exports a model that it is not worth building in."""

from statistics import fmean

from subnyq.pipeline.model import Pipeline

LEAST_SKILL = 0.25
"""Of the way from guessing to perfection. A few held-out subjects can get this far by luck."""


def warning_for(model: Pipeline) -> dict[str, object]:
    """Judge by the labels' mean sensitivity, in which no way of guessing beats another."""
    by_label = model.card.validation.get("windows", {}).get("by_label", {})
    found = [own["sensitivity"] for own in by_label.values() if own["count"]]
    if len(found) < 2 or fmean(found) > (1 + LEAST_SKILL * (len(found) - 1)) / len(found):
        return {}
    return {
        "warning": "this model scores no better than guessing, or hardly: on held-out data "
        f"its mean sensitivity was {fmean(found):.0%}, and guessing gives {1 / len(found):.0%}"
    }
