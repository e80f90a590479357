"""Every change to a log but a new reading. Each may raise Unusable, and has then changed nothing."""

from collections.abc import Sequence

import numpy as np

from ruld.domain.readings import Event, Reading, Recut, Unusable
from ruld.fleet import corrections
from ruld.fleet.engines import Fleet
from ruld.fleet.importing import Added, RecordedLife, add_lives
from ruld.fleet.outputs import Cleared, Receipt, Refusal
from ruld.fleet.records import LoggedEvent
from ruld.lives.events import REPEATED

IDS_AN_ENGINE = 4  # with those that are forgotten or have only events, for each of limits.max_engines


def apply_event(
    fleet: Fleet, name: str, event: Event, received: float, retained: bool, again: bool
) -> Receipt:
    """`again` means that the broker may have sent it before."""
    roster, reporter = fleet.roster, fleet.reporter
    if name not in roster.engines and len(roster.engines) >= IDS_AN_ENGINE * fleet.limits.max_engines:
        raise Unusable("unknown_engine", f"there is no engine {name}")
    fleet.settle([roster.engines[name]] if name in roster.engines else [])
    log, serial = fleet.log(name), fleet.store.next_serial()
    entry = LoggedEvent(serial, event, received, serial, retained=retained)
    entries = corrections.entries_for(fleet.store, log, entry, again)
    if not entries.added:
        reporter.counts["repeats"] += 1
        return Receipt(event.id, name, "repeat", REPEATED)
    for owner, entry in entries.added:
        fleet.flush(roster.edit(owner))
        fleet.store.add_event(owner, entry)
    logs = {each: fleet.log(each) for each in entries.changed}
    for each in logs.values():
        if len(each):
            roster.unsettle(roster.enlist(each.name))
        elif engine := roster.listed(each.name):
            engine.release(fleet.estimator)
            roster.delist(each.name)
            reporter.outputs += [Cleared(each.name, "rul"), Cleared(each.name, "alert")]
    fleet.settle([roster.edit(each) for each in logs], logs)
    receipt, reason = corrections.receipt_for(entries.added[0][1], len(log), logs.get(name, log))
    if reason:
        reporter.outputs.append(Refusal(name, event, Unusable(reason, receipt.detail)))
    else:
        reporter.counts["repeats" if receipt.result == "repeat" else "events"] += 1
    return receipt


def apply_recut(fleet: Fleet, recut: Recut) -> None:
    name, engine = recut.engine, fleet.roster.listed(recut.engine)
    if engine is None:
        for reading in recut.readings:
            fleet.add(name, reading)
        return
    fleet.flush(engine)
    log = fleet.log(name)
    rows = np.flatnonzero(log.keys["time"] >= recut.since)
    old = dict(zip(map(_content, log.readings(rows)), log.serials[rows].tolist(), strict=True))
    fresh = [reading for reading in recut.readings if old.pop(_content(reading), None) is None]
    for part in set(log.names) if old else ():
        fleet.store.drop_readings(part, set(old.values()), published=False)
    newest = np.nanmax(log.keys["time"], initial=-np.inf)
    for reading in fresh:
        engine.record.owed.append(serial := fleet.store.add_reading(name, reading))
        if reading.time <= newest:
            engine.record.revising.append(serial)
    if old or fresh:
        fleet.roster.unsettle(engine)


def _content(reading: Reading) -> tuple[object, ...]:
    return reading.cycle, reading.stated_time, reading.names, reading.numbers, reading.extra, reading.held


def import_lives(fleet: Fleet, name: str, lives: Sequence[RecordedLife], added: Added) -> None:
    """History, which gets no estimates of its own."""
    roster, limits, before = fleet.roster, fleet.limits, added.readings + added.events
    if any(len(life.readings) > limits.max_cycles for life in lives):
        raise Unusable("life_full", f"a life has more than limits.max_cycles ({limits.max_cycles}) rows")
    if any(life.readings for life in lives) and not roster.listed(name):
        roster.admit(name)
    fleet.flush(engine := roster.edit(name))
    add_lives(fleet.store, fleet.log(name), lives, limits.max_gap, added)
    if engine.record.listed and added.readings + added.events > before:
        roster.unsettle(engine)
