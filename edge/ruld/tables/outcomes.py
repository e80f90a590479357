"""How each life ended, as far as the file says. Nothing is guessed."""

import logging
import re
from collections.abc import Callable
from pathlib import PurePath

import numpy as np
import polars as pl

from ruld.domain.lives import Outcome
from ruld.domain.readings import Event, EventKind
from ruld.errors import UserError
from ruld.lives import DerivedLife
from ruld.tables.columns import Role
from ruld.tables.layout import Layout
from ruld.tables.numbers import MISSING
from ruld.tables.rows import Rows
from ruld.tables.table import quoted

log = logging.getLogger(__name__)

Verdict = tuple[Outcome | None, int | None]  # and the failure cycle

_NASA_TRAINING = re.compile(r"train_FD00[1-4]", re.IGNORECASE)
_BLANK, _RUNNING, _UNEXPLAINED, _PREVENTIVE, _RETIRED, _FAILED, _UNREADABLE = range(7)
# A life that ended for no known reason lasted at least so long, which is all that `preventive` claims.
_OUTCOMES: tuple[Outcome | None, ...] = (None, "running", "preventive", "preventive", "preventive", "failed")
_ENDINGS: dict[int, EventKind] = {_PREVENTIVE: "overhaul", _RETIRED: "retire", _FAILED: "failure"}
_WORDS = {
    **dict.fromkeys(MISSING, _BLANK),
    "unknown": _UNEXPLAINED,
    **dict.fromkeys(("running", "censored", "in service"), _RUNNING),
    **dict.fromkeys(("preventive", "preventative", "overhaul"), _PREVENTIVE),
    **dict.fromkeys(("retire", "retired"), _RETIRED),
    **dict.fromkeys(("failed", "failure"), _FAILED),
}
# A 1 means failure only where the user says so: in a column `censored`, it means the opposite.
_FLAGS = dict.fromkeys(("1", "1.0", "true", "yes"), _FAILED) | dict.fromkeys(
    ("0", "0.0", "false", "no"), _RUNNING
)


class Outcomes:
    """The sources, strongest first: events, an outcome column, RUL, life length, `all_failed`, the name."""

    def __init__(self, rows: Rows, layout: Layout, strict: bool) -> None:
        """Unless `strict`, a column that the user did not name and that makes no sense is passed over."""
        self._rows, self._layout, self._strict = rows, layout, strict
        stem = PurePath(rows.table.source).stem
        if layout.all_failed and layout.none_failed:
            raise UserError("--all-failed and --none-failed contradict each other: pass one")
        by_name = bool(_NASA_TRAINING.fullmatch(stem)) and not layout.none_failed
        self._all_failed = layout.all_failed or by_name
        readers: dict[Role, Callable[[np.ndarray, np.ndarray], Verdict]] = {
            Role.OUTCOME: self._from_words,
            Role.RUL: self._from_rul,
            Role.LIFE_LENGTH: self._from_length,
        }
        named = [role for role in readers if getattr(layout, role.value)]
        self._readers = {role: readers[role] for role in named or readers if role in rows.cells}
        self._columns = {role: self._codes(role) for role in self._readers}
        self.overruled = 0

    def of(self, life: DerivedLife) -> Verdict:
        at, cycles = life.rows, life.cycles
        if not len(at):
            return life.outcome, life.failure_cycle
        verdicts: list[Verdict] = []
        if life.endings:
            verdicts.append((life.outcome, life.failure_cycle))
        for role, reader in list(self._readers.items()):
            try:
                verdicts.append(reader(at, cycles))
            except UserError as fault:
                if self._strict or getattr(self._layout, role.value):
                    raise
                log.warning("%s. The column is not used", fault)
                del self._readers[role]
        outcome = next((outcome for outcome, _ in verdicts if outcome), None)
        failure = next((cycle for _, cycle in verdicts if cycle is not None), None)
        if self._layout.none_failed:
            outcome = outcome or "running"
        if self._all_failed:
            self.overruled += outcome not in (None, "failed")
            outcome = outcome or "failed"
        return outcome, int(cycles[-1]) if outcome == "failed" and failure is None else failure

    def endings(self, at: np.ndarray) -> list[tuple[int, Event]]:
        """The events that an outcome column stands for, each with its place among a life's rows."""
        if Role.OUTCOME not in self._readers:
            return []
        codes = self._columns[Role.OUTCOME][at]
        if not codes[1:].any():  # said once, on the first row, of the whole life
            codes = codes[::-1]
        places = np.flatnonzero((codes != np.append(codes[1:], _BLANK)) & np.isin(codes, list(_ENDINGS)))
        return [(place, Event(_ENDINGS[codes[place]])) for place in places.tolist()]

    def _codes(self, role: Role) -> np.ndarray:
        cells = self._rows.cells[role]
        if role is not Role.OUTCOME:
            return cells.fill_null(np.inf).to_numpy()
        words = _WORDS | _FLAGS if self._layout.outcome_column else _WORDS
        text = cells.str.strip_chars().str.to_lowercase()
        return text.replace_strict(words, default=_UNREADABLE, return_dtype=pl.Int8).to_numpy()

    def _from_words(self, at: np.ndarray, cycles: np.ndarray) -> Verdict:
        """The word may be on every row of a life, or on its last alone."""
        codes = self._columns[Role.OUTCOME][at]
        worst = codes.max()
        if worst == _UNREADABLE:
            bad = int(at[codes.argmax()])
            raise self._rows.fault(
                bad,
                Role.OUTCOME,
                f"{quoted(self._rows.cells[Role.OUTCOME][bad])} is not failed, preventive or running "
                "(if 1 means failed, name the column with --outcome-column)",
            )
        said = np.flatnonzero(codes)
        ends = codes[codes > _RUNNING]
        if len(ends) and (codes[said[-1]] != worst or ends.min() != worst):
            raise self._rows.fault(
                at[said[-1]], Role.OUTCOME, "this life's earlier rows give another outcome"
            )
        return _OUTCOMES[worst], None

    def _from_rul(self, at: np.ndarray, cycles: np.ndarray) -> Verdict:
        at, cycles, rul = self._given(Role.RUL, at, cycles)
        if not len(at):
            return None, None
        # Labels are often capped above and stop at 0. In between, each must point at the same cycle.
        falling = np.flatnonzero((rul < rul.max()) & (rul != 0))
        ends = (cycles + rul)[falling]
        if len(ends) and (wrong := np.abs(ends - ends[0]) > 0.5).any():
            raise self._rows.fault(
                at[falling[wrong.argmax()]], Role.RUL, "RUL must fall by one for each cycle"
            )
        if rul[-1] <= 0:
            first = int(np.argmax(rul <= 0))
            return "failed", round(cycles[first] + rul[first])
        capped = len(rul) > 1 and rul[-1] == rul.max()
        return ("running", None) if capped else _failing_at(cycles[-1] + rul[-1], cycles[-1])

    def _from_length(self, at: np.ndarray, cycles: np.ndarray) -> Verdict:
        given, _, lengths = self._given(Role.LIFE_LENGTH, at, cycles)
        if not len(given):
            return "running", None
        if (other := lengths != lengths[0]).any():
            raise self._rows.fault(
                given[other.argmax()], Role.LIFE_LENGTH, "a life has one length, not several"
            )
        return _failing_at(lengths[0], cycles[-1])

    def _given(
        self, role: Role, at: np.ndarray, cycles: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        numbers = self._columns[role][at]
        if (unreadable := np.abs(numbers) > 1e15).any():
            raise self._rows.fault(at[unreadable.argmax()], role, "not a number of cycles")
        given = ~np.isnan(numbers)
        return at[given], cycles[given], numbers[given]


def _failing_at(failure: float, last_cycle: int) -> Verdict:
    """The cycle in which an engine fails is often not logged."""
    return "failed" if last_cycle + 1 >= failure else "running", round(failure)
