"""What a user says about a file that doesn't say it itself."""

from collections.abc import Sequence
from dataclasses import dataclass

from subnyq.errors import SubnyqError
from subnyq.io.channels import ChannelChoice


@dataclass(frozen=True)
class Options:
    channel: ChannelChoice | None = None
    rate: float | None = None
    unit: str | Sequence[str] | None = None

    @property
    def only_unit(self) -> str:
        """The unit given, if it is one for all channels."""
        units = self.unit.split(",") if isinstance(self.unit, str) else self.unit or []
        return units[0] if len(units) == 1 else ""


def missing_rate(origin: object, *, has_unit: bool) -> SubnyqError:
    also = "" if has_unit else ", and --unit with its unit"
    return SubnyqError(
        f"{origin}: states no sample rate. Pass --rate with its samples a second{also}."
    )
