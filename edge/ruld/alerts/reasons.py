"""Why an estimate gives a level, in a planner's words."""

import math

from ruld.alerts.policy import figure_of, is_unusual
from ruld.domain.estimates import Estimate
from ruld.domain.levels import AlertPolicy, Level, level_at
from ruld.model.estimates import NAMED_FROM


def why(policy: AlertPolicy, level: Level, estimate: Estimate) -> str:
    if estimate.health == "unknown":
        return f"no estimate ({', '.join(estimate.flags)})"
    if level != "ok" and is_for_anomaly(policy, level, estimate) and not is_only_held(estimate):
        return finding(estimate)
    judge, value = figure_of(policy, estimate)
    outlook = _outlook(judge, value, estimate)
    if level == "ok":
        return outlook
    if value is None:
        return f"{outlook}, and its health is {estimate.health}"
    bound = judge.critical if level == "critical" else judge.warning
    named = f"the {level} bound of {_percent(bound) if judge.unit == 'risk' else format(bound, 'g')}"
    if level_at(judge, "ok", value, may_fall=True) == level:
        return f"{outlook}, at or {'over' if judge.rising else 'under'} {named}"
    return f"{outlook}, and no sound estimate has yet been well clear of {named}"


def is_only_held(estimate: Estimate) -> bool:
    """Whether it shows nothing wrong, so that any level is held from earlier estimates."""
    return estimate.health == "normal" and (estimate.anomaly or 0) < NAMED_FROM


def is_for_anomaly(policy: AlertPolicy, level: Level, estimate: Estimate) -> bool:
    """Whether it is the anomaly, and not wear, that holds the estimate at this level."""
    judge, value = figure_of(policy, estimate)
    if judge.unit == "anomaly":
        return True
    is_worn = estimate.health != "normal" if value is None else level_at(judge, "ok", value, True) != "ok"
    return level == "warning" and not is_worn and is_unusual(policy, level, estimate)


def finding(estimate: Estimate) -> str:
    reads, expected = estimate.suspect_reads, estimate.suspect_expected
    if estimate.suspect is None or reads is None or expected is None:
        return f"the sensors have left their healthy state, with an anomaly of {estimate.anomaly:g}"
    # One decimal, or as many as show two digits of the difference.
    decimals = min(max(1, 1 - math.floor(math.log10(abs(reads - expected) or 1))), 12)
    return f"{estimate.suspect} reads {reads:.{decimals}f}, where {expected:.{decimals}f} was expected"


def _outlook(judge: AlertPolicy, value: float | None, estimate: Estimate) -> str:
    if estimate.rul is None:
        return "the sensors read as expected"
    about = "at least" if estimate.capped else "about"
    if judge.unit == "days":
        days = estimate.days_left, estimate.days_left_low, estimate.days_left_high
        return "{} {:g} days left ({:g} to {:g})".format(about, *days)
    cycles = f"{about} {estimate.rul:.0f} cycles left ({estimate.rul_low:.0f} to {estimate.rul_high:.0f})"
    if judge.unit == "risk" and value is not None:
        return f"{cycles}, with a {_percent(value)} risk of failure within {judge.horizon} cycles"
    return cycles


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
