"""Replaces readings that were made from samples, when a late sample or a new rule has changed them.

Readings from any other source are left alone. A new reading takes a serial beside that of the old one of its
time, so a `forget` or a `rename` that covered the one covers the other.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ruld.domain.readings import Reading, Recut, Source
from ruld.history.lives.events import Placed
from ruld.history.log import EngineLog
from ruld.history.records import LogStore

ROUNDING = 1e-9  # by which a value depends on how its samples were batched


class Difference(NamedTuple):
    dropped: set[int]  # serials
    remade: dict[int, Reading]  # by serial
    newer: Sequence[Reading]  # than any that was made before


def compare(store: LogStore, recut: Recut) -> Difference:
    keys = store.keys(recut.engine)
    is_covered = (
        (keys["time"] >= recut.since) & (keys["time"] <= recut.until) & (keys["received"] >= recut.era)
    )
    positions = np.flatnonzero(is_covered & np.isin(keys["source"], (Source.COUNTED, Source.NUMBERED)))
    positions = positions[np.argsort(keys["time"][positions], kind="stable")]
    if not len(positions):
        return Difference(set(), {}, recut.readings)
    old = store.readings(recut.engine, keys[positions], positions)
    times, serials = keys["time"][positions], keys["serial"][positions].tolist()
    dropped, changed, newer = set(serials), [], []
    nearest = (times.searchsorted([reading.time for reading in recut.readings], "right") - 1).clip(0)
    for reading, at in zip(recut.readings, nearest.tolist(), strict=True):
        if _is_unchanged(old[at], reading):
            dropped.discard(serials[at])
        elif reading.time > max(times[-1], recut.cut_before):
            newer.append(reading)
        else:
            changed.append((serials[at], reading))
    taken, remade = set(keys["serial"].tolist()) - dropped, {}
    serial = before = 0
    for beside, reading in changed:
        serial, before = serial if beside == before else beside, beside
        while serial in taken:
            serial += 1
        taken.add(serial)
        remade[serial] = reading
    return Difference(dropped, remade, newer)


def _is_unchanged(old: Reading, new: Reading) -> bool:
    if replace(old, numbers=b"", received=0, source=0) != replace(new, numbers=b"", received=0, source=0):
        return False
    return old.numbers == new.numbers or np.allclose(old.unpack(), new.unpack(), ROUNDING, equal_nan=True)


def pin_events(store: LogStore, log: EngineLog) -> None:
    """Give each event that names a cycle the moment of that cycle, before the cycles get other numbers."""
    derivation, moments = log.derivation, {}
    for entry, placed in zip(log.events, derivation.placed, strict=True):
        if not isinstance(placed, Placed) or placed.pending or not derivation.spans:
            continue
        span = derivation.spans[placed.stretch]
        length = placed.length
        if not placed.event.ends_life and length and span.counters[length - 1] == placed.event.cycle:
            length -= 1
        is_numbered = length > 0 and log.keys["source"][span.rows[length - 1]] != Source.SENT
        if is_numbered and entry.moment is None and entry.event.time is None:
            moments[entry.serial] = float(span.times[length - 1 : length + 1].mean())
    for name in dict.fromkeys(log.names) if moments else ():
        events = [replace(each, moment=moments.get(each.serial, each.moment)) for each in store.events(name)]
        store.replace_events(name, events)
