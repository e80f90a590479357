"""What really happened to an engine, and what its logger and its planners would say of that."""

from dataclasses import dataclass, field
from random import Random

import numpy as np

from ruld.domain.channels import NASA_CHANNELS
from tests.support.stream import START, life_of, shipped

MINUTE, HOUR, DAY = 60, 3600, 86_400
FOLLOWED_TO = 10  # cycles before its failure, for a failing engine
SIMULATED_LIVES = 64


@dataclass
class Cycle:
    mark: int  # sent as a channel, to find the reading again; negative for one that is not the engine's
    life: int
    left: int  # cycles until it would fail
    moment: float
    values: dict
    # What the source says, which faults change:
    engine: str
    counter: int | None
    time: float | None
    stops: bool = True  # its running flag falls
    ticks: bool = True  # its clock moves between its start and its stop


@dataclass
class Entry:
    """An event. Its `at` becomes the `cycle` that the logger shows then, right or wrong."""

    moment: float
    engine: str
    fields: dict
    at: Cycle | None = None
    retained: bool = False


@dataclass
class Engine:
    name: str
    is_failing: bool
    period: float
    cycles: list[Cycle] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    plans: list[Entry] = field(default_factory=list)  # those whose date lies after the whole story
    outcomes: list[str | None] = field(default_factory=list)  # as the journal should have each life's
    story: list[str] = field(default_factory=list)
    is_tellable: bool = True  # the input is enough to tell its lives exactly
    misled: list[tuple[float, float]] = field(default_factory=list)  # while a mistaken entry stands

    def life(self, number):
        return [cycle for cycle in self.cycles if cycle.life == number and cycle.mark > 0]

    def enter(self, moment, kind, at=None, engine=None, **fields):
        self.entries.append(entry := Entry(moment, engine or self.name, {"event": kind, **fields}, at))
        return entry


def simulated_lives():
    return [life_of(seed) for seed in range(SIMULATED_LIVES)]


def nasa_lives(path):
    table = np.loadtxt(path)
    columns = [2 + NASA_CHANNELS.index(name) for name in shipped()[0].spec.channels]
    return [table[table[:, 0] == engine][:, columns] for engine in np.unique(table[:, 0])]


def make_engine(chance: Random, name, lives, period, has_counter):
    """`lives` are runs to failure. An engine has up to two lives before the one that it is judged by."""
    engine = Engine(name, chance.random() < 0.5, period)
    channels, count = shipped()[0].spec.channels, chance.choices((1, 2, 3), (5, 4, 1))[0]
    moment, counter, endings = START + chance.randrange(DAY), 0, []
    for number, rows in enumerate(chance.sample(lives, count), 1):
        fails = number < count and chance.random() < 0.25
        if number == count:
            length = (
                len(rows) - FOLLOWED_TO if engine.is_failing else chance.randint(40, max(40, len(rows) - 120))
            )
        else:
            length = (
                len(rows) if fails else chance.choice((12, 40, 40, 80, len(rows) - 15)) + chance.randrange(9)
            )
        joined = chance.randrange(length // 2) if number == 1 and chance.random() < 0.15 else 0
        counter += joined
        for age, row in enumerate(rows[joined:length].tolist(), joined + 1):
            moment, counter, mark = moment + period, counter + 1, len(engine.cycles) + 1
            values = dict(zip(channels, row, strict=True))
            engine.cycles.append(Cycle(mark, number, len(rows) - age, moment, values, name, counter, moment))
        engine.story.append(
            f"life {number}: marks {engine.life(number)[0].mark} to {mark}, counter to {counter}"
        )
        if number < count:
            endings.append((engine.cycles[-1], "failure" if fails else "overhaul"))
            moment += period * chance.choice((0, 1, 10))
            counter *= chance.random() < 0.3
    for last, kind in endings:
        _end_life(chance, engine, last, kind, has_counter)
    engine.outcomes.append("running")
    return engine


def _end_life(chance, engine, last, kind, has_counter):
    restarts = has_counter and engine.cycles[last.mark].counter == 1
    if chance.random() < (0.2 if restarts else 0.02):
        engine.story.append(f"the {kind} after mark {last.mark} is never entered")
        engine.outcomes.append(None)
        engine.is_tellable &= restarts
        return
    delay = chance.choice((0, 0, 0, 0, -2, 1, 2, 5, 20, 38))
    moment, place = last.moment + (delay + 0.8) * engine.period, {"time": last.moment + 0.7 * engine.period}
    if has_counter and chance.random() < 0.5:
        place = {"at": last}
    entry = engine.enter(
        moment, kind, **place, **({"id": f"order-{last.mark}"} if chance.random() < 0.5 else {})
    )
    if kind == "failure" and chance.random() < 0.5:
        engine.enter(moment + 1, "overhaul", **place)
    engine.outcomes.append("failed" if kind == "failure" else "preventive")
    engine.story.append(
        f"{kind} after mark {last.mark}, by {'cycle' if entry.at else 'time'}, {delay} cycles late"
    )
