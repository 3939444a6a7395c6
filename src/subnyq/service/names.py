"""What a node's id becomes: topics, and a folder."""

import unicodedata
from typing import NamedTuple

from subnyq.errors import SubnyqError

PREFIX = "subnyq"
LONGEST_ID = 64  # bytes

UP, DOWN, STORED, EVENTS = "up", "down", "stored", "events"

CLOSED = "_closed"
"""Holds the studies that are over. No node's folder starts with an underscore."""


class Topics(NamedTuple):
    prefix: str

    @classmethod
    def under(cls, prefix: str) -> Topics:
        if not all(prefix.split("/")) or {*"+#"} & {*prefix} or not prefix.isprintable():
            raise SubnyqError(f"--prefix {prefix}: give a topic without wildcards, such as ward/3")
        return cls(prefix)

    def of(self, node: str, leaf: str) -> str:
        return f"{self.prefix}/{node}/{leaf}"


def check_id(node: str) -> None:
    if not node.isprintable() or {*"/+#"} & {*node} or not 0 < len(node.encode()) <= LONGEST_ID:
        raise SubnyqError(
            f"the id {node[:LONGEST_ID]!r} can't be used; "
            f"give 1 to {LONGEST_ID} bytes of printable text without /, + or #"
        )


def folder_name(node: str) -> str:
    """Keep letters and digits, and marks where they are harmless. Percent-encode the rest."""

    def is_plain(place: int, char: str) -> bool:
        is_inner = 0 < place < len(node) - 1
        return char.isalnum() or (place > 0 and char in "-_") or (is_inner and char in ". ")

    return "".join(
        char if is_plain(place, char) else "".join(f"%{byte:02X}" for byte in char.encode())
        for place, char in enumerate(node)
    )


def folded(node: str) -> str:
    """Some file systems give one folder to the ids that this makes equal."""
    return unicodedata.normalize("NFD", node).casefold()
