"""What an engine's lives and events mean for its alert, after its newest reading."""

from msgspec.structs import replace

from ruld.alerts.state import Standing
from ruld.domain.readings import DAY, Event
from ruld.history.lives import Derivation, DerivedLife
from ruld.history.lives.arrivals import ADJACENT
from ruld.history.lives.events import Placed
from ruld.history.log import EngineLog
from ruld.history.records import LoggedEvent

_GRAVITY = ("overhaul", "failure", "retire")


def standing_of(log: EngineLog, component: str | None) -> Standing:
    lives, places = log.derivation.of(component)
    life, before = lives[-1], lives[-2] if lives[1:] else None
    number = life.number
    endings = [
        n
        for n, (at, each) in places.items()
        if at == len(lives) - 1 and _shows(each, life, log.events[n].received)
    ]
    if before and not endings and not len(life.rows):
        endings = [n for n, (at, each) in places.items() if at == len(lives) - 2 and each.event.ends_life]
        if any(event.kind != "overhaul" for event in before.endings):
            number = before.number
    elif before and not endings:
        # A failure that is one ending with an earlier one may still be the last word.
        endings = [
            n
            for n, (_, each) in places.items()
            if each.event.kind == "failure" and each in log.derivation.last_events
        ]
    events = [_dated(places[n][1].event, log.events[n]) for n in endings]
    gravest = max(events, key=lambda event: _GRAVITY.index(event.kind), default=None)
    after_failure = before is not None and before.outcome == "failed"
    return Standing(number, gravest, after_failure, began=_began(life, log.derivation) if before else None)


def is_same_ending(one: Standing, other: Standing) -> bool:
    return bool(one.event and other.event and (one.event.kind, one.life) == (other.event.kind, other.life))


def _began(life: DerivedLife, derivation: Derivation) -> float | None:
    if not len(life.rows):
        return None
    if life.rows[0] == derivation.rows[0]:
        return 0
    moment = float(derivation.moments[life.rows[0]])
    return max(moment, 0) or None


def _dated(placed: Event, entry: LoggedEvent) -> Event:
    """One that was sent with neither a cycle nor a time is of the moment at which it came."""
    return placed if entry.cycle is None else replace(placed, time=entry.received)


def _shows(pending: Placed, life: DerivedLife, received: float) -> bool:
    """An engine that is still sending readings, well short of its retirement, keeps its alerts."""
    event = pending.event
    if event.kind == "retire" and (event.time or 0) <= received + DAY:
        is_near = event.time is None and (event.cycle - life.counters[-1:] <= ADJACENT).all()
        return not pending.heard_since or bool(is_near)
    return event.kind == "failure"
