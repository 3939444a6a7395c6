"""The device profile, and the power that is modelled from it."""

from typing import NamedTuple, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from subnyq.errors import SubnyqError
from subnyq.io.modalities import ACCELERATION
from subnyq.pipeline.settings import Settings, Signal

RATE_TOLERANCE = 0.05
"""A sensor's 52 Hz stands for a recording's 50 Hz."""


class Duty(NamedTuple):
    """What a motion sensor is told to do in one window."""

    rate_hz: float
    on_s: float
    gyroscope_s: float
    restarts: bool = True  # whether the gyroscope was off before


def full_duty(signal: Signal) -> Duty | None:
    """Return the task of a motion sensor that is always on, or None for other signals."""
    if signal.triple(ACCELERATION) < 0 and not any(signal.gyroscopes):
        return None
    gyroscope_s = signal.window_s * any(signal.gyroscopes)
    return Duty(signal.rate_hz, signal.window_s, gyroscope_s, restarts=False)


class MotionPower(Settings):
    registers: str = Field(default="", max_length=200)
    """The settings without which these currents don't hold."""

    volts: PositiveFloat
    off_ua: NonNegativeFloat
    rates_hz: tuple[PositiveFloat, ...] = Field(min_length=1)
    accelerometer_ua: tuple[PositiveFloat, ...]
    both_ua: tuple[PositiveFloat, ...]
    gyroscope_start_s: NonNegativeFloat
    gyroscope_discards: int = Field(ge=0)

    @model_validator(mode="after")
    def _one_current_a_rate(self) -> Self:
        if not len(self.rates_hz) == len(self.accelerometer_ua) == len(self.both_ua):
            raise ValueError("accelerometer_ua and both_ua need one current for each of rates_hz")
        return self

    def microwatts(self, duty: Duty, window_s: float) -> float:
        """Return the mean power over a window, in the slowest mode that is fast enough."""
        modes = sorted(zip(self.rates_hz, self.accelerometer_ua, self.both_ua, strict=True))
        enough = [mode for mode in modes if mode[0] >= duty.rate_hz * (1 - RATE_TOLERANCE)]
        if not enough:
            raise SubnyqError(
                f"the device profile has no rate of {duty.rate_hz:g} Hz or more; add it to "
                "motion.rates_hz in a copy, and pass that with --device"
            )
        rate_hz, accelerometer_ua, both_ua = enough[0]
        both_s = duty.gyroscope_s
        if both_s and duty.restarts:
            both_s += self.gyroscope_start_s + self.gyroscope_discards / rate_hz
        alone_s = max(0, duty.on_s - both_s)
        off_s = max(0, window_s - both_s - alone_s)
        charge = both_s * both_ua + alone_s * accelerometer_ua + off_s * self.off_ua
        return self.volts * charge / window_s


class Device(Settings):
    battery_mwh: PositiveFloat
    front_end_uw: PositiveFloat
    sleep_uw: NonNegativeFloat = 9.5  # for profiles, and stored models, that don't say
    nanojoules_per_cycle: NonNegativeFloat
    cycles_per_sample: NonNegativeFloat
    cycles_per_multiply_add: NonNegativeFloat
    microjoules_per_byte: NonNegativeFloat
    bytes_per_label: NonNegativeFloat
    motion: MotionPower

    def sensor_microwatts(self, duty: Duty | None, window_s: float) -> float:
        return self.motion.microwatts(duty, window_s) if duty else self.front_end_uw

    def cpu_microjoules(self, samples: float, multiply_adds: float) -> float:
        cycles = samples * self.cycles_per_sample + multiply_adds * self.cycles_per_multiply_add
        return cycles * self.nanojoules_per_cycle / 1000
