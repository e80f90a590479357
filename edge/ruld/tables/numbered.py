"""Lives that a column numbers, as `ruld export` writes them."""

from collections.abc import Sequence

import numpy as np

from ruld.domain.lives import LATEST_START, Origin
from ruld.lives import DerivedLife
from ruld.tables.roles import Role
from ruld.tables.rows import Rows
from ruld.tables.table import quoted

_ORIGINS = {origin.value: origin for origin in Origin}


def life_numbers(rows: Rows) -> np.ndarray | None:
    """Only where the column does count lives: `life` may as well be a length, or what is left of it."""
    if Role.LIFE_NUMBER not in rows.cells:
        return None
    numbers = rows.cells[Role.LIFE_NUMBER].to_numpy()
    counts = (numbers >= 0) & (numbers < 2**24) & (numbers == np.floor(numbers))
    if Role.ORIGIN in rows.cells:
        if not counts.all():
            raise rows.fault(int(counts.argmin()), Role.LIFE_NUMBER, "not the number of a life")
        return numbers.astype(np.int64)
    if not counts.all() or numbers.min() > 1:
        return None
    lives = len(np.unique(rows.engine * 2**24 + numbers.astype(np.int64)))
    return numbers.astype(np.int64) if 2 * lives <= len(numbers) else None


def as_one(parts: Sequence[DerivedLife]) -> DerivedLife:
    """The rules may cut a numbered life, at an event or a restart. Its number stands."""
    life = parts[0]
    for part in parts[1:]:
        both = len(life.rows) and len(part.rows)
        shift = max(0, int(life.cycles[-1] - part.cycles[0]) + 1) if both else 0
        life.rows = np.append(life.rows, part.rows)
        life.counters = np.append(life.counters, part.counters)
        life.cycles = np.append(life.cycles, part.cycles + shift)
        life.events += part.events
        life.replacements += [(sensor, cycle + shift) for sensor, cycle in part.replacements]
        if life.failure_cycle is None and part.failure_cycle is not None:
            life.failure_cycle = part.failure_cycle + shift
    return life


def origin_of(life: DerivedLife, before: Sequence[DerivedLife], rows: Rows, row: int, max_gap: int) -> Origin:
    """As an export states it on the life's first row; or renewed, if the life is seen from its start."""
    if word := rows.cells[Role.ORIGIN][row].strip() if Role.ORIGIN in rows.cells else "":
        if word not in _ORIGINS:
            raise rows.fault(row, Role.ORIGIN, f"{quoted(word)} is not one of {', '.join(_ORIGINS)}")
        return _ORIGINS[word]
    if not before:
        return Origin.FIRST_SEEN
    start, end = int(life.counters[:1].sum()), int(before[-1].counters[-1:].sum())
    return Origin.EVENT if start <= LATEST_START or 0 <= start - end <= max_gap else Origin.FIRST_SEEN
