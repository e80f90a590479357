"""Sends an engine's alerts when they change, and chooses which component speaks for the machine."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from ruld.alerts.components import worst_alert, worst_estimate
from ruld.alerts.state import Alert, AlertEvidence, Standing
from ruld.domain.estimates import Estimate, Recorded
from ruld.domain.readings import CLOCK_RESET, timestamp
from ruld.scoring import guard
from ruld.scoring.clock import EARLIEST_CREDIBLE, SteadyClock
from ruld.scoring.engine import Engine
from ruld.scoring.outputs import Cleared, OfComponent, Output
from ruld.scoring.records import MACHINE, Store

LEAST_CHANGE = 0.1  # of the silence that is allowed; each change is written


class Announcer:
    """The round must have touched each engine that it is given, and the engine must have its kind."""

    def __init__(self, store: Store) -> None:
        self._store, self.clock = store, SteadyClock()
        self.outputs: list[Output] = []

    def note_heard(self, engine: Engine, received: float, time: float | None) -> bool:
        """True if the reading was too old, even as it arrived, to end a silence."""
        if (sign := engine.sign) and time is not None and sign.time > time:
            received, time = sign.received, sign.time
        latest, pauses = engine.latest, engine.pauses
        latest.seen = seen = received if time is None else time
        delay = received - seen if received > seen >= EARLIEST_CREDIBLE else 0.0
        latest.heard = received - delay + self.clock.offset
        if pauses and (pause := received - delay - pauses.latest) >= 1:
            pauses.hear(received - delay)
            if pause >= 60 or not latest.fed % 16:
                self.judge_pauses(engine)
        return delay > engine.record.silent_after

    def judge_pauses(self, engine: Engine) -> None:
        assert engine.kind
        record, allowed = engine.record, engine.kind.alerts.silent_after(engine.pauses)
        margin = 0 if engine.kind.alerts.stale_after_seconds else LEAST_CHANGE
        if abs(allowed - record.silent_after) > margin * allowed:
            record.silent_after, engine.is_edited = allowed, True

    def is_silent(self, engine: Engine) -> bool:
        latest = engine.latest
        return latest.seen is not None and self.clock.is_silent(
            latest.seen, latest.heard, engine.record.silent_after
        )

    def is_behind(self, engine: Engine) -> bool:
        return engine.behind_since is not None and self.clock.now - engine.behind_since > guard.BEHIND_SECONDS

    def announce(
        self,
        engine: Engine,
        evidence: Sequence[AlertEvidence] | None = None,
        standings: Sequence[Standing] | None = None,
        drifts: Sequence[np.ndarray | None] | None = None,
        now: float | None = None,
    ) -> None:
        """Send each of its alerts that has changed."""
        kind, record, estimates = engine.kind, engine.record, engine.latest.parts or [engine.latest.estimate]
        assert kind
        record.alert.stale, engine.is_edited = self.is_silent(engine), True
        engine.standings = standings or engine.standings
        unproven = self._why_unproven(engine)
        for part, (scorer, state) in enumerate(zip(kind.scorers, engine.states, strict=True)):
            if evidence and standings:
                state.evidence, state.standing = evidence[part], standings[part]
            state.stale, estimate = record.alert.stale, _redated(estimates[part], engine.latest.seen)
            state.unproven = kind.unusable.get(scorer.rules.component, unproven)
            drift = drifts[part] if drifts else None
            if scorer.rules.is_unwatched(state, estimate):
                if state.sent and not kind.has_parts:
                    self.outputs.append(Cleared(engine.id, "alert"))
                state.sent = None
            elif alert := scorer.rules.next_alert(engine.id, state, estimate, drift, now or self.clock.wall):
                self.send_alert(engine, part, alert)
        self.follow_worst(engine)

    def _why_unproven(self, engine: Engine) -> str | None:
        assert engine.kind
        record, key = engine.record, engine.kind.key
        if key.models is None and record.estimated:  # to clear its alert would make it look healthy
            return key.reason
        if key.models is None and engine.latest.estimate and not (engine.states[0].limits or record.stall):
            return None  # it is only recorded, and claims nothing
        return guard.why_unproven(record, engine.kind.alerts.sensor_failed_after, self.is_behind(engine))

    def send_alert(self, engine: Engine, part: int, alert: Alert) -> None:
        """Where there are components, call `follow_worst` after the last."""
        engine.states[part].record(alert)
        if not engine.record.parts:
            self._send_machines(engine, alert)
        elif alert.component:
            self._store.add_alert(engine.id, engine.latest.newest, alert, alert.component)
            self.outputs.append(OfComponent(alert))

    def follow_worst(self, engine: Engine) -> None:
        record, shown = engine.record, engine.record.alert.sent
        if alerts := {name: state.sent for name, state in record.parts.items() if state.sent}:
            alert = worst_alert(alerts, (shown.component or MACHINE) if shown else None)
            if not shown or alert.id != shown.id:
                record.alert.record(alert)
                self._send_machines(engine, alert)

    def _send_machines(self, engine: Engine, alert: Alert) -> None:
        engine.alert_is_out = True
        self._store.add_alert(engine.id, engine.latest.newest, alert)
        self.outputs.append(alert)

    def show(self, engine: Engine, estimates: Sequence[Estimate | None]) -> None:
        """Take these, one from each scorer, as the engine's latest."""
        latest, estimate = engine.latest, estimates[0]
        if len(estimates) > 1:
            latest.parts, alert = list(estimates), engine.record.alert.sent
            fitted = [  # not of a component that has since been replaced
                None if each and state.sent and state.sent.life > each.life else each
                for each, state in zip(estimates, engine.states, strict=True)
            ]
            estimate = self.worst(fitted, alert) or self.worst(estimates, alert)
        if estimate is not None and (latest.estimate is None or latest.estimate.health != estimate.health):
            latest.health_since = latest.seen
        latest.estimate = estimate

    @staticmethod
    def worst(estimates: Sequence[Estimate | None], alert: Alert | None) -> Estimate | None:
        if len(estimates) == 1:
            return estimates[0]
        # The machine as a whole may have no model, and then has only its limits.
        known = {
            each.component or MACHINE: each for each in estimates if each and not isinstance(each, Recorded)
        }
        if alert and alert.level != "ok" and alert.component is None and MACHINE in known:
            return known[MACHINE]
        return worst_estimate(known, alert) if known else None

    def follow_alert(self, engine: Engine) -> None:
        """Send the machine's estimate, if its alert has made it another component's."""
        if parts := engine.latest.parts:
            shown = engine.latest.estimate
            self.show(engine, parts)
            if (estimate := engine.latest.estimate) and estimate != shown:
                self.outputs.append(estimate)

    @staticmethod
    def estimates_of(engine: Engine) -> Iterator[tuple[str | None, Estimate]]:
        """The machine's, and each component's."""
        if engine.latest.estimate:
            yield None, engine.latest.estimate
        yield from ((each.component, each) for each in engine.latest.parts if each and each.component)

    def send_estimates(self, engine: Engine) -> None:
        for component, estimate in self.estimates_of(engine):
            self.outputs.append(OfComponent(estimate) if component else estimate)
            engine.estimate_is_out = True


def _redated(estimate: Estimate | None, seen: float | None) -> Estimate | None:
    """An estimate keeps the time that its reading stated, but no alert is dated by a clock that was reset."""
    if estimate and seen and estimate.time < timestamp(max(seen - CLOCK_RESET, 0)):
        return replace(estimate, time=timestamp(seen))
    return estimate
