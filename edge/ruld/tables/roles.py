"""What a column may be for, and the names that people give each."""

import re
from collections.abc import Collection, Sequence
from enum import Enum
from functools import lru_cache

from ruld.domain.channels import canonical, fold, without_unit


class Role(Enum):
    """The value is the role's field in Layout, where it has one."""

    ENGINE = "engine_column"
    CYCLE = "cycle_column"
    TIME = "time_column"
    CLOCK = "clock"  # the time of day, beside a date
    TAG = "tag_column"
    VALUE = "value_column"
    QUALITY = "quality"
    OUTCOME = "outcome_column"
    CENSORED = "censored_column"
    RUL = "rul_column"
    LIFE_LENGTH = "life_column"
    LIFE_NUMBER = "life_number"
    ORIGIN = "origin"
    TIME_SOURCE = "time_source"
    EVENT = "event"
    EVENT_SENSOR = "event_sensor"
    # A column with one of these may be a channel too.
    FLEET = "fleet"
    RUNNING = "running tag"
    CRITERION = "criterion of failure"

    @property
    def option(self) -> str:
        return "--" + self.value.replace("_", "-")


LABELS = (Role.OUTCOME, Role.CENSORED, Role.RUL, Role.LIFE_LENGTH)
WHAT = {
    Role.ENGINE: "an id",
    Role.CYCLE: "a counter",
    **dict.fromkeys((Role.TIME, Role.CLOCK), "a time"),
    **dict.fromkeys((*LABELS, Role.LIFE_NUMBER, Role.EVENT), "a label"),
    **dict.fromkeys((Role.ORIGIN, Role.TIME_SOURCE, Role.EVENT_SENSOR), "text"),
}
CLOCK_AS_COUNTER = "cycles?(?:in)?time|timesteps?", "time"

_ID = "(?:id|no|nr|num|number|name|serial|sn)?"
# Patterns over folded names. A role takes the first that matches, so the best come first.
USUAL_NAMES: dict[Role, tuple[str, ...]] = {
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
        *CLOCK_AS_COUNTER,
    ),
    Role.TIME: (
        "time",
        "timestamp|tstamp",
        "datetime",
        "date",
        "(?:time|timestamp|datetime)utc|zeit(?:stempel)?",
    ),
    Role.TAG: (
        f"tag(?:path)?{_ID}",
        f"(?:sensor|signal|variable|parameter|metric|channel|point|item|field){_ID}",
        "measurement|name|key",
    ),
    Role.VALUE: ("value", "(?:tag|sensor|float|numeric)value|val|reading|wert"),
    Role.QUALITY: ("(?:data|opc)?quality(?:code)?|statuscode",),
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
    Role.FLEET: (f"(?:dataset|subset|fleet){_ID}", f"(?:site|plant|farm|source|file|split|fold){_ID}"),
}

# Columns that may say which lives failed: where 1 means that it did, that it did not, or either.
ONE_IS_FAILED = re.compile(
    r"(?:is|has|machine)?(?:fail(?:ed|ure)?|broken|dead|died|event)(?:flag|observed|occurred|indicator)?"
    r"|uncensored|notcensored"
)
ONE_IS_CENSORED = re.compile(
    r"(?:is|right|still)?(?:cens(?:or|ored|oring)?|suspended|survived|alive)(?:flag|indicator)?"
    r"|notfailed|nofailure"
)
MAY_TELL_FAILURE = re.compile(
    r"outcome|(?:machine|life|end|final)?(?:status|state)|result|label|target|class|y"
)

_NO_FEATURES = {
    "an index": re.compile(
        r"#|index|idx|unnamed[\d_]*|level\d|indexlevel\d|row(?:id|no|nr|num|number)?|no|nr"
    ),
    "a label": re.compile(
        r"labels?.*|.*label\d*|target.*|class|y|status|fault(?:type|class|mode)?"
        r"|(?:is|has|will|near|early|machine)?fail(?:s|soon|(?:ed|ure|ing|in|within)\w*)?"
        r"|health(?:state|status|class|stage)?|(?:life|degradation|wear)?stage|lifephase"
        r"|(?:max|last|final|total)(?:cycles?|time|life)|(?:cycles?|time)max"
        r"|(?:life|cycle)(?:ratio|frac|fraction|pct|percent|percentage)"
        f"|{ONE_IS_FAILED.pattern}|{ONE_IS_CENSORED.pattern}"
    ),
    "derived from the cycle": re.compile("cycles?norm(?:ali[sz]ed)?|norm(?:ali[sz]ed)?cycles?"),
    "a name of the fleet": re.compile("dataset(?:id)?|subset|fleet(?:id)?|split|fold"),
}
_RUL_WORD = re.compile(r"(?<![A-Z])RUL(?![A-Z])|(?<![A-Za-z])rul(?![a-z])|Rul(?![a-z])")


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    return fold(without_unit(name))


def called(names: Sequence[str], name: str | None) -> list[int]:
    for spelling in (str, fold, canonical, plain_name) if name else ():
        if found := [at for at, other in enumerate(names) if spelling(other) == spelling(name or "")]:
            return found
    return []


def usual(names: Sequence[str], patterns: Sequence[str], taken: Collection[int]) -> list[int]:
    folded = {at: plain_name(name) for at, name in enumerate(names) if at not in taken}
    for pattern in patterns:
        if found := [at for at, name in folded.items() if re.fullmatch(pattern, name)]:
            return found
    return []


def may_tell_outcome(name: str) -> bool:
    return any(
        each.fullmatch(plain_name(name)) for each in (ONE_IS_FAILED, ONE_IS_CENSORED, MAY_TELL_FAILURE)
    )


def why_no_feature(name: str) -> str | None:
    if not name:
        return "unnamed"
    if _RUL_WORD.search(name):
        return "a label"
    for reason, pattern in _NO_FEATURES.items():
        if pattern.fullmatch(fold(name)):
            return reason
    plain = plain_name(name)
    if plain == "cycletime":  # a duration is a measurement, though some files call their counter so
        return None
    roles = (role for role in WHAT if any(re.fullmatch(each, plain) for each in USUAL_NAMES.get(role, ())))
    return next((WHAT[role] for role in roles), None)
