"""What a recipe tells every stage."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from subnyq.io.modalities import ROTATION, Modality, modality_of
from subnyq.io.modalities.motion import Motion
from subnyq.link.frames import LARGEST_FRAME, OVERHEAD, SMALLEST_FRAME, SMALLEST_PACKET

Weights = Mapping[str, NDArray[Any]]
"""What training learned for one stage. A name that ends in `.onnx` holds a network's bytes."""

Share = Annotated[float, Field(ge=0, le=1)]

MOST_BEATS = 64
Beats = Annotated[int, Field(ge=2, le=MOST_BEATS)]


class Settings(BaseModel):
    """One table of a recipe. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Signal(Settings):
    """The samples that the sensor starts from."""

    rate_hz: float = Field(gt=0, le=1e6)
    window: int = Field(ge=8, le=1024)
    channels: dict[str, str] = Field(default={}, max_length=64)
    optional: tuple[str, ...] = ()
    leads: tuple[str, ...] = ()
    resolution: float = Field(default=0.001, gt=0)
    flat_below: float = Field(default=0, ge=0)
    slowest_hz: float = Field(default=0, ge=0)
    swing: tuple[float, float] | None = None
    gravity: bool = False

    @property
    def window_s(self) -> float:
        return self.window / self.rate_hz

    @property
    def least_swing(self) -> int:
        """The counts by which a flat window may move."""
        return int(min(self.flat_below / self.resolution, 2**22))

    @property
    def modalities(self) -> list[Modality]:
        return [modality_of(name, unit) for name, unit in self.channels.items()]

    @property
    def gyroscopes(self) -> list[bool]:
        return [modality is ROTATION for modality in self.modalities]

    @property
    def required(self) -> int:
        """A bit for each channel that every node has."""
        return sum(1 << at for at, name in enumerate(self.channels) if name not in self.optional)

    def triple(self, modality: Motion) -> int:
        """Return where a motion sensor's x, y and z channels start, or −1."""
        names = list(self.channels)
        return next((at for at in range(len(names)) if names[at : at + 3] == modality.axes), -1)


class Labels(Settings):
    """What the labels in the data mean."""

    flagged: tuple[str, ...] = ()
    unscored: tuple[str, ...] = ()
    noise: str = ""
    cover: float = Field(default=1, ge=0.5, le=1)
    notes: dict[str, Annotated[str, Field(min_length=1)]] | None = None
    """Labels of the recipe's own for raw rhythm notes, such as `{"(VT" = "VT"}`."""

    merged: dict[Annotated[str, Field(min_length=1)], tuple[str, ...]] | None = None
    """Labels that stand for several of the data's, such as `{eating = ["soup", "pasta"]}`."""

    @model_validator(mode="after")
    def _merged_once(self) -> Self:
        parts = [part.casefold() for own in (self.merged or {}).values() for part in own]
        if twice := [part for part in parts if parts.count(part) > 1]:
            raise ValueError(f"merged lists {twice[0]} twice; give it one label")
        return self

    def name_of(self, label: str) -> str:
        """Return what a label of the data is called once merged."""
        for name, parts in (self.merged or {}).items():
            if label.casefold() in map(str.casefold, parts):
                return name
        return label


class EpisodeSettings(Settings):
    """The operating point: which calls of a flagged label make an episode."""

    threshold: float = Field(default=0.5, gt=0, lt=1)
    hold: float = Field(default=1, gt=0, le=1)
    shortest_s: float = Field(default=0, ge=0, le=3600)
    gap_s: float = Field(default=0, ge=0, le=3600)


class EventSettings(Settings):
    """When beats make an event, and what is fetched around events and episodes."""

    pause_s: float = Field(default=3, ge=1, le=30)
    bradycardia_bpm: float = Field(default=40, ge=10, le=100)
    bradycardia_beats: Beats = 5
    tachycardia_bpm: float = Field(default=140, ge=60, le=300)
    tachycardia_beats: Beats = 17
    ventricular_bpm: float = Field(default=100, ge=30, le=300)
    ventricular_beats: Beats = 5
    margin_s: float = Field(default=0, ge=0, le=30)
    baseline_every_s: float = Field(default=0, ge=0, le=1e7)


class Link(Settings):
    """How node and gateway talk. Times are in windows."""

    report_every: int = Field(default=8, ge=1, le=255)
    keep: int = Field(default=60, ge=0, le=65_535)
    frame_bytes: int = Field(default=244, ge=SMALLEST_PACKET, le=LARGEST_FRAME)
    node_decides: bool = False

    @property
    def room(self) -> int:
        """The bytes up to which a payload is filled."""
        return max(self.frame_bytes, SMALLEST_FRAME) - OVERHEAD


class Training(Settings):
    validation: float = Field(default=0.2, gt=0, lt=1)
    score_apart: bool = True
    classifier_sees_all: bool = False
    controller_sees_all: bool = False
    decoder_sees_all: bool = False
    all_leads: bool = False
