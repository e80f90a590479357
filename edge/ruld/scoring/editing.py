"""Every change to a log but a new reading. Each may raise Unusable, and has then changed nothing."""

from collections.abc import Sequence

from msgspec.structs import replace

from ruld.alerts.acknowledging import acknowledge, withdraw
from ruld.domain.channels import fold
from ruld.domain.readings import Event, Recut, Source, Unusable
from ruld.history import corrections, recutting
from ruld.history.corrections import Receipt
from ruld.history.importing import Added, RecordedLife, add_lives
from ruld.history.lives.events import REPEATED
from ruld.history.log import EngineLog, now_called
from ruld.history.records import LoggedEvent
from ruld.scoring.engine import Engine
from ruld.scoring.fleet import Fleet
from ruld.scoring.outputs import Cleared, Refusal
from ruld.scoring.records import MACHINE

IDS_AN_ENGINE = 4  # with those that are forgotten or have only events, for each of limits.max_engines


def apply_event(
    fleet: Fleet, name: str, event: Event, received: float, retained: bool, again: bool
) -> Receipt:
    """`again` means that the broker may have sent it before."""
    roster, reporter = fleet.roster, fleet.reporter
    if name not in roster.engines and len(roster.engines) >= IDS_AN_ENGINE * fleet.limits.max_engines:
        raise Unusable("unknown_engine", f"there is no engine {name}")
    fleet.catch_up([roster.engines[name]] if name in roster.engines else [])
    engine = roster.listed(name)
    known = fleet.wake(engine).named if engine else ()
    if part := event.component:
        event = replace(event, component=next((each for each in known if fold(each) == fold(part)), part))
    log, serial = fleet.log(name), fleet.store.next_serial()
    entry = LoggedEvent(serial, event, received, serial, retained=retained)
    entries = corrections.entries_for(fleet.store, log, engine.tail if engine else None, entry, again)
    if not entries.added:
        reporter.counts["repeats"] += 1
        return Receipt(event.id, name, "repeat", REPEATED)
    for owner, entry in entries.added:
        fleet.flush(roster.edit(owner))
        fleet.store.add_event(owner, entry)
    logs = {each: fleet.log(each) if entries.log is None else entries.log for each in entries.changed}
    for each in logs.values():
        _follow(fleet, each, is_hidden=event.kind in ("forget", "rename") and each.name == name)
    fleet.catch_up([roster.edit(each) for each in logs], logs)
    entry = entries.added[0][1]
    receipt, reason = corrections.receipt_for(entry, len(log), logs.get(name, log), engine is not None)
    if engine and not reason and event.component and event.component not in known and event.kind != "undo":
        has = f"its components are {', '.join(known)}" if known else "it has no components"
        detail = f"engine {name} has no {event.component}, so the event is only kept: {has}"
        receipt, reason = Receipt(event.id, name, "unused", detail), "unknown_component"
    elif engine and not _answer_alerts(fleet, engine, entry, log):
        receipt, reason = (
            Receipt(event.id, name, "unused", "there is no alert to acknowledge"),
            "unused_event",
        )
    if event.kind == "acknowledge" and receipt.result != "applied":
        marked = [replace(each, unused=True) if each == entry else each for each in fleet.store.events(name)]
        fleet.store.replace_events(name, marked)
    if reason:
        reporter.outputs.append(Refusal(name, event, Unusable(reason, receipt.detail)))
    else:
        reporter.counts["repeats" if receipt.result == "repeat" else "events"] += 1
    return receipt


def _follow(fleet: Fleet, log: EngineLog, is_hidden: bool) -> None:
    """List the engine or take it off the lists. One that is blind may be listed with no readings."""
    roster, engine = fleet.roster, fleet.roster.listed(log.name)
    if len(log) or (engine and not is_hidden and engine.latest.estimate is None):
        roster.unsettle(roster.enlist(log.name))
    elif engine:
        for component in (None, *(each for each in engine.record.parts if each != MACHINE)):
            fleet.reporter.outputs += [
                Cleared(log.name, "rul", component),
                Cleared(log.name, "alert", component),
            ]
        roster.delist(log.name)


def _answer_alerts(fleet: Fleet, engine: Engine, entry: LoggedEvent, before: EngineLog) -> bool:
    """Apply an `acknowledge`, or take one back. False if it found nothing to acknowledge."""
    reporter, event, alerts = fleet.reporter, entry.event, {}
    undone = [each for each in before.events if each.serial in entry.undoes]
    for part, state in enumerate(engine.states):
        if event.kind == "acknowledge" and event.component in (None, fleet.wake(engine).components[part]):
            alerts[part] = acknowledge(state, event, entry.received)
        for each in undone:
            if each.event.kind == "acknowledge":
                alerts[part] = withdraw(state, each.event, each.received, entry.received)
    for part, alert in alerts.items():
        if alert:
            reporter.send_alert(engine, part, alert)
    if any(alerts.values()):
        reporter.follow_worst(engine)
        reporter.follow_alert(engine)
    return event.kind != "acknowledge" or any(alerts.values())


def apply_recut(fleet: Fleet, recut: Recut) -> None:
    store, roster, name = fleet.store, fleet.roster, recut.engine
    if name in roster.engines:
        fleet.flush(roster.engines[name])
    dropped, remade, newer = recutting.compare(store, recut)
    # They are stored under the id that their samples came with, which may since have been renamed.
    serials = dropped | remade.keys()
    owners = (
        {now_called(store, name, serial) for serial in {min(serials), max(serials)}} if serials else set()
    )
    engines = [engine for owner in owners if (engine := roster.listed(owner))]
    for engine in engines:
        fleet.flush(engine)
        recutting.pin_events(store, fleet.log(engine.id))
    if serials:
        store.drop_readings(name, dropped, published=False)
        store.add_readings(name, list(remade), list(remade.values()))
    for engine in engines:
        engine.record.owed += remade
        engine.record.revising += remade
        roster.unsettle(engine)
    for reading in newer:
        fleet.add(name, reading)


def import_lives(fleet: Fleet, name: str, lives: Sequence[RecordedLife], added: Added) -> None:
    """History, which gets no estimates of its own."""
    roster, limits, before = fleet.roster, fleet.limits, added.readings + added.events
    if any(len(life.readings) > limits.max_cycles for life in lives):
        raise Unusable("too_large", f"a life has more than limits.max_cycles ({limits.max_cycles}) rows")
    if any(life.readings for life in lives) and not roster.listed(name):
        roster.admit(name)
    fleet.flush(engine := roster.edit(name))
    for life in lives:
        for reading in life.readings:
            reading.source = Source.IMPORTED
    add_lives(fleet.store, fleet.log(name), lives, limits.max_gap, added, fleet.reporter.clock.wall)
    if engine.record.listed and added.readings + added.events > before:
        engine.pauses = None
        roster.unsettle(engine)
