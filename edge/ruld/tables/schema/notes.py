"""Tells rows of notes, units, totals and repeated headers from readings."""

import re

import numpy as np

from ruld.domain.readings import LARGEST_CYCLE
from ruld.parsing.missing import MISSING_WORDS, is_status
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.roles import Role, plain_name
from ruld.tables.table import quoted

_SUMMARY = r"(?i)^\s*(?:(?:grand |sub)?totals?|sum|summe|mean|average|count)\b[\s:]*$"
_LAST_ROWS = 5  # where a total may stand


def without_notes(frame: Frame, short_rows: dict[int, int]) -> Frame:
    """Also refuses a row that ends early, or whose cycle is no number."""
    if not frame.is_export and len(notes := _notes(frame)):
        frame.leave_out(notes, "that hold no reading")
        if len(notes) == len(frame.rows):
            raise frame.refusal("there are no rows of readings under its header")
        frame = frame.take(~np.isin(np.arange(len(frame.rows)), notes))
    if len(short := np.flatnonzero(np.isin(frame.rows, list(short_rows))) if short_rows else ()):
        at = int(min(short, key=lambda at: short_rows[frame.rows[at]]))
        width, measured = short_rows[frame.rows[at]], {*frame.numeric, *frame.having(Role.VALUE)}
        for each in frame.columns[width:]:
            if each in measured and len(each.sample):
                problem = f"the row ends after {width} of its {len(frame.columns)} cells"
                raise frame.fault(at, frame.columns[width], problem)
    if cycle := frame.column(Role.CYCLE):
        sound = (cycle.numbers >= 0) & (cycle.numbers <= LARGEST_CYCLE)
        if not (fine := sound | cycle.parsed.is_nan().fill_null(False).to_numpy()).all():
            problem = (
                f"{quoted(cycle.text[int(fine.argmin())])} is not a cycle number (a whole number from 0 up)"
            )
            advice = "" if sound.any() else ". Name the cycle column with --cycle-column, or add one"
            raise frame.fault(int(fine.argmin()), cycle, problem + advice)
    return frame


def _notes(frame: Frame) -> np.ndarray:
    numeric = (each for each in frame.having(Role.OPEN) if len(each.sample) and not each.is_text)
    probe = frame.column(Role.CYCLE) or frame.column(Role.VALUE) or next(numeric, None)
    suspect = np.isnan(probe.numbers) if probe else np.zeros(len(frame.rows), bool)
    suspect[-_LAST_ROWS:] = True
    for distinct, codes in (each.coded for each in frame.having(Role.ENGINE)):
        if totals := [at for at, cell in enumerate(distinct) if not cell or re.match(_SUMMARY, cell)]:
            suspect |= np.isin(codes, totals)
    at = np.flatnonzero(suspect)
    columns = [each.take(at) for each in frame.columns]
    has_data, is_blank, is_total = np.zeros(len(at), bool), np.ones(len(at), bool), np.zeros(len(at), bool)
    for each in columns:
        is_missing = each.text.str.to_lowercase().is_in(MISSING_WORDS).to_numpy()
        if each.role is Role.TIME:
            has_data |= each.text.str.contains(r"^(?:\d|\w+,? \w* ?\d)").to_numpy()
        elif plain_name(each.name) in ("event", "outcome"):
            has_data |= ~is_missing & (each.text != each.name).to_numpy()
        elif each.role in (Role.OPEN, Role.CYCLE, Role.VALUE):
            has_data |= ~np.isnan(each.numbers)
        if each is columns[0] or each.role is Role.ENGINE:
            is_total |= each.text.str.contains(rf"{_SUMMARY}|^#(?:\s|$)").to_numpy()
        if each.role is not Role.ENGINE:
            is_blank &= is_missing | each.text.is_in([*filter(is_status, each.text.unique())]).to_numpy()
    if (
        (time := frame.column(Role.TIME))
        and (ids := frame.column(Role.ENGINE))
        and len(frame.rows) > 4 * _LAST_ROWS
    ):
        # A total in any language: one of the last rows, with no time, and an id that no other row has.
        is_lone = np.bincount(ids.coded[1])[ids.coded[1][at]] == 1
        is_total |= is_lone & (time.take(at).text == "").to_numpy() & (at >= len(frame.rows) - _LAST_ROWS)
    for row in np.flatnonzero(~has_data)[:100].tolist():
        cells = [each.text[row].lstrip("\ufeff") for each in columns]
        if cells != frame.names and set(cells) == set(frame.names):
            problem = "a second header puts the columns in another order. Save each part as a file of its own"
            raise frame.fault(at[row], None, problem)
    # Where only the order of the rows counts the cycles, a row with no values is still a cycle.
    counts = is_blank & (not frame.having(Role.CYCLE, Role.TIME))
    return at[~(has_data | counts) | is_total]
