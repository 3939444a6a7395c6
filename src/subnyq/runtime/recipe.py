"""A recipe picks one sensor, classifier, controller and decoder, with their settings."""

import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, model_validator

from subnyq.errors import SubnyqError
from subnyq.io.frames import LARGEST_FRAME, SMALLEST_FRAME
from subnyq.stages.classifiers.cnn import CnnSettings
from subnyq.stages.classifiers.dictionary import DictionarySettings
from subnyq.stages.classifiers.motion import MotionSettings
from subnyq.stages.classifiers.rhythm import RhythmSettings
from subnyq.stages.controllers.doubt import DoubtSettings
from subnyq.stages.controllers.entropy import EntropySettings
from subnyq.stages.controllers.fixed import FixedSettings
from subnyq.stages.controllers.goal import GoalSettings
from subnyq.stages.decoders.linear import LinearSettings
from subnyq.stages.decoders.residual import ResidualSettings
from subnyq.stages.decoders.sparse_coding import SparseCodingSettings
from subnyq.stages.device import Device
from subnyq.stages.sensors.bernoulli import BernoulliSettings
from subnyq.stages.sensors.bursts import BurstsSettings
from subnyq.stages.sensors.mask import MaskSettings
from subnyq.stages.sensors.nested_sums import NestedSumsSettings
from subnyq.stages.settings import Labels, Settings, Signal

PACKAGE = Path(__file__).parents[1]
DEFAULT_DEVICE = PACKAGE / "devices" / "default.toml"
STAGES = ("sensor", "classifier", "controller", "decoder")
BUDGETS = ("budget_uw", "budget_share")
GOALS = {f"controller.{name}" for name in (*BUDGETS, "give_up")}
BY_KIND = Field(discriminator="kind")

SensorSettings = BernoulliSettings | NestedSumsSettings | MaskSettings | BurstsSettings
ClassifierSettings = DictionarySettings | RhythmSettings | CnnSettings | MotionSettings
ControllerSettings = FixedSettings | DoubtSettings | EntropySettings | GoalSettings
DecoderSettings = SparseCodingSettings | LinearSettings | ResidualSettings


class Link(Settings):
    """How node and gateway talk. Times are in windows."""

    report_every: int = Field(default=8, ge=1, le=255)
    keep: int = Field(default=60, ge=0, le=255)
    frame_bytes: int = Field(default=244, ge=SMALLEST_FRAME, le=LARGEST_FRAME)
    node_decides: bool = False


class Training(Settings):
    validation: float = Field(default=0.2, gt=0, lt=1)
    decoder_sees_all: bool = False
    all_leads: bool = False


class Recipe(Settings):
    name: str = Field(min_length=1, max_length=40)
    signal: Signal
    labels: Labels = Labels()
    sensor: Annotated[SensorSettings, BY_KIND]
    classifier: Annotated[ClassifierSettings, BY_KIND]
    controller: Annotated[ControllerSettings, BY_KIND]
    decoder: Annotated[DecoderSettings, BY_KIND] | None = None
    link: Link = Link()
    training: Training = Training()
    device: Device = Field(default_factory=lambda: Device(**_read_toml(DEFAULT_DEVICE)))

    @model_validator(mode="after")
    def _stages_fit_together(self) -> Self:
        self.sensor.check(self.signal)
        for stage in filter(None, (self.sensor, self.classifier, self.controller, self.decoder)):
            for other, kinds in stage.needs.items():
                if getattr(self, other).kind not in kinds:
                    raise ValueError(f"{stage.kind} needs a {other} of kind {' or '.join(kinds)}")
        if isinstance(self.sensor, NestedSumsSettings):
            self._check_nested(self.sensor.levels)
        return self

    def _check_nested(self, levels: tuple[int, ...]) -> None:
        """Catch now what would otherwise fail only after the networks are trained."""
        named = self.controller.model_dump(include={"level", "low", "high", "refine_to"})
        for key, level in named.items():
            if level is not None and str(level) not in map(str, levels):
                raise ValueError(f"controller.{key} = {level} is not one of sensor.levels")
        if isinstance(self.classifier, RhythmSettings):
            if self.classifier.cells > self.signal.window:
                raise ValueError("classifier.cells must not exceed signal.window")
            needed = self.classifier.context + self.link.report_every
            if "refine_to" in named and self.link.keep < needed:
                raise ValueError(f"link.keep must be {needed} or more, to outlast a label's delay")

    def changed(self, settings: Mapping[str, object]) -> "Recipe":
        """Return a copy with dotted keys set, such as `{"decoder.steps": 40}`."""
        table = self.model_dump(mode="json", exclude_none=True)
        # A new kind starts from its own defaults, whatever order the keys came in.
        for key in sorted(settings, key=lambda key: not key.endswith(".kind")):
            *parents, last = key.split(".")
            target = table
            for parent in parents:
                target = target.setdefault(parent, {})
                if not isinstance(target, dict):
                    raise SubnyqError(f"--set {key}: {parent} is a value and not a table")
            if last == "kind" and target.get(last) != settings[key]:
                for name in set(target) - {"coarse_below"}:
                    del target[name]
            if key in GOALS:  # a new goal replaces the old one
                target.update({name: 0 for name in BUDGETS if f"controller.{name}" not in settings})
            target[last] = settings[key]
        return parse_recipe(table, "--set")

    def on_device(self, profile: str | Path | None) -> "Recipe":
        """Return a copy with the device profile in this TOML file, if one is given."""
        if profile is None:
            return self
        return parse_recipe(self.model_dump() | {"device": _read_toml(Path(profile))}, str(profile))


def shipped(folder: str, suffix: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted((PACKAGE / folder).glob(f"*{suffix}"))}


def find_shipped(name: str | Path, folder: str, suffix: str) -> Path:
    """Return the shipped file of this name, else the file at this path."""
    known = shipped(folder, suffix)
    path = known.get(str(name), Path(name))
    if path.is_file():
        return path
    if str(name) in shipped("recipes", ".toml"):
        raise SubnyqError(
            f"{name}: is a recipe that isn't shipped trained; make a model with "
            f"`subnyq train {name} DATA -o FILE`"
        )
    raise SubnyqError(
        f"{name}: no such file; give a path, or one of the shipped {folder}: {', '.join(known)}"
    )


def read_recipe(name: str | Path) -> Recipe:
    path = find_shipped(name, "recipes", ".toml")
    return parse_recipe({"name": path.stem[:40]} | _read_toml(path), str(name))


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SubnyqError(f"{path}: not TOML in UTF-8: {error}") from error
    except OSError as error:
        raise SubnyqError(f"{path}: {error.strerror}; check the path") from error


def parse_recipe(table: Mapping[str, Any], source: str) -> Recipe:
    try:
        return Recipe.model_validate(table)
    except ValidationError as error:
        # A misspelt key also leaves the right one missing, and is the better thing to name.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise SubnyqError(f"{source}: {_explain(fault)}") from error


def _explain(fault: Mapping[str, Any]) -> str:
    path = [str(part) for part in fault["loc"]]
    kind = path.pop(1) if len(path) > 1 and path[0] in STAGES else None
    key = ".".join(path)
    if fault["type"] == "extra_forbidden":
        known = list(_known_keys(path[:-1], kind))
        hint = get_close_matches(path[-1], known, n=1)
        remedy = f"did you mean {hint[0]}?" if hint else f"the keys there are {', '.join(known)}"
        return f"unknown recipe key {key}; {remedy}"
    if fault["type"] == "missing":
        return f"the recipe needs the key {key}"
    message = fault["msg"].removeprefix("Value error, ")
    if isinstance(fault["input"], dict):
        return f"{key}: {message}" if key else message
    return f"{key} = {fault['input']!r}: {message}"


def _known_keys(parents: list[str], kind: str | None) -> Iterable[str]:
    schema = Recipe.model_json_schema()
    table = schema
    for parent in parents:
        field = table["properties"][parent]
        field = field.get("anyOf", [field])[0]
        reference = field["discriminator"]["mapping"][kind] if kind else field["$ref"]
        table = schema["$defs"][reference.rsplit("/", 1)[1]]
    return map(str, table["properties"])
