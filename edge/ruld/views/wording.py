"""Figures and flags in a planner's words, for the page and the terminal alike."""

import math
from collections import defaultdict
from collections.abc import Sequence
from time import gmtime, strftime

from ruld.domain.estimates import Estimate
from ruld.domain.readings import DAY
from ruld.views.track_record import LifeScore

MOST_CHANNELS_NAMED = 3  # for one kind of flag
UNITS = (("d", 86400), ("h", 3600), ("min", 60))
OUTCOMES = {
    "failed": "failed",
    "preventive": "ended before failure",
    "running": "running",
    None: "counter restarted",
}
RESULTS = {
    "in_time": "warned in time",
    "late": "warned late",
    "never_warned": "never warned",
    "needless": "warned needlessly",
    "heeded": "ended after a warning",
    "quiet": "ended with no warning",
    "unwatched": "not scored",
}


def verdict(score: LifeScore) -> str:
    if score.result == "never_warned" and score.level == "warning":
        return "failed at warning, never critical"
    return RESULTS[score.result]


def cycles_left(estimate: Estimate) -> str:
    return "" if estimate.rul is None else f"{estimate.rul:,.0f}{'+' * estimate.capped}"


def days_left(estimate: Estimate) -> str:
    return "" if estimate.days_left is None else f"{days(estimate.days_left)}{'+' * estimate.capped}"


def cycles_interval(estimate: Estimate) -> str:
    low, high = estimate.rul_low, estimate.rul_high
    return "" if low is None or high is None else f"{low:,.0f} to {high:,.0f}"


def days_interval(estimate: Estimate) -> str:
    low, high = estimate.days_left_low, estimate.days_left_high
    return "" if low is None or high is None else f"{days(low)} to {days(high)}"


def other_figures(estimate: Estimate) -> list[str]:
    """Days left, risks and anomaly, in that order, where they are known."""
    parts = [] if estimate.days_left is None else [f"{days_left(estimate)} days"]
    parts += [f"{percent(risk)} within {horizon}" for horizon, risk in (estimate.risk or {}).items()]
    return parts if estimate.anomaly is None else [*parts, f"anomaly {estimate.anomaly:.2f}"]


def days(count: float) -> str:
    return f"{count:,.0f}" if count >= 9.95 else f"{count:.1f}".removesuffix(".0")


def percent(share: float) -> str:
    """A chance is never shown as none, or as certain."""
    return "<1%" if share < 0.01 else ">99%" if share > 0.99 else f"{share:.0%}"


def span(seconds: float) -> str:
    for unit, length in UNITS:
        if seconds >= length:
            return f"{seconds // length:,.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def ago(seconds: float) -> str:
    return "just now" if seconds < 60 else f"{span(seconds)} ago"


def stamp(rfc3339: str) -> str:
    return f"{rfc3339[:10]} {rfc3339[11:16]} UTC"


def date(seconds: float, form: str = "%Y-%m-%d %H:%M") -> str:
    """In UTC."""
    return strftime(form, gmtime(seconds)) if abs(seconds) < 1e11 else ""  # NaN too


def day(seconds: float, now: float, month: str = "%B") -> str:
    """Such as `3 March`, with the year where it is not this one."""
    return date(seconds, f"%-d {month}" if date(seconds, "%Y") == date(now, "%Y") else f"%-d {month} %Y")


def moment(seconds: float, now: float) -> str:
    """The day, with the time where that is today or yesterday."""
    is_recent = now // DAY - 1 <= seconds // DAY <= now // DAY
    return f"{day(seconds, now)} at {date(seconds, '%H:%M')} UTC" if is_recent else day(seconds, now)


def titled(words: str) -> str:
    return "OK" if words == "ok" else words.capitalize()


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def measured(value: float, resolution: float) -> str:
    """A sensor's value, with the digits that tell values so far apart from one another."""
    size = resolution or abs(value) / 100 or 1
    decimals = max(0, 1 - math.floor(math.log10(size)))
    return f"{value:,.{decimals}f}" if decimals < 8 and abs(value) < 1e9 else f"{value:.5g}"


def grouped(flags: Sequence[str]) -> list[str]:
    """A count in place of a long run of `missing:` or the like."""
    by_kind: dict[str, list[str]] = defaultdict(list)
    for flag in flags:
        by_kind[flag.partition(":")[0]].append(flag)
    return [
        ", ".join(same) if len(same) <= MOST_CHANNELS_NAMED else f"{len(same)} channels {kind}"
        for kind, same in by_kind.items()
    ]
