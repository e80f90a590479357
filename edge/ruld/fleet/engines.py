"""All engines' estimates and alerts, kept in step with their lives.

- A slot of the estimator only ever moves forward. To change a life's past, a new slot is fed its history.
- An engine is cold until it is needed. All that is held here can be rebuilt from the store, so after any
  error `abandon` makes the touched engines cold again.
- Work comes in rounds: any input, then `settle`, then `committed` or `abandon`.
"""

from bisect import bisect, insort
from collections import Counter
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple, Protocol

from ruld.domain.estimates import Estimate
from ruld.domain.levels import Level
from ruld.domain.readings import Event, Reading, Unusable
from ruld.fleet.limits import Limits
from ruld.fleet.steps import Output, Purpose, Rebuild, Refusal, Steps, Tracked
from ruld.lives.placement import Placement
from ruld.lives.records import Engine, Ledger, Life

_CYCLE = attrgetter("cycle")


class Store(Ledger, Protocol):
    def engine_ids(self) -> list[str]: ...

    def create(self, engine_id: str) -> Engine: ...

    def load(self, engine_id: str) -> Engine: ...

    def save(self, engine: Engine) -> None: ...


class EngineView(NamedTuple):
    engine: str
    estimate: Estimate | None
    level: Level | None  # None until there is an alert
    stale: bool
    last_seen: float | None  # when the newest reading was measured, in seconds since the epoch
    young_distance: float | None
    renewed: bool = False  # overhauled since its estimate, with no reading of the new life yet


class Fleet:
    def __init__(self, store: Store, limits: Limits, steps: Steps) -> None:
        self._store, self._limits = store, limits
        self._tracked = {name: Tracked(name) for name in store.engine_ids()}
        self._touched: dict[str, Tracked] = {}
        self._rebuilding: dict[str, Tracked] = {}
        self._created: list[str] = []
        self.counts: Counter[str] = Counter()  # in this round
        self.use(steps)

    def use(self, steps: Steps) -> None:
        """Change the model, between rounds. Every engine goes cold."""
        limits, self.steps = self._limits, steps
        self._placement = Placement(self._store, self, steps.channels, limits.max_gap, limits.max_cycles)
        for tracked in self._tracked.values():
            tracked.engine, tracked.slot, tracked.estimate_is_out = None, None, False

    def ids(self) -> list[str]:
        return list(self._tracked)

    def views(self) -> list[EngineView]:
        """Safe to call from another thread. Retired engines are left out."""
        views = []
        for tracked in list(self._tracked.values()):
            estimate, alert = tracked.estimate, tracked.alert
            if (alert.event != "retire") if alert else estimate:
                level, stale = (alert.level, alert.stale) if alert else (None, False)
                renewed = bool(alert and estimate and alert.life > estimate.life)
                seen, distance = tracked.last_seen, tracked.young_distance
                views.append(EngineView(tracked.id, estimate, level, stale, seen, distance, renewed))
        return views

    def add(self, engine_id: str, reading: Reading, again: bool) -> None:
        """`again` means that the broker may have sent it before. Raises Unusable."""
        engine = self.wake(engine_id)
        if again and self._placement.was_rejected(
            engine, reading
        ):  # it might fit the life that has begun since
            self.counts["repeats"] += 1
            return
        if self._placement.extend(engine, reading):
            return
        if self._placement.is_repeat(engine, reading):
            self.counts["repeats"] += 1
            return
        self.steps.changed[engine_id] = engine
        self._placement.place(engine, reading)
        self._prune_excess(engine)

    def apply(self, engine_id: str, event: Event, retained: bool, again: bool) -> None:
        """Raises Unusable."""
        engine = self.wake(engine_id)
        self.steps.changed[engine_id] = engine
        self.counts["events" if self._placement.apply(engine, event, retained, again) else "repeats"] += 1
        self._prune_excess(engine)

    def wake(self, engine_id: str, replay: int = 0) -> Engine:
        """The engine, made or rebuilt if need be. Raises Unusable.

        The last `replay` readings of a cold engine move its alert as if they were new.
        """
        tracked = self._tracked.get(engine_id)
        if tracked is None:
            if len(self._tracked) >= (limit := self._limits.max_engines):
                raise Unusable("too_many_engines", f"there are already limits.max_engines ({limit}) engines")
            self._created.append(engine_id)
            tracked = self._tracked[engine_id] = Tracked(engine_id)
            tracked.engine = self.steps.changed[engine_id] = self._store.create(engine_id)
        self._touched[engine_id] = tracked
        if tracked.engine is None:
            tracked.engine = self._store.load(engine_id)
            tracked.alert = tracked.engine.alert.sent
            self._recompute(tracked, tracked.engine, Purpose.RECALLED, replay)
        return tracked.engine

    def prune(self, engine_id: str) -> None:
        """Drop the engine's oldest life, if it may go."""
        engine = self.wake(engine_id)
        if engine.prunable:
            engine.prune(self._store)
            self.steps.changed[engine_id] = engine
            self.counts["pruned_lives"] += 1

    def _prune_excess(self, engine: Engine) -> None:
        while len(engine.lives) > self._limits.max_lives and engine.prunable:
            self.prune(engine.id)

    def silent(self, now: float) -> list[str]:
        """The engines whose alert should be stale, and is not yet."""
        since = now - self.steps.rules.stale_after
        return [tracked.id for tracked in self._tracked.values() if _falls_silent(tracked, since)]

    def review(self, engine_ids: list[str], republish: set[str]) -> None:
        """Mark the silent among these warm engines, and send the retained state of those in `republish`."""
        steps = self.steps
        steps.run()
        announced = {id(output) for output in steps.outputs}
        for name in engine_ids:
            tracked = self._tracked[name]
            assert tracked.engine is not None
            alert = tracked.alert
            # A retired engine may now be another gateway's, whose alert an `ok` from here would replace.
            retained = name in republish and not (alert and alert.event == "retire")
            if retained and tracked.estimate and not tracked.estimate_is_out:
                steps.outputs.append(tracked.estimate)
            if _falls_silent(tracked, steps.now - steps.rules.stale_after):
                tracked.engine.alert.stale = True
                steps.changed[name] = tracked.engine
                steps.announce(tracked, tracked.engine.standing())
            if retained and alert and alert is tracked.alert and id(alert) not in announced:
                steps.outputs.append(alert)

    def forget_what_is_out(self) -> None:
        for tracked in self._tracked.values():
            tracked.estimate_is_out = False

    def settle(self) -> list[Output]:
        """Finish the round's estimates and alerts, and save the engines that changed."""
        for tracked in self._rebuilding.values():
            self._queue_late(tracked)
        self.steps.run()
        for engine in self.steps.changed.values():
            self._store.save(engine)
        self.counts.update(readings=self.steps.accepted, unknown_regimes=self.steps.unknown_regimes)
        return self.steps.outputs

    def committed(self) -> None:
        self._touched, self._rebuilding, self._created, self.counts = {}, {}, [], Counter()
        self.steps.clear()

    def abandon(self) -> None:
        for tracked in self._touched.values():
            self.steps.release_slot(tracked)
            tracked.engine = tracked.rebuild = tracked.standing = None
            tracked.estimate_is_out = False
        for name in self._created:
            self.steps.release_slot(self._tracked.pop(name))
        self.committed()

    # The Observer of placement.

    def appended(self, engine: Engine, reading: Reading) -> None:
        tracked, life = self._tracked[engine.id], engine.lives[-1]
        if tracked.rebuild:
            self._queue_late(tracked)
        if tracked.slot is None:
            tracked.slot = self.steps.estimator.open(engine.origin_of(life), life.replacements)
        if life.count == 1 or life.events or tracked.standing is None:
            tracked.standing = engine.standing()
        self.steps.add_new(tracked, tracked.slot, life.number, tracked.standing, reading)

    def inserted(self, engine: Engine, life: Life, reading: Reading) -> None:
        tracked = self._rebuilding[engine.id] = self._tracked[engine.id]
        rebuild = tracked.rebuild
        if rebuild and rebuild.life is life:
            history = rebuild.history
            if reading.cycle < rebuild.latest_late:  # the estimates that are wanted so far must not see it
                so_far = history[: bisect(history, rebuild.latest_late, key=_CYCLE)]
                self.steps.add_rebuild(tracked, replace(rebuild, history=so_far, is_open=False))
                rebuild.wanted, rebuild.origin = {}, engine.origin_of(life)
            insort(history, reading, key=_CYCLE)
        else:
            self._queue_late(tracked)
            rebuild = tracked.rebuild = self._snapshot(engine, life)
        rebuild.wanted[reading.cycle], rebuild.latest_late = Purpose.LATE, reading.cycle

    def revised(self, engine: Engine) -> None:
        tracked, renewal = self._tracked[engine.id], engine.standing().renewal
        # A life that an event turns out to have begun gets the alert that it would have had all along.
        renewed = renewal is not None and (tracked.standing is None or tracked.standing.renewal != renewal)
        self._recompute(tracked, engine, Purpose.REVISED, engine.lives[-1].count if renewed else 0)

    def refused(self, engine: Engine, reading: Reading, why: Unusable) -> None:
        self.steps.outputs.append(Refusal(engine.id, reading, why))

    def _snapshot(self, engine: Engine, life: Life) -> Rebuild:
        told = (life.number, engine.origin_of(life), life.replacements, self._store.history(life))
        return Rebuild(life, *told, engine.standing(), life.end is None, life is engine.newest)

    def _queue_late(self, tracked: Tracked) -> None:
        rebuild, tracked.rebuild = tracked.rebuild, None
        if rebuild is None:
            return
        if rebuild.is_newest:
            newest = rebuild.history[-1].cycle
            self.counts["readings"] += newest in rebuild.wanted
            rebuild.wanted[newest] = Purpose.AFTER_LATE
        self.steps.add_rebuild(tracked, rebuild)
        if not rebuild.is_newest:
            self.steps.add_notice(tracked, Purpose.AFTER_LATE, rebuild.standing)

    def _recompute(self, tracked: Tracked, engine: Engine, purpose: Purpose, replay: int) -> None:
        self._queue_late(tracked)
        self.steps.release_slot(tracked)
        tracked.standing = engine.standing()
        if engine.newest is None:
            self.steps.add_notice(tracked, purpose, tracked.standing)
            return
        rebuild = self._snapshot(engine, engine.newest)
        if replay and rebuild.is_open:
            rebuild.wanted = {reading.cycle: Purpose.REPLAYED for reading in rebuild.history[-replay:]}
            purpose = Purpose.REPLAYED_LAST
        rebuild.wanted[rebuild.history[-1].cycle] = purpose
        self.steps.add_rebuild(tracked, rebuild)


def _falls_silent(tracked: Tracked, since: float) -> bool:
    if tracked.last_seen is None or tracked.last_seen >= since:
        return False
    known = tracked.engine.alert if tracked.engine else tracked.alert
    return not (known and known.stale)
