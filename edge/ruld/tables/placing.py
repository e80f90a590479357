"""Gives each cycle the labels, events and attributes that the rows of its samples carry."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from ruld.cycles import Cycles
from ruld.cycles.samples import MICROSECONDS, changes, latest
from ruld.domain.cycle_rule import Condition, CycleRule
from ruld.errors import UserError
from ruld.tables.clocks import NO_TIME
from ruld.tables.conditions import holds, is_switch
from ruld.tables.events import EVENT_WORDS, event_words
from ruld.tables.layout import Layout
from ruld.tables.numbers import MISSING
from ruld.tables.outcome_words import RUNNING, UNREADABLE, codes_of, is_inverse
from ruld.tables.roles import USUAL_NAMES, Role, called, may_tell_outcome, usual
from ruld.tables.rows import Rows
from ruld.tables.table import ROW, WIDTH, Table, as_text, quoted
from ruld.tables.tags import TagSeries


def cycle_of(counter: np.ndarray, rule: CycleRule | None, what: str) -> np.ndarray:
    """The cycle in which the counter had these values."""
    if rule and rule.every_seconds:
        raise UserError(f"{what} counts cycles, but here a cycle is {rule}. Give times, in --failures")
    return np.floor(counter / rule.every_count) + 1 if rule and rule.every_count else counter


class CyclePlaces:
    """A row belongs to the first cycle that ends at or after it, or else to its engine's last."""

    def __init__(self, rows: Rows, clock: np.ndarray, cycles: Cycles, rule: CycleRule) -> None:
        self._rows, self._clock, self._cycles, self._rule = rows, clock, cycles, rule
        self._ends = cycles.engine + 1j * cycles.time  # complex numbers sort by one part, then the other

    def ended_by(self, at: np.ndarray) -> np.ndarray:
        """The cycle after which something in these rows happened. That of an idle row is the one before."""
        return self._find(at, before=not self._rule.follows_counter)

    @cached_property
    def last_rows(self) -> np.ndarray:
        """A row of each cycle."""
        rows, tags = self._rows, self._rows.words.get(Role.TAG)
        found = self._last(
            np.flatnonzero(tags.places == tags.places[0]) if tags else np.arange(len(rows.engine))
        )
        return found[latest(found >= 0)].clip(0)

    def table(
        self,
        columns: Sequence[tuple[str, pl.Series]],
        carried: Sequence[tuple[str, np.ndarray, pl.Series]],
        layout: Layout,
    ) -> tuple[Table, np.ndarray]:
        """The table of cycles, and each row's place among them. An event gets a row of its own."""
        count, events = len(self._ends), np.zeros(0, np.int64)
        added: dict[str, pl.Series] = {}
        named = {"engine": pl.Series(self._rows.engines).gather(self._cycles.engine), **dict(columns)}
        for name, at, cells in carried:
            if _has_role(name, Role.EVENT):
                is_event = event_words(cells).is_in(list(EVENT_WORDS)).to_numpy() & (self.ended_by(at) >= 0)
                events, added[name] = at[is_event], cells.filter(is_event)
                cells = cells.clone().scatter(np.flatnonzero(is_event), None)
            named[name] = self._carry(name, at, cells, layout)
        for name, at, cells in carried:
            if _has_role(name, Role.EVENT_SENSOR) and len(at) == len(self._clock):
                added[name] = cells.gather(events)
        cycle = np.concatenate([np.arange(count), self.ended_by(events)])
        order = np.argsort(cycle, kind="stable")
        frame = {ROW: pl.Series(self._rows.numbers[np.concatenate([self.last_rows, events])[order]])}
        for place, (name, cells) in enumerate(named.items()):
            if len(events):
                is_key = name in ("engine", "cycle", "time")
                more = cells.gather(cycle[count:]) if is_key else added.get(name, cells.clear(len(events)))
                cells = pl.concat([cells, more.alias(cells.name)]).gather(order)
            frame[str(place)] = cells
        batch = pl.DataFrame(frame).with_columns(pl.lit(len(named)).alias(WIDTH))
        return Table.of(self._rows.table.source, list(named), iter([batch])), cycle[order]

    def failing(self, failure: Condition, criterion: TagSeries, running: TagSeries | None) -> pl.Series:
        """1 for the cycles in which the condition held. One that held in an unfinished run marks the last.

        A limit counts only while the engine runs and has settled. A flag counts whenever it is raised.
        """
        at = criterion.rows[holds(failure, criterion.numbers, criterion.words) == 1]
        at = at[self._clock[at] != NO_TIME]
        if running and not is_switch(failure):
            at = at[self._have_settled(at, running)]
        cycles = self.ended_by(at) if is_switch(failure) else self._find(at, before=False)
        return pl.Series(np.isin(np.arange(len(self._ends)), cycles).astype(float))

    def _have_settled(self, at: np.ndarray, running: TagSeries) -> np.ndarray:
        engine, clock = self._rows.engine, self._clock
        order = np.lexsort((clock[running.rows], engine[running.rows]))
        rows = running.rows[order]
        runs = holds(Condition.parse(self._rule.running or ""), running.numbers, running.words)[order] == 1
        began = clock[rows][latest(changes(runs) | changes(engine[rows]))]
        held = np.searchsorted(engine[rows] + 1j * clock[rows], engine[at] + 1j * clock[at], "right") - 1
        settled = clock[at] - began[held] >= self._rule.settle_seconds * MICROSECONDS
        return (held >= 0) & (engine[rows][held] == engine[at]) & runs[held] & settled

    def _carry(self, name: str, at: np.ndarray, cells: pl.Series, layout: Layout) -> pl.Series:
        said = ~as_text(cells).str.strip_chars().str.to_lowercase().is_in(MISSING).to_numpy()
        at, cells = at[said], cells.filter(said)
        is_outcome = may_tell_outcome(name) or called([name], layout.outcome_column)
        if is_outcome and not is_inverse(name, layout) and len(at):
            found = self._outcomes(at, codes_of(as_text(cells), flags=True))
        else:
            found = self._last(at)
        found[found >= 0] = np.searchsorted(at, found[found >= 0])
        cells = cells.gather(pl.Series(found).replace(-1, None)) if len(at) else cells.clear(len(found))
        if called([name], layout.life_column) or (
            not layout.life_column and _has_role(name, Role.LIFE_LENGTH)
        ):
            lengths = cells.cast(pl.Float64, strict=False).to_numpy()
            return pl.Series(cycle_of(lengths, self._rule, f"{self._rows.table.source}: {quoted(name)}"))
        return cells

    def _outcomes(self, at: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """As `_last`; but a word that ends a life outlasts later rows, and never begins the next run."""
        order = np.lexsort((self._clock[at], self._rows.engine[at]))
        at, codes = at[order], codes[order]
        within, after = self._find(at, before=False), self.ended_by(at)
        is_ending = (codes > RUNNING) & (codes != UNREADABLE) & (after >= 0)
        found = self._last(at[~is_ending | (within == after)])
        goes_on = (np.diff(codes) == 0) & (np.diff(self._rows.engine[at]) == 0) & (np.diff(within) <= 1)
        ends = np.flatnonzero(is_ending & ~np.append(goes_on, False))
        ends = ends[np.argsort(codes[ends], kind="stable")]
        found[after[ends]] = at[ends]
        return found

    def _last(self, at: np.ndarray) -> np.ndarray:
        """For each cycle, the last of these rows that belongs to it, or -1."""
        at = at[np.argsort(self._clock[at], kind="stable")]
        cycles, found = self._find(at, before=False), np.full(len(self._ends), -1)
        found[cycles[cycles >= 0]] = at[cycles >= 0]
        return found

    def _find(self, at: np.ndarray, before: bool) -> np.ndarray:
        """-1 for the rows of an engine that has no cycle."""
        engine, engines = self._rows.engine[at], self._cycles.engine
        found = (
            np.searchsorted(self._ends, engine + 1j * self._clock[at], "right" if before else "left") - before
        )
        bounds = np.searchsorted(engines, np.arange(len(self._rows.engines) + 1))
        first, last = bounds[engine], bounds[engine + 1] - 1
        return np.where(last >= first, found.clip(first, np.maximum(first, last)), -1)


def _has_role(name: str, role: Role) -> bool:
    return bool(usual([name], USUAL_NAMES[role], ()))
