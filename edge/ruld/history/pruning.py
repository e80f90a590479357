"""Drops what a log no longer has room for, and as little else as it can.

Lives that ended without a failure go first, then the middle of a long open life, and failures last. A life
that lies between others leaves a few readings behind, so that its neighbours keep their numbers and bounds.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ruld.domain.readings import Event
from ruld.history.lives import DerivedLife, FirstLife
from ruld.history.log import HIDING, EngineLog, hidings
from ruld.history.records import LoggedEvent, LogStore

REMEMBERED_EVENTS = 32  # of pruned lives
REMNANT = 6  # readings at each end of a pruned life
SHORTEST_CUT = 2000  # readings that an open life may always keep


class Worth(IntEnum):
    NO_FAILURE = 0
    LONG_LIFE = 1
    FAILURE = 2


class Spare(NamedTuple):
    """The life that an engine would give up next."""

    worth: Worth
    ended: float
    place: int  # among the lives


def failed_lives(log: EngineLog) -> set[int]:
    """The places of the machine's lives in which it, or any of its components, failed."""
    ends = np.cumsum([len(life.rows) for life in log.derivation.lives])
    failures = log.derivation.positions(lambda each: each.event.kind == "failure")
    return set(ends.searchsorted(failures).tolist())


def least_worth_keeping(log: EngineLog, only_ended: bool = False) -> Spare | None:
    lives, failed, moments = log.derivation.lives, failed_lives(log), log.derivation.moments
    *ended, newest = [at for at, life in enumerate(lives) if len(life.rows)] or [0]
    spares = [
        Spare(Worth.FAILURE if at in failed else Worth.NO_FAILURE, float(moments[lives[at].rows[-1]]), at)
        for at in ended
        if not log.is_remnant(lives[at])
    ]
    if len(lives[newest].rows) > SHORTEST_CUT and newest not in failed and not only_ended:
        spares.append(Spare(Worth.LONG_LIFE, -len(lives[newest].rows), newest))
    return min(spares, key=lambda spare: (spare.worth, spare.place), default=None)


def shorten(store: LogStore, log: EngineLog, life: DerivedLife, most: int) -> None:
    """A model judges a life by how it began, so its start stays, and what followed each `accept`."""
    kept = np.zeros(len(life.rows), bool)
    starts = [0, *life.cycles.searchsorted(life.accepts[-1:]).tolist()]
    for start in starts:
        kept[start : start + max(most // 4 // len(starts), REMNANT)] = True
    kept[-max(most // 2, REMNANT) :] = True
    _keep_only(store, log, life, kept)


def drop_life(store: LogStore, log: EngineLog, place: int) -> None:
    lives = log.derivation.lives
    if all(log.is_remnant(life) or not len(life.rows) for life in lives[:place]):
        drop_oldest(store, log, place + 1)
        return
    kept = np.zeros(len(lives[place].rows), bool)
    kept[:REMNANT] = kept[-REMNANT:] = True
    serial, remnants = store.next_serial(), tuple(log.serials[lives[place].rows[kept]].tolist())
    _keep_only(store, log, lives[place], kept)
    store.add_event(log.name, LoggedEvent(serial, Event("restart"), 0, serial, spent=True, remnants=remnants))


def _keep_only(store: LogStore, log: EngineLog, life: DerivedLife, kept: np.ndarray) -> None:
    _drop_rows(store, log, life.rows[~kept])
    _state_counters(store, log, life, np.flatnonzero(kept[1:] & ~kept[:-1]) + 1)


def _state_counters(store: LogStore, log: EngineLog, life: DerivedLife, places: np.ndarray) -> None:
    """A reading that came with no counter would otherwise get a lower one, once those before it are gone."""
    for place in places[log.keys["counter"][life.rows[places]] < 0].tolist():
        serial = int(log.serials[life.rows[place]])
        for name in dict.fromkeys(log.names):
            keys = store.keys(name)
            for reading in store.readings(name, keys[(at := np.flatnonzero(keys["serial"] == serial))], at):
                store.drop_readings(name, {serial}, published=False)
                store.add_readings(name, [serial], [replace(reading, cycle=int(life.counters[place]))])


def drop_unplaced(store: LogStore, log: EngineLog, kept: int) -> None:
    """Of the readings that fit no life, all but the newest."""
    _drop_rows(store, log, np.union1d(log.derivation.strays, log.derivation.repeats)[:-kept])


def _drop_rows(store: LogStore, log: EngineLog, rows: np.ndarray) -> None:
    for name in dict.fromkeys(log.names):
        store.drop_readings(name, set(log.serials[rows].tolist()), published=True)


def drop_oldest(store: LogStore, log: EngineLog, count: int) -> list[DerivedLife]:
    """Drop up to `count` lives, and return them. The one with the newest reading stays."""
    derivation = log.derivation
    lives = derivation.lives
    count = min(count, max((at for at, life in enumerate(lives) if len(life.rows)), default=0))
    while count and not len(lives[count].rows):  # or its events would lose their place
        count += 1
    if count <= 0:
        return []
    dropped, kept = np.split(derivation.rows, [sum(len(life.rows) for life in lives[:count])])
    unplaced = np.concatenate((derivation.strays, derivation.repeats))
    _drop_rows(store, log, np.concatenate((dropped, unplaced[unplaced < kept.min()])))
    _state_counters(store, log, lives[count], np.zeros(1, np.int64))
    firsts, gone = {}, set(log.serials[dropped].tolist())
    for component in {None, *derivation.first, *(each.event.component for each in log.events)}:
        own = derivation.of(component).lives
        firsts[component] = own[
            np.cumsum([len(life.rows) for life in own]).searchsorted(len(dropped), "right")
        ]
    spent = {
        each.serial
        for each, place in zip(log.events, derivation.places, strict=True)
        if (
            each.after < log.serials[kept.min()]
            if isinstance(place, str)
            else derivation.of(each.event.component).lives[place[0]].number
            < firsts[each.event.component].number
        )
    }
    for name in dict.fromkeys(log.names):
        events = [replace(each, spent=True) if each.serial in spent else each for each in store.events(name)]
        events = [each for each in events if not each.first_life and gone.isdisjoint(each.remnants)]
        old = [each.serial for each in events if each.spent and not each.remnants][:-REMEMBERED_EVENTS]
        store.replace_events(name, [each for each in events if each.serial not in old])
    for component, life in firsts.items():
        serial, first = store.next_serial(), FirstLife(life.number, life.origin)
        marker = Event("restart", component=component)
        store.add_event(log.name, LoggedEvent(serial, marker, 0, serial, first_life=first))
    return [life for life in lives[:count] if len(life.rows) and not log.is_remnant(life)]


def erase(store: LogStore, name: str) -> bool:
    """Drop all of an id that has no readings to show, unless another engine has them."""
    events = store.events(name)
    if any(each.event.to for each in hidings(events)):
        return False
    store.drop_readings(name, set(store.keys(name)["serial"].tolist()), published=True)
    # Its `forget` stays, or a retained one would act on the next engine of that name.
    last = [each for each in events if each.event.kind in HIDING and not each.source][-1:]
    store.replace_events(name, last)
    return True
