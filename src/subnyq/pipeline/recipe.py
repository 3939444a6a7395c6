"""A recipe picks one sensor, classifier, controller and decoder, with their settings."""

import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

from pydantic import (
    Field,
    SerializeAsAny,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from subnyq.errors import SubnyqError
from subnyq.io.files import is_file
from subnyq.pipeline.device import Device
from subnyq.pipeline.settings import (
    EpisodeSettings,
    EventSettings,
    Labels,
    Link,
    Settings,
    Signal,
    Training,
)
from subnyq.pipeline.stages import (
    ClassifierSettings,
    ControllerSettings,
    DecoderSettings,
    SensorSettings,
)
from subnyq.pipeline.stages.registry import kinds, kinds_where, settings_of
from subnyq.pipeline.stages.stage import STAGES, Stage, StageSettings

PACKAGE = Path(__file__).parents[1]
DEFAULT_DEVICE = PACKAGE / "devices" / "default.toml"


class Recipe(Settings):
    name: str = Field(min_length=1, max_length=40)
    signal: Signal
    labels: Labels = Labels()
    sensor: SerializeAsAny[SensorSettings]
    classifier: SerializeAsAny[ClassifierSettings]
    controller: SerializeAsAny[ControllerSettings]
    decoder: SerializeAsAny[DecoderSettings] | None = None
    episodes: EpisodeSettings = EpisodeSettings()
    events: EventSettings = EventSettings()
    link: Link = Link()
    training: Training = Training()
    device: Device = Field(default_factory=lambda: Device(**_read_toml(DEFAULT_DEVICE)))

    @field_validator(*STAGES, mode="before")
    @classmethod
    def _as_its_kind(cls, table: object, field: ValidationInfo) -> object:
        if not isinstance(table, Mapping):
            return table
        stage = str(field.field_name)
        if "kind" not in table:
            raise ValueError(f"needs a kind, one of {', '.join(kinds(stage))}")
        return settings_of(stage, str(table["kind"])).model_validate(table)

    @model_validator(mode="after")
    def _stages_fit_together(self) -> Self:
        for stage, settings in self.stages.items():
            for other, capability in settings.needs.items():
                chosen = self.stages.get(other)
                if not (chosen and chosen.provides(capability)):
                    lack = _describe_lack(other, chosen, capability)
                    raise ValueError(f"the {settings.kind} {stage} needs {lack}")
        for settings in self.stages.values():
            settings.check(self)
        return self

    @property
    def stages(self) -> dict[str, StageSettings]:
        return {stage: own for stage in STAGES if (own := getattr(self, stage))}

    @property
    def files(self) -> dict[str, Path]:
        """The files that training reads, by dotted key."""
        return {
            f"{stage}.{key}": value
            for stage, settings in self.stages.items()
            for key, value in settings
            if isinstance(value, Path)
        }

    def check_level(self, key: str, level: object) -> None:
        names = self.sensor.level_names()
        if names is not None and str(level) not in names:
            raise ValueError(f"{key} = {level} is not one of the levels {', '.join(names)}")

    def changed(self, settings: Mapping[str, object]) -> Recipe:
        """Return a copy with dotted keys set, such as `{"decoder.steps": 40}`."""
        table = self.model_dump(mode="json", exclude_none=True)
        own = {key.removeprefix("controller.") for key in settings if key.startswith("controller.")}
        for name in set(self.controller.superseded_by(own)) - own:
            del table["controller"][name]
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
            target[last] = settings[key]
        return parse_recipe(table, "--set")

    def on_device(self, profile: str | Path | None) -> Recipe:
        """Return a copy with the device profile in this TOML file, if one is given."""
        if profile is None:
            return self
        return parse_recipe(self.model_dump() | {"device": _read_toml(Path(profile))}, str(profile))


def _describe_lack(stage: str, chosen: StageSettings | None, capability: type[Stage]) -> str:
    wanted = f"a {stage} that {vars(capability).get('capability', f'is a {capability.__name__}')}"
    if chosen and not chosen.builds():
        return f"{wanted}; annotate {type(chosen).__name__}.build with the class that it returns"
    able = kinds_where(stage, lambda settings: settings.provides(capability))
    remedy = f"set {stage}.kind to {' or '.join(able)}" if able else "none is installed"
    return f"{wanted}, unlike {chosen.kind}; {remedy}" if chosen else f"{wanted}; {remedy}"


def shipped(folder: str, suffix: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted((PACKAGE / folder).glob(f"*{suffix}"))}


def find_shipped(name: str | Path, folder: str, suffix: str) -> Path:
    """Return the shipped file of this name, else the file at this path."""
    known = shipped(folder, suffix)
    path = known.get(str(name), Path(name))
    if is_file(path):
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
    table = {"name": path.stem[:40]} | _read_toml(path)
    if isinstance(own := table.get("device"), dict):
        table["device"] = _read_toml(DEFAULT_DEVICE) | own
    recipe = parse_recipe(table, str(name))
    beside = {key: path.absolute().parent / file for key, file in recipe.files.items()}
    return recipe.changed(beside) if beside else recipe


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
        raise SubnyqError(f"{source}: {_explain(fault, table)}") from error


def _explain(fault: Mapping[str, Any], table: Mapping[str, Any]) -> str:
    path = [str(part) for part in fault["loc"]]
    key = ".".join(path)
    if fault["type"] == "extra_forbidden":
        known = _known_keys(path[:-1], table)
        hint = get_close_matches(path[-1], known, n=1)
        remedy = f"did you mean {hint[0]}?" if hint else f"the keys there are {', '.join(known)}"
        return f"unknown recipe key {key}; {remedy}"
    if fault["type"] == "missing":
        return f"the recipe needs the key {key}"
    message = fault["msg"].removeprefix("Value error, ")
    if isinstance(fault["input"], dict):
        return f"{key}: {message}" if key else message
    return f"{key} = {fault['input']!r}: {message}"


def _known_keys(parents: list[str], table: Mapping[str, Any]) -> list[str]:
    settings: Any = Recipe
    for parent in parents:
        table = table[parent]
        if settings is Recipe and parent in STAGES:
            settings = settings_of(parent, table["kind"])
        else:
            settings = getattr(settings.model_fields.get(parent), "annotation", None)
    return list(getattr(settings, "model_fields", ()))
