"""The columns and event tables that stages add by name."""

import re

import numpy as np

from subnyq.columns import Columns
from subnyq.errors import SubnyqError
from subnyq.pipeline.gateway.store import filled
from subnyq.pipeline.gateway.watching import NO_ROWS
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.stages import Classifier, Outputs, require
from subnyq.pipeline.stages.stage import Stage
from subnyq.pipeline.tables import (
    FLAG_PROBABILITY,
    NOTHING,
    REASON,
    WINDOW_COLUMNS,
    Events,
    Labelled,
    Update,
    Windows,
)

RESERVED_TABLES = ("windows", "episodes", "corrections", "index")


def own_columns(model: Pipeline) -> dict[str, float | str]:
    """Return the columns that the gateway adds to labels, with the value for none."""
    return {REASON: "", FLAG_PROBABILITY: np.nan} if model.flagged.any() else {REASON: ""}


def check_names(stages: list[Stage]) -> None:
    """Names become attributes and file names, so they must be plain, and each stand once."""
    for reserved, names in (
        (
            (*WINDOW_COLUMNS, REASON, FLAG_PROBABILITY),
            [name for stage in stages for name in stage.columns],
        ),
        (
            (*RESERVED_TABLES, *_own_tables(stages)),
            [name for stage in stages for name in stage.events],
        ),
    ):
        for name in names:
            if (
                name in reserved
                or names.count(name) > 1
                or not re.fullmatch("[a-z][a-z0-9_]*", name)
            ):
                raise SubnyqError(
                    f"a stage can't name an output {name!r}; use lower-case letters, digits and _, "
                    f"each name once, and none of {', '.join(reserved)}"
                )


def place_events(stage: Stage, outputs: Outputs, start_s: float) -> Events:
    """Put a stage's events on the recording's time axis, and drop any from before it."""
    tables = {}
    for name, given in outputs.events.items():
        columns = {column: np.asarray(given[column]) for column in stage.events[name]}
        for column, values in columns.items():
            if column.endswith("_s"):
                columns[column] = np.round(values.astype(float) + start_s, 6)
            elif values.dtype.kind == "U":
                columns[column] = values.astype(object)
        table = Columns.from_columns(columns)
        tables[name] = table[columns[stage.events[name][0]] >= 0]
    return tables


def empty_update(stages: list[Stage], own: dict[str, float | str]) -> Update:
    """Return an update with no rows, but every column and table. The classifier comes first."""
    *added, last = (
        {name: filled(value, 0) for name, value in columns.items()}
        for columns in (*(stage.columns for stage in stages), own)
    )
    labels = Labelled.from_columns(vars(NOTHING.labels) | added[0] | last)
    windows = Windows.from_columns(vars(NOTHING.windows) | added[0] | added[-1] | last)
    events = {
        name: Columns.from_columns(dict.fromkeys(columns, np.empty(0)))
        for stage in stages
        for name, columns in stage.events.items()
    }
    return Update(labels, windows, [], b"", {**_own_tables(stages), **events})


def _own_tables(stages: list[Stage]) -> Events:
    return {} if require(stages[0], Classifier).beat_delay is None else NO_ROWS
