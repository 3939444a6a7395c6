"""Bounds, above anything real, past which a header is taken to be damaged."""

from subnyq.errors import SubnyqError

MOST_CHANNELS = 1024
LOWEST_RATE_HZ = 1e-4
HIGHEST_RATE_HZ = 1e6
LONGEST_DAYS = 400
LONGEST_GAP_DAYS = 31
LARGEST_RECORD_BYTES = 1 << 26
LARGEST_UNPACKED_BYTES = 1 << 34


def check_rate(rate_hz: float, origin: object) -> None:
    if not LOWEST_RATE_HZ <= rate_hz <= HIGHEST_RATE_HZ:
        raise SubnyqError(
            f"{origin}: a rate of {rate_hz:g} Hz is outside {LOWEST_RATE_HZ:g} to "
            f"{HIGHEST_RATE_HZ:,.0f} Hz. Correct the rate."
        )


def too_fast(name: str, rate_hz: float, fastest_hz: float, origin: object) -> SubnyqError:
    return SubnyqError(
        f"{origin}: {name} has {rate_hz:,.0f} samples a second, and no such wearable sensor passes "
        f"{fastest_hz:,.0f}.\nCorrect the rate, or the unit of the time column: if it says ms, its "
        "values may be in s."
    )


def check_gap(gap_s: float) -> None:
    if gap_s > LONGEST_GAP_DAYS * 86_400:
        raise SubnyqError(
            f"has a gap of {gap_s / 86_400:,.0f} days, and the limit is {LONGEST_GAP_DAYS}. "
            "Correct its time stamps, or split it there."
        )


def check_size(channels: int, duration_s: float, origin: object) -> None:
    if channels == 0 or duration_s <= 0:
        raise SubnyqError(f"{origin}: holds no samples. Give a recording with a signal in it.")
    if channels > MOST_CHANNELS:
        raise SubnyqError(
            f"{origin}: {channels:,} channels are more than the limit of {MOST_CHANNELS:,}. "
            "Check that samples are rows and channels are columns."
        )
    if duration_s > LONGEST_DAYS * 86_400:
        raise SubnyqError(
            f"{origin}: claims to last {duration_s / 86_400:,.0f} days, and the limit is "
            f"{LONGEST_DAYS}. Check its length and rate."
        )
