"""Why an engine has its priority: one plain sentence about the engine as it is now, and since when."""

from ruld.alerts import reasons
from ruld.alerts.rules import IN_DOUBT
from ruld.alerts.state import Alert
from ruld.domain.estimates import Estimate, Recorded
from ruld.views import wording
from ruld.views.status import Priority, Status

MOST_NAMED = 3  # sensors or limits in one sentence


def reason(status: Status) -> str:
    unseen = [] if status.failed else _unseen(status)
    clauses = [_state(status), *unseen, _failed_sensors(status)]
    sentence = "; ".join(filter(None, clauses)) or "no sign of trouble"
    return f"{sentence[0].upper()}{sentence[1:]}."


def outlook(status: Status) -> str:
    """The date to plan by, or nothing where it is not known."""
    earliest = status.may_fail_from
    if earliest is None:
        return ""
    day = wording.day(earliest, status.now)
    return f"overdue since {day}" if status.is_overdue else f"may fail from {day}"


def finding(estimate: Estimate) -> str:
    """What is wrong with the sensors, where the estimate has a suspect."""
    return "" if None in (estimate.suspect_reads, estimate.suspect_expected) else reasons.finding(estimate)


def _state(status: Status) -> str:
    subject = f"its {status.component}" if status.component else "it"
    if status.failed:
        subject = "it" if status.components and all(each.failed for each in status.components) else subject
        return f"{subject} failed{_when('on', status.since, status.now)}, and has not run since"
    if status.renewed:
        return f"{subject} was overhauled{_when('on', status.since, status.now)}, and has not run since"
    if status.priority == Priority.RECORDING:
        watched = "only its limits are watched" if status.alert else "it is only being recorded"
        why = status.estimate.reason if isinstance(status.estimate, Recorded) else None
        return f"{watched}, because {why or 'it has no model yet'}"
    is_warned = status.level == "warning" and not (status.is_unproven and status.is_unseen)
    if status.priority == Priority.CRITICAL or is_warned:
        word = "critical" if status.priority == Priority.CRITICAL else "warning"
    elif status.health == "degrading":
        word = "degrading"
    else:
        return ""
    by_alert = word == status.level
    opening = word + _when("since", status.level_since if by_alert else status.view.health_since, status.now)
    if word == "critical" and not by_alert and status.alert:
        opening += ", though its alert is not critical yet"
    facts = _facts(status, subject)
    return f"{opening}: {facts}" if facts else opening


def _facts(status: Status, subject: str) -> str:
    alert, estimate = status.alert, status.believed
    cause = alert.cause if alert and alert.level != "ok" else None
    facts = [
        f"{limit.channel} is {limit.value:g}, {limit.side} its limit of {limit.bound:g}"
        for limit in (alert.limits[:MOST_NAMED] if alert else ())
    ]
    if estimate is None:
        if not facts and cause == "unproven":
            facts.append("no reading has yet shown that it is sound")
    elif alert and cause in ("wear", "anomaly") and _is_held_over_a_restart(alert, estimate):
        facts.append(
            "its counter went back, so this level stands until an overhaul or more readings clear it"
        )
    elif estimate.rul is None or cause == "anomaly":
        if cause != "limit":
            facts.append(finding(estimate) or "its sensors have left their healthy state")
    elif cause != "limit" or estimate.health != "normal":
        facts.append(_life_left(status, estimate, subject))
    return ", and ".join(facts)


def _is_held_over_a_restart(alert: Alert, estimate: Estimate) -> bool:
    return reasons.is_only_held(estimate) and (
        "counter_restart" in estimate.flags or IN_DOUBT in alert.reason
    )


def _life_left(status: Status, estimate: Estimate, subject: str) -> str:
    cycles = wording.counted(round(estimate.rul or 0), "cycle")
    left = f"{'at least' if estimate.capped else 'about'} {cycles} left"
    left = "less than a cycle left" if round(estimate.rul or 0) < 1 else left
    is_past = status.silent or status.is_overdue
    text = f"{subject} had {left} when last heard" if is_past else f"{subject} has {left}"
    if estimate.risk and estimate.capped:  # sudden failures hardly move the cycles left
        horizon, risk = next(iter(estimate.risk.items()))
        return f"{text}, with a {wording.percent(risk)} risk of failure within {horizon}"
    date = outlook(status)
    return f"{text}, and {'is ' if status.is_overdue else ''}{date}" if date else text


def _unseen(status: Status) -> list[str]:
    clauses = []
    if status.blind:
        clauses.append(
            f"no estimate{_when('since', status.blind_since, status.now)}, because {_blinded_by(status)}"
        )
    if status.silent and not status.renewed:
        heard_at = status.view.heard_at
        clauses.append(
            "never heard" if heard_at is None else f"not heard{_when('since', heard_at, status.now)}"
        )
    return clauses


def _blinded_by(status: Status) -> str:
    estimate, alert = status.estimate, status.alert
    flags = estimate.flags if estimate and estimate.health == "unknown" else ()
    if changed := [flag.partition(":")[2] for flag in flags if flag.startswith("changed:")]:
        return f"{_named(changed)} never changed in training, and now has"
    if "unknown_regime" in flags:
        return "it runs in a condition that the model was not trained on"
    return (alert.blind_reason if alert else None) or "its readings cannot be used"


def _failed_sensors(status: Status) -> str:
    failed = status.alert.failed_sensors if status.alert else ()
    return f"{_named(list(failed))} {'has' if len(failed) == 1 else 'have'} failed" if failed else ""


def _named(sensors: list[str]) -> str:
    if len(sensors) > MOST_NAMED:
        return f"{len(sensors)} sensors"
    return f"the sensor{'s' * (len(sensors) > 1)} {' and '.join(sensors)}"


def _when(preposition: str, moment: float | None, now: float) -> str:
    return "" if moment is None else f" {preposition} {wording.moment(moment, now)}"
