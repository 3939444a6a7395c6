"""Finds the kinds of stage by their entry points, such as `rhythm` in `subnyq.classifiers`."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from inspect import isabstract
from typing import Any

from subnyq.pipeline.stages.classifier import ClassifierSettings
from subnyq.pipeline.stages.controller import ControllerSettings
from subnyq.pipeline.stages.decoder import DecoderSettings
from subnyq.pipeline.stages.sensor import SensorSettings
from subnyq.pipeline.stages.stage import StageSettings

BASES: dict[str, type[StageSettings]] = {
    "sensor": SensorSettings,
    "classifier": ClassifierSettings,
    "controller": ControllerSettings,
    "decoder": DecoderSettings,
}


@cache
def _entry_points() -> Any:
    return entry_points()  # one scan of the installed packages


def refresh() -> None:
    """Notice packages that were installed or removed since the first look."""
    _entry_points.cache_clear()
    settings_of.cache_clear()


def kinds(stage: str) -> list[str]:
    return sorted(_entry_points().select(group=f"subnyq.{stage}s").names)


@cache
def settings_of(stage: str, kind: str) -> type[StageSettings]:
    """Import one kind, and no other."""
    entry = _find(stage, kind)
    try:
        settings: type[StageSettings] = entry.load()
    except (Exception, SystemExit) as error:  # importing runs the plug-in's own code
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise ValueError(
            f"the kind {kind!r} fails to load from {entry.value} ({cause}); "
            f"repair or reinstall {_package(entry)}"
        ) from error
    base = BASES[stage]
    if not (isinstance(settings, type) and issubclass(settings, base)) or isabstract(settings):
        raise ValueError(
            f"{_package(entry)} gives {entry.value} for the kind {kind!r}; it must name a subclass "
            f"of {base.__name__} that has a build method"
        )
    return settings


def _find(stage: str, kind: str) -> EntryPoint:
    found: list[EntryPoint] = list(_entry_points().select(group=f"subnyq.{stage}s", name=kind))
    if not found:
        raise ValueError(
            f"no {stage} of kind {kind!r} is installed; install the package that has it, or "
            f"choose from {', '.join(map(repr, kinds(stage)))}"
        )
    if len({entry.value for entry in found}) == 1:
        return found[0]
    clash = f"{' and '.join(sorted(map(_package, found)))} each have a {stage} of kind {kind!r}"
    for entry in found:
        if entry.module.startswith("subnyq."):  # no plug-in may stop a shipped model
            warnings.warn(f"{clash}; subnyq's is used, so rename the other", stacklevel=1)
            return entry
    raise ValueError(f"{clash}; uninstall one")


def _package(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.module


def kinds_where(stage: str, test: Callable[[type[StageSettings]], bool]) -> list[str]:
    """List the kinds that an error can suggest. A broken plug-in is none."""
    able = []
    for kind in kinds(stage):
        with suppress(ValueError):
            able += [kind] * test(settings_of(stage, kind))
    return able
