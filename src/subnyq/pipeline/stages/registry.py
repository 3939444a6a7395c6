"""Finds the kinds of stage by their entry points, such as `rhythm` in `subnyq.classifiers`."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from subnyq.pipeline.stages.stage import StageSettings


@cache
def _entry_points() -> Any:
    return entry_points()  # one scan of the installed packages


def kinds(stage: str) -> list[str]:
    return sorted(_entry_points().select(group=f"subnyq.{stage}s").names)


@cache
def settings_of(stage: str, kind: str) -> type[StageSettings]:
    """Import one kind, and no other."""
    found = {
        each.value: each for each in _entry_points().select(group=f"subnyq.{stage}s", name=kind)
    }
    if not found:
        raise ValueError(
            f"no {stage} of kind {kind!r} is installed; install the package that has it, or "
            f"choose from {', '.join(map(repr, kinds(stage)))}"
        )
    if len(found) > 1:
        raise ValueError(f"both {' and '.join(found)} claim the kind {kind!r}; uninstall one")
    ((name, entry),) = found.items()
    try:
        settings: type[StageSettings] = entry.load()
    except (ImportError, AttributeError) as error:
        raise ValueError(f"{name} can't be loaded ({error}); install its package again") from error
    return settings


def kinds_where(stage: str, test: Callable[[type[StageSettings]], bool]) -> list[str]:
    """List the kinds that an error can suggest. A broken plug-in is none."""
    able = []
    for kind in kinds(stage):
        with suppress(ValueError):
            able += [kind] * test(settings_of(stage, kind))
    return able
