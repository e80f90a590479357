"""Stops where only the rows' order says which cycle came first, and a column shows it to be backwards."""

import re
from itertools import zip_longest

import numpy as np

from ruld.tables.schema.column import Column
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.roles import NUMBERS, Role
from ruld.tables.table import option, quoted

PROBED_ROWS = 2000
FEWEST_STEPS = 3
MOST_NUMBERS = 6  # in a date and its clock
ONE_WAY = 10  # steps in one direction, for each in the other


def runs_down(steps: np.ndarray) -> bool:
    return bool((steps < 0).sum() >= max(FEWEST_STEPS, ONE_WAY * (steps > 0).sum()))


def refuse_newest_first(frame: Frame, order: np.ndarray) -> None:
    """`order` is by engine, and then as in the file. A column that is left out is evidence too."""
    rows = order[:PROBED_ROWS]
    within = np.diff(frame.engine[rows]) == 0
    for column in (each for each in frame.columns if each.rows is None and each.role is not Role.ENGINE):
        if column.is_text:
            is_backwards = _words_run_down(column.take(rows), within)
        else:
            steps = np.diff(column.numbers[rows])[within]
            counts = column.why == NUMBERS and (steps == -1).all()
            is_backwards = (counts or column.role is Role.TIME) and runs_down(steps)
        if is_backwards and not frame.trusts(column):
            first, last = column.take(rows[frame.engine[rows] == frame.engine[rows[0]]][[0, -1]]).text
            raise frame.refusal(
                f"{quoted(column.name)} runs down from {quoted(first)} to {quoted(last)}, as if the newest "
                f"rows came first. If so, sort them from the oldest. {_advice(column)}"
            )


def _words_run_down(column: Column, within: np.ndarray) -> bool:
    """As dates in any language do: some number in the text keeps falling, and none keeps rising."""
    numbers = (re.findall(r"\d{1,15}", cell)[:MOST_NUMBERS] for cell in column.text)
    steps = [np.diff(np.array(each, float))[within] for each in zip_longest(*numbers, fillvalue="nan")]
    return any(map(runs_down, steps)) and not any(runs_down(-each) for each in steps)


def _advice(column: Column) -> str:
    if column.role is not Role.CHANNEL:
        return f"If not, pass {option('--trust', column.name)}"
    counter, rul, ignore = (
        option(each, column.name) for each in ("--cycle-column", "--rul-column", "--ignore")
    )
    return f"If it counts the cycles, pass {counter}; if those that are left, {rul}; and otherwise {ignore}"
