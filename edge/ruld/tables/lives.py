"""Sorts a table's rows into lives."""

import numpy as np

from ruld.tables.history import Life
from ruld.tables.outcomes import Outcomes
from ruld.tables.rows import Rows


def split_lives(rows: Rows, values: np.ndarray, times: np.ndarray | None, outcomes: Outcomes) -> list[Life]:
    order = np.lexsort((rows.cycles, rows.engine))
    lives = []
    for at in np.split(order, np.flatnonzero(np.diff(rows.engine[order])) + 1):
        at = at[np.diff(rows.cycles[at], prepend=-1) > 0]
        outcome, failure = outcomes.of(at, None)
        lives.append(
            Life(
                rows.table.source,
                rows.engines[rows.engine[at[0]]],
                rows.cycles[at],
                values[at],
                times=None if times is None else times[at],
                outcome=outcome,
                failure_cycle=failure,
            )
        )
    return lives
