"""History from a table into the journal, in bulk.

It only adds: what the journal already holds wins, so a second run changes nothing. Nothing is queued
for sending. The daemon publishes each engine's final estimate and alert when it next connects.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ruld.daemon.processor import make_steps
from ruld.domain.lives import Origin
from ruld.domain.readings import ChannelMap, Event, Reading, Unusable
from ruld.fleet.engines import Fleet
from ruld.fleet.limits import AlertSettings, Limits
from ruld.lives.endings import Endings
from ruld.lives.records import Engine, Life
from ruld.lives.sorting import Bystander
from ruld.model.bundle import Bundle
from ruld.model.estimator import Infer
from ruld.store.journal import Journal
from ruld.wire.topics import engine_id

ROWS_A_COMMIT = 100_000
REPLAYED_READINGS = 8  # that set the alert, so that an unusable last reading cannot hide it
COMPARED_READINGS = 5  # to recognise a life
ROUNDING = {"rtol": 1e-5, "atol": 1e-4}  # a table may have fewer digits than the live readings had


@dataclass(frozen=True)
class RecordedLife:
    number: int
    origin: Origin
    readings: list[Reading]  # at least one, in ascending order of cycle
    events: Sequence[Event] = ()

    @property
    def has_ending(self) -> bool:
        return any(event.ends_life for event in self.events)


@dataclass
class Report:
    engines: int = 0
    readings: int = 0  # added
    events: int = 0
    repeats: int = 0
    conflicts: int = 0  # rows whose cycle the journal holds with other values
    pruned_lives: int = 0  # over limits.max_lives
    refused: dict[str, str] = field(default_factory=dict)  # why, by engine


def backfill(
    journal: Journal,
    bundle: Bundle,
    infer: Infer,
    engines: Iterable[tuple[str, Sequence[RecordedLife]]],
    now: float,
    limits: Limits | None = None,
    alerts: AlertSettings | None = None,
) -> Report:
    """`engines` gives each id once, with its lives in order of time."""
    limits, alerts, report, waiting = limits or Limits(), alerts or AlertSettings(), Report(), iter(engines)
    known, more = set(journal.engine_ids()), True
    while more:
        steps = make_steps(bundle, infer, alerts)
        steps.now, more, rows, advanced = now, False, 0, {}
        with journal.transaction():
            for name, lives in waiting:
                try:
                    _check(name, lives, limits, room=name in known or len(known) < limits.max_engines)
                    engine = journal.load(name) if name in known else journal.create(name)
                    known.add(name)
                    merge = _Merge(journal, engine, steps.channels, limits, report)
                    if merge.take(lives):
                        advanced[name] = merge.has_new_newest
                    report.engines += 1
                except Unusable as why:
                    report.refused[name] = str(why)
                rows += sum(len(life.readings) for life in lives)
                if more := rows >= ROWS_A_COMMIT:
                    break
            fleet = Fleet(journal, limits, steps)
            for name, has_new_newest in advanced.items():
                fleet.wake(name, replay=REPLAYED_READINGS if has_new_newest else 0)
            fleet.settle()
    return report


def _check(name: str, lives: Sequence[RecordedLife], limits: Limits, room: bool) -> None:
    engine_id(name)
    if not room:
        raise Unusable("too_many_engines", f"there are already limits.max_engines ({limits.max_engines})")
    if any(len(life.readings) > limits.max_cycles for life in lives):
        raise Unusable("life_full", f"a life has more than limits.max_cycles ({limits.max_cycles}) rows")
    if any(life.readings[0].cycle < 0 for life in lives):
        raise Unusable("bad_cycle", "it has a negative cycle")


class _Merge:
    """One engine's lives from a table, among those in the journal."""

    def __init__(
        self, journal: Journal, engine: Engine, channels: ChannelMap, limits: Limits, report: Report
    ) -> None:
        self._journal, self._engine, self._channels = journal, engine, channels
        self._limits, self._report = limits, report
        self._stored: dict[int, dict[int, Reading]] = {}
        self.has_new_newest = False

    def take(self, lives: Sequence[RecordedLife]) -> bool:
        """True if it added anything. Raises Unusable, having changed nothing, if the two do not fit."""
        engine, report = self._engine, self._report
        added, newest = report.readings + report.events, self._newest()
        report.pruned_lives += max(0, len(lives) - self._limits.max_lives)
        lives = lives[-self._limits.max_lives :]
        homes = [self._recognise(life) for life in lives]
        place = len(engine.lives)
        if not any(homes) and engine.newest:
            place = self._guess(lives, homes)
        if known := next((home for home in homes if home), None):
            place = engine.lives.index(known)
        for recorded, guess in zip(lives, homes, strict=True):
            home = guess and (self._recognise(recorded) or guess)  # an event may have split it since
            if home is None:
                home = engine.new_life(recorded.number, recorded.origin)
                engine.lives.insert(place, home)
            self._fill(home, recorded)
            place = engine.lives.index(home) + 1
        if added == report.readings + report.events:
            return False
        self._tidy()
        self._journal.save(engine)
        self.has_new_newest = self._newest() != newest
        return True

    def _newest(self) -> tuple[int, int] | None:
        life = self._engine.newest
        return (life.key, life.last) if life else None

    def _readings(self, life: Life) -> dict[int, Reading]:
        if life.count and life.key not in self._stored:
            self._stored[life.key] = {reading.cycle: reading for reading in self._journal.history(life)}
        return self._stored.get(life.key, {})

    def _shared(self, life: Life, recorded: RecordedLife) -> list[Reading]:
        stored = self._readings(life)
        return [reading for reading in recorded.readings if reading.cycle in stored] if stored else []

    def _recognise(self, recorded: RecordedLife) -> Life | None:
        for life in sorted(self._engine.lives, key=lambda life: life.number != recorded.number):
            if shared := self._shared(life, recorded)[:COMPARED_READINGS]:
                ours = self._channels.matrix([self._readings(life)[reading.cycle] for reading in shared])
                if np.isclose(self._channels.matrix(shared), ours, equal_nan=True, **ROUNDING).all(1).any():
                    return life
        return None

    def _guess(self, lives: Sequence[RecordedLife], homes: list[Life | None]) -> int:
        """With no reading in common: name a life that the table continues, or say where its lives go."""
        engine, first, last = self._engine, lives[0], lives[-1]
        open_life, newest = engine.lives[-1], engine.newest
        assert newest is not None
        if open_life.count and 0 < first.readings[0].cycle - open_life.last <= self._limits.max_gap:
            homes[0] = open_life
            return 0
        if first.number > newest.number:
            return len(engine.lives)
        fitting = [life for life in engine.lives if life.count and not self._shared(life, last)]
        for life in sorted(fitting, key=lambda life: life.number != last.number):
            same_ending = any(event in life.endings for event in last.events)
            if same_ending or (not last.has_ending and (life is open_life or life.number == last.number)):
                homes[-1] = life
                return 0
        stated = first.readings[0].stated_time
        if (stated is not None and stated > newest.time) or not (last.has_ending or open_life.count):
            return len(engine.lives)
        if last.has_ending:
            return 0
        raise Unusable("conflict", "the journal has the same cycles of its current life, with other values")

    def _fill(self, life: Life, recorded: RecordedLife) -> None:
        stored, report = self._readings(life), self._report
        fresh = [reading for reading in recorded.readings if reading.cycle not in stored]
        shared = self._shared(life, recorded)
        repeats = sum(self._channels.same(stored[reading.cycle], reading) for reading in shared)
        report.readings += len(fresh)
        report.repeats += repeats
        report.conflicts += len(shared) - repeats
        if fresh:
            if life.count and fresh[0].cycle < life.first and life.origin is Origin.FIRST_SEEN:
                life.origin = recorded.origin
            self._journal.add_many(life, fresh)
            life.include(fresh[0])
            life.include(fresh[-1])
            life.count += len(fresh) - 2
            self._stored.pop(life.key, None)
        for event in recorded.events:
            if event in life.events:
                continue
            report.events += 1
            if event.ends_life and recorded.readings[-1].cycle <= event.cycle < life.last:
                Endings(self._journal, Bystander(), self._limits.max_gap).attach(self._engine, life, event)
                self._stored.pop(life.key, None)
            else:
                life.events.append(event)

    def _tidy(self) -> None:
        """Restore what `ruld.lives.records` says of an engine."""
        engine = self._engine
        lives = [life for life in engine.lives[:-1] if life.count or life.endings] + engine.lives[-1:]
        last = lives[-1]
        if last.end is not None or any(event.cycle <= last.last for event in last.endings):
            lives.append(engine.new_life(last.number + 1, last.origin_of_next))
        number = 0
        for life in lives:
            life.number = number = max(life.number, number + 1)
            if life is not lives[-1]:
                life.close()
        engine.lives = lives
        while len(engine.lives) > self._limits.max_lives and engine.prunable:
            engine.prune(self._journal)
            self._report.pruned_lives += 1
