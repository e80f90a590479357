"""What an event adds to the logs, and what its sender is told."""

from dataclasses import dataclass, field
from operator import attrgetter
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ruld.domain.channels import fold
from ruld.domain.readings import NO_CYCLE, Event, Unusable
from ruld.history.lives.events import REPEATED
from ruld.history.log import HIDING, EngineLog, now_called
from ruld.history.records import LoggedEvent, LogSource
from ruld.history.tail import Tail

REMARKS = ("acknowledge", "note")  # they change no life
MOST_EVENTS = 256  # in one life, apart from remarks
MOST_LOGGED_EVENTS = 10_000  # of one engine


class Receipt(Struct, frozen=True):
    """What was made of an event."""

    id: str | None
    engine: str
    result: Literal["applied", "waiting", "repeat", "unused", "unknown_engine", "rejected"]
    detail: str


@dataclass
class Entries:
    """With none, the event is a repeat."""

    added: list[tuple[str, LoggedEvent]] = field(default_factory=list)  # each with the id whose log gets it
    changed: list[str] = field(default_factory=list)  # the engines that it bears on
    log: EngineLog | None = None  # as it will be, which spares deriving the lives again


def entries_for(
    source: LogSource, log: EngineLog, tail: Tail | None, entry: LoggedEvent, again: bool
) -> Entries:
    """`again` means that the broker may have sent it before. Raises Unusable."""
    event, name = entry.event, log.name
    is_placeless = event.cycle == NO_CYCLE and event.time is None
    twins = [each for each in log.own_events + log.all_events if each.event == event and each.source is None]
    if twins and (again or not _may_apply_again(log, twins)):
        return Entries()
    if len(log.own_events) >= MOST_LOGGED_EVENTS:
        raise Unusable("too_many_events", f"an engine may have {MOST_LOGGED_EVENTS:,} events")
    if event.kind == "undo":
        return _undo(source, log, entry)
    if event.kind in HIDING:
        if not event.to or not len(log):
            return Entries([(name, entry)], [name])
        return Entries([(name, entry), (event.to, replace(entry, source=name))], [name, event.to])
    if is_placeless:
        newest = tail.counter if tail else sum(int(span.counters[-1]) for span in log.derivation.spans[-1:])
        entry = replace(entry, cycle=newest + (event.kind in ("sensor_replaced", "accept")))
    echo = bool(twins) and not is_placeless and not all(_went_unused(log, each) for each in twins)
    longer = log.with_event(entry := replace(entry, echo=echo))
    in_open_life = longer.derivation.of(event.component).lives[-1].events
    if event.kind not in REMARKS and sum(each.kind not in REMARKS for each in in_open_life) > MOST_EVENTS:
        raise Unusable("too_many_events", f"a life may have {MOST_EVENTS} events")
    return Entries([(name, entry)], [name], longer)


def _may_apply_again(log: EngineLog, twins: list[LoggedEvent]) -> bool:
    """Equal events are one, but for what a sender with no ids cannot say in any other way."""
    event = twins[0].event
    if all(_went_unused(log, each) for each in twins):
        return True
    if event.id is not None or event.time is not None:
        return False
    if event.kind in (*REMARKS, "accept") or event.of in REMARKS:
        return event.cycle == NO_CYCLE
    if any(each.serial in log.undone for each in twins):
        return False
    heard_since = len(log) > 0 and log.serials[-1] > max(each.serial for each in twins)
    return heard_since and event.ends_life


def _went_unused(log: EngineLog, entry: LoggedEvent) -> bool:
    """A retained event that was too doubtful to use counts when it is sent in earnest."""
    return (
        entry.retained
        and entry in log.events
        and isinstance(log.derivation.places[log.events.index(entry)], str)
    )


def _undo(source: LogSource, log: EngineLog, entry: LoggedEvent) -> Entries:
    undo, name = entry.event, log.name
    if undo.of not in HIDING and (serials := _meant_by(undo, log)):
        return Entries([(name, replace(entry, undoes=serials))], [name])
    # What is left is a `rename` or a `forget`, or an event that one of those has hidden.
    standing = [each for each in log.own_events if each.serial not in log.undone and each.source is None]
    meant = [each for each in standing if _fits(undo, each, each.event)]
    if not meant:
        return Entries([(name, entry)])
    entry, to = replace(entry, undoes=(meant[-1].serial,)), meant[-1].event.to
    if to is None:
        return Entries([(name, entry)], [name, now_called(source, name, meant[-1].serial)])
    return Entries(
        [(name, entry), (to, replace(entry, source=name))], [name, now_called(source, to, meant[-1].serial)]
    )


def _fits(undo: Event, entry: LoggedEvent, event: Event) -> bool:
    """`event` is the entry's, with the cycle at which it was placed."""
    sent = entry.event
    named = (
        (undo.time, undo.sensor, undo.to, undo.component and fold(undo.component)),
        (sent.time, sent.sensor, sent.to, sent.component and fold(sent.component)),
    )
    agrees = all(given in (None, own) for given, own in zip(*named, strict=True))
    is_meant = undo.of in (None, event.kind) and undo.undoes in (None, entry.id)
    return is_meant and event.kind != "undo" and undo.cycle in (NO_CYCLE, event.cycle, sent.cycle) and agrees


def _meant_by(undo: Event, log: EngineLog) -> tuple[int, ...]:
    """The serials of the latest event that fits, and of those that say the same of the same life."""
    fitting = []
    for each, place in zip(log.events, log.derivation.places, strict=True):
        event = each.event if isinstance(place, str) else place[1].event
        if _fits(undo, each, event):
            fitting.append((each, None if isinstance(place, str) else place[0], event))
    if not fitting:
        return ()
    last, life, latest = max(fitting, key=lambda found: (found[1] is not None, found[0].serial))
    if latest.kind in REMARKS:
        return (last.serial,)
    said = attrgetter("cycle", "sensor", "component")
    return tuple(each.serial for each, at, e in fitting if at in (life, None) and said(e) == said(latest))


def receipt_for(
    entry: LoggedEvent, before: int, log: EngineLog, is_listed: bool
) -> tuple[Receipt, str | None]:
    """Also the reason to reject it under, if it came to nothing. `before` is how many readings there were."""
    event, name = entry.event, log.name

    def applied(detail: str) -> tuple[Receipt, None]:
        return Receipt(event.id, name, "applied", detail), None

    def unused(detail: str) -> tuple[Receipt, str]:
        if before:
            return Receipt(event.id, name, "unused", detail), "unused_event"
        return Receipt(event.id, name, "unknown_engine", detail), "unknown_engine"

    if event.kind == "undo":
        if entry.undoes:
            return applied(f"the {event.of or 'event'} is undone")
        return unused(f"engine {name} has no such {event.of or 'event'} to undo")
    if not before and not (is_listed and event.kind in (*REMARKS, "forget")):
        kept = (
            ""
            if event.kind in HIDING
            else ". The event is kept in case its readings come; if the id is wrong, undo it"
        )
        return unused(f"there is no engine {name}{kept}")
    if event.kind in HIDING:
        return applied(
            f"its {before:,} readings are " + (f"now engine {event.to}'s" if event.to else "forgotten")
        )
    if event.kind in REMARKS:
        return applied("the alert is acknowledged" if event.kind == "acknowledge" else "the note is kept")
    place = log.derivation.places[log.events.index(entry)]
    if place is REPEATED:
        return Receipt(event.id, name, "repeat", place), None
    if isinstance(place, str):
        return unused(f"the {event.kind} is not used: {place}")
    life, cycle = log.derivation.of(event.component).lives[place[0]], place[1].event.cycle
    if event.kind == "accept" and cycle <= life.counters[-1:].sum() + 1 and life.accepts:
        return applied(f"its state counts as normal from cycle {cycle} of life {life.number}")
    if place[1].pending:
        newest = f"; its newest is cycle {life.counters[-1]}" if len(life.rows) else ""
        return Receipt(
            event.id, name, "waiting", f"life {life.number}'s readings have not reached it{newest}"
        ), None
    if not event.ends_life:
        return applied(f"{event.sensor} counts as new from cycle {cycle} of life {life.number}")
    whose = f"the {event.component}'s " if event.component else ""
    if event.time is not None and place[1].is_before_all_readings:
        return applied(f"{whose}life {life.number} ended before the engine's first reading")
    return applied(f"{whose}life {life.number} ends at cycle {cycle}, and its outcome is {life.outcome}")
