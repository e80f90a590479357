"""How each life ended, as far as the file says. Nothing is guessed."""

import logging
import re
from pathlib import PurePath

import numpy as np

from ruld.domain.cycle_rule import Condition
from ruld.domain.lives import Outcome
from ruld.domain.readings import EventKind
from ruld.parsing.missing import MISSING_WORDS
from ruld.tables.schema.column import Column, is_switch
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.roles import FIELDS, LABELS, ONE_IS_CENSORED, ONE_IS_FAILED, Role, is_usual
from ruld.tables.table import listed, option, quoted

log = logging.getLogger(__name__)

Verdict = tuple[Outcome | None, int | None]  # and the failure cycle

FEW_ROWS = 3  # a longer life whose RUL is 0 throughout has no label
BLANK, RUNNING, UNEXPLAINED, PREVENTIVE, RETIRED, FAILED, UNREADABLE = range(7)
_WORDS = {
    **dict.fromkeys(MISSING_WORDS, BLANK),
    **dict.fromkeys(("running", "censored", "suspended", "ok"), RUNNING),
    **dict.fromkeys(("preventive", "overhaul"), PREVENTIVE),
    "unknown": UNEXPLAINED,
    "retire": RETIRED,
    "retired": RETIRED,
    "failed": FAILED,
    "failure": FAILED,
}
# A life that ended for no known reason lasted at least so long, which is all that `preventive` claims.
_OUTCOMES: tuple[Outcome | None, ...] = (None, "running", "preventive", "preventive", "preventive", "failed")
_ENDINGS: dict[int, EventKind] = {PREVENTIVE: "overhaul", RETIRED: "retire", FAILED: "failure"}


def is_inverse(column: Column) -> bool:
    """Whether a 1 in it means that the engine did not fail."""
    return column.role is Role.CENSORED or is_usual(
        column.name, (ONE_IS_CENSORED, "(?:is)?(?:running|ok|healthy)")
    )


def codes_of(column: Column, has_flags: bool = True) -> np.ndarray:
    one, zero = (RUNNING, FAILED) if is_inverse(column) else (FAILED, RUNNING)
    flags = dict.fromkeys(("1", "true", "yes", "y"), one) | dict.fromkeys(("0", "false", "no", "n"), zero)
    meanings, (words, codes) = _WORDS | flags if has_flags else _WORDS, column.coded
    plain = (re.sub("[.,]0+$", "", word.strip().lower()) for word in words)
    return np.array([meanings.get(word, UNREADABLE) for word in plain], np.int8)[codes]


class Outcomes:
    """Strongest first: `fails_at`, events, an outcome column, RUL or life length, options, the name."""

    def __init__(self, frame: Frame) -> None:
        self._frame, self._layout = frame, (layout := frame.layout)
        is_nasas = re.fullmatch(r"(?i)train_FD00[1-4]", PurePath(frame.source).name.partition(".")[0])
        self._all_failed = layout.all_failed or bool(is_nasas and not layout.none_failed)
        self._hits = _hits(frame, failure) if (failure := layout.failure_condition) else None
        named = frame.having(*(role for role in LABELS if getattr(layout, FIELDS[role])))
        labels = [] if layout.fails_at or layout.failures else frame.having(*LABELS)
        counts = [each for each in named or labels if each.role in (Role.RUL, Role.LIFE_LENGTH)]
        words = [each for each in named + labels if each.role in (Role.OUTCOME, Role.CENSORED)]
        self._named, self._count = named, next(iter(counts), None)
        self._is_certain = bool(words)  # so it may end a life in mid-table
        self._words = next(iter(words or ([] if layout.fails_at or layout.failures else _flags(frame))), None)
        self._codes = np.zeros(len(frame.rows), np.int8)
        if self._words:
            self._codes = codes_of(self._words, self._words in named or not words)
            for at in np.flatnonzero(self._codes == UNREADABLE)[:1].tolist():
                problem = f"{quoted(self._words.text[at])} is not failed, preventive or running"
                self._doubt(at, self._words, f"{problem}. {_advice(self._words)}")
        elif not (layout.fails_at or layout.failures or frame.having(Role.EVENT)):
            self._doubt_recoveries()
        self._ends: list[int] = []  # the last rows of the lives whose outcomes nothing states

    def of(self, at: np.ndarray, cycles: np.ndarray, by_events: Verdict | None, is_open: bool) -> Verdict:
        """For the life with these rows."""
        layout, (outcome, failure) = self._layout, by_events or (None, None)
        if (
            self._hits is not None and (hits := self._hits[at] == 1).any()
        ):  # though it ran on until an overhaul
            is_label = hits.all() and (limit := layout.failure_condition) and is_switch(limit)
            return "failed", int(cycles[-1] if is_label else cycles[hits.argmax()])
        outcome = stated = outcome or ("running" if self._hits is not None else self._from_words(at))
        counted, end = self._from_count(at, cycles, self._count) if self._count else (None, None)
        # A flag may mark the last cycles before a failure that is not in the table.
        if not outcome or (end is not None and outcome == "failed" and not (by_events or self._is_certain)):
            outcome = counted
        # A count down to the end of the record, in a life that did not fail, is no count down to a failure.
        failure = end if failure is None and (outcome == "failed" or counted != "failed") else failure
        if layout.failures or layout.none_failed:
            outcome = outcome or ("running" if is_open else "preventive")
        outcome = outcome or ("failed" if self._all_failed else None)
        if outcome in (None, "failed") and not (stated or self._words):
            self._ends.append(int(at[-1]))
        return outcome, int(cycles[-1]) if outcome == "failed" and failure is None else failure

    def endings(self, at: np.ndarray) -> list[tuple[int, EventKind]]:
        """The events that an outcome column stands for, each with its place among a life's rows."""
        codes = self._codes_in(at) * self._is_certain
        if not codes[1:].any():  # said once, on the first row, of the whole life
            codes = codes[::-1]
        places = np.flatnonzero((codes != np.append(codes[1:], BLANK)) & (codes >= PREVENTIVE))
        return [(place, _ENDINGS[codes[place]]) for place in places.tolist()]

    def _doubt(self, at: int, column: Column, problem: str) -> Verdict:
        """Where labels are not needed, a column that nobody named and that makes no sense is passed over."""
        fault = self._frame.fault(
            at, column, f"{problem}. If it is no label, pass {option('--ignore', column.name)}"
        )
        if self._frame.request.needs_labels or column in self._named:
            raise fault
        log.warning("%s. The column is not used", fault)
        self._codes *= column is not self._words
        self._count = None if column is self._count else self._count
        return None, None

    def _doubt_recoveries(self) -> None:
        """A status that says `failed`, and then that the engine runs again, may end a life in mid-table."""
        frame = self._frame
        if not (frame.request.needs_labels and frame.having(Role.FLAG)):
            return
        order = np.argsort(frame.engine, kind="stable")
        goes_on = np.diff(frame.engine[order]) == 0
        if frame.counters is not None:
            goes_on &= np.diff(frame.counters[order]) > 0
        for column in frame.having(Role.FLAG):
            codes = codes_of(column, False)[order]
            for at in order[:-1][goes_on & (codes[:-1] == FAILED) & (codes[1:] == RUNNING)][:1].tolist():
                problem = f"the engine runs on after {quoted(column.text[at])}"
                self._doubt(at, column, f"{problem}. {_advice_on_new_lives(column)}")

    def doubt_last_rows(self) -> None:
        """Lives must not end differently in a column with a label's name, or that has one word until then."""
        frame, ends = self._frame, self._ends
        for column in frame.having(Role.FLAG, Role.TEXT) if frame.request.needs_labels and ends else ():
            usual = column.text.mode().min()
            last, filled = column.text.gather(ends), (column.text != usual).sum()
            by_name = column.role is Role.FLAG and not self._layout.all_failed
            by_shape = filled == (last != usual).sum() and len(ends) <= 2 * filled < len(frame.rows)
            if (column.is_text or column.is_code) and last.n_unique() > 1 and (by_name or by_shape):
                doubt = f"lives end with {listed(sorted(set(last)))}, which may say which failed"
                self._doubt(ends[-1], column, f"{doubt}. {_advice(column)}")

    def _codes_in(self, at: np.ndarray) -> np.ndarray:
        """`censored` may be 0 on every row but the last of a life that has not failed."""
        codes = self._codes[at]
        is_last_alone = len(at) and codes[-1] == RUNNING and RUNNING not in codes[:-1]
        return (
            np.full(len(at), RUNNING) if is_last_alone and self._words and is_inverse(self._words) else codes
        )

    def _from_words(self, at: np.ndarray) -> Outcome | None:
        """The word may be on every row of a life, or on its last alone."""
        codes = self._codes_in(at)
        since = codes[np.argmax(codes > RUNNING) :]
        if self._words and len(np.unique(since[since > BLANK])) > 1:
            advice = _advice_on_new_lives(self._words)
            return self._doubt(
                at[-1], self._words, f"this life's earlier rows give another outcome. {advice}"
            )[0]
        return _OUTCOMES[codes.max()]

    def _from_count(self, at: np.ndarray, cycles: np.ndarray, column: Column) -> Verdict:
        """Each row of a RUL or a life length must point at the same cycle."""
        last, counts = int(cycles[-1]), column.numbers[at]
        if (unread := np.isin(at, column.words["at"]) | (np.abs(counts) > 1e15)).any():
            return self._doubt(at[unread.argmax()], column, "not a number of cycles")
        at, cycles, counts = (each[~np.isnan(counts)] for each in (at, cycles, counts))
        is_rul = column.role is Role.RUL
        if not len(at) and is_rul and not self._frame.is_one_engine and not len(column.sample):
            return None, None
        if not len(at) or (counts.max() <= 0 and (not is_rul or counts.min() < 0 or len(at) > FEW_ROWS)):
            return "running", None  # which blanks, 0 or -1 stand for
        if not is_rul:
            is_one = counts.min() == counts.max()
            return (
                _failing_at(counts[0], last)
                if is_one
                else self._doubt(at[np.argmax(counts != counts[0])], column, "a life has one length")
            )
        # A RUL is often capped above, and stops at 0. It may be in hours, or a share of the life.
        falling = np.flatnonzero((counts < counts.max()) & (np.cumsum(counts <= 0) <= 1))
        rate = np.median(-np.diff(counts[falling]) / np.diff(cycles[falling])) if len(falling) > 1 else 1
        if (rises := np.diff(counts) > 0).any() or rate <= 0:
            return self._doubt(at[rises.argmax() + 1], column, "a RUL falls steadily within a life")
        if not len(falling):
            return (
                ("running", None) if len(at) > 1 and counts[0] else _failing_at(cycles[0] + counts[0], last)
            )
        return _failing_at(cycles[falling[-1]] + counts[falling[-1]] / rate, last)


def _flags(frame: Frame) -> list[Column]:
    """Those whose names say what 1 means. `failure` comes last, as it is often "fails within 30 cycles"."""
    found = [
        each
        for each in frame.having(Role.EVENT, Role.FLAG)
        if is_inverse(each) or is_usual(each.name, [ONE_IS_FAILED])
        if codes_of(each).max() != UNREADABLE
        and (each.role is Role.FLAG or codes_of(each, False).max() == UNREADABLE)
    ]
    return sorted(found, key=lambda each: (not is_inverse(each), each.role is Role.FLAG))


def _advice(column: Column) -> str:
    if codes_of(column).max() == UNREADABLE:
        return f"Pass {option('--fails-at', f'{column.name} == VALUE')} with the value that means failed"
    failed, censored = option("--outcome-column", column.name), option("--censored-column", column.name)
    return f"Pass {failed} if 1 means failed, and {censored} if it does not"


def _advice_on_new_lives(column: Column) -> str:
    return f"If a new life follows each failure, pass {option('--outcome-column', column.name)}"


def _hits(frame: Frame, failure: Condition) -> np.ndarray:
    """1 in the rows where the condition holds. For samples, the assembler has found those already."""
    if not (columns := frame.having(Role.LIMIT) or frame.called(failure.tag)):
        raise frame.refusal(f"there is no {quoted(failure.tag)}, which --fails-at names", with_names=True)
    hits = columns[0].numbers if columns[0].role is Role.LIMIT else columns[0].meets(failure)
    if np.isnan(hits).all():
        word = option("--fails-at", f"{failure.tag} == FAILED")
        raise frame.fault(0, columns[0], f"--fails-at finds no number here. Compare a word, like {word}")
    return hits


def _failing_at(failure: float, last_cycle: int) -> Verdict:
    """The cycle in which an engine fails is often not logged."""
    return "failed" if last_cycle + 1 >= round(failure) else "running", round(failure)
