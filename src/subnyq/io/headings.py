"""What a column's heading says: time or signal, its unit, its sensor and its axis."""

import re
from collections.abc import Sequence

from subnyq.errors import SubnyqError
from subnyq.io.channels import ChannelChoice
from subnyq.io.units import SENSOR_OF_UNIT, is_known_unit, standard_unit, time_unit

_BRACKETED = re.compile(r"(.*?)[\s_]*[(\[]([^()\[\]]*)[)\]]")
_TIME = re.compile(r"\b(t|ts|(date)?time(stamp)?s?|elapsed|epoch?|zeit\w*|temps|tiempo|tempo)\b")
_NO_SIGNAL = re.compile(
    r"|index|idx|row|n|no|samples?( (index|number|no|count))?|(packet )?counter|unnamed \d+"
    r"|tg ?f|g ?f ?total|[aw] t|absolute .*|.*magnitude"
)
_AXIS = re.compile(
    r"(?:^|(?<= )|(?<=^[agwm])|(?<=acc)|(?<=accel)|(?<=gyro)|(?<=g f)|(?<=^gf))([xyz])\b"
)
# The first match counts. A sensor of "" has axes, but none that a model should take for its own.
_SENSORS = {
    "": r"uncal|orient|attitude|quat|euler|bias",
    "linear_acc": r"(lin(ear\w*)?|user|body) ?(acc|beschl)",
    "gravity": r"\bgravity\b",
    "mag": r"\bmag(n\w*)?\b|^m$",
    "acc": r"\bac+(el\w*|él\w*)?\b|beschleunigung|^g ?f$|g force|^a$",
    "gyro": r"\bg[yi]r|rotation ?rate|angular|^[gw]$",
}
_SENSOR_LOGGER_UNITS = {"acc": "m/s2", "linear_acc": "m/s2", "gravity": "m/s2", "gyro": "rad/s"}


def is_unit(text: str) -> bool:
    text = text.strip("()[]")
    return is_known_unit(text) or bool(time_unit(text)) or "mm:ss" in text


def split_unit(heading: str) -> tuple[str, str]:
    """`ecg (mV)`, `ecg [mV]`, `ecg_mV` and `ecg / mV` are all `ecg` in `mV`."""
    if bracketed := _BRACKETED.fullmatch(heading):
        return bracketed[1], bracketed[2].strip()
    for mark in re.finditer(r"^|[\s_/]+(in )?", heading):
        name, unit = heading[: mark.start()], heading[mark.end() :].replace("_", "/")
        # Alone, V is a lead and g a name. After `Lead`, too.
        if is_unit(unit) and not (len(unit) == 1 and name.casefold() in ("", "lead")):
            return name, unit
    return heading, ""


def is_time(heading: str) -> bool:
    name, unit = split_unit(heading)
    if name.casefold() in ("", "t") and unit:  # T may be a temperature.
        return bool(time_unit(unit))
    return bool(_TIME.search(_words(name))) and not is_known_unit(unit)


def name_signals(headings: Sequence[str], stem: str, unit: str) -> dict[int, tuple[str, str]]:
    """The name and unit of each column that holds a signal, with axes in the order x, y, z.

    Where a heading gives only the axis, the file's `stem` or the `unit` given tells the sensor.
    """
    signals: dict[int, tuple[str, str]] = {}
    groups: dict[str, int] = {}
    places = {}
    for column, heading in enumerate(headings):
        name, stated = split_unit(heading)
        if is_time(heading) or (_NO_SIGNAL.fullmatch(_words(name)) and (name or not stated)):
            continue
        sensor, axis = _sensor_and_axis(name, stated or unit, stem)
        sensor, stated = _by_convention(headings, name, stem, sensor, stated)
        if sensor and f"{sensor}_{axis}" not in (taken for taken, _ in signals.values()):
            name, places[column] = f"{sensor}_{axis}", (groups.setdefault(sensor, column), axis)
        signals[column] = name or f"channel {len(signals)}", stated
    return dict(sorted(signals.items(), key=lambda item: places.get(item[0], (item[0], ""))))


def axis_names(signals: Sequence[tuple[str, str]]) -> list[str]:
    """The names of signals, given with their units, with motion axes spelled as `acc_x` is."""
    named = name_signals([f"{name} ({unit})" for name, unit in signals], "", "")
    return [named.get(index, signal)[0] for index, signal in enumerate(signals)]


def names_given(choice: ChannelChoice | None) -> list[str]:
    """The names in `--channel`, for columns that have none. Numbers choose and don't name."""
    items = choice.split(",") if isinstance(choice, str) else choice
    names = [str(each).strip() for each in items] if isinstance(items, Sequence) else []
    return [] if all(map(str.isdecimal, names)) else names


def name_columns(count: int, choice: ChannelChoice | None, origin: object) -> list[str]:
    """Headings for `count` columns of signal that have none."""
    names = names_given(choice)
    if len(names) == count:
        return names
    if names or (choice is None and count > 1):
        raise SubnyqError(
            f"{origin}: does not name its {count} columns of signal. Pass --channel with a name "
            "for each, such as acc_x,acc_y,acc_z, or the number of one; and --unit."
        )
    return [f"channel {index}" for index in range(count)]


def _words(name: str) -> str:
    """`userAcceleration.x` is `user acceleration x`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _sensor_and_axis(name: str, unit: str, stem: str) -> tuple[str, str]:
    words = _words(name)
    if not (axis := _AXIS.search(words)):
        return "", ""
    rest = f"{words[: axis.start()]} {words[axis.end() :]}".replace("axis", "").strip()
    by_unit = SENSOR_OF_UNIT.get(standard_unit(unit)[0], "")
    text = rest or _words(stem)
    sensor = next((each for each, hint in _SENSORS.items() if re.search(hint, text)), by_unit)
    # A unit outweighs a single letter or a file's name: gx may be in g.
    if sensor in SENSOR_OF_UNIT.values() and len(rest) < 2:
        sensor = by_unit or sensor
    return sensor, axis[1]


def _by_convention(
    headings: Sequence[str], name: str, stem: str, sensor: str, unit: str
) -> tuple[str, str]:
    """The sensor and unit, completed for apps whose headers are theirs alone."""
    if "seconds_elapsed" in headings and name in ("x", "y", "z"):  # Sensor Logger
        sensor = "linear_acc" if stem == "Accelerometer" else sensor
        return sensor, unit or _SENSOR_LOGGER_UNITS.get(sensor, "")
    if sensor and any(re.match(r"g ?f ?x", _words(each)) for each in headings):  # Physics Toolbox
        known = {"gf": ("acc", "g"), "a": ("linear_acc", "m/s2"), "w": ("gyro", "rad/s")}
        sensor, usual = known.get(_words(name).replace(" ", "")[:-1], (sensor, ""))
        return sensor, unit or usual
    return sensor, unit
