"""Checks that the engine and cycle columns hold what their names say."""

import logging

import numpy as np

from ruld.errors import UserError
from ruld.tables.roles import Role
from ruld.tables.rows import Rows
from ruld.tables.table import listed, quoted

log = logging.getLogger(__name__)

FEWEST_ENGINES = 20  # among fewer, ids may count up by chance
COUNTING_SHARE = 0.9  # of the steps from row to row


def refuse_false_keys(rows: Rows, cycles: np.ndarray) -> None:
    """Either mistake would otherwise read as a large fleet of young engines."""
    engines = rows.engines
    if (
        Role.CYCLE not in rows.roles
        or len(engines) < FEWEST_ENGINES
        or not all(name.isdecimal() and len(name) < 16 for name in engines)
    ):
        return
    ids = np.array([int(name) for name in engines])[rows.engine]
    if not _counts_up(ids):
        return
    engine, cycle = (quoted(rows.name(role)) for role in (Role.ENGINE, Role.CYCLE))
    if len(engines) == len(ids) and _counts_up(cycles):
        raise UserError(
            f"{rows.table.source}: {engine} numbers the rows, not the engines. "
            "Name the engine column with --engine-column, or add one"
        )
    if _are_whole_lives(cycles, ids) and not _are_whole_lives(ids, cycles) and np.ptp(cycles):
        raise UserError(
            f"{rows.table.source}: {engine} counts like cycles and {cycle} like engines, so they look "
            "swapped. Say which is which with --engine-column and --cycle-column"
        )


def warn_of_namesakes(rows: Rows) -> None:
    spellings: dict[str, list[str]] = {}
    for engine in rows.engines:
        spellings.setdefault(engine.casefold(), []).append(engine)
    for alike in [each for each in spellings.values() if len(each) > 1][:3]:
        log.warning(
            "%s: %s differ only in case, and count as different engines", rows.table.source, listed(alike)
        )


def _counts_up(numbers: np.ndarray) -> bool:
    return (np.diff(numbers) == 1).mean() >= COUNTING_SHARE


def _are_whole_lives(engines: np.ndarray, cycles: np.ndarray) -> bool:
    """Whether every engine starts at the same cycle and skips none."""
    order = np.lexsort((cycles, engines))
    cycles, starts = cycles[order], np.diff(engines[order], prepend=-1) != 0
    return (cycles == np.where(starts, cycles[0], np.roll(cycles, 1) + 1)).all()
