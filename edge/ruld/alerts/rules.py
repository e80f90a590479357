"""What an engine's alert says, and when it has changed.

- The level follows from the estimates since the last renewal, in order, and from how the last life ended.
- `ok` is earned. An engine that is blind, or has had no estimate in its life, is at `warning` or worse.
- An alert's id depends only on the alerts so far, so it survives redelivery, restarts and rebuilds.
"""

from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter

import numpy as np
from msgspec.structs import replace

from ruld.alerts.acknowledging import carried_over
from ruld.alerts.explanation import Driver, drivers, with_suspect
from ruld.alerts.policy import level_after
from ruld.alerts.reasons import is_for_anomaly, is_only_held, why
from ruld.alerts.state import Alert, AlertEvidence, AlertState, Cause, Standing, identified
from ruld.domain.estimates import RECORDING, Estimate
from ruld.domain.levels import LEVELS, AlertPolicy, Level
from ruld.domain.readings import timestamp
from ruld.model.spec import ModelSpec

SENSOR_FAULTS = ("missing", "stuck", "outlier")
BLIND = ""  # among the suspects, stands for the estimate as a whole
PAST_TENSE = {"overhaul": "overhauled", "failure": "failed", "retire": "retired"}
IN_DOUBT = "its low cycles may be a backlog or a new life, and this level is the worse of the two"
MOST_NAMED = 3  # limits in one reason
NO_ESTIMATE = "recent readings give no estimate"
NO_CHANNELS = "recent readings lack every channel that has a limit"

_news = attrgetter(
    "life", "level", "stale", "failed_sensors", "blind_reason", "cause", "limits", "kind", "component"
)


@dataclass(frozen=True)
class AlertRules:
    spec: ModelSpec | None  # None for a kind that has no model
    policy: AlertPolicy
    failed_after: int
    kind: str | None = None
    component: str | None = None

    def weigh(self, evidence: AlertEvidence, estimate: Estimate) -> AlertEvidence:
        """The evidence after the next estimate: the very same object, if nothing has changed."""
        level = level_after(self.policy, evidence.wear or "ok", estimate)
        if level and level != evidence.wear:
            evidence = replace(evidence, wear=level)
        faulty = _faulty(estimate.flags, estimate.health) if estimate.flags or evidence.suspects else ()
        return self._count_faults(evidence, faulty) if faulty or evidence.suspects else evidence

    def reweigh(self, evidence: AlertEvidence, estimate: Estimate) -> AlertEvidence:
        """The newest reading again, under what may be another model. That can only raise the level."""
        level = worst(evidence.wear, level_after(self.policy, evidence.wear or "ok", estimate))
        return evidence if level == evidence.wear else replace(evidence, wear=level)

    def _count_faults(self, evidence: AlertEvidence, faulty: tuple[str, ...]) -> AlertEvidence:
        """A sensor fails when its count reaches the limit, and recovers at zero: a spike does neither."""
        counts = dict(evidence.suspects)
        for name in faulty:
            counts[name] = min(counts.get(name, 0) + 1, self.failed_after)
        if BLIND not in faulty:  # an unusable reading clears no sensor
            counts = {name: n - (name not in faulty) for name, n in counts.items() if n > 1 or name in faulty}
        if counts == evidence.suspects:
            return evidence
        failed = sorted(
            n for n, count in counts.items() if count == self.failed_after or n in evidence.failed
        )
        return AlertEvidence(evidence.wear, counts, tuple(failed))

    def is_unwatched(self, state: AlertState, estimate: Estimate | None) -> bool:
        """An engine with no model and no limits has no alert. Clear any that it had."""
        return state.limits is None and not state.unproven and self._has_no_model(estimate)

    def next_alert(
        self, engine: str, state: AlertState, estimate: Estimate | None, drift: np.ndarray | None, now: float
    ) -> Alert | None:
        """None unless it differs from the last one sent. `drift` is that of `estimate`, if at hand."""
        if self.is_unwatched(state, estimate):
            return None
        alert, sent = self._outline(engine, state, estimate), state.sent
        has_news = state.evidence.wear or state.limits or alert.event or alert.stale or alert.blind
        if not (has_news or alert.failed_sensors or _must_follow(sent, state.standing)):
            return None
        if sent and _says_the_same(sent, alert):
            return None

        # Where an ending has been undone, the alert goes on from the one that it cut short.
        interrupted = state.interrupted
        before = interrupted if interrupted and interrupted.life == alert.life and not alert.event else sent
        if before and _is_renumbered(before, state.standing):
            before = replace(before, life=alert.life)
        alert = _dated(replace(alert, time=timestamp(now)), before, state, estimate)
        alert = replace(alert, sensors=self._drivers(alert, before, estimate, drift))
        reason = "; ".join(self._reasons(alert, state, estimate, has_just_come=drift is not None))
        acknowledged = carried_over(before, alert) if before else None
        return identified(replace(alert, reason=reason, acknowledged=acknowledged), state.serial)

    def _has_no_model(self, estimate: Estimate | None) -> bool:
        return self.spec is None or (estimate is not None and estimate.flags == RECORDING)

    def _outline(self, engine: str, state: AlertState, estimate: Estimate | None) -> Alert:
        """The alert without its words, times and ids."""
        event, limits = state.standing.event, state.limits
        kind = event.kind if event else None
        failed = {*state.evidence.failed, *(limits.failed if limits else ())} - {BLIND}
        blind_reason = None if kind == "retire" else self._blind_reason(state, estimate)
        level, cause = self._level(state, estimate, blind_reason is not None)
        return Alert(
            id="",
            episode="",
            engine=engine,
            life=state.standing.life,
            cycle=event.cycle if event else estimate.cycle if estimate else 0,
            level=level,
            stale=state.stale and kind != "retire",
            reason="",
            sensors=(),
            failed_sensors=() if kind == "overhaul" else tuple(sorted(failed)),
            blind=blind_reason is not None,
            event=kind,
            time="",
            kind=self.kind,
            component=self.component,
            blind_reason=blind_reason,
            cause=cause,
            limits=limits.breaches if limits and not event else (),
        )

    def _blind_reason(self, state: AlertState, estimate: Estimate | None) -> str | None:
        event, limits = state.standing.event, state.limits
        if state.unproven:
            return state.unproven
        if event and event.kind == "overhaul":  # the evidence is still the old life's
            return None
        if limits and self._has_no_model(estimate):
            return NO_CHANNELS if limits.failed == limits.channels else None
        return NO_ESTIMATE if BLIND in state.evidence.failed else None

    def _level(self, state: AlertState, estimate: Estimate | None, blind: bool) -> tuple[Level, Cause | None]:
        standing = state.standing
        if standing.event and standing.event.kind == "failure":
            return "critical", None
        if standing.event:
            return ("warning", "unproven") if blind else ("ok", None)
        found: list[tuple[Level, Cause | None]] = [("ok", None)]  # of equals, the first is the cause
        found += [(breach.level, "limit") for breach in (state.limits.breaches if state.limits else ())]
        if wear := worst(state.evidence.wear, standing.rival):
            found.append((wear, self._cause_of(wear, state.sent, estimate)))
        elif not self._has_no_model(estimate):
            found.append(("critical" if standing.after_failure else "warning", "unproven"))
        if blind:
            found.append(("warning", "unproven"))
        return max(found, key=lambda each: LEVELS.index(each[0]))

    def _cause_of(self, level: Level, sent: Alert | None, estimate: Estimate | None) -> Cause:
        """Within an episode, wear may take over from an anomaly but never gives way to one."""
        before = sent.cause if sent and sent.level == level else None
        if estimate is None or estimate.health == "unknown":
            return "anomaly" if before == "anomaly" or self.policy.unit == "anomaly" else "wear"
        return "anomaly" if before != "wear" and is_for_anomaly(self.policy, level, estimate) else "wear"

    def _drivers(
        self, alert: Alert, before: Alert | None, estimate: Estimate | None, drift: np.ndarray | None
    ) -> tuple[Driver, ...]:
        if alert.level == "ok" or (alert.cause == "limit" and estimate and estimate.health == "normal"):
            return ()
        if before and before.life < alert.life and estimate and is_only_held(estimate) and not alert.event:
            return before.sensors if before.level == alert.level else ()
        if self.spec and estimate and estimate.health != "unknown" and drift is not None:
            suspect = estimate.suspect if alert.cause == "anomaly" else None
            drift = with_suspect(self.spec, drift, estimate) if suspect else drift
            found = drivers(self.spec, drift, estimate.regime or 0)
            return tuple(sorted(found, key=lambda each: each.sensor != suspect))
        return before.sensors if before and before.life == alert.life else ()

    def _reasons(
        self, alert: Alert, state: AlertState, estimate: Estimate | None, has_just_come: bool
    ) -> list[str]:
        event, wear = state.standing.event, state.evidence.wear
        reasons = [str(breach) for breach in alert.limits[:MOST_NAMED]]
        if event:
            reasons.append(f"{PAST_TENSE[event.kind]} at cycle {event.cycle}")
        elif self._has_no_model(estimate):
            reasons = reasons or ([] if alert.blind else ["within its limits"])
        elif estimate and alert.cause != "unproven" and (not reasons or wear not in (None, "ok")):
            reasons.append(why(self.policy, wear or alert.level, estimate))
        elif not (reasons or alert.blind):
            reasons.append("no reading of this life has given an estimate")
        if alert.sensors and alert.cause == "wear":
            driver = alert.sensors[0]
            reasons.append(f"{driver.label} is {driver.direction} by {abs(driver.change):g}")
        if state.standing.rival and alert.level != "ok":
            reasons.append(IN_DOUBT)
        if alert.stale:
            # One that is old as it comes may be the first of a backlog, so its time would soon mislead.
            reasons.append(
                f"no reading since {estimate.time}" if estimate and not has_just_come else "no recent reading"
            )
        if alert.blind_reason:
            reasons.append(alert.blind_reason)
        if alert.failed_sensors:
            reasons.append(f"failed sensors: {', '.join(alert.failed_sensors)}")
        return reasons


@lru_cache(maxsize=1024)
def _faulty(flags: tuple[str, ...], health: str) -> tuple[str, ...]:
    sensors = dict.fromkeys(flag.partition(":")[2] for flag in flags if flag.startswith(SENSOR_FAULTS))
    return tuple((sensors | {BLIND: None}) if health == "unknown" else sensors)


def worst(*levels: Level | None) -> Level | None:
    return max(filter(None, levels), key=LEVELS.index, default=None)


def _is_renumbered(sent: Alert, standing: Standing) -> bool:
    """Whether the alert rose within this very life, as when an old overhaul is entered afterwards."""
    if sent.event or standing.began is None or sent.life >= standing.life:
        return False
    return timestamp(standing.began) < (sent.since or sent.time)


def _says_the_same(sent: Alert, alert: Alert) -> bool:
    same_event = sent.event == alert.event or (sent.event, alert.event) == ("overhaul", None)
    is_retired = sent.event == "retire" and sent.life == alert.life  # it may be another gateway's by now
    return same_event and (is_retired or _news(sent) == _news(alert))


def _dated(alert: Alert, before: Alert | None, state: AlertState, estimate: Estimate | None) -> Alert:
    """With its episode, and when that and any blindness began. A reading's own time says when."""
    event, measured = state.standing.event, estimate.time if estimate else alert.time
    episode, since, blind_since = "", alert.time if alert.cause == "unproven" else measured, None
    if alert.blind:
        began = measured if alert.blind_reason in (NO_ESTIMATE, NO_CHANNELS) else alert.time
        blind_since = (before.blind_since or before.time) if before and before.blind else began
    if before and (before.life, before.level) == (alert.life, alert.level):
        episode, since = before.episode, before.since or before.time
        if alert.level != "ok" and not (event or before.event):
            alert = replace(alert, cycle=before.cycle)
    elif blind_since and alert.cause == "unproven":
        since = blind_since
    if event and alert.cause is None and not (episode and before and before.event == event.kind):
        since = min(measured, alert.time) if event.time is None else timestamp(event.time)
    return replace(alert, episode=episode, since=since, blind_since=blind_since)


def _must_follow(sent: Alert | None, standing: Standing) -> bool:
    """Whether the last alert would be untrue of a life that has no estimate yet."""
    if sent is None:
        return standing.after_failure
    if sent.stale or sent.blind or sent.failed_sensors:
        return True
    return sent.event == "retire" or (sent.level == "critical") != standing.after_failure
