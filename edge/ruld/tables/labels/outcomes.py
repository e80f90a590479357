"""How each life ended, as far as the file says. Nothing is guessed."""

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import PurePath

import numpy as np

from ruld.domain.cycle_rule import Condition
from ruld.domain.lives import Outcome
from ruld.domain.readings import EventKind
from ruld.errors import UserError
from ruld.tables.labels.outcome_words import BLANK, FAILED, PREVENTIVE, RETIRED, RUNNING, find_outcome_column
from ruld.tables.schema.column import is_switch
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.roles import FIELDS, Role
from ruld.tables.table import option, quoted

Verdict = tuple[Outcome | None, int | None]  # and the failure cycle
Reader = Callable[[np.ndarray, np.ndarray], Verdict]  # from a life's rows and cycles

FEW_ROWS = 3  # a longer life whose RUL is 0 throughout has no label
_NASA_TRAINING = re.compile(r"train_FD00[1-4]", re.IGNORECASE)
# A life that ended for no known reason lasted at least so long, which is all that `preventive` claims.
_OUTCOMES: tuple[Outcome | None, ...] = (None, "running", "preventive", "preventive", "preventive", "failed")
_ENDINGS: dict[int, EventKind] = {PREVENTIVE: "overhaul", RETIRED: "retire", FAILED: "failure"}


class Outcomes:
    """Strongest first: `fails_at`, events, an outcome column, RUL or life length, options, the name."""

    def __init__(self, frame: Frame) -> None:
        """Where labels are not needed, a column that nobody named and that makes no sense is passed over."""
        self._frame, self._layout = frame, (layout := frame.layout)
        is_nasas = _NASA_TRAINING.fullmatch(PurePath(frame.source).name.partition(".")[0])
        self._all_failed = layout.all_failed or bool(is_nasas and not layout.none_failed)
        is_told, is_named = (
            layout.fails_at or layout.failures,
            layout.outcome_column or layout.censored_column,
        )
        self._readers: dict[Role, Reader] = {}
        self._words = None
        if failure := layout.failure_condition:
            self._hits, self._is_label = _hits(frame, failure), is_switch(failure)
            self._readers[Role.LIMIT] = self._from_condition
        try:
            self._words = find_outcome_column(frame) if is_named or not is_told else None
        except UserError as fault:
            self._pass_over(fault, bool(is_named))
        if self._words:
            self._readers[Role.OUTCOME] = self._from_words
        counts: dict[Role, Reader] = {Role.RUL: self._from_rul, Role.LIFE_LENGTH: self._from_length}
        named = [role for role in counts if getattr(layout, FIELDS[role])]
        usable = named or ([] if is_told or is_named else list(counts))
        self._readers |= {role: counts[role] for role in usable if frame.having(role)}
        self._counts = {each.role: each.parsed.fill_null(np.inf).to_numpy() for each in frame.having(*counts)}
        self._has_rul = Role.RUL in self._counts and not np.isnan(self._counts[Role.RUL]).all()
        self.overruled, self.are_stated = 0, bool(layout.failures)
        # The last cells of each unused column that may tell outcomes, in lives where nothing states one.
        self.doubts: dict[tuple[str, Outcome | None], set[str]] = defaultdict(set)
        self._ends: list[int] = []  # the last rows of those lives

    def of(self, at: np.ndarray, cycles: np.ndarray, by_events: Verdict | None, is_open: bool) -> Verdict:
        """For the life with these rows."""
        layout, said = self._layout, {Role.EVENT: by_events} if by_events else {}
        for role, reader in list(self._readers.items()):
            try:
                said[role] = reader(at, cycles)
            except UserError as fault:
                self._pass_over(fault, role in FIELDS and bool(getattr(layout, FIELDS[role])))
                del self._readers[role]
        outcome, failure = self._weigh(said)
        if layout.failures or layout.none_failed:
            outcome = outcome or ("running" if is_open else "preventive")
        elif self._all_failed:
            self.overruled += outcome not in (None, "failed")
            outcome = outcome or "failed"
        is_stated = any(said.get(role, (None,))[0] for role in (Role.EVENT, Role.LIMIT, Role.OUTCOME))
        self.are_stated |= is_stated
        if outcome in (None, "failed") and not (is_stated or layout.all_failed):
            for column in self._frame.having(Role.FLAG, Role.EVENT):
                self.doubts[column.name, outcome].add(column.text[int(at[-1])])
        if outcome in (None, "failed") and not is_stated:
            self._ends.append(int(at[-1]))
        return outcome, int(cycles[-1]) if outcome == "failed" and failure is None else failure

    def doubt_last_words(self) -> None:
        """A column of words that is empty but for the lives' last rows may tell outcomes, under any name."""
        for column in (
            self._frame.having(Role.TEXT, Role.FLAG)
            if 0 < 2 * len(self._ends) < len(self._frame.rows)
            else ()
        ):
            last = column.text.gather(self._ends)
            if 2 * (filled := (last != "").sum()) >= len(last) and filled == (column.text != "").sum():
                self.doubts[column.name, "failed" if self._all_failed else None] |= set(last)

    def endings(self, at: np.ndarray) -> list[tuple[int, EventKind]]:
        """The events that an outcome column stands for, each with its place among a life's rows."""
        if not (self._words and self._words.is_certain and Role.OUTCOME in self._readers):
            return []
        codes = self._codes(at)
        if not codes[1:].any():  # said once, on the first row, of the whole life
            codes = codes[::-1]
        places = np.flatnonzero((codes != np.append(codes[1:], BLANK)) & (codes >= PREVENTIVE))
        return [(place, _ENDINGS[codes[place]]) for place in places.tolist()]

    def _weigh(self, said: dict[Role, Verdict]) -> Verdict:
        if said.get(Role.LIMIT, (None,))[0] == "failed":  # though it ran on until an overhaul
            return said[Role.LIMIT]
        outcome = next((outcome for outcome, _ in said.values() if outcome), None)
        # A count down to the end of the record, in a life that did not fail, is no count down to a failure.
        known = [each for each in said.values() if each[1] is not None and outcome in ("failed", each[0])]
        known = known or [each for each in said.values() if each[1] is not None and each[0] != "failed"]
        if outcome == "failed" and known and self._words and not self._words.is_certain:
            return known[0]  # a flag may mark the last cycles before a failure that is not in the table
        return outcome, known[0][1] if known else None

    def _pass_over(self, fault: UserError, is_named: bool) -> None:
        if self._frame.request.needs_labels or is_named:
            raise fault
        self._frame.pass_over(fault)

    def _codes(self, at: np.ndarray) -> np.ndarray:
        assert self._words
        codes = self._words.codes[at]
        # `censored` may be 0 on every row but the last of a life that has not failed.
        if self._words.is_inverse and len(at) and codes[-1] == RUNNING and RUNNING not in codes[:-1]:
            return np.full(len(at), RUNNING)
        return codes

    def _from_condition(self, at: np.ndarray, cycles: np.ndarray) -> Verdict:
        hits = self._hits[at] == 1
        if not hits.any():
            return "running", None
        of_the_whole_life = self._is_label and hits.all()
        return "failed", int(cycles[-1] if of_the_whole_life else cycles[hits.argmax()])

    def _from_words(self, at: np.ndarray, cycles: np.ndarray) -> Verdict:
        """The word may be on every row of a life, or on its last alone."""
        assert self._words
        codes, column = self._codes(at), self._words.column
        worst, said, ends = codes.max(), np.flatnonzero(codes), codes[codes > RUNNING]
        if len(ends) and (ends.min() != worst or (codes[np.argmax(codes > RUNNING) :] == RUNNING).any()):
            problem = "this life's earlier rows give another outcome"
            if not self._words.is_certain:
                problem += (
                    f". If a new life follows each failure, pass {option('--outcome-column', column.name)}"
                )
                problem += f". If not, pass {option('--ignore', column.name)}"
            raise self._frame.fault(at[said[-1]], column, problem)
        return _OUTCOMES[worst], None

    def _from_rul(self, at: np.ndarray, cycles: np.ndarray) -> Verdict:
        at, cycles, rul = self._given(Role.RUL, at, cycles)
        if not len(at):
            return "running" if self._has_rul or self._frame.is_one_engine else None, None
        if not np.ptp(rul) and (rul[0] < 0 or (not rul[0] and len(rul) > FEW_ROWS)):  # stands for "not known"
            return "running", None
        rate = self._rate(at, cycles, rul)
        if rul[-1] <= 0:
            first = int(np.argmax(rul <= 0))
            return "failed", round(cycles[first] + rul[first] / rate)
        capped = len(rul) > 1 and rul[-1] == rul.max()
        return ("running", None) if capped else _failing_at(cycles[-1] + rul[-1] / rate, cycles[-1])

    def _rate(self, at: np.ndarray, cycles: np.ndarray, rul: np.ndarray) -> float:
        """By how much the RUL falls in a cycle: it may be in seconds, or a share of the life."""
        # Labels are often capped above and stop at 0. In between, each must point at the same cycle.
        falling = np.flatnonzero((rul < rul.max()) & (rul != 0))
        if len(falling) < 2:
            return 1
        falls = -np.diff(rul[falling]) / np.diff(cycles[falling])
        rate = float(np.median(falls))
        ends = cycles[falling] + rul[falling] / (rate if rate > 0 else 1)
        wrong = np.abs(ends - ends[0]) > (0.5 if rate == 1 else 1)
        # In time, it falls unevenly. Where it comes down to 0, that still marks the failure.
        steps = -np.diff(rul)
        runs_out = rul[-1] <= 0 <= steps.min() and steps[np.argmax(rul <= 0) - 1] <= 2 * np.sort(steps)[-2]
        if rate <= 0 or (wrong.any() and not runs_out):
            raise self._no_label(
                at[falling[wrong.argmax()]], Role.RUL, "RUL must fall steadily within a life"
            )
        return rate

    def _from_length(self, at: np.ndarray, cycles: np.ndarray) -> Verdict:
        given, _, lengths = self._given(Role.LIFE_LENGTH, at, cycles)
        if not len(given) or lengths.max() <= 0:
            return "running", None
        if (other := lengths != lengths[0]).any():
            raise self._no_label(
                given[other.argmax()], Role.LIFE_LENGTH, "a life has one length, not several"
            )
        return _failing_at(lengths[0], cycles[-1])

    def _given(
        self, role: Role, at: np.ndarray, cycles: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        numbers = self._counts[role][at]
        if (unreadable := np.abs(numbers) > 1e15).any():
            raise self._no_label(at[unreadable.argmax()], role, "not a number of cycles")
        given = ~np.isnan(numbers)
        return at[given], cycles[given], numbers[given]

    def _no_label(self, at: int, role: Role, problem: str) -> UserError:
        column = self._frame.having(role)[0]
        return self._frame.fault(
            at, column, f"{problem}. If this is no label, pass {option('--ignore', column.name)}"
        )


def _hits(frame: Frame, failure: Condition) -> np.ndarray:
    """1 in the rows where the condition holds. For samples, the assembler has found those already."""
    if not (columns := frame.having(Role.LIMIT) or frame.called(failure.tag)):
        raise frame.refusal(f"there is no {quoted(failure.tag)}, which --fails-at names", with_names=True)
    hits = columns[0].numbers if columns[0].role is Role.LIMIT else columns[0].meets(failure)
    if np.isnan(hits).all():
        word = option("--fails-at", f"{failure.tag} == FAILED")
        raise frame.fault(
            0, columns[0], f"--fails-at finds no number here. Compare it with a word, like {word}"
        )
    return hits


def _failing_at(failure: float, last_cycle: int) -> Verdict:
    """The cycle in which an engine fails is often not logged."""
    return "failed" if last_cycle + 1 >= round(failure) else "running", round(failure)
