"""The templates that ship with the package."""

from collections.abc import Mapping
from pathlib import Path

from jinja2 import (
    ChoiceLoader,
    Environment,
    FileSystemLoader,
    PackageLoader,
    PrefixLoader,
    StrictUndefined,
)

from subnyq.export import c_syntax, toolchain

TEMPLATES = Environment(
    loader=PackageLoader("subnyq.export"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
TEMPLATES.globals["toolchain"] = toolchain
TEMPLATES.filters |= {
    each.__name__: each
    for each in (
        c_syntax.array,
        c_syntax.blank,
        c_syntax.comment,
        c_syntax.identifiers,
        c_syntax.parameters,
        c_syntax.string_literal,
    )
}


def with_templates(folders: Mapping[str, Path]) -> Environment:
    """Add each stage's own templates, as `sensor/NAME` and so on, and a node's usual parts."""
    usual = PackageLoader("subnyq.export", "templates/c/node")
    stages = PrefixLoader(
        {stage: ChoiceLoader([FileSystemLoader(own), usual]) for stage, own in folders.items()}
    )
    return TEMPLATES.overlay(loader=ChoiceLoader([stages, PackageLoader("subnyq.export")]))
