"""What a stage gives the exporters."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from subnyq.pipeline.stages.stage import NONE


class CForm(NamedTuple):
    """A stage's share of the C library.

    Besides its `files`, the library's own templates include these from `templates`, if present:
    `interface.h.j2`, `internal.h.j2`, `act.c.j2` (the self-test's actions) and `example.c.j2`.
    """

    templates: Path | None = None
    files: tuple[str, ...] = ()
    parts: Mapping[str, tuple[str, ...]] = NONE
    """What a program can use on its own, and the stems of the source files that each needs."""
    context: Mapping[str, Any] = NONE
    has_episode_rule: bool = False
    """Whether it applies the recipe's `episodes`. If no form does, they can't be set."""
    switch: str = ""
    """Ends the name of a macro without which the network isn't compiled, if a node needs none."""


class OnnxForm(NamedTuple):
    """How to feed a stage's `network.onnx` without subnyq."""

    inputs: Mapping[str, tuple[int, str]]
    """For each, the steps that give one window's output, and its meaning."""
    output: str
    facts: Mapping[str, Any] = NONE
