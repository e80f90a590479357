"""What a user may tell the reader about a table."""

import io
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal

import msgspec

from ruld.domain.cycle_rule import Condition, CycleRule
from ruld.domain.lives import MAX_GAP
from ruld.errors import UserError
from ruld.parsing.times import DateOrder
from ruld.parsing.zones import zone
from ruld.tables.table import listed

EVERY_ROW, EVERY_CYCLE = "row", "cycle"  # what `every` may be, beside a period or an amount
NONE = "none"  # as `missing` or `file_pattern`, it says that the reader's doubt is unfounded
ENGINE_THEN_TAG = r"(?P<engine>.+)[./:](?P<tag>.+)"
ENGINE_THEN_YEAR = r"(?P<engine>[^/]+?)[-_ ./]*20\d\d"
HEADING = "# How ruld reads these tables. Give this file to any table command with --layout.\n"
KEY_COLUMNS = ("engine_column", "cycle_column", "time_column", "tag_column", "value_column", "quality_column")

_PATHS = ("feed_config", "failures", "overhauls")
_FORM = (
    *KEY_COLUMNS,
    "tag_pattern",
    "good_quality",
    "file_per_engine",
    "file_pattern",
    "every",
    "decimal",
    "date_order",
)
_REMEMBERED = (*_FORM, "missing", "timezone", "ignore", "trust", "renames", "encoding")
_ADDED = ("ignore", "trust", "renames")  # to the standing ones, where others replace them
_LABEL_COLUMNS = ("outcome_column", "censored_column", "rul_column", "life_column")
_OF_USERS_FILES = (*_FORM, *_LABEL_COLUMNS, "running", "settle")
# An option that is given replaces the standing ones that would contradict it.
_REPLACES = {
    "engine_column": ("file_per_engine", "file_pattern"),
    "file_per_engine": ("engine_column",),
    **dict.fromkeys(("failures", "fails_at"), ("all_failed", "none_failed")),
    **dict.fromkeys(
        ("all_failed", "none_failed"), ("all_failed", "none_failed", "failures", "failures_where", "fails_at")
    ),
}


@dataclass(frozen=True)
class Layout:
    """Columns left as None are found by their usual names. Each field is also a setting of `train`."""

    engine_column: str | None = None
    cycle_column: str | None = None
    time_column: str | None = None
    tag_column: str | None = None
    value_column: str | None = None
    tag_pattern: str | None = None  # where a tag's name holds its engine's
    kind_column: str | None = None
    quality_column: str | None = None
    good_quality: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    timezone: str | None = None
    file_per_engine: bool = False
    file_pattern: str | None = None  # where a file's name holds its engine's, if an engine has several

    running: str | None = None
    every: str | float | None = None
    settle: str | float | None = None
    feed_config: Path | None = None  # the daemon's, for its [cycles] and [feed.tags]

    outcome_column: str | None = None
    censored_column: str | None = None
    rul_column: str | None = None
    life_column: str | None = None  # the cycle at which each engine fails
    failures: Path | None = None
    overhauls: Path | None = None
    failures_where: str | None = None
    overhauls_where: str | None = None
    component: str | None = None
    fails_at: str | None = None
    all_failed: bool = False
    none_failed: bool = False

    settings: tuple[str, ...] = ()  # each must be there
    sensors: tuple[str, ...] = ()  # the same; and where given, no other column is read
    attributes: tuple[str, ...] = ()  # fixed facts about a unit, as numbers or text
    ignore: tuple[str, ...] = ()
    trust: tuple[str, ...] = ()  # measurements that only look like labels
    renames: tuple[tuple[str, str], ...] = ()  # (name in the file, name to read it as)

    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    date_order: DateOrder | None = None
    sheet: str | None = None
    max_gap: int = MAX_GAP

    standing: tuple[str, ...] = ()  # the fields that a saved layout gave: a file need have no use for them

    @property
    def channels(self) -> tuple[str, ...]:
        return self.settings + self.sensors + self.attributes

    @property
    def rule(self) -> CycleRule | None:
        """The rule that the options give, if they give one."""
        if self.every == EVERY_ROW and (self.running or self.settle):
            raise UserError("--every row makes each row a cycle, so it takes no --running or --settle")
        if self.every == EVERY_ROW or (self.running, self.every, self.settle) == (None, None, None):
            return None
        try:
            return CycleRule.parse(
                self.running, None if self.every == EVERY_CYCLE else self.every, self.settle
            )
        except ValueError as why:
            raise UserError(f"--running, --every or --settle: {why}") from None

    @property
    def failure_condition(self) -> Condition | None:
        try:
            return Condition.parse(self.fails_at) if self.fails_at else None
        except ValueError:
            raise UserError(
                f'--fails-at is one comparison, like "capacity <= 2.8", not {self.fails_at!r}'
            ) from None

    def check(self) -> None:
        """Refuses options that contradict each other."""
        for one, other in (
            ("all_failed", "none_failed"),
            ("outcome_column", "censored_column"),
            ("file_per_engine", "engine_column"),
            *(
                (blanket, source)
                for blanket in ("all_failed", "none_failed")
                for source in ("failures", "fails_at")
            ),
        ):
            if getattr(self, one) and getattr(self, other):
                raise UserError(f"--{one} and --{other} contradict each other: pass one".replace("_", "-"))
        for name in ("failures", "overhauls"):
            if getattr(self, f"{name}_where") and not getattr(self, name):
                raise UserError(f"--{name}-where chooses rows of --{name}, which is not given")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
            zone(self.timezone or "UTC")
        except LookupError:
            raise UserError(f"--encoding: {self.encoding!r} is not a known text encoding") from None
        except ValueError as why:
            raise UserError(f"--timezone: {why}") from None
        if self.file_pattern and not self.file_per_engine:
            raise UserError("--file-pattern needs --file-per-engine")
        for field, group, example in (
            ("tag_pattern", "tag", ENGINE_THEN_TAG),
            ("file_pattern", "engine", ENGINE_THEN_YEAR),
        ):
            if (pattern := getattr(self, field)) and pattern != NONE and group not in _groups_of(pattern):
                raise UserError(f"{flag(field)} is a regular expression like '{example}'")

    @property
    def given(self) -> dict[str, Any]:
        """The fields that are not at their defaults."""
        values = {each: getattr(self, each.name) for each in fields(Layout)}
        return {each.name: value for each, value in values.items() if value != each.default}

    @property
    def remembered(self) -> dict[str, Any]:
        """What a bundle keeps: how the files are written, and not which of their lives failed."""
        given = {name: value for name, value in self.given.items() if name in _REMEMBERED}
        if self.every != EVERY_ROW:  # any other rule is the bundle's `cycles`
            given.pop("every", None)
        return json.loads(json.dumps(given))

    def for_export(self, names: Sequence[str]) -> "Layout":
        """`ruld export` has its own keys and outcomes, so one layout serves it and the user's files alike."""
        kept = {name: value for name, value in self.given.items() if name not in _OF_USERS_FILES}
        kept["renames"] = tuple((old, new) for old, new in self.renames if old in names and new not in names)
        return Layout(**kept)

    def over(self, standing: Mapping[str, Any]) -> "Layout":
        """With those options wherever this layout gives none. Raises ValueError if they make no layout."""
        own = self.given
        other = msgspec.convert(standing, Layout, dec_hook=lambda kind, text: kind(text)).given
        for one, rivals in _REPLACES.items():
            other = {name: value for name, value in other.items() if one not in own or name not in rivals}
        both = {name: other[name] + own[name] for name in _ADDED if name in other.keys() & own}
        standing_fields = (*self.standing, *sorted(other.keys() - own))
        return replace(Layout(**other | own), **both, standing=standing_fields)

    def over_file(self, path: Path) -> "Layout":
        """With the options of a saved layout wherever this one gives none."""
        try:
            saved = msgspec.toml.decode(path.read_text("utf-8-sig"))
            if unknown := sorted(saved.keys() - {each.name for each in fields(Layout)}):
                raise ValueError(f"{listed(unknown)} is no table option")
            for name, value in saved.items():
                if name in _PATHS:
                    saved[name] = str(path.parent / str(value))
                elif name in ("missing", "good_quality") and isinstance(value, list):
                    saved[name] = [str(each) for each in value]
            return self.over(saved)
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from None
        except ValueError as why:
            raise UserError(f"{path} is not a layout: {why}") from None

    def save(self, path: Path) -> None:
        """As TOML, whose strings and arrays are JSON's. Other files are named from the layout's folder."""
        given = {name: value for name, value in self.given.items() if name != "standing"}
        given |= {name: os.path.relpath(given[name], path.parent) for name in _PATHS if name in given}
        lines = (f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in given.items())
        path.write_text(HEADING + "".join(lines), "utf-8")


def _groups_of(pattern: str) -> Mapping[str, int]:
    try:
        return re.compile(pattern).groupindex
    except re.error:
        return {}


def flag(field: str) -> str:
    return "--" + field.replace("_", "-").replace("renames", "rename")
