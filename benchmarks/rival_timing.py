"""Timing for the rivals: by CPU time, which other work on the machine barely moves."""

import time


def timed(call, *arguments, **keywords):
    """Return the call's result, and the CPU seconds that it took."""
    start = time.process_time()
    result = call(*arguments, **keywords)
    return result, time.process_time() - start
