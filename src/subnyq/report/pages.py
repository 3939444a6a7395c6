"""Fills the templates."""

from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from subnyq.formatting import clock, length_of, percent

GENERATOR = '<meta name="generator" content="subnyq">'


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("subnyq.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "clock": clock,
        "percent": percent,
        "count": "{:,.0f}".format,
        "length_of": length_of,
    }
    return environment


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(generator=GENERATOR, **context)


def source_of(script: str) -> str:
    return (files("subnyq.report") / "templates" / script).read_text(encoding="utf-8")


def write_page(path: Path, template: str, **context: Any) -> None:
    path.write_text(render(template, **context), encoding="utf-8", errors="replace")
