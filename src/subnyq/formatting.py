"""Numbers as people read them, on the terminal and on pages."""

from collections.abc import Mapping
from typing import Any


def clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def urgent(summary: Mapping[str, Any]) -> str:
    """Name a result's ventricular runs and pauses, which go before its verdict."""
    parts = []
    for kind, noun in (("ventricular", "ventricular run"), ("pause", "pause")):
        if (own := summary.get("events_by_kind", {}).get(kind)) and own["count"]:
            longest_s, count = own["longest_s"], own["count"]
            length = f"{longest_s:.1f} s" if longest_s < 60 else clock(longest_s)
            doubt = f", {own['doubtful']:,} doubtful" if own["doubtful"] else ""
            parts.append(
                f"{count:,} {noun}{'s' * (count > 1)} ({'longest ' * (count > 1)}{length}{doubt})"
            )
    return "; ".join(parts)
