"""What an engine's alert says, and when it has changed.

- The level follows from the estimates since the last renewal, in order, and from how the last life ended.
- An engine that has never had an estimate in its life is never called `ok` on that account.
- An alert's id depends only on the alerts so far, so it survives redelivery, restarts and rebuilds.
"""

from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
from msgspec.structs import replace

from ruld.alerts.explanation import Driver, drivers
from ruld.alerts.policy import level_after, why
from ruld.alerts.state import Alert, AlertEvidence, AlertState, Standing
from ruld.domain.estimates import Estimate
from ruld.domain.levels import LEVELS, AlertPolicy, Level
from ruld.domain.readings import timestamp
from ruld.model.spec import ModelSpec

SENSOR_FAULTS = ("missing", "stuck", "outlier")
BLIND = ""  # among the suspects, stands for the estimate as a whole
PAST_TENSE = {"overhaul": "overhauled", "failure": "failed", "retire": "retired"}
IN_DOUBT = (
    "with no times, its low cycles may be a backlog or a new life, and this level is the worse of the two"
)


@dataclass(frozen=True)
class AlertRules:
    spec: ModelSpec
    policy: AlertPolicy
    stale_after: float
    failed_after: int

    def weigh(self, tally: AlertEvidence, estimate: Estimate) -> AlertEvidence:
        """The tally after the next estimate: the very same object, if nothing has changed."""
        level = level_after(self.policy, tally.wear or "ok", estimate)
        if level and level != tally.wear:
            tally = replace(tally, wear=level)
        return self._count_faults(tally, estimate) if estimate.flags or tally.suspects else tally

    def reweigh(self, tally: AlertEvidence, estimate: Estimate) -> AlertEvidence:
        """The newest reading again, under what may be another model. That can only raise the level."""
        level = worst(tally.wear, level_after(self.policy, tally.wear or "ok", estimate))
        return tally if level == tally.wear else replace(tally, wear=level)

    def _count_faults(self, tally: AlertEvidence, estimate: Estimate) -> AlertEvidence:
        """A sensor fails when its count reaches the limit, and recovers at zero: a spike does neither."""
        faulty = {flag.partition(":")[2] for flag in estimate.flags if flag.startswith(SENSOR_FAULTS)}
        if unknown := estimate.health == "unknown":
            faulty.add(BLIND)
        if not faulty and not tally.suspects:
            return tally
        counts = dict(tally.suspects)
        for name in faulty:
            counts[name] = min(counts.get(name, 0) + 1, self.failed_after)
        if not unknown:  # an unusable reading clears no sensor
            counts = {name: n - (name not in faulty) for name, n in counts.items() if n > 1 or name in faulty}
        if counts == tally.suspects:
            return tally
        failed = sorted(n for n, count in counts.items() if count == self.failed_after or n in tally.failed)
        return AlertEvidence(tally.wear, counts, tuple(failed))

    def next_alert(
        self, engine: str, state: AlertState, estimate: Estimate | None, drift: np.ndarray | None, now: float
    ) -> Alert | None:
        """None unless it differs from the last one sent. `drift` is that of `estimate`, if at hand."""
        sent, standing, tally = state.sent, state.standing, state.tally
        event, level = standing.event, _level(tally, standing)
        kind = event.kind if event else None
        stale = state.stale and kind != "retire"
        failed = tuple(name for name in tally.failed if name != BLIND)
        unread = max(state.refused, standing.unplaced) >= self.failed_after and kind != "retire"
        blind = unread or BLIND in tally.failed
        if tally.wear is None and not (event or stale or blind or failed or _must_follow(sent, standing)):
            return None
        if kind == "overhaul":  # the tally is still the old life's
            failed, blind = (), unread
        if sent and (sent.life, sent.level, sent.stale) == (standing.life, level, stale):
            same_event = sent.event == kind or (sent.event, kind) == ("overhaul", None)
            if same_event and (sent.failed_sensors, sent.blind) == (failed, blind):
                return None

        sensors: tuple[Driver, ...] = ()
        if level != "ok" and estimate and estimate.health != "unknown" and drift is not None:
            sensors = drivers(self.spec, drift, estimate.regime or 0)
        elif level != "ok" and sent and sent.life == standing.life:
            sensors = sent.sensors
        cycle = event.cycle if event else estimate.cycle if estimate else 0
        identity = f"{state.serial + 1} {standing.life} {cycle} {level} {stale} {failed} {kind} {engine}"
        alert_id = blake2b(identity.encode(), digest_size=10).hexdigest()
        if event:
            reasons = [f"{PAST_TENSE[event.kind]} at cycle {event.cycle}"]
        elif estimate:
            own = why(self.policy, tally.wear or level, estimate)
            reasons = [own, *(f"{s.label} {s.direction} {abs(s.change):g}" for s in sensors[:3])]
        else:
            reasons = ["no estimate"]
        if standing.rival and level != "ok":
            reasons.append(IN_DOUBT)
        if stale:
            reasons.append(f"no reading since {estimate.time}" if estimate else "no reading")
        if blind:
            reasons.append("recent readings are rejected" if unread else "recent readings give no estimate")
        if failed:
            reasons.append(f"failed sensors: {', '.join(failed)}")
        return Alert(
            id=alert_id,
            episode=sent.episode if sent and (sent.life, sent.level) == (standing.life, level) else alert_id,
            engine=engine,
            life=standing.life,
            cycle=cycle,
            level=level,
            stale=stale,
            reason="; ".join(reasons),
            sensors=sensors,
            failed_sensors=failed,
            blind=blind,
            event=kind,
            time=timestamp(now),
        )


def worst(*levels: Level | None) -> Level | None:
    return max(filter(None, levels), key=LEVELS.index, default=None)


def _level(tally: AlertEvidence, standing: Standing) -> Level:
    if standing.event:
        return "critical" if standing.event.kind == "failure" else "ok"
    return worst(tally.wear, standing.rival) or ("critical" if standing.after_failure else "warning")


def _must_follow(sent: Alert | None, standing: Standing) -> bool:
    """Whether the last alert would be untrue of a life that has no estimate yet."""
    if sent is None:
        return standing.after_failure
    if sent.stale or sent.blind or sent.failed_sensors:
        return True
    return sent.event == "retire" or (sent.level == "critical") != standing.after_failure
