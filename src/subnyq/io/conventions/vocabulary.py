"""The words of `conventions.toml`, matched as whole words."""

import re
import tomllib
from collections.abc import Iterable
from importlib.resources import files

CONVENTIONS = tomllib.loads(files(__package__).joinpath("conventions.toml").read_text("utf-8"))
# Letters of the scripts that put spaces between words. A wider range, or one that ignores case,
# is slow enough to compile that every command would feel it.
_LETTER = r"(?-i:[\0-\u07ff\u1e00-\u1fff])(?<=[^\W\d_])"


def words(text: str) -> str:
    """`userAcceleration.x` is `user acceleration x`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()))


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile(rf"(?<!{_LETTER})(?:{'|'.join(patterns)})(?!{_LETTER})", re.IGNORECASE)


TITLE, HEADING, SENSOR = (
    {key: _any_of(patterns) for key, patterns in CONVENTIONS[section].items()}
    for section in ("title", "heading", "sensor")
)
