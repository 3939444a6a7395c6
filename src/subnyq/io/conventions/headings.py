"""What a column's heading says: time or signal, its unit, its sensor and its axis."""

import re
from collections.abc import Sequence

from subnyq.errors import SubnyqError
from subnyq.io.channels import ChannelChoice
from subnyq.io.conventions.vendors import Column
from subnyq.io.conventions.vocabulary import HEADING, SENSOR, words
from subnyq.io.units import SENSOR_OF_UNIT, is_known_unit, standard_unit, time_unit

_BRACKETED = re.compile(r"(.*?)[\s_]*[(\[]([^()\[\]]*)[)\]]")
# An axis is a word of its own, or ends a sensor's usual abbreviation.
_GLUED = ("^", " ", "^[agwm]", "^gf", "g f", "acc", "accel", "gyr", "gyro", "mag")
_AXIS = re.compile(rf"(?:{'|'.join(f'(?<={each})' for each in _GLUED)})([xyz])\b")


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
    return bool(HEADING["time"].search(words(name))) and not is_known_unit(unit)


def is_counter(heading: str) -> bool:
    name = words(split_unit(heading)[0])
    return any(HEADING[kind].fullmatch(name) for kind in ("counter", "counter_or_signal"))


def name_signals(
    headings: Sequence[str], stem: str, unit: str, known: Sequence[Column] = ()
) -> dict[int, tuple[str, str]]:
    """The name and unit of each column that holds a signal, with axes in the order x, y, z.

    Where a heading gives only the axis, the file's `stem` or the `unit` given tells the sensor.
    `known` is what a vendor's convention says of each column.
    """
    signals: dict[int, tuple[str, str]] = {}
    groups: dict[str, int] = {}
    places = {}
    for column in _signal_columns(headings):
        name, stated = split_unit(headings[column])
        usual = known[column] if known else Column()
        sensor, axis = _sensor_and_axis(name, stated or unit, stem, is_stated=bool(stated))
        sensor = usual.sensor if axis and usual.sensor else sensor
        # A vendor's unit is that of its usual sensor, and not of one that is only named alike.
        stated = stated or (usual.unit if sensor or not axis or usual.file == ".*" else "")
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


def rename_as_axes(headings: Sequence[str], choice: ChannelChoice | None) -> list[str]:
    """Give the axes in `--channel` to as many columns, if their headings name no sensor."""
    names, columns = names_given(choice), _signal_columns(headings)
    wanted = [_sensor_and_axis(name, "", "") for name in names]
    if len(names) != len(columns) or not all(sensor for sensor, _ in wanted):
        return list(headings)
    own = [split_unit(headings[column]) for column in columns]
    found = [_sensor_and_axis(name, unit, "") for name, unit in own]
    if any(sensor_named(name) or name in names for name, _ in own) or any(s for s, _ in found):
        return list(headings)
    axes = [axis for _, axis in found]
    if len(set(axes)) == len(axes) and set(axes) == {axis for _, axis in wanted}:
        names = [names[[axis for _, axis in wanted].index(each)] for each in axes]
    renamed = {
        column: f"{name} ({unit})" if unit else name
        for column, name, (_, unit) in zip(columns, names, own, strict=True)
    }
    return [renamed.get(column, heading) for column, heading in enumerate(headings)]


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


def sensor_named(text: str) -> str:
    """The motion sensor that `text` names, if any."""
    return next((each for each, hint in SENSOR.items() if hint.search(words(text))), "")


def _signal_columns(headings: Sequence[str]) -> list[int]:
    sure: list[int] = []
    doubtful: list[int] = []
    for column, heading in enumerate(headings):
        name, unit = split_unit(heading)
        name = words(name)
        derived = HEADING["counter"].fullmatch(name) or HEADING["magnitude"].fullmatch(name)
        if is_time(heading) or derived or HEADING["status"].search(name) or not (name or unit):
            continue
        is_doubtful = HEADING["counter_or_signal"].fullmatch(name) and not is_known_unit(unit)
        (doubtful if is_doubtful else sure).append(column)
    return sure or doubtful


def _sensor_and_axis(
    name: str, unit: str, stem: str, *, is_stated: bool = False
) -> tuple[str, str]:
    name = words(name)
    if not (axis := _AXIS.search(name)):
        return "", ""
    rest = re.sub(r"\baxis\b", "", f"{name[: axis.start()]} {name[axis.end() :]}").strip()
    by_unit = SENSOR_OF_UNIT.get(standard_unit(unit)[0], "")
    sensor = sensor_named(rest or stem) or by_unit
    if by_unit and is_stated and not rest and not _names_only(stem, sensor, by_unit):
        sensor = by_unit
    # A unit outweighs a single letter or a file's name: gx may be in g.
    if sensor in SENSOR_OF_UNIT.values() and len(rest) < 2:
        sensor = by_unit or sensor
    return "" if sensor == "other" else sensor, axis[1]


def _names_only(stem: str, sensor: str, by_unit: str) -> bool:
    """Whether a file is named after a sensor in that unit, and not after what was recorded."""
    if sensor == "linear_acc":
        return by_unit == "acc"
    name, named = words(stem), 0
    for hint in SENSOR.values():
        name, count = hint.subn("", name)
        named += count
    # G may be gauss. `other` has a unit of motion only as in `Accelerometer Uncalibrated`.
    return not re.search(r"[^\d ]", name) and (named > 1 if sensor == "other" else by_unit == "acc")
