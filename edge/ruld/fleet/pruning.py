"""Drops what a log no longer has room for: whole lives, oldest first, or all of an id that is forgotten."""

import numpy as np
from msgspec.structs import replace

from ruld.domain.readings import Event
from ruld.fleet.log import HIDING, EngineLog, hidings
from ruld.fleet.records import LoggedEvent, LogStore
from ruld.lives import DerivedLife, FirstLife

REMEMBERED_EVENTS = 32  # of pruned lives


def prune(store: LogStore, log: EngineLog, count: int) -> list[DerivedLife]:
    """Drop up to `count` lives, and return them. The one with the newest reading stays."""
    derivation = log.derivation
    lives = derivation.lives
    count = min(count, max((at for at, life in enumerate(lives) if len(life.rows)), default=0))
    while count and not len(lives[count].rows):  # or its events would lose their place
        count += 1
    if count <= 0:
        return []
    kept = np.concatenate([life.rows for life in lives[count:]])
    unplaced = np.concatenate((derivation.strays, derivation.repeats))
    rows = np.concatenate([life.rows for life in lives[:count]] + [unplaced[unplaced < kept.min()]])
    serials = set(log.serials[rows].tolist())
    spent = {
        each.serial
        for each, place in zip(log.events, derivation.places, strict=True)
        if (each.after < log.serials[kept.min()] if isinstance(place, str) else place[0] < count)
    }
    for name in dict.fromkeys(log.names):
        store.drop_readings(name, serials, published=True)
        events = [replace(each, spent=True) if each.serial in spent else each for each in store.events(name)]
        old = [each.serial for each in events if each.spent or each.event.kind == "undo"][:-REMEMBERED_EVENTS]
        outdated = {each.serial for each in events if each.first_life or (each.spent and each.serial in old)}
        store.replace_events(name, [each for each in events if each.serial not in outdated])
    serial, first = store.next_serial(), FirstLife(lives[count].number, lives[count].origin)
    store.add_event(log.name, LoggedEvent(serial, Event("restart"), 0, serial, first_life=first))
    return [life for life in lives[:count] if len(life.rows)]


def erase(store: LogStore, name: str) -> bool:
    """Drop all of an id that has no readings to show, unless another engine has them."""
    events = store.events(name)
    if any(each.event.to for each in hidings(events)):
        return False
    store.drop_readings(name, set(store.keys(name)["serial"].tolist()), published=True)
    # Its `forget` stays, or a retained one would act on the next engine of that name.
    store.replace_events(
        name, [each for each in events if each.event.kind in HIDING and not each.source][-1:]
    )
    store.save_record(name, None)
    return True
