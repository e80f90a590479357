"""An engine's alert: what it says, and when it has changed.

- Only two things lower a level: an estimate with no flags, and an event that ends the life.
- An engine that has never had an estimate in its life is never called `ok` on that account.
- An alert's id depends only on the alerts so far, so it survives redelivery, restarts and rebuilds.
"""

from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
from msgspec import Struct

from ruld.alerts.explanation import Driver, drivers
from ruld.domain.estimates import Estimate
from ruld.domain.levels import AlertPolicy, Level, next_level
from ruld.domain.readings import Event, EventKind, timestamp
from ruld.model.spec import ModelSpec

SENSOR_FAULTS = ("missing", "stuck", "outlier")
BLIND = ""  # among the suspects, stands for the estimate as a whole
PAST_TENSE = {"overhaul": "overhauled", "failure": "failed", "retire": "retired"}


class Alert(Struct, frozen=True):
    id: str
    episode: str  # stays the same while the life and the level do
    engine: str
    life: int
    cycle: int
    level: Level
    stale: bool
    reason: str
    sensors: tuple[Driver, ...]
    failed_sensors: tuple[str, ...]
    blind: bool
    event: EventKind | None
    time: str


class Standing(Struct, frozen=True):
    """What an engine's lives and events mean for its alert, at one moment."""

    life: int
    renewal: int | None  # the open life's key, if an event began it
    event: Event | None  # an ending that no reading of a new life has followed


class AlertState(Struct):
    wear: Level | None = None  # what the estimates say; None until there is one
    renewal: int | None = None
    stale: bool = False
    suspects: dict[str, int] = {}  # bad readings less good ones
    failed: list[str] = []
    serial: int = 0
    sent: Alert | None = None

    def renew(self, standing: Standing) -> bool:
        """Start afresh, if an event began the open life and that is news."""
        if standing.renewal is None or standing.renewal == self.renewal:
            return False
        self.wear, self.renewal, self.suspects, self.failed = None, standing.renewal, {}, []
        return True


@dataclass(frozen=True)
class AlertRules:
    spec: ModelSpec
    policy: AlertPolicy
    stale_after: float
    failed_after: int

    def weigh(self, state: AlertState, estimate: Estimate, fresh: bool) -> bool:
        """Take in an estimate, and say if the state changed. A recomputed one can only raise the level."""
        changed = False
        value = getattr(estimate, self.policy.on)
        if estimate.rul is not None:
            level = next_level(self.policy, state.wear or "ok", value, estimate.rul, estimate.flags, fresh)
            changed, state.wear = level != state.wear, level
        if fresh and (estimate.flags or state.suspects):
            changed |= self._count_faults(state, estimate)
        return changed

    def _count_faults(self, state: AlertState, estimate: Estimate) -> bool:
        """A sensor fails when its count reaches the limit, and recovers at zero: a spike does neither."""
        faulty = {flag.partition(":")[2] for flag in estimate.flags if flag.startswith(SENSOR_FAULTS)}
        if estimate.rul is None:
            faulty.add(BLIND)
        if not faulty and not state.suspects:
            return False
        counts = dict(state.suspects)
        for name in faulty:
            counts[name] = min(counts.get(name, 0) + 1, self.failed_after)
        if estimate.rul is not None:  # an unusable reading clears no sensor
            counts = {name: n - (name not in faulty) for name, n in counts.items() if n > 1 or name in faulty}
        if counts == state.suspects:
            return False
        state.suspects = counts
        state.failed = sorted(
            n for n, count in counts.items() if count == self.failed_after or n in state.failed
        )
        return True

    def announce(
        self,
        engine: str,
        state: AlertState,
        standing: Standing,
        estimate: Estimate | None,
        drift: np.ndarray | None,
        now: float,
    ) -> Alert | None:
        """The new alert, if it differs from the last one sent. `drift` is that of `estimate`, if at hand."""
        sent, event = state.sent, standing.event
        level = _level(state, event)
        kind = event.kind if event else None
        stale = state.stale and kind != "retire"
        failed = tuple(name for name in state.failed if name != BLIND)
        blind = BLIND in state.failed
        if state.wear is None and not (event or stale or state.failed or (sent and _needs_clearing(sent))):
            return None
        if sent and (sent.life, sent.level, sent.stale) == (standing.life, level, stale):
            same_event = sent.event == kind or (sent.event, kind) == ("overhaul", None)
            if same_event and (sent.failed_sensors, sent.blind) == (failed, blind):
                return None

        if level == "ok":
            sensors: tuple[Driver, ...] = ()
        elif estimate and estimate.regime is not None and estimate.rul is not None and drift is not None:
            sensors = drivers(self.spec, drift, estimate.regime)
        else:
            sensors = sent.sensors if sent and sent.life == standing.life else ()
        cycle = event.cycle if event else estimate.cycle if estimate else 0
        state.serial += 1
        identity = f"{state.serial} {standing.life} {cycle} {level} {stale} {failed} {kind} {engine}"
        alert_id = blake2b(identity.encode(), digest_size=10).hexdigest()
        same_episode = sent is not None and (sent.life, sent.level) == (standing.life, level)
        reasons = [self._main_reason(level, event, estimate, sensors)]
        if stale:
            reasons.append(f"no reading since {estimate.time}" if estimate else "no reading")
        if blind:
            reasons.append("recent readings give no estimate")
        if failed:
            reasons.append(f"failed sensors: {', '.join(failed)}")
        state.sent = Alert(
            id=alert_id,
            episode=sent.episode if sent and same_episode else alert_id,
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
        return state.sent

    def _main_reason(
        self, level: Level, event: Event | None, estimate: Estimate | None, sensors: tuple[Driver, ...]
    ) -> str:
        if event:
            return f"{PAST_TENSE[event.kind]} at cycle {event.cycle}"
        if estimate is None or estimate.rul is None:
            return f"no estimate ({', '.join(estimate.flags)})" if estimate else "no estimate"
        left = f"{'at least' if estimate.capped else 'about'} {estimate.rul:.0f} cycles left"
        reason = f"{left} ({estimate.rul_low:.0f} to {estimate.rul_high:.0f})"
        if level != "ok":
            bound = self.policy.critical if level == "critical" else self.policy.warning
            if getattr(estimate, self.policy.on) <= bound:
                reason += f": {self.policy.on} is {bound:g} or less"
            else:
                reason += f": {level} stands until an estimate with no flags is clear of it"
        return "; ".join([reason, *(f"{s.label} {s.direction} {abs(s.change):g}" for s in sensors[:3])])


def _level(state: AlertState, event: Event | None) -> Level:
    if event:
        return "critical" if event.kind == "failure" else "ok"
    if state.wear is not None:
        return state.wear
    return "critical" if state.sent and state.sent.level == "critical" else "warning"


def _needs_clearing(sent: Alert) -> bool:
    return sent.stale or sent.blind or bool(sent.failed_sensors) or sent.event == "retire"
