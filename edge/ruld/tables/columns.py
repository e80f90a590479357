"""Decides from the names what each column is for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from ruld.domain.channels import ChannelIndex, canonical, fold, without_unit
from ruld.errors import UserError
from ruld.tables.layout import Layout
from ruld.tables.table import listed, quoted


class Role(Enum):
    """The value is the role's field in Layout, where it has one."""

    ENGINE = "engine_column"
    CYCLE = "cycle_column"
    TIME = "time_column"
    OUTCOME = "outcome_column"
    RUL = "rul_column"
    LIFE_LENGTH = "life_column"
    LIFE_NUMBER = "life_number"
    ORIGIN = "origin"
    TIME_SOURCE = "time_source"
    EVENT = "event"
    EVENT_SENSOR = "event_sensor"

    @property
    def option(self) -> str:
        return "--" + self.value.replace("_", "-")


_ID = "(?:id|no|nr|num|number|name|serial|sn)?"
# Patterns over folded names. A role takes the first that matches, so the best come first.
_USUAL_NAMES = {
    Role.ENGINE: (
        "engine",
        f"engine{_ID}|idengine|esn",
        f"(?:engine)?unit{_ID}|idunit",
        f"(?:asset|machine|equipment|device|motor|turbine|cell|battery){_ID}",
        "serial(?:no|nr|number)?",
        "id",
    ),
    Role.CYCLE: (
        "cycle",
        "cycles?(?:id|no|nr|num|number|index|count|counter)?|timeincycles?|timecycles?",
        "(?:flight|engine|op|operation|operational|operating|current)cycles?|csn|cyclessincenew",
        "(?:n|num|numberof)cycles?",
        "cycles?(?:in)?time|timesteps?",
        "time",
    ),
    Role.TIME: ("time", "timestamp", "datetime", "date"),
    Role.OUTCOME: ("outcome",),
    Role.RUL: (
        "(?:true|actual)?rul(?:true|actual|cycles)?|remaining(?:useful)?life|remainingcycles",
        "cycles(?:remaining|left|tofailure)|timetofailure|ttf",
    ),
    Role.LIFE_LENGTH: ("cyclelife|lifelength|failurecycle|cycleatfailure|lifetime|lifespan|eol|endoflife",),
    Role.LIFE_NUMBER: ("life(?:no|nr|number)?",),
    Role.ORIGIN: ("lifeorigin",),
    Role.TIME_SOURCE: ("timesource",),
    Role.EVENT: ("event",),
    Role.EVENT_SENSOR: ("replacedsensor", "sensor"),
}
_NO_FEATURES = {
    "an index": re.compile(
        r"#|index|idx|unnamed[\d_]*|level\d|indexlevel\d|row(?:id|no|nr|num|number)?|no|nr"
    ),
    "a label": re.compile(
        r"labels?.*|.*label\d*|target.*|class|y|censored|broken|status|fault(?:type|class|mode)?"
        r"|(?:is|has|will|near|early|machine)?fail(?:s|soon|(?:ed|ure|ing|in|within)\w*)?"
        r"|health(?:state|status|class|stage)?|(?:life|degradation)stage"
        r"|(?:max|last|final|total)(?:cycles?|time|life)|(?:cycles?|time)max"
        r"|(?:life|cycle)(?:ratio|frac|fraction|pct|percent|percentage)"
    ),
    "derived from the cycle": re.compile("cycles?norm(?:ali[sz]ed)?|norm(?:ali[sz]ed)?cycles?"),
    "a name of the fleet": re.compile("dataset(?:id)?|subset|fleet(?:id)?|split|fold"),
}
_RUL_WORD = re.compile(r"(?<![A-Z])RUL(?![A-Z])|(?<![A-Za-z])rul(?![a-z])|Rul(?![a-z])")
_LABELS = (Role.OUTCOME, Role.RUL, Role.LIFE_LENGTH)
_WHAT = {
    Role.ENGINE: "an id",
    Role.CYCLE: "a counter",
    Role.TIME: "a time",
    **dict.fromkeys((*_LABELS, Role.LIFE_NUMBER, Role.EVENT), "a label"),
    **dict.fromkeys((Role.ORIGIN, Role.TIME_SOURCE, Role.EVENT_SENSOR), "text"),
}


@dataclass(frozen=True)
class Columns:
    """Positions in the table."""

    roles: dict[Role, int]
    channels: list[int]  # may hold a sensor or a setting, as far as the name shows
    required: dict[str, int]  # the channels that the bundle or the user names, where the file has them
    ignored: dict[str, str]
    attributes: dict[str, int]  # those of `required` that may hold text


def count_keys(names: Sequence[str], layout: Layout) -> int:
    """How many of the engine and cycle columns these names hold: what makes a row a header."""
    renames = {fold(old): new for old, new in layout.renames}
    names = [renames.get(fold(name), name) for name in names]
    return sum(
        bool(_called(names, getattr(layout, role.value) or "\0") or _usual(names, role, ()))
        for role in (Role.ENGINE, Role.CYCLE)
    )


def is_export(names: Sequence[str]) -> bool:
    return {"engine", "life", "life_origin", "cycle", "outcome"} <= set(names)


def renamed(source: str, names: Sequence[str], layout: Layout) -> tuple[str, ...]:
    changes = {_only(source, names, old, "--rename"): new for old, new in layout.renames}
    return tuple(changes.get(at, name) for at, name in enumerate(names))


def assign_columns(
    source: str, names: Sequence[str], layout: Layout, wanted: Sequence[str], remembered: Layout
) -> Columns:
    """`wanted` are the channels to look for, and `remembered` the names that a bundle was trained with."""
    roles: dict[Role, int] = {}
    for role in Role:
        if name := getattr(layout, role.value, None):
            at = _only(source, names, name, role.option)
            if at in roles.values():
                raise UserError(f"{source}: {role.option} names {quoted(name)}, which has another use")
            roles[role] = at
    left_out = {at for name in layout.ignore for at in _called(names, name)} - set(roles.values())
    required = _find_channels(source, [("" if at in left_out else n) for at, n in enumerate(names)], wanted)
    attributes = {n: required[n] for n in layout.attributes + remembered.attributes if n in required}
    if missing := [name for name in layout.channels if name in wanted and name not in required]:
        raise UserError(f"{source} has no column {listed(missing)}. Its columns are {listed(names, 40)}")
    for role in Role:
        taken = [*roles.values(), *left_out, *(() if role in (*_LABELS, Role.CYCLE) else required.values())]
        known = _called(names, getattr(remembered, role.value, None) or "\0")
        if role not in roles and (
            found := [at for at in known if at not in taken] or _usual(names, role, taken)
        ):
            if len(found) > 1 and role in (Role.ENGINE, Role.CYCLE):
                raise UserError(
                    f"{source}: {listed([names[at] for at in found])} could each be the "
                    f"{role.name.lower()} column. Choose with {role.option}"
                )
            roles[role] = found[0]
    for role in (Role.ENGINE, Role.CYCLE):
        if role not in roles:
            raise UserError(
                f"{source} has no {role.name.lower()} column: name it with {role.option}, or add one. "
                f"Its columns are {listed(names, 40)}"
            )

    reasons = {at: reason for at, name in enumerate(names) if (reason := _why_no_feature(name))}
    axes = [at for at in _called(names, "y") if _called(names, "x")]
    reasons = {at: reason for at, reason in reasons.items() if at not in (*required.values(), *axes)}
    reasons |= dict.fromkeys(left_out, "ignored") | {at: _WHAT[role] for role, at in roles.items()}
    for at in required.values():
        if at in reasons:
            harm = ", which gives away the label" if reasons[at] == "a label" else ""
            raise UserError(
                f"{source}: {quoted(names[at])} is {reasons[at]}{harm}, so it cannot be a feature"
            )
    keys = (roles[Role.ENGINE], roles[Role.CYCLE])
    ignored = {names[at] or f"column {at + 1}": reasons[at] for at in sorted(reasons) if at not in keys}
    channels = [at for at in range(len(names)) if at not in reasons]
    return Columns(roles, channels, required, ignored, attributes)


def _find_channels(source: str, names: Sequence[str], wanted: Sequence[str]) -> dict[str, int]:
    index = ChannelIndex(wanted)
    claims: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        position = index.find(name)
        if position is None and without_unit(name) != name:
            position = index.find(without_unit(name))
        if position is not None:
            claims.setdefault(wanted[position], []).append(at)
    found = {}
    for channel, columns in claims.items():
        closest = [at for at in columns if names[at] == channel] or columns
        if len(closest) > 1:
            raise UserError(
                f"{source}: the columns {listed([names[at] for at in closest])} all mean {quoted(channel)}. "
                "Remove or rename all but one"
            )
        found[channel] = closest[0]
    return found


def _called(names: Sequence[str], name: str) -> list[int]:
    for spelling in (str, fold, canonical):
        if found := [at for at, other in enumerate(names) if spelling(other) == spelling(name)]:
            return found
    return []


def _only(source: str, names: Sequence[str], name: str, option: str) -> int:
    found = _called(names, name)
    if len(found) != 1:
        raise UserError(
            f"{source} has {len(found) or 'no'} column{'s' if found else ''} {quoted(name)}, which {option} "
            f"names. Its columns are {listed(names, 40)}"
        )
    return found[0]


def _usual(names: Sequence[str], role: Role, taken: Sequence[int]) -> list[int]:
    folded = {at: fold(without_unit(name)) for at, name in enumerate(names) if at not in taken}
    for pattern in _USUAL_NAMES[role]:
        if found := [at for at, name in folded.items() if re.fullmatch(pattern, name)]:
            return found
    return []


def _why_no_feature(name: str) -> str | None:
    if not name:
        return "unnamed"
    if _RUL_WORD.search(name):
        return "a label"
    for reason, pattern in _NO_FEATURES.items():
        if pattern.fullmatch(fold(name)):
            return reason
    # A cycle's duration is a measurement, though some files call their counter so.
    spare = (role for role in Role if _usual([name], role, ()) and fold(without_unit(name)) != "cycletime")
    return next((_WHAT[role] for role in spare), None)
