"""What a column may be for, and the names that people give each."""

import re
from collections.abc import Sequence
from enum import Enum
from functools import lru_cache

from ruld.domain.channels import canonical, fold, without_unit


class Role(Enum):
    """The value is the role's name for users."""

    OPEN = "undecided"
    ENGINE = "engine"
    CYCLE = "cycle"
    TIME = "time"
    CLOCK = "time of day"
    TAG = "tag"
    VALUE = "value"
    QUALITY = "quality"
    KIND = "kind"
    OUTCOME = "outcome"
    CENSORED = "censored"
    RUL = "remaining life"
    LIFE_LENGTH = "life length"
    FLAG = "label"  # may say which lives failed
    LIFE_NUMBER = "life number"
    ORIGIN = "life origin"
    TIME_SOURCE = "time source"
    EVENT = "event"
    EVENT_SENSOR = "replaced sensor"
    EVENT_COMPONENT = "event's component"
    EVENT_BY = "event's author"
    EVENT_NOTE = "event's note"
    LIMIT = "failure condition"  # 1 in the cycles in which --fails-at held
    CHANNEL = "measurement"
    ATTRIBUTE = "attribute"
    TEXT = "text"
    SPARE = "not asked for"
    UNUSED = "left out"


# The field of Layout that names each role's column.
FIELDS = {
    Role.ENGINE: "engine_column",
    Role.CYCLE: "cycle_column",
    Role.TIME: "time_column",
    Role.TAG: "tag_column",
    Role.VALUE: "value_column",
    Role.QUALITY: "quality_column",
    Role.OUTCOME: "outcome_column",
    Role.CENSORED: "censored_column",
    Role.RUL: "rul_column",
    Role.LIFE_LENGTH: "life_column",
}
LABELS = (Role.OUTCOME, Role.CENSORED, Role.RUL, Role.LIFE_LENGTH)
EVENT_DETAILS = (Role.EVENT_SENSOR, Role.EVENT_COMPONENT, Role.EVENT_BY, Role.EVENT_NOTE)
RECORDS = (Role.LIFE_NUMBER, Role.ORIGIN, Role.TIME_SOURCE, Role.EVENT, *EVENT_DETAILS)
A_LABEL, AN_INDEX, A_CLOCK, A_TIME = "a label", "an index", "a clock", "a time"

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
        "cyc(?:les?)?(?:id|no|nr|num|number|index|count|counter)?|timeincycles?|timecycles?",
        "(?:flight|engine|op|operation|operational|operating|current)cycles?|csn|cyclessincenew",
        "(?:n|num|numberof)cycles?",
    ),
    Role.TIME: ("time", "timestamp|tstamp", "datetime", "date", "(?:time|timestamp|datetime)utc"),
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
    Role.EVENT_COMPONENT: ("eventcomponent",),
    Role.EVENT_BY: ("eventby",),
    Role.EVENT_NOTE: ("eventnote",),
}
TIME_AS_COUNTER = ("cycles?(?:in)?time|timesteps?", "time")  # as copies of NASA's files call it
FLEET = re.compile("(?:dataset|subset|fleet)(?:id)?")

# Columns that may say which lives failed: where 1 means that it did, that it did not, or either.
ONE_IS_FAILED = re.compile(
    r"(?:is|has|machine)?(?:fail(?:ed|ure)?|broken|dead|died|event)(?:flag|observed|occurred|indicator)?"
    r"|uncensored|notcensored"
)
ONE_IS_CENSORED = re.compile(
    r"(?:is|right|still)?(?:cens(?:or|ored|oring)?|suspended|survived|alive)(?:flag|indicator)?"
    r"|notfailed|nofailure"
)
_MAY_TELL_OUTCOME = re.compile(
    r"outcome|(?:machine|life|end|final)?(?:status|state)|result|label|target|class|y"
    f"|{ONE_IS_FAILED.pattern}|{ONE_IS_CENSORED.pattern}"
)
_NO_FEATURES = {
    AN_INDEX: r"#|index|idx|unnamed[\d_]*|level\d|indexlevel\d|row(?:id|no|nr|num|number)?|no|nr",
    A_LABEL: (
        r"labels?.*|.*label\d*|target(?:\d*|class|value|var|variable)|class|y|status|fault(?:type|class|mode)?"
        r"|(?:is)?(?:anomaly|anomalous|changepoint|outlier)(?:flag|score)?"
        r"|(?:is|has|will|near|early|machine)?fail(?:s|soon|(?:ed|ure|ing|in|within)\w*)?"
        r"|health(?:state|status|class|stage)?|(?:life|degradation|wear)?stage|lifephase"
        r"|(?:max|last|final|total)(?:cycles?|time|life)|(?:cycles?|time)max"
        r"|(?:life|cycle)(?:ratio|frac|fraction|pct|percent|percentage)"
        f"|{ONE_IS_FAILED.pattern}|{ONE_IS_CENSORED.pattern}"
    ),
    "derived from the cycle": "cycles?norm(?:ali[sz]ed)?|norm(?:ali[sz]ed)?cycles?",
    "a name of the fleet": f"{FLEET.pattern}|split|fold",
}
_NAMESAKES = {Role.ENGINE: "an id", Role.CYCLE: "a counter", Role.TIME: A_TIME}
_NAMESAKES |= dict.fromkeys((Role.OUTCOME, Role.RUL, Role.LIFE_LENGTH, Role.LIFE_NUMBER), A_LABEL)
_RUL_WORD = re.compile(r"(?<![A-Z])RUL(?![A-Z])|(?<![A-Za-z])rul(?![a-z])|Rul(?![a-z])")


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    return fold(without_unit(name))


def called(names: Sequence[str], name: str | None) -> list[int]:
    """The places of the closest spellings."""
    for spelling in (str, fold, canonical, plain_name) if name else ():
        wanted = spelling(name or "")
        if found := [at for at, other in enumerate(names) if spelling(other) == wanted]:
            return found
    return []


def usual(names: Sequence[str], patterns: Sequence[str]) -> list[int]:
    for pattern in patterns:
        if found := [at for at, name in enumerate(names) if re.fullmatch(pattern, plain_name(name))]:
            return found
    return []


def may_tell_outcome(name: str) -> bool:
    return bool(_MAY_TELL_OUTCOME.fullmatch(plain_name(name)))


@lru_cache(maxsize=4096)
def why_no_feature(name: str) -> str | None:
    if not name:
        return "unnamed"
    if _RUL_WORD.search(name):
        return A_LABEL
    reasons = [why for why, pattern in _NO_FEATURES.items() if re.fullmatch(pattern, fold(name))]
    reasons += [why for role, why in _NAMESAKES.items() if usual([name], USUAL_NAMES[role])]
    return reasons[0] if reasons else None


def is_export(names: Sequence[str]) -> bool:
    return {"engine", "life", "life_origin", "cycle", "outcome"} <= set(names)
