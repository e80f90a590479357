"""The options shared by every command that reads tables."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click


def _pairs(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    pairs = tuple((old.strip(), new.strip()) for old, _, new in (text.rpartition("=") for text in given))
    if not all(old and new for old, new in pairs):
        raise click.BadParameter("expected OLD=NEW")
    return pairs


def _names(ctx: click.Context, param: click.Parameter, given: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in (given or "").split(",") if name.strip())


def _column(flag: str, holding: str) -> dict[str, Any]:
    return {"flag": flag, "metavar": "NAME", "help": f"The column of {holding}."}


_READING: dict[str, dict[str, Any]] = {
    "engine_column": _column("--engine-column", "engine ids"),
    "cycle_column": _column("--cycle-column", "cycle numbers"),
    "time_column": _column("--time-column", "measurement times"),
    "renames": {
        "flag": "--rename",
        "metavar": "OLD=NEW",
        "multiple": True,
        "callback": _pairs,
        "help": "Read a column under another name. May be repeated.",
    },
    "attributes": {
        "flag": "--attributes",
        "metavar": "A,B",
        "callback": _names,
        "help": "Columns of fixed facts about a unit (type, material, load), as numbers or text.",
    },
    "ignore": {"flag": "--ignore", "metavar": "E,F", "callback": _names, "help": "Columns to leave out."},
    "encoding": {"flag": "--encoding", "metavar": "NAME", "help": "Of a text file. [default: utf-8]"},
    "decimal": {
        "flag": "--decimal",
        "type": click.Choice([".", ","]),
        "help": "The decimal mark, where the file does not show it.",
    },
    "date_order": {
        "flag": "--date-order",
        "type": click.Choice(["dmy", "mdy"]),
        "help": "How to read 01/02/2027, where the file does not show it.",
    },
    "sheet": {"flag": "--sheet", "metavar": "NAME", "help": "The sheet to read, in a workbook with several."},
    "max_gap": {
        "flag": "--max-gap",
        "type": click.IntRange(min=3),
        "metavar": "N",
        "help": "The longest step between cycles that is taken on trust, as limits.max_gap.",
    },
}
_OUTCOMES: dict[str, dict[str, Any]] = {
    "outcome_column": _column("--outcome-column", "outcomes: failed, preventive or running; or 1 for failed"),
    "rul_column": _column("--rul-column", "cycles left until failure"),
    "life_column": _column("--life-column", "life lengths: the cycle at which each engine fails"),
    "all_failed": {"flag": "--all-failed", "is_flag": True, "help": "Every life failed at its last cycle."},
    "none_failed": {"flag": "--none-failed", "is_flag": True, "help": "Every life is still running."},
}


def table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add every option, and pass the command one `layout` in their place."""
    return _with_layout(command, _READING | _OUTCOMES)


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """As `table_options`, for a command that has no use for outcomes."""
    return _with_layout(command, _READING)


def _with_layout(command: Callable[..., None], options: dict[str, dict[str, Any]]) -> Callable[..., None]:
    @wraps(command)
    def run(*arguments: Any, **named: Any) -> None:
        from ruld.tables import Layout

        given = {field: value for field in options if (value := named.pop(field))}
        command(*arguments, layout=Layout(**given), **named)

    for field, option in reversed(options.items()):
        details = dict(option)
        run = click.option(details.pop("flag"), field, **details)(run)
    return run
