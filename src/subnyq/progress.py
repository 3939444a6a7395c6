"""How long jobs report on themselves."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with the name of a task and the share of it that is done."""


def no_progress(task: str, done: float) -> None:
    pass
