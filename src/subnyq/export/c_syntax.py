"""Writes names, text and numbers as C, whatever they hold."""

import re
import textwrap
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

PLAIN = set(range(0x20, 0x7F)) - set(b'"\\?')  # two question marks can start a trigraph


def identifier(text: str) -> str:
    """Return the end of an identifier, which may start with a digit."""
    return "_".join(re.findall("[A-Za-z0-9]+", text)) or "unnamed"


def identifiers(texts: Iterable[str]) -> list[str]:
    """Return distinct names in capitals. The last text keeps the plain name in a clash."""
    names: list[str] = []
    for position, text in reversed(list(enumerate(texts))):
        name = identifier(text).upper()
        while name in names:
            name += f"_{position}"
        names.append(name)
    return names[::-1]


def string_literal(text: str) -> str:
    # Octal escapes end after three digits, where hexadecimal ones would swallow the next letter.
    body = "".join(chr(byte) if byte in PLAIN else f"\\{byte:03o}" for byte in text.encode())
    return f'"{body}"'


def comment(text: str) -> str:
    return re.sub(r"[^\w ./-]", "_", text, flags=re.ASCII)


def array(values: ArrayLike) -> str:
    table = np.asarray(values, np.int64)
    if table.ndim > 1:
        return "{\n" + "".join(f"{textwrap.indent(array(row), '    ')},\n" for row in table) + "}"
    text = ", ".join(map(str, table.tolist())).replace(str(-(2**31)), "INT32_MIN")
    if len(text) <= 48:
        return f"{{{text}}}"
    return "{\n" + "".join(f"    {line}\n" for line in re.findall(r"\S.{,94},", text + ",")) + "}"


def parameters(names: Sequence[str], prefix: str, qualifier: str = "") -> str:
    """Return the parameters of one of the network's functions."""
    buffers = [f"{qualifier}int8_t *{name}" for name in names]
    return ", ".join([f"{prefix}_network_t *network", *buffers])


def blank(text: str) -> str:
    """Return as many spaces, to line up the rest of a call."""
    return " " * len(text)
