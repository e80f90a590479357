"""All that a seed decides, before the daemon sees any of it."""

from dataclasses import dataclass
from random import Random

from tests.simulator import feeds
from tests.simulator.faults import FAULTS, pick_stretch
from tests.simulator.plant import DAY, HOUR, MINUTE, Engine, make_engine
from tests.support.stream import START

FEED_SHARES = {"readings": 70, "records": 20, "sparkplug": 8, "tags": 2}
FAULT_COUNTS = (1, 1, 2, 2, 2, 3, 3, 4)


@dataclass
class Scenario:
    seed: int
    feed: str
    period: float
    is_live: bool  # otherwise all is replayed within minutes, long afterwards
    engines: list[Engine]
    messages: list[feeds.Message]  # in order of arrival
    replayed_at: float


def make_scenario(seed, lives):
    chance = Random(seed)
    feed = chance.choices(list(FEED_SHARES), list(FEED_SHARES.values()))[0]
    period, is_live = chance.choice((MINUTE, HOUR, HOUR, DAY)), chance.random() < 0.75
    names = ("17", "017")[: chance.choices((1, 2), (9, 1))[0]]
    engines = [make_engine(chance, name, lives, period, feed == "readings") for name in names]
    messages = [message for engine in engines for message in _with_faults(chance, engine, feed)]
    moments = [each.due for each in messages] + [each.moment for engine in engines for each in engine.entries]
    end = max(moments, default=START) + (0 if is_live else 90 * DAY)
    for engine in engines:
        for plan in engine.plans:
            plan.fields["time"] = end + 38 * period
        messages += feeds.entries(engine)
    return Scenario(seed, feed, period, is_live, engines, sorted(messages, key=lambda each: each.due), end)


def _with_faults(chance, engine, feed):
    has = "counter" if feed == "readings" else "samples"
    possible = [name for name, fault in FAULTS.items() if fault.needs in (None, has)]
    if feed == "readings" and chance.random() < 0.25:
        engine.story.append("it states no times")
        engine.is_tellable = False
        for cycle in engine.cycles:
            cycle.time = None
    chosen = chance.choices(possible, k=chance.choice(FAULT_COUNTS))

    def stretches(stage):
        for name in chosen:
            if (fault := FAULTS[name]).stage == stage:
                stretch = pick_stretch(chance, engine, fault.may_last)
                # A lost sample joins two runs, or leaves one with another's values.
                loses_samples = has == "samples" and (feed == "sparkplug" or name.endswith("lost"))
                engine.is_tellable &= fault.tellable and not (stage == "way" and loses_samples)
                engine.story.append(f"{name}: marks {stretch[0].mark} to {stretch[-1].mark}")
                yield fault, stretch

    for stage in ("source", "desk"):
        for fault, stretch in stretches(stage):
            if words := fault.apply(chance, engine, stretch):
                engine.story[-1] += f", {words}"
    messages = list(feeds.FEEDS[feed](engine))
    for fault, stretch in stretches("way"):
        marks = {cycle.mark for cycle in stretch}
        met = [each for each in messages if each.cycle.mark in marks]
        messages = [each for each in messages if each.cycle.mark not in marks] + fault.apply(
            chance, engine, met
        )
    _mend_typos_last(engine, messages)
    for entry in (
        each for each in engine.entries if each.at
    ):  # a cycle cannot name a life that is yet unseen
        engine.is_tellable &= any(
            each.cycle.life == entry.at.life and each.due < entry.moment for each in messages
        )
    return messages


def _mend_typos_last(engine, messages):
    """What comes under a mistyped id after its `rename` is a new engine, so the planner renames that too."""
    for entry in [each for each in engine.entries if each.fields["event"] == "rename"]:
        last = max((each.due for each in messages if each.cycle.engine == entry.engine), default=0)
        if last > entry.moment:
            engine.enter(last + 1, "rename", engine=entry.engine, to=engine.name, id=f"again-{entry.engine}")
            engine.misled.append((entry.moment, last + 1))
