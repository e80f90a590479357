"""The options shared by every command that reads tables."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click


def _pairs(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    pairs = tuple((old.strip(), new.strip()) for old, _, new in (text.rpartition("=") for text in given))
    if not all(old and new for old, new in pairs):
        raise click.BadParameter("expected OLD=NEW")
    return pairs


def _names(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name.strip() for name in ",".join(given).split(",") if name.strip())


def _column(flag: str, holding: str) -> dict[str, Any]:
    return {"flag": flag, "metavar": "NAME", "help": f"The column of {holding}."}


def _text(flag: str, metavar: str, meaning: str) -> dict[str, Any]:
    return {"flag": flag, "metavar": metavar, "help": meaning}


def _only(ctx: click.Context, param: click.Parameter, given: tuple[Any, ...]) -> Any:
    """click would keep the last, and drop the others in silence."""
    if len(set(given)) > 1:
        raise click.BadParameter(f"give it once, and not as {' and '.join(map(str, given))}")
    return given[0] if given else None


def _single(flag: str, metavar: str, meaning: str) -> dict[str, Any]:
    return _text(flag, metavar, meaning) | {"callback": _only, "multiple": True}


def _file(flag: str, meaning: str) -> dict[str, Any]:
    return _single(flag, "FILE", meaning) | {"type": click.Path(path_type=Path)}


def _list(flag: str, meaning: str) -> dict[str, Any]:
    return _text(flag, "A,B", meaning) | {"callback": _names, "multiple": True}


def _conditions(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> str:
    return " and ".join(given)


def _where(flag: str, meaning: str) -> dict[str, Any]:
    return _text(flag, "CONDITION", meaning) | {"callback": _conditions, "multiple": True}


def names_option(flag: str, meaning: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    details = _list(flag, meaning)
    return click.option(details.pop("flag"), **details)


_READING: dict[str, dict[str, Any]] = {
    "saved": _file("--layout", "The options that `ruld inspect --save` wrote. Other options add to them."),
    "engine_column": _column("--engine-column", "engine ids"),
    "cycle_column": _column("--cycle-column", "cycle numbers"),
    "time_column": _column("--time-column", "measurement times"),
    "tag_column": _column("--tag-column", "tag names, in a long table"),
    "value_column": _column("--value-column", "values, in a long table"),
    "tag_pattern": _text("--tag-pattern", "REGEX", "The (?P<engine>...) and (?P<tag>...) in a tag's name."),
    "kind_column": _column("--kind-column", "kinds of machine, where their channels do not show them"),
    "quality_column": _column("--quality-column", "quality codes"),
    "good_quality": _list("--good-quality", "The quality codes that mean good. [default: Good,OK,true,192]"),
    "missing": _list("--missing", "Values that mean no value, such as 65535."),
    "timezone": _text("--timezone", "ZONE", "Of times that state none, like Europe/Berlin. [default: UTC]"),
    "file_per_engine": {
        "flag": "--file-per-engine",
        "is_flag": True,
        "help": "Each file, or each in a folder, is one engine, and its name is the id.",
    },
    "file_pattern": _text(
        "--file-pattern", "REGEX", "The (?P<engine>...) in the names of an engine's files."
    ),
    "running": _text("--running", "TAG", 'A cycle is one run: while this tag is on, or while "rpm > 500".'),
    "every": _text("--every", "1h|N|row", "A cycle is this long, or so much on the counter, or one row."),
    "settle": _text("--settle", "10s", "Leave out the start of each cycle."),
    "feed_config": _file("--feed-config", "The daemon's config file, for its [cycles] and [feed.tags]."),
    "failures": _file("--failures", "A list of failures: an engine, and a time or cycle."),
    "overhauls": _file("--overhauls", "A list of overhauls, in the same form."),
    "failures_where": _where("--failures-where", 'Which rows of --failures count: "WORKTYPE == CM", or all.'),
    "overhauls_where": _where("--overhauls-where", "Which rows of --overhauls count."),
    "component": _single("--component", "NAME", "Take only this component's rows of those lists."),
    "outcome_column": _column("--outcome-column", "outcomes: failed, preventive or running; or 1 for failed"),
    "censored_column": _column("--censored-column", "flags that are 1 for a life that did not fail"),
    "renames": {
        "flag": "--rename",
        "metavar": "OLD=NEW",
        "multiple": True,
        "callback": _pairs,
        "help": "Read a column under another name. May be repeated.",
    },
    "attributes": _list("--attributes", "Columns of fixed facts about a unit, as numbers or text."),
    "ignore": _list("--ignore", "Columns or tags to leave out."),
    "trust": _list("--trust", "Measured columns that only look like labels, clocks or codes."),
    "encoding": {"flag": "--encoding", "metavar": "NAME", "help": "Of a text file. [default: utf-8]"},
    "decimal": {
        "flag": "--decimal",
        "type": click.Choice([".", ","]),
        "help": "The decimal mark, where the file does not show it.",
    },
    "date_order": {
        "flag": "--date-order",
        "type": click.Choice(["dmy", "mdy", "ymd"]),
        "help": "How to read 01/02/2027 or 27/02/01, where the file does not show it.",
    },
    "sheet": _single("--sheet", "NAME", "The sheet to read, in a workbook with several."),
    "max_gap": {
        "flag": "--max-gap",
        "type": click.IntRange(min=3),
        "metavar": "N",
        "help": "The longest step between cycles that is taken on trust, as limits.max_gap.",
    },
}
_OUTCOMES: dict[str, dict[str, Any]] = {
    "fails_at": _single(
        "--fails-at", "CONDITION", 'A life fails when this first holds, as "capacity <= 2.8".'
    ),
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
        saved = given.pop("saved", None)
        layout = Layout(**given)
        command(*arguments, layout=layout.over_file(saved) if saved else layout, **named)

    for field, option in reversed(options.items()):
        details = dict(option)
        run = click.option(details.pop("flag"), field, **details)(run)
    return run
