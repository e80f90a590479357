"""Holds the track record to a count of its own, made from the messages as they were sent."""

from collections import defaultdict, deque
from itertools import dropwhile
from math import inf

from msgspec.json import decode, encode

from ruld.domain.levels import LEVELS
from ruld.domain.readings import timestamp
from ruld.views.journal import Records
from ruld.views.track_record import review, sum_up
from tests.simulator.checks import CONFIRMING
from tests.support.stream import shipped

CRITICAL = LEVELS.index("critical")


def is_true(gateway, engine):
    """The journal says only which life each reading is in. Other checks hold that to the truth.

    Where the clock and the counter both stand still, it also says which message was of which reading.
    """
    with Records(gateway.stream.folder) as records:
        history, models = records.history(engine.name), records.models()
        scores = sum_up([review(history, models)], models)[1] if history else []
        marks = {life.number: list(map(_mark, life.estimates)) for life in (history.lives if history else ())}
    found = {each.life: (each.result, each.lead) for each in scores}
    first_published = set().union(*marks.values())
    sent, wanted, before = _levels_sent(gateway, first_published), {}, 0
    for life, readings in gateway.stream.lives(engine.name):
        end, levels = life.cycles[-1] if life.failure_cycle is None else life.failure_cycle, []
        for counter, cycle, reading, mark in zip(
            life.counters.tolist(), life.cycles.tolist(), readings, marks[life.number], strict=True
        ):
            # A cycle that is made from samples may since have been given another number.
            at_that_time = sent.get(timestamp(reading.time), {})
            other = None if gateway.scenario.feed == "readings" else next(iter(at_that_time.values()), None)
            alike = at_that_time.get(counter) or other
            # After a clock is reset twice, another reading may have had this one's time and counter.
            if alike and (mark or other or not alike.keys() <= first_published):
                own = alike.get(mark, next(iter(alike.values()))) or (other and next(iter(other.values())))
                levels.append((int(end - cycle), *(own or (levels[-1][1:] if levels else (None, None)))))
        if not life.is_open or life.number in found:
            wanted[life.number] = _result(life.outcome, _own(levels, before))
            unmoved = _result(life.outcome, _own(_without_moved(levels, marks[life.number]), before))
            if found.get(life.number) == unmoved:
                wanted[life.number] = unmoved
        before = before if not levels or levels[-1][2] is None else levels[-1][2]
    if found != wanted:
        yield f"track record: engine {engine.name} has {found}, and not {wanted}"


def _mark(estimate):
    """What tells an estimate from others of the same time and counter."""
    document = estimate if isinstance(estimate, dict) else decode(encode(estimate))
    return document and tuple(document[key] for key in ("life", "time", "cycle", "rul", "rul_low", "anomaly"))


def _without_moved(levels, marks):
    """A life's last few readings may have been published in another, so either level may count for them."""
    numbers = [mark[0] for mark in marks if mark][-CONFIRMING - 1 :]
    moved = next((len(numbers) - at for at in range(1, len(numbers)) if numbers[at] != numbers[at - 1]), 0)
    if not 0 < moved < len(levels):
        return levels
    return levels[:-moved] + [(left, *levels[-moved - 1][1:]) for left, *_ in levels[-moved:]]


def _own(levels, before):
    """Without the opening stretch of a level that was left over from the life before, and then fell."""
    rest = list(dropwhile(lambda each: each[1] in (before, None), levels))
    kept = rest if rest and rest[0][1] < before else levels
    return [(left, level or 0) for left, level, _ in kept if left >= 0]


def _result(outcome, levels):
    spec = shipped()[0].spec
    lead = max((left for left, level in levels if level == CRITICAL), default=None)
    if not levels:
        return "unwatched", None
    if lead is None:
        return "never_warned" if outcome == "failed" else "heeded" if levels[-1][1] else "quiet", None
    if outcome == "failed":
        # A level stands until the next reading, however many cycles that skips.
        early = [(left, level) for left, level in levels if left >= spec.critical_below / 2]
        timely = {level for left, level in early if left <= spec.degrading_below or left == early[-1][0]}
        return "in_time" if CRITICAL in timely else "late", lead
    return "needless" if lead > spec.degrading_below else "heeded", lead


def _levels_sent(gateway, first_published):
    """By time, counter and mark, the level that each reading left standing: without any event's, and with it.

    A late reading has none of its own, unless it then turns out to be the newest.
    """
    levels, standing, newest, lives = defaultdict(lambda: defaultdict(dict)), {}, {}, {}
    recent = defaultdict(lambda: deque(maxlen=2 * CONFIRMING))
    for message in gateway.stream.all.messages:
        name, topic = message.topic.split("/")[-2:]
        document = decode(message.payload) if message.payload and topic in ("rul", "alert") else None
        if document and topic == "rul":
            alike, mark = levels[document["time"]][document["cycle"]], _mark(document)
            if mark in first_published or not alike:
                both = alike.setdefault(mark, [])
            else:  # the reading has been scored again
                both = alike.get(mark, list(alike.values())[-1])
            if "late" not in document["flags"]:
                both[:] = both or [standing.get(name, 0)] * 2
                if document["life"] > lives.get(name, inf):
                    _overtake(recent[name], document)
                recent[name].append((document, both))
                newest[name] = both
            lives[name] = document["life"]
        elif topic == "alert" and not document:  # the engine was forgotten or renamed
            newest.pop(name, None)
        elif document:
            standing[name] = level = LEVELS.index(document["level"])
            if both := newest.get(name):
                both[:] = both[0] if document["event"] else level, level
    return levels


def _overtake(recent, first):
    """A life begins here. Its next few readings may already have been published in the life before."""
    for document, both in recent:
        if document["time"] > first["time"] and 0 < document["cycle"] - first["cycle"] <= CONFIRMING:
            both.clear()
