"""Keeps an engine's log within the limits. What its models know of it is not lost with the readings."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ruld.domain.readings import Unusable
from ruld.history import pruning
from ruld.history.lives import DerivedLife
from ruld.history.log import EngineLog
from ruld.history.pruning import Worth
from ruld.scoring.engine import Engine
from ruld.scoring.outputs import Refusal
from ruld.scoring.tape import Tape

if TYPE_CHECKING:
    from ruld.scoring.fleet import Fleet

SHORTEST_LIFE = 200  # readings; from fewer, a model that reads the life again would misjudge it


def keep_within_limits(fleet: "Fleet", engine: Engine, log: EngineLog) -> bool:
    """For an engine that is level with its log. True if anything was dropped."""
    store, limits, derivation = fleet.store, fleet.limits, log.derivation
    lives, most = derivation.lives, max(limits.max_cycles, SHORTEST_LIFE)
    if len(lives[-1].rows) > most:
        pruning.shorten(store, log, lives[-1], most)
    elif len(derivation.strays) + len(derivation.repeats) > most:
        pruning.drop_unplaced(store, log, most // 2)
    elif not _drop_excess_lives(fleet, engine, log):
        return False
    _go_on(fleet, engine)
    return True


def _drop_excess_lives(fleet: "Fleet", engine: Engine, log: EngineLog) -> bool:
    lives, most = log.derivation.lives, fleet.limits.max_lives
    if len(lives) <= most:
        return False
    whole = [at for at, life in enumerate(lives) if not log.is_remnant(life)]
    if len(lives) > 2 * most:  # remnants take room too
        failed, count = pruning.failed_lives(log), len(lives) - 2 * most
        dropped = pruning.drop_oldest(fleet.store, log, count)
        _report(fleet, engine, dropped, {lives[at].number for at in failed})
        return len(fleet.log(engine.id)) < len(log)
    if any(state.standing.rival for state in engine.states):  # what may be a repeat pushes no life out
        return False
    return len(whole) > most and _drop_spare(fleet, engine, log, only_ended=True)


def make_room(fleet: "Fleet", engine: Engine) -> None:
    """Drop what is least worth keeping."""
    fleet.wake(engine)
    engine.record.spare = None
    if _drop_spare(fleet, fleet.roster.edit(engine.id), fleet.log(engine.id)):
        _go_on(fleet, engine)


def _drop_spare(fleet: "Fleet", engine: Engine, log: EngineLog, only_ended: bool = False) -> bool:
    if (spare := pruning.least_worth_keeping(log, only_ended)) is None:
        return False
    life = log.derivation.lives[spare.place]
    if spare.worth is Worth.LONG_LIFE:
        pruning.shorten(fleet.store, log, life, len(life.rows))
    else:
        pruning.drop_life(fleet.store, log, spare.place)
        _report(fleet, engine, [life], {life.number} if spare.worth is Worth.FAILURE else set())
    return True


def _report(fleet: "Fleet", engine: Engine, lives: Iterable[DerivedLife], failed: set[int]) -> None:
    for life in lives:
        fleet.reporter.counts["pruned_lives"] += 1
        if life.number in failed:
            detail = f"life {life.number}, which ended in a failure, was dropped to keep within [limits]"
            fleet.reporter.outputs.append(Refusal(engine.id, None, Unusable("pruned_failure", detail)))


def _go_on(fleet: "Fleet", engine: Engine) -> None:
    """The head and the alerts now stand for the shorter tape."""
    tape, latest, head = Tape(fleet.log(engine.id), fleet.wake(engine)), engine.latest, engine.head
    latest.fed, latest.digest = len(tape), int(tape.digests[-1])
    if head:
        head.fed, head.digest, head.since = latest.fed, latest.digest, [0] * len(head.since)
    engine.saved, engine.tail = None, None
    fleet.save_cursor(engine)
    fleet.roster.unsettle(engine)
