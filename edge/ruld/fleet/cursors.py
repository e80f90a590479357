"""How far the model has read a life, and what is left to read when the log has changed.

A slot of the estimator only moves forward. A cursor is a slot with a digest of all that it has been fed, so
it stays good for exactly as long as that is still how the life begins.
"""

import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ruld.alerts.state import AlertEvidence, Standing
from ruld.domain.lives import Origin
from ruld.domain.readings import Event
from ruld.fleet.log import EngineLog
from ruld.fleet.records import SERIAL_STRIDE, Latest
from ruld.lives import DerivedLife
from ruld.lives.arrivals import ADJACENT

DIGEST_MODULUS = 2**64
CHECKPOINTS_FROM = 512  # readings; a shorter life is quick enough to read again from its start
CHECKPOINTS_APART = 96
_GRAVITY = ("overhaul", "failure", "retire")
_Whole = TypeVar("_Whole", int, np.ndarray)


@dataclass(slots=True)
class Cursor:
    slot: int
    fed: int
    digest: int
    tally: AlertEvidence | None  # None while it passes over readings that were weighed before a restart


def _digest_term(serial: _Whole, cycle: _Whole) -> _Whole:
    return (serial // SERIAL_STRIDE + serial) * (cycle + 7)


def digest_after(digest: int, serial: int, cycle: int) -> int:
    return (digest + _digest_term(serial, cycle)) % DIGEST_MODULUS


def digest_seed(origin: Origin, replacements: Sequence[tuple[str, int]] = (), carried: int = 0) -> int:
    return zlib.crc32(repr((origin.value, list(replacements), carried)).encode())


FIRST_DIGEST = digest_seed(Origin.FIRST_SEEN)


@dataclass
class Leg:
    """A life to be read to its end."""

    life: DerivedLife
    serials: np.ndarray
    digests: np.ndarray  # after each number of readings, from none to all
    standing: Standing
    carries: bool = False  # it goes on from the tally of the leg before
    is_rival: bool = False
    base: Cursor | None = None  # where to begin
    weighed: int = 0  # so many readings are already in the engine's stored tally

    def fits(self, fed: int, digest: int) -> bool:
        return 0 < fed < len(self.digests) and int(self.digests[fed]) == digest


def leg_of(log: EngineLog, life: DerivedLife, standing: Standing, before: Leg | None = None) -> Leg:
    serials = log.serials[life.rows]
    terms = _digest_term(serials, life.cycles).astype(np.uint64)
    seed = digest_seed(life.origin, life.replacements, int(before.digests[-1]) if before else 0)
    digests = np.cumsum(np.concatenate((np.array([seed], np.uint64), terms)))
    return Leg(life, serials, digests, standing, carries=before is not None)


def legs_of(log: EngineLog, owed: Collection[int] = ()) -> list[Leg]:
    """The newest life with readings, those that are owed an estimate, and all whose level they carry."""
    lives = log.derivation.lives
    is_owed = np.isin(log.serials, list(owed)) if owed else np.zeros(len(log), bool)
    wanted: list[int] = []
    carried = True
    for at in reversed(range(len(lives))):
        life = lives[at]
        if len(life.rows) and (carried or not wanted or is_owed[life.rows].any()):
            wanted.append(at)
            carried = True
        carried &= not life.renewed
    legs: list[Leg] = []
    for at, earlier in zip(wanted[::-1], [None, *wanted[::-1]], strict=False):
        carries = earlier is not None and not any(life.renewed for life in lives[earlier + 1 : at + 1])
        standing = Standing(lives[at].number, after_failure=at > 0 and lives[at - 1].outcome == "failed")
        legs.append(leg_of(log, lives[at], standing, legs[-1] if carries else None))
    return legs


def plan(
    log: EngineLog, owed: Collection[int], cursors: Sequence[Cursor], latest: Latest | None
) -> list[Leg]:
    """The legs that are left, in order, each with the cursor that is furthest along it."""
    legs = legs_of(log, owed)
    if rival := log.derivation.rival:
        legs.insert(0, leg_of(log, rival, Standing(rival.number)))
        legs[0].is_rival = True
    left: list[Leg] = []
    needs_tally = True
    for leg in reversed(legs):
        unanswered = np.flatnonzero(np.isin(leg.serials, [] if leg.is_rival else list(owed)))
        reach = int(unanswered[0]) if len(unanswered) else len(leg.serials)
        if not (needs_tally or leg.is_rival or len(unanswered)):
            continue
        if latest and not leg.is_rival and latest.fed <= reach and leg.fits(latest.fed, latest.digest):
            leg.weighed = latest.fed
        elif leg is legs[-1]:
            reach = min(reach, len(leg.serials) - 1)  # the newest estimate is needed too
        usable = [
            cursor
            for cursor in cursors
            if cursor.fed <= reach and leg.fits(cursor.fed, cursor.digest)
            if cursor.tally is not None or cursor.fed < leg.weighed
        ]
        leg.base = max(usable, key=lambda cursor: cursor.fed, default=None)
        needs_tally = leg.carries and leg.base is None and not leg.weighed
        left.append(leg)
    return left[::-1]


def thinned(checkpoints: Sequence[Cursor], length: int) -> list[Cursor]:
    """Those worth keeping: close together near the newest reading, and ever further apart behind it."""
    kept: dict[int, list[Cursor]] = {}
    for cursor in sorted(checkpoints, key=lambda cursor: cursor.fed):
        kept.setdefault(((length - cursor.fed) // CHECKPOINTS_APART).bit_length(), []).append(cursor)
    return [group[0] for group in kept.values()]


def standing_of(log: EngineLog) -> Standing:
    """As the engine stands after its newest reading."""
    derivation = log.derivation
    life, last = derivation.lives[-1], len(derivation.lives) - 1
    before = derivation.lives[-2] if last else None
    number, endings = life.number, []
    for place in derivation.places:
        if (
            not isinstance(place, str)
            and place[0] == last
            and _shows(place[1].event, place[1].heard_since, life)
        ):
            endings.append(place[1].event)
    if before and not endings and not len(life.rows):
        endings = before.endings
        if any(event.kind != "overhaul" for event in endings):
            number = before.number
    gravest = max(endings, key=lambda event: _GRAVITY.index(event.kind), default=None)
    newest = max((int(each.rows.max()) for each in derivation.lives if len(each.rows)), default=-1)
    unplaced = int((derivation.strays > newest).sum() + (derivation.held > newest).sum())
    return Standing(number, gravest, before is not None and before.outcome == "failed", None, unplaced)


def _shows(pending: Event, heard_since: bool, life: DerivedLife) -> bool:
    """An engine that is still sending readings, well short of its retirement, keeps its alerts."""
    if pending.kind == "retire":
        is_near = pending.time is None and (pending.cycle - life.counters[-1:] <= ADJACENT).all()
        return not heard_since or bool(is_near)
    return pending.kind == "failure"
