"""Numbers as people read them, on the terminal and on pages."""

from collections.abc import Mapping
from typing import Any


def clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}"


def length_of(seconds: float) -> str:
    """Give two units at most, so that a length can't be taken for a time of day."""
    if seconds < 59.95:
        return f"{seconds:.1f}".removesuffix(".0") + " s"
    total = round(seconds)
    days = total // 86_400 if total >= 2 * 86_400 else 0
    hours, minutes = total // 3600 - 24 * days, total // 60 % 60
    parts = [(days, "d"), (hours, "h"), (minutes, "min"), (total % 60, "s")]
    first = 0 if days else 1 if hours else 2
    return " ".join(f"{count} {unit}" for count, unit in parts[first : first + 2] if count)


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def urgent(summary: Mapping[str, Any]) -> str:
    """Name a result's ventricular runs and pauses, which go before its verdict."""
    parts = []
    for kind, noun in (("ventricular", "ventricular run"), ("pause", "pause")):
        if (own := summary.get("events_by_kind", {}).get(kind)) and own["count"]:
            longest_s, count = own["longest_s"], own["count"]
            length = f"{longest_s:.1f} s" if longest_s < 60 else length_of(longest_s)
            doubt = f", {own['doubtful']:,} doubtful" if own["doubtful"] else ""
            parts.append(
                f"{count:,} {noun}{'s' * (count > 1)} ({'longest ' * (count > 1)}{length}{doubt})"
            )
    for label in summary.get("unscored", ()):  # only a reviewer gives these
        if seconds := summary["seconds_by_label"].get(label):
            parts.append(f"{label} for {length_of(seconds)}")
    return "; ".join(parts)


def headline(summary: Mapping[str, Any]) -> str:
    """Give the verdict, after whatever is more urgent."""
    return "; ".join(filter(None, [urgent(summary), summary["verdict"]]))
