"""Numbers as people read them, on the terminal and on pages."""


def clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
