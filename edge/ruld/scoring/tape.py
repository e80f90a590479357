"""An engine's history as its models read it: all its readings in order, and what happens between them.

An estimator's slot only moves forward. A cursor is a slot for each model, with a digest of all that they have
been fed. So it stays good for exactly as long as that is still how the tape begins.
"""

import zlib
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec.structs import replace

from ruld.alerts.state import AlertEvidence, Standing
from ruld.domain.lives import Origin
from ruld.history.lives import DerivedLife
from ruld.history.log import EngineLog
from ruld.scoring.kinds import Kind
from ruld.scoring.scorer import Scorer

DIGEST_MASK = 2**64 - 1
NO_SLOT = -1
CARRIED_ROWS = 1000  # of earlier lives, whose alert a life carries on if nothing renewed it
_Whole = TypeVar("_Whole", int, np.ndarray)


@dataclass(slots=True, eq=False)
class Cursor:
    """Each list has an item for each of the kind's scorers."""

    kind: Kind
    fed: int
    digest: int
    since: list[int]  # where on the tape each slot began, or will
    slots: list[int]
    evidence: list[AlertEvidence] | None  # None while it passes over readings that are already weighed

    def fork(self) -> "Cursor":
        slots = [
            NO_SLOT if slot == NO_SLOT else scorer.estimator.fork(slot)
            for scorer, slot in zip(self.kind.scorers, self.slots, strict=True)
        ]
        return Cursor(self.kind, self.fed, self.digest, self.since, slots, self.evidence and self.evidence[:])

    def close(self) -> None:
        for scorer, slot in zip(self.kind.scorers, self.slots, strict=True):
            if slot != NO_SLOT:
                scorer.estimator.close(slot)


def reading_term(serial: _Whole, fingerprint: _Whole, cycle: _Whole, is_timed: _Whole) -> _Whole:
    """What a reading adds to the digest."""
    return (serial + fingerprint) * (4 * cycle + 2 * is_timed + 1)


def _mark_term(*facts: object) -> int:
    return zlib.crc32(repr(facts).encode())


def first_cursor(kind: Kind, engine: str) -> Cursor:
    """Before the first reading of an engine that has no other history."""
    digest = sum(_mark_term(0, each, Origin.FIRST_SEEN.value, False, []) for each in kind.ended_by)
    slots = [scorer.estimator.open(Origin.FIRST_SEEN, engine=engine) for scorer in kind.scorers]
    return Cursor(kind, 0, digest, [0] * len(slots), slots, [AlertEvidence()] * len(slots))


class Start(NamedTuple):
    """Of a life that has readings."""

    life: DerivedLife
    renewed: bool  # since the last such life
    standing: Standing


class Tape:
    def __init__(self, log: EngineLog, kind: Kind) -> None:
        derivation, self._kind, self._engine = log.derivation, kind, log.name
        self.rows = rows = derivation.rows
        self.serials, self.times = log.serials[rows], derivation.times[rows]
        self.cycles = np.concatenate([life.cycles for life in derivation.lives])
        self.counters = np.concatenate([life.counters for life in derivation.lives])
        columns = self.serials, log.keys["fingerprint"][rows], self.cycles, ~np.isnan(self.times)
        self._terms = np.append(np.uint64(0), reading_term(*(each.astype(np.uint64) for each in columns)))
        self._starts: list[dict[int, Start]] = []
        self._accepts: list[set[int]] = []
        for component in kind.ended_by:
            self._mark_lives(component, derivation.of(component).lives)
        self._places = [list(starts) for starts in self._starts]
        self.marks = sorted({len(rows)}.union(*self._starts, *self._accepts))
        self.digests = np.cumsum(self._terms)

    def __len__(self) -> int:
        return len(self.rows)

    def _mark_lives(self, component: str | None, lives: Sequence[DerivedLife]) -> None:
        starts, accepts, marks, at, renewed, after_failure = {}, set(), [], 0, False, False
        for life in lives:
            renewed |= life.renewed
            if len(life.rows):
                starts[at] = Start(life, renewed, Standing(life.number, after_failure=after_failure))
                marks.append((at, _mark_term(at, component, life.origin.value, renewed, life.replacements)))
                accepts |= {at + int(life.cycles.searchsorted(cycle)) for cycle in life.accepts}
                at, renewed = at + len(life.rows), False
            after_failure = life.outcome == "failed"
        marks += [(place, _mark_term(place, component)) for place in accepts if place < at]
        for place, term in marks:
            self._terms[place + 1 : place + 2] += np.uint64(term)
        self._starts.append(starts)
        self._accepts.append(accepts)

    def fits(self, fed: int, digest: int | None) -> bool:
        return 0 < fed <= len(self) and int(self.digests[fed]) == digest

    def starts_at(self, place: int) -> list[Start]:
        """Of each component's life that has the reading at this place."""
        pairs = zip(self._starts, self._places, strict=True)
        return [starts[places[bisect_right(places, place) - 1]] for starts, places in pairs]

    def since(self, place: int, with_evidence: bool = False) -> list[int]:
        """Where each model must begin to read, to estimate the reading at this place."""
        found = []
        for scorer, starts, places in zip(self._kind.scorers, self._starts, self._places, strict=True):
            own = at = bisect_right(places, place) - 1
            while with_evidence and at and not starts[places[at]].renewed:
                if places[own] - places[at] >= CARRIED_ROWS:
                    break
                at -= 1
            found.append(0 if scorer.estimator.spans_lives else places[at])
        return found

    def apply_marks(self, cursor: Cursor) -> None:
        """Those before the cursor's next reading. No row may be queued for it."""
        at, cursor.slots = cursor.fed, cursor.slots[:]
        for part, scorer in enumerate(self._kind.scorers):
            estimator, before = scorer.estimator, cursor.slots[part]
            if (start := self._starts[part].get(at)) and at >= cursor.since[part]:
                life, after = start.life, None if before == NO_SLOT else before
                cursor.slots[part] = estimator.open(
                    life.origin, life.replacements, engine=self._engine, after=after
                )
                if after is not None:
                    estimator.close(after)
                if start.renewed and cursor.evidence:
                    cursor.evidence[part] = AlertEvidence()
            if at in self._accepts[part] and cursor.slots[part] != NO_SLOT:
                estimator.accept(cursor.slots[part])
                # The estimates that follow are warming up, and so could not lower the level for days.
                if cursor.evidence and isinstance(scorer, Scorer) and not scorer.estimator.spec.gives_rul:
                    cursor.evidence[part] = replace(cursor.evidence[part], wear="ok")
