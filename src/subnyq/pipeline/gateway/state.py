"""All that a gateway remembers, and its form as plain data."""

import base64
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, GetPydanticSchema, TypeAdapter, ValidationError
from pydantic_core import core_schema

from subnyq.errors import SubnyqError
from subnyq.link.frames import Frame, Header
from subnyq.link.reader import ReaderState
from subnyq.link.sessions import SessionsState
from subnyq.pipeline.episode_rule import start_episodes
from subnyq.pipeline.event_rules import start_heart

Reconstruct = Literal["flagged", "all", "none"]

VERSION = 3

PLAIN = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
"""For an adapter of a tuple: a dataclass's own would not reach the bytes in its named tuples."""


def _array_to_plain(array: NDArray[Any]) -> dict[str, Any]:
    is_text = array.dtype == object
    data = array.tolist() if is_text else base64.b64encode(array.tobytes()).decode()
    return {"dtype": array.dtype.str, "shape": list(array.shape), "data": data}


def _array_from_plain(plain: dict[str, Any]) -> NDArray[Any]:
    if np.dtype(plain["dtype"]) == object:
        return np.array(plain["data"], object)
    flat = np.frombuffer(bytearray(base64.b64decode(plain["data"])), plain["dtype"])
    return flat.reshape(plain["shape"])


_ARRAY_SCHEMA = core_schema.no_info_plain_validator_function(
    _array_from_plain,
    serialization=core_schema.plain_serializer_function_ser_schema(_array_to_plain),
)
Array = Annotated[NDArray[Any], GetPydanticSchema(lambda *_: _ARRAY_SCHEMA)]


@dataclass
class StoreState:
    blank: dict[str, Array]  # one missing window
    columns: dict[str, Array]
    base: int  # the window in row 0
    needed: int  # the first window that is still of use


@dataclass
class Segment:
    """A session's place on the recording's time axis."""

    session: int
    first: int  # the window that is the session's first; negative after joining weeks late
    after: int  # where the segment before it ended
    is_timed: bool  # the gap between them has its true length
    bytes_down: int  # before it
    header: Header | None = None


@dataclass
class Hole:
    """Windows that have not come, and that the node still keeps."""

    first: int
    stop: int
    asked: int | None = None  # the clock when they were last asked for
    tries: int = 0


@dataclass
class LinkState:
    channels: int  # a bit for each that the node is known to have
    level: int  # of the latest live frame
    sensed: list[int]  # how many windows came at each level
    reader: ReaderState = field(default_factory=ReaderState)
    sessions: SessionsState = field(default_factory=SessionsState)
    segments: list[Segment] = field(default_factory=list)
    holes: list[Hole] = field(default_factory=list)
    early: list[Frame] = field(default_factory=list)  # refinement that came before its base
    marks: list[int] = field(default_factory=list)  # pressed windows that are not yet events
    clock: int = 0  # the windows that the node has reported
    duration_s: float | None = None
    ends: int = 0  # how often the node has said that the recording is over
    refused: bool = False  # nothing more from this link is believed
    bytes_up: int = 0
    bytes_down: int = 0
    requests: int = 0
    heard: bool = False  # since the last tick
    heard_at: float | None = None
    probes: int = 0  # since then
    silent: bool = False

    @property
    def whole(self) -> int:
        """The windows that have come, or that never will."""
        return self.holes[0].first if self.holes else self.clock

    @property
    def is_complete(self) -> bool:
        return bool(self.ends) and not self.holes

    def give_up(self) -> None:
        """Wait for nothing that is missing."""
        self.holes, self.early = [], []

    @property
    def header(self) -> Header | None:
        return self.segments[0].header if self.segments else None


@dataclass
class LabelState:
    classifier: dict[str, Array]
    controller: dict[str, int | float] = field(default_factory=dict)
    episodes: Array = field(default_factory=lambda: start_episodes(0))
    heart: Array = field(default_factory=lambda: start_heart(0))
    watched: int = 0  # the windows whose beats are known
    fed: int = 0  # the windows that the classifier has taken
    labelled: int = 0
    released: int = 0


@dataclass
class ReconstructionState:
    settled: int = 0  # the windows whose rows and waveforms are out
    last_label: str = ""
    last_confidence: float = 0.0
    last_reason: str = ""


@dataclass
class GatewayState:
    key: int  # the model's
    settings_key: int
    level: str | None
    reconstruct: Reconstruct
    store: StoreState
    link: LinkState
    labelling: LabelState
    reconstruction: ReconstructionState = field(default_factory=ReconstructionState)
    goal: dict[str, Any] | None = None  # the controller's settings, if `set_goal` changed them
    finished: bool = False
    version: int = VERSION

    def to_plain(self) -> dict[str, Any]:
        plain: dict[str, Any] = _adapter().dump_python((self,), mode="json")[0]
        return plain

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> GatewayState:
        try:
            if plain["version"] == VERSION:
                return _adapter().validate_python([plain])[0]
        except (ValidationError, LookupError, TypeError) as error:
            raise SubnyqError("the gateway's state is damaged; run its stream again") from error
        raise SubnyqError("another release of subnyq saved this state; run its stream again")


@cache
def _adapter() -> TypeAdapter[tuple[GatewayState]]:
    return TypeAdapter(tuple[GatewayState], config=PLAIN)
