"""What `--set hardware.KEY=VALUE` can change."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import Field, ValidationError, model_validator

from subnyq.errors import SubnyqError
from subnyq.hardware.fixed_point import Format
from subnyq.pipeline.settings import Settings

HEADROOM = 2
"""The integer bits that the data path has beyond the coefficients', since it holds their sums."""


class HardwareSettings(Settings):
    multipliers: int = Field(default=10, ge=1, le=64)
    coefficient_bits: int = Field(default=19, ge=4, le=32)
    integer_bits: int = Field(default=3, ge=0, le=24)
    data_bits: int = Field(default=32, ge=8, le=48)
    # Windows have unit norm, so these carry over from one model to the next.
    classifier_deadband: float = Field(default=0.0007, ge=0, le=1)
    decoder_deadband: float = Field(default=0.0007, ge=0, le=1)
    taper: float = Field(default=1.15, ge=1, le=2)
    reconstruct: Literal["flagged", "all", "none"] = "flagged"

    @property
    def coefficient(self) -> Format:
        return Format(self.coefficient_bits, self.integer_bits)

    @property
    def data(self) -> Format:
        return Format(self.data_bits, self.integer_bits + HEADROOM)

    @model_validator(mode="after")
    def _leave_a_fraction(self) -> Self:
        for name, number in (("coefficient_bits", self.coefficient), ("data_bits", self.data)):
            if number.fraction_bits < 1:
                raise ValueError(
                    f"{name} = {number.bits} leaves no fraction beside integer_bits = "
                    f"{self.integer_bits}; use at least {number.integer_bits + 2}"
                )
        return self


def parse_settings(options: Mapping[str, object]) -> HardwareSettings:
    try:
        return HardwareSettings.model_validate(options)
    except ValidationError as error:
        fault = error.errors()[0]
        message = fault["msg"].removeprefix("Value error, ")
        if not fault["loc"]:
            raise SubnyqError(f"--set hardware.{message}") from error
        if fault["type"] == "extra_forbidden":
            message = f"unknown key; choose from {', '.join(HardwareSettings.model_fields)}"
        raise SubnyqError(
            f"--set hardware.{fault['loc'][0]}={fault['input']}: {message}"
        ) from error
