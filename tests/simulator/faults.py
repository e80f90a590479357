"""What goes wrong: at the source, at the planner's desk, and on the way to the gateway.

Each fault is given a stretch of the engine's cycles, which may lie anywhere and may last to the end. It
returns a few words for the story. `tellable` says that the true lives can still be told exactly, provided
that the readings state their times.
"""

from dataclasses import dataclass, replace
from typing import Any

from tests.simulator.plant import DAY, HOUR, MINUTE
from tests.support.stream import shipped

YEAR_2000 = 946_684_800


@dataclass(frozen=True)
class Fault:
    apply: Any
    stage: str
    needs: str | None  # "counter" or "samples"
    tellable: bool
    may_last: bool  # to the end of the story


FAULTS = {}


def fault(stage, needs=None, tellable=False, may_last=True):
    def register(apply):
        FAULTS[apply.__name__] = Fault(apply, stage, needs, tellable, may_last)

    return register


def pick_stretch(chance, engine, may_last):
    """Most trouble comes where it matters: near an ending, or as wear sets in."""
    cycles = engine.cycles
    endings = [at for at in range(1, len(cycles)) if cycles[at].life != cycles[at - 1].life]
    places = [chance.randrange(len(cycles)), len(cycles) - chance.randint(1, 70)]
    places += [chance.choice(endings) + chance.choice((0, 0, -3, -1, 1, 3))] if endings else []
    start = min(max(chance.choice(places), 0), len(cycles) - 1)
    length = chance.choice((1, 2, 3, 6, 12, 30, *[len(cycles)] * 5 * may_last))
    return cycles[start : start + length]


def _shift(stretch, seconds):
    for cycle in stretch:
        cycle.time = cycle.time and max(cycle.time + seconds, 1)


def _renumber(stretch, number):
    for cycle in stretch:
        cycle.counter = None if cycle.counter is None else max(number(cycle.counter), 0)


def _one_life(stretch):
    return [cycle for cycle in stretch if cycle.life == stretch[0].life]


@fault("source")
def clock_resets(chance, engine, stretch):
    epoch = chance.choice((YEAR_2000, YEAR_2000, 60))
    _shift(stretch, epoch - (stretch[0].time or 0))
    if is_lost := chance.random() < 0.5 and len(stretch) < len(engine.cycles):
        engine.cycles.remove(stretch[0])
    return f"to {epoch}" + ", and the first is lost" * is_lost


@fault("source")
def clock_steps(chance, engine, stretch):
    step = chance.choice((-HOUR, -HOUR, -DAY, -30 * DAY, -4 * engine.period, HOUR, 30 * DAY, 3650 * DAY))
    _shift(stretch, step)
    return f"by {step / engine.period:g} cycles"


@fault("source")
def clock_freezes(chance, engine, stretch):
    """Wholly, or only in the time that it gives each start."""
    for cycle in stretch:
        cycle.time, cycle.ticks = stretch[0].time, bool(stretch[0].mark % 2)


@fault("source")
def clock_is_absent(chance, engine, stretch):
    for cycle in stretch:
        cycle.time = None


@fault("source")
def two_clocks_take_turns(chance, engine, stretch):
    turn = chance.choice((1, 1, 5))
    _shift([cycle for at, cycle in enumerate(stretch) if at // turn % 2], -3 * MINUTE)
    return f"every {turn}"


@fault("source", "counter")
def counter_sticks(chance, engine, stretch):
    _renumber(stretch, lambda _: stretch[0].counter or 0)


@fault("source", "counter")
def counter_steps(chance, engine, stretch):
    step = chance.choice((-2, -10, -40, 20, 60, 1000, 10**9))
    _renumber(_one_life(stretch), lambda counter: counter + step)
    return f"by {step}"


@fault("source", "counter")
def counter_resets(chance, engine, stretch):
    first = stretch[0].counter or 0
    _renumber(_one_life(stretch), lambda counter: counter - first + 1)


@fault("source", "counter")
def counter_rolls_over(chance, engine, stretch):
    size, first = chance.choice((256, 1000, 65_536)), stretch[0].counter or 0
    _renumber(engine.life(stretch[0].life), lambda counter: (counter - first) % size)
    return f"at {size}"


@fault("source", "counter")
def counter_is_noise(chance, engine, stretch):
    _renumber(stretch, lambda _: chance.randrange(400))


@fault("source", "counter")
def counter_is_absent(chance, engine, stretch):
    for cycle in stretch:
        cycle.counter = None


@fault("source", "counter")
def power_is_cut(chance, engine, stretch):
    """A dead battery loses the clock and the counter together, and does so at each cut."""
    how, back = chance.choice(("restarts", "is 0", "is kept")), chance.choice((None, None, 30 * DAY))
    starts = sorted({0, *(chance.randrange(len(stretch)) for _ in range(chance.choice((0, 1, 2))))})
    for start in starts:
        after, first = stretch[start:], stretch[start].counter or 0
        _shift(after, -back if back else YEAR_2000 - (after[0].time or 0))
        if how != "is kept":
            _renumber(_one_life(after), lambda counter: (counter - first + 1) * (how == "restarts"))  # noqa: B023
    return f"{len(starts)} times; the counter {how}, and the clock goes {'back' if back else 'to 2000'}"


@fault("source", may_last=False)
def strays(chance, engine, stretch):
    """Readings of a sound engine, under this one's id."""
    before, numbers = stretch[0], []
    for sound in engine.cycles[: chance.choice((1, 1, 2, 2, 4))]:
        numbers.append(
            chance.choice(
                (1, 2, 3, 10**9, chance.randrange(200), (before.counter or 9) + chance.randint(-3, 1))
            )
        )
        values = {name: value and value * (1 + 1e-6) for name, value in sound.values.items()}
        later = engine.period * (0.4 + 0.02 * len(numbers))
        stray = replace(before, mark=-chance.randrange(1, 10**6), values=values, counter=max(numbers[-1], 0))
        stray.moment, stray.time = before.moment + later, before.time and before.time + later
        engine.cycles.append(stray)
    engine.cycles.sort(key=lambda cycle: cycle.moment)
    return f"numbered {numbers}, after the first"


@fault("source")
def sensors_stop(chance, engine, stretch):
    sensors = chance.sample(shipped()[0].spec.sensors, chance.choice((1, 3, 13, 14)))
    how, last = chance.choice(("absent", "null", "frozen")), dict(stretch[0].values)
    for cycle in stretch:
        for sensor in sensors:
            cycle.values[sensor] = last.get(sensor) if how == "frozen" else None
            if how == "absent":
                del cycle.values[sensor]
    return f"{len(sensors)} are {how}"


@fault("source", "samples")
def running_flag_sticks(chance, engine, stretch):
    for cycle in stretch:
        cycle.stops = False


@fault("desk", tellable=True, may_last=False)
def mistaken_entry(chance, engine, stretch):
    kind = chance.choice(("overhaul", "overhaul", "failure", "retire"))
    made, undone = stretch[0].moment + 0.9 * engine.period, stretch[-1].moment + 0.95 * engine.period
    identity = f"mistake-{chance.random()}"
    engine.enter(made, kind, time=made - 1, id=identity)
    engine.enter(undone, "undo", of=kind, undoes=identity, id=f"undo-{identity}")
    engine.misled.append((made, undone))
    return kind


@fault("desk", tellable=True, may_last=False)
def overhaul_is_planned(chance, engine, stretch):
    engine.plans.append(engine.enter(stretch[0].moment, "overhaul", id="planned"))


@fault("desk", "counter", may_last=False)
def overhaul_is_planned_by_cycle(chance, engine, stretch):
    life = engine.life(engine.cycles[-1].life) or engine.cycles
    cycle = max(each.counter or 0 for each in life) + chance.choice((10, 38))
    engine.enter(max(stretch[0].moment, life[len(life) // 2].moment), "overhaul", cycle=cycle)
    return f"at {cycle}"


@fault("desk", tellable=True, may_last=False)
def id_is_mistyped(chance, engine, stretch):
    typo, mended = f"O{engine.name}-{stretch[0].mark}", stretch[-1].moment + 0.95 * engine.period
    for cycle in stretch:
        cycle.engine = typo if cycle.engine == engine.name else cycle.engine
    engine.enter(mended, "rename", engine=typo, to=engine.name, id=typo)
    engine.misled.append((stretch[0].moment, mended))


@fault("desk", tellable=True, may_last=False)
def forgotten_by_mistake(chance, engine, stretch):
    made, undone = stretch[0].moment + 0.9 * engine.period, stretch[-1].moment + 0.95 * engine.period
    identity = f"forget-{chance.random()}"
    engine.enter(made, "forget", id=identity)
    engine.enter(undone, "undo", of="forget", undoes=identity, id=f"undo-{identity}")
    engine.misled.append((made, undone))


@fault("desk", tellable=True, may_last=False)
def planner_answers(chance, engine, stretch):
    kind = chance.choice(("acknowledge", "note"))
    engine.enter(
        stretch[0].moment + 0.9 * engine.period, kind, by="planner", note="seen", id=str(chance.random())
    )
    return kind


@fault("desk", tellable=True, may_last=False)
def entries_come_again(chance, engine, stretch):
    moment, retained = stretch[0].moment + 0.9 * engine.period, chance.random() < 0.5
    endings = [each for each in engine.entries if each.fields["event"] in ("overhaul", "failure")]
    engine.entries += [
        replace(each, moment=moment, retained=retained) for each in endings if each.moment < moment
    ]
    return "retained" * retained


# Faults on the way are given the messages of the stretch, and return what arrives in their place.


@fault("way", tellable=True)
def some_are_lost(chance, engine, messages):
    share = chance.choice((0.05, 0.2, 0.5))
    return [each for each in messages if chance.random() > share]


@fault("way", tellable=True, may_last=False)
def all_are_lost(chance, engine, messages):
    return []


@fault("way", tellable=True)
def repeated(chance, engine, messages):
    delay = engine.period * chance.choice((0, 1, 8, 60, 400))
    marks = {"retained": chance.random() < 0.2, "redelivered": chance.random() < 0.3}
    return messages + [replace(each, due=each.due + delay, **marks) for each in messages]


@fault("way", tellable=True)
def shuffled(chance, engine, messages):
    reach = engine.period * chance.choice((1.5, 3, 8))
    return [replace(each, due=each.due + chance.uniform(0, reach)) for each in messages]


@fault("way", tellable=True, may_last=False)
def held_back(chance, engine, messages):
    """A backlog, which may come newest first, and after later readings."""
    due = max((each.due for each in messages), default=0) + engine.period * chance.choice((0, 3, 20, 100))
    order = messages[:: chance.choice((1, 1, -1))]
    return [replace(each, due=due + at / 1000) for at, each in enumerate(order)]


@fault("way")
def garbled(chance, engine, messages):
    return [
        replace(each, payload=each.payload[: len(each.payload) // 2], is_whole=False) for each in messages
    ]
