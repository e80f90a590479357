"""Decides what each column is for, from its name and its first cells."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import polars as pl

from ruld.domain.channels import ChannelIndex, fold, without_unit
from ruld.domain.cycle_rule import Condition, CycleRule
from ruld.errors import UserError
from ruld.tables.layout import Layout
from ruld.tables.roles import (
    CLOCK_AS_COUNTER,
    LABELS,
    USUAL_NAMES,
    WHAT,
    Role,
    called,
    may_tell_outcome,
    plain_name,
    usual,
    why_no_feature,
)
from ruld.tables.table import Table, listed, quoted
from ruld.tables.times import are_clock_times, are_dates, are_moments

_FOUND_FIRST = (Role.TAG, Role.VALUE, Role.QUALITY, Role.TIME, Role.FLEET)


@dataclass(frozen=True)
class Columns:
    """Positions in the table."""

    roles: dict[Role, int]
    channels: list[int]  # may hold a sensor or a setting, as far as the name shows
    required: dict[str, int]  # the channels that the bundle or the user names, where the file has them
    ignored: dict[str, str]
    attributes: dict[str, int]  # those of `required` that may hold text
    flags: list[int]  # may say which lives failed


@dataclass(frozen=True)
class Wanted:
    """What a bundle, or the user, looks for in a table."""

    channels: tuple[str, ...] = ()
    attributes: tuple[str, ...] = ()
    engine_column: str | None = None  # as the bundle's training named them
    cycle_column: str | None = None
    rule: CycleRule | None = None


def count_keys(names: Sequence[str], layout: Layout) -> int:
    """How many of the engine and the cycle or time columns these names hold: what makes a row a header."""
    renames = {fold(old): new for old, new in layout.renames}
    names = [renames.get(fold(name), name) for name in names]

    def has(role: Role) -> bool:
        return bool(called(names, getattr(layout, role.value)) or usual(names, USUAL_NAMES[role], ()))

    return has(Role.ENGINE) + (has(Role.CYCLE) or has(Role.TIME))


def is_export(names: Sequence[str]) -> bool:
    return {"engine", "life", "life_origin", "cycle", "outcome"} <= set(names)


def renamed(table: Table, layout: Layout) -> Table:
    changes = {_only(table, old, "--rename"): new for old, new in layout.renames if called(table.names, old)}
    return replace(table, names=tuple(changes.get(at, name) for at, name in enumerate(table.names)))


def assign_columns(table: Table, layout: Layout, wanted: Wanted) -> Columns:
    """Names that the options give must be there, unless they may be tags or come of [feed.tags]."""
    names = table.names
    left_out = {at for name in layout.ignore for at in called(names, name)}
    required = _find_channels(table, wanted.channels, left_out)
    roles = _long_roles(table, layout, [*left_out, *required.values()])
    is_final = Role.TAG not in roles and not layout.feed_config
    for role in (Role.ENGINE, Role.CYCLE, Role.TIME, *LABELS):
        if (name := getattr(layout, role.value)) and (is_final or called(names, name) or role is Role.ENGINE):
            at = _only(table, name, role.option)
            if at in roles.values():
                raise UserError(f"{table.source}: {role.option} names {quoted(name)}, which has another use")
            roles[role] = at
    if is_final and (missing := [n for n in layout.channels if n in wanted.channels and n not in required]):
        raise UserError(
            f"{table.source} has no column {listed(missing)}. Its columns are {listed(names, 40)}"
        )
    trusted = [at for name in layout.trust for at in called(names, name)]
    _add_usual_roles(roles, table, layout, wanted, left_out, [*required.values(), *trusted])
    _add_time_roles(roles, table, [*left_out, *required.values(), *trusted])

    reasons = {at: reason for at, name in enumerate(names) if (reason := why_no_feature(name))}
    axes = called(names, "y") if called(names, "x") else []
    reasons = {at: why for at, why in reasons.items() if at not in (*required.values(), *trusted, *axes)}
    reasons |= dict.fromkeys(left_out, "ignored") | {at: WHAT.get(role, "") for role, at in roles.items()}
    for at in required.values():
        if at in reasons:
            harm = ", which gives away the label" if reasons[at] == "a label" else ""
            raise UserError(
                f"{table.source}: {quoted(names[at])} is {reasons[at]}{harm}, so it cannot be a feature"
            )
    spoken_for = {*left_out, *required.values(), *trusted, *axes}
    spoken_for |= {at for role, at in roles.items() if role is not Role.EVENT}
    flags = [at for at, name in enumerate(names) if may_tell_outcome(name) and at not in spoken_for]
    keys = (roles.get(Role.ENGINE), roles.get(Role.CYCLE))
    roles |= _first(Role.FLEET, usual(names, USUAL_NAMES[Role.FLEET], [*left_out, *roles.values()]))
    if wanted.rule and wanted.rule.running:
        roles |= _first(Role.RUNNING, called(names, Condition.parse(wanted.rule.running).tag))
    if (failure := layout.failure_condition) and (is_final or called(names, failure.tag)):
        roles[Role.CRITERION] = _only(table, failure.tag, "--fails-at")
        if failure.operator in (None, "==", "!="):
            reasons[roles[Role.CRITERION]] = "a label"
    return Columns(
        roles=roles,
        channels=[at for at in range(len(names)) if at not in reasons],
        required=required,
        ignored={
            names[at] or f"column {at + 1}": why
            for at, why in sorted(reasons.items())
            if why and at not in keys
        },
        attributes={name: required[name] for name in wanted.attributes if name in required},
        flags=flags,
    )


def _first(role: Role, found: Sequence[int]) -> dict[Role, int]:
    return {role: found[0]} if found else {}


def _long_roles(table: Table, layout: Layout, taken: Sequence[int]) -> dict[Role, int]:
    """A table is long if it has both a tag and a value."""
    roles, names = {}, table.names
    for role in (Role.VALUE, Role.TAG):
        if name := getattr(layout, role.value):
            roles[role] = _only(table, name, role.option)
        elif not is_export(names):
            keys = [at for key in (layout.engine_column, layout.cycle_column) for at in called(names, key)]
            roles |= _first(role, usual(names, USUAL_NAMES[role], [*taken, *keys]))
    if len(roles) == 2 and (layout.tag_column or _names_tags(table, roles[Role.TAG])):
        return roles | _first(Role.QUALITY, _quality(table, [*taken, *roles.values()]))
    if layout.tag_column or layout.value_column:
        raise UserError(f"{table.source}: a long table needs both --tag-column and --value-column")
    return {}


def _names_tags(table: Table, at: int) -> bool:
    """A `channel` or a `name` of numbers may as well be a measurement, or name the engines."""
    is_text = table.first_cells(at).cast(pl.Float64, strict=False).has_nulls()
    return is_text or plain_name(table.names[at]).startswith(("tag", "sensor", "signal"))


def _quality(table: Table, taken: Sequence[int]) -> list[int]:
    statuses = usual(table.names, ("status",), taken)
    graded = [at for at in statuses if table.first_cells(at).str.contains("(?i)^(?:good|bad|192$)").any()]
    return usual(table.names, USUAL_NAMES[Role.QUALITY], taken) or graded


def _add_usual_roles(
    roles: dict[Role, int],
    table: Table,
    layout: Layout,
    wanted: Wanted,
    left_out: Collection[int],
    channels: Sequence[int],
) -> None:
    names = table.names
    for role, patterns in USUAL_NAMES.items():
        if role in roles or role in _FOUND_FIRST or (role is Role.ENGINE and layout.file_per_engine):
            continue
        taken = [*roles.values(), *left_out, *(() if role in (*LABELS, Role.CYCLE) else channels)]
        if role is Role.CYCLE:
            clocks = [at for pattern in CLOCK_AS_COUNTER for at in usual(names, [pattern], taken)]
            taken += [at for at in clocks if not _may_count(table.first_cells(at), wanted.rule)]
        if role is Role.ENGINE and Role.TAG in roles:  # beside a value, `unit` is what it is measured in
            taken += [at for at in usual(names, ["units?"], taken) if _follows(table, at, roles[Role.TAG])]
        known = [at for at in called(names, getattr(wanted, role.value, None)) if at not in taken]
        if found := known or usual(names, patterns, taken):
            if len(found) > 1 and role in (Role.ENGINE, Role.CYCLE):
                raise UserError(
                    f"{table.source}: {listed([names[at] for at in found])} could each be the "
                    f"{role.name.lower()} column. Choose with {role.option}"
                )
            roles[role] = found[0]


def _may_count(cells: pl.Series, rule: CycleRule | None) -> bool:
    """Whether a column called `time` may be the counter."""
    if are_moments(cells) or are_clock_times(cells) or (rule and not rule.follows_counter):
        return False
    return bool(rule and rule.every_count) or not cells.str.contains(r"^\d*[.,]\d*[1-9]\d*$").any()


def _follows(table: Table, at: int, tag: int) -> bool:
    """Whether the column is text with no digit, which is the same for all the rows of a tag."""
    pairs = table.head.select(str(at), str(tag)).unique()
    return pairs[str(tag)].is_unique().all() and not table.first_cells(at).str.contains(r"\d$").any()


def _add_time_roles(roles: dict[Role, int], table: Table, taken: Sequence[int]) -> None:
    """By name where that holds times, and else the column that does."""
    free = [at for at in range(len(table.names)) if at not in (*taken, *roles.values())]
    others = set(range(len(table.names))) - set(free)
    named = [at for pattern in USUAL_NAMES[Role.TIME] for at in usual(table.names, [pattern], others)]
    stamps = [at for at in free if re.search("time|date|stamp|epoch|^ts?$", plain_name(table.names[at]))]
    dated = [at for at in named if are_moments(table.first_cells(at))]
    if Role.TIME in roles and are_clock_times(table.first_cells(roles[Role.TIME])):
        roles[Role.CLOCK] = roles.pop(Role.TIME)
    if Role.TIME not in roles and not dated:
        dated = [
            at
            for at in free
            if (are_moments if at in stamps else are_dates)(cells := table.first_cells(at))
            and (cells.n_unique() > 1 or at in stamps)
            and not re.search(
                "install|commission|fail|built|manufact|overhaul|service", fold(table.names[at])
            )
        ]
    if Role.TIME not in roles:
        roles |= _first(Role.TIME, dated or ([roles.pop(Role.CLOCK)] if Role.CLOCK in roles else named))
    if Role.TIME in roles and Role.CLOCK not in roles:
        clocks = [at for at in dict.fromkeys(named + stamps) if are_clock_times(table.first_cells(at))]
        roles |= _first(Role.CLOCK, [at for at in clocks if at != roles[Role.TIME]])


def _find_channels(table: Table, wanted: Sequence[str], left_out: Collection[int]) -> dict[str, int]:
    index, names = ChannelIndex(wanted), table.names
    claims: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        position = index.find(name)
        if position is None and without_unit(name) != name:
            position = index.find(without_unit(name))
        if position is not None and at not in left_out:
            claims.setdefault(wanted[position], []).append(at)
    found = {}
    for channel, columns in claims.items():
        closest = [at for at in columns if names[at] == channel] or columns
        if len(closest) > 1:
            raise UserError(
                f"{table.source}: the columns {listed([names[at] for at in closest])} all mean "
                f"{quoted(channel)}. Remove or rename all but one"
            )
        found[channel] = closest[0]
    return found


def _only(table: Table, name: str, option: str) -> int:
    found = called(table.names, name)
    if len(found) != 1:
        raise UserError(
            f"{table.source} has {len(found) or 'no'} column{'s' if found else ''} {quoted(name)}, which "
            f"{option} names. Its columns are {listed(table.names, 40)}"
        )
    return found[0]
