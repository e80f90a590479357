"""An engine's cycles and entries, as the messages of each kind of feed."""

from dataclasses import dataclass

from msgspec.json import encode

from ruld.config import Settings
from ruld.wire.feed_settings import CycleSettings
from ruld.wire.topics import Topics
from tests.simulator.plant import Cycle
from tests.support.plant import sparkplug

RUN = 0.25  # of the time from one cycle to the next
REBIRTH_EVERY = 50  # cycles


@dataclass(frozen=True)
class Message:
    due: float
    topic: str
    payload: bytes
    cycle: Cycle | None = None
    retained: bool = False
    redelivered: bool = False
    is_whole: bool = True


def entries(engine):
    for entry in engine.entries:
        fields = dict(entry.fields)
        if entry.at:
            fields |= (
                {"time": entry.at.moment + 1} if entry.at.counter is None else {"cycle": entry.at.counter}
            )
        yield Message(entry.moment, f"engines/{entry.engine}/event", encode(fields), retained=entry.retained)


def _stated(**fields):
    return {name: value for name, value in fields.items() if value is not None}


def _scans(engine):
    """Each run's start and stop: when it is sent, its cycle, its stated time and its tags."""
    for cycle in engine.cycles:
        length = RUN * engine.period * (1 if cycle.mark > 0 else 0.02)
        yield cycle.moment, cycle, cycle.time, {"running": 1, "mark": cycle.mark, **cycle.values}
        yield (
            cycle.moment + length,
            cycle,
            cycle.time and cycle.time + length * cycle.ticks,
            {"running": int(not cycle.stops)},
        )


def as_readings(engine):
    for cycle in engine.cycles:
        document = _stated(cycle=cycle.counter, time=cycle.time, mark=cycle.mark) | cycle.values
        yield Message(cycle.moment, f"engines/{cycle.engine}/cycle", encode(document), cycle)


def as_records(engine):
    for due, cycle, time, tags in _scans(engine):
        yield Message(due, f"engines/{cycle.engine}/cycle", encode(_stated(time=time) | tags), cycle)


def as_tags(engine):
    """By exception, with a topic for each tag."""
    last = {}
    for due, cycle, time, tags in _scans(engine):
        for tag, value in tags.items():
            if last.get(topic := f"plant/{cycle.engine}/{tag}", ()) != value:
                last[topic] = value
                yield Message(due, topic, encode({"value": value} | _stated(time=time)), cycle)


def as_sparkplug(engine):
    """Each engine has a node, which dies and is born again now and then, and answers no request for that."""
    node, aliases, born, seq, session = f"spBv1.0/plant/%s/node-{engine.name}", {}, None, 0, 0
    for at, (due, cycle, time, tags) in enumerate(_scans(engine)):
        time = time or due  # Sparkplug has no message without one
        is_birth = at % (2 * REBIRTH_EVERY) == 0 or born != cycle.engine
        if is_birth:
            if born:
                death = sparkplug(0, time, {"name": "bdSeq", "long_value": session})
                yield Message(due - 0.002, node % "NDEATH", death, cycle)
            born, seq, session = cycle.engine, 0, at % 256
            birth = sparkplug(0, time, {"name": "bdSeq", "long_value": session})
            yield Message(due - 0.001, node % "NBIRTH", birth, cycle)
            tags = dict.fromkeys(engine.cycles[0].values) | tags
        metrics = [
            {"alias": aliases.setdefault(tag, len(aliases))}
            | ({"is_null": True} if value is None else {"double_value": value})
            | ({"name": tag, "datatype": 10} if is_birth else {})
            for tag, value in tags.items()
        ]
        seq = (seq + 1) % 256
        topic = f"{node % ('DBIRTH' if is_birth else 'DDATA')}/{cycle.engine}"
        yield Message(due, topic, sparkplug(seq, time, *metrics), cycle)


def cycle_rule(settle=None):
    return CycleSettings(running="running", settle=settle)


FEEDS = {"readings": as_readings, "records": as_records, "tags": as_tags, "sparkplug": as_sparkplug}


def options(feed):
    """For the daemon that reads this feed."""
    if feed == "readings":
        return {}
    if feed == "records":
        return {"cycles": cycle_rule()}
    topics = {"cycle": "plant/{engine}/{tag}"} if feed == "tags" else {}
    settings = Settings(feed={"format": feed}, topics=topics)
    return {"cycles": cycle_rule(), "feed": settings.feed, "topics": Topics(settings.topics)}
