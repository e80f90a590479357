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
BY_NAME, BY_VALUES, NUMBERS = "by its name", "by its values", "numbers"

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
        "measurement",
    ),
    Role.VALUE: ("value", "(?:tag|sensor|float|numeric)value|val|reading|wert"),
    Role.QUALITY: ("(?:data|opc)?quality(?:code)?|statuscode|(?:is)?(?:good|valid|validity)",),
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
COUNTERS = (*USUAL_NAMES[Role.CYCLE], *TIME_AS_COUNTER)

# Columns that may say which lives failed: where 1 means that it did, that it did not, or either.
ONE_IS_FAILED = (
    r"(?:is|has|machine)?(?:fail(?:ed|ure)?|broken|dead|died|event)(?:flag|observed|occurred|indicator)?"
    r"|uncensored|notcensored"
)
ONE_IS_CENSORED = (
    r"(?:is|right|still)?(?:cens(?:or|ored|oring)?|suspended|survived|alive)(?:flag|indicator)?"
    r"|notfailed|nofailure"
)
MAY_TELL_OUTCOME = (
    ONE_IS_FAILED,
    ONE_IS_CENSORED,
    "(?:machine|life|end|final)?(?:status|state)|result|label|target|class",
)
_NO_FEATURES = {
    AN_INDEX: r"#|index|idx|unnamed[\d_]*|level\d|indexlevel\d|row(?:id|no|nr|num|number)?|no|nr",
    A_LABEL: (
        r"labels?.*|.*label\d*|target(?:\d*|class|value|var|variable)|class|status|fault(?:type|class|mode)?"
        r"|(?:is)?(?:anomaly|anomalous|changepoint|outlier)(?:flag|score)?"
        r"|(?:is|has|will|near|early|machine)?fail(?:s|soon|(?:ed|ure|ing|in|within)\w*)?"
        r"|health(?:state|status|class|stage)?|(?:life|degradation|wear)?stage|lifephase"
        r"|(?:max|last|final|total)(?:cycles?|time|life)|(?:cycles?|time)max"
        r"|(?:life|cycles?)(?:ratio|frac|fraction|pct|percent|percentage|norm.*)|norm.*cycles?"
        f"|{ONE_IS_FAILED}|{ONE_IS_CENSORED}"
    ),
    "an id": "(?:dataset|subset|fleet)(?:id)?|split|fold",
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


def is_named_after(name: str, other: str) -> bool:
    """As `temperature quality` is after `temperature`. `sensor 20` is not after `sensor 2`."""
    own = re.escape(plain_name(other))
    return len(own) > 1 and name != other and bool(re.search(rf"^{own}(?!\d)|{own}$", fold(name)))


def renamed(names: Sequence[str], renames: Sequence[tuple[str, str]]) -> list[str]:
    new_names = {at: new for old, new in renames for at in called(names, old)}
    return [new_names.get(at, name) for at, name in enumerate(names)]


def is_usual(name: str, patterns: Sequence[str]) -> bool:
    return any(re.fullmatch(pattern, plain_name(name)) for pattern in patterns)


@lru_cache(maxsize=4096)
def why_no_feature(name: str) -> str | None:
    if not name:
        return "unnamed"
    if _RUL_WORD.search(name):
        return A_LABEL
    reasons = [why for why, pattern in _NO_FEATURES.items() if re.fullmatch(pattern, fold(name))]
    reasons += [why for role, why in _NAMESAKES.items() if is_usual(name, USUAL_NAMES[role])]
    return reasons[0] if reasons else None


def is_export(names: Sequence[str]) -> bool:
    return {"engine", "life", "life_origin", "cycle", "outcome"} <= set(names)
