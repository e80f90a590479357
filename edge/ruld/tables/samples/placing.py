"""Gives each cycle the labels, events and attributes that the rows of its samples carry."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from ruld.cycles import Cycles
from ruld.cycles.samples import MICROSECONDS, changes, latest
from ruld.domain.cycle_rule import Condition, CycleRule
from ruld.errors import UserError
from ruld.parsing.missing import MISSING_WORDS
from ruld.tables.labels.events import names_event
from ruld.tables.labels.outcomes import RUNNING, UNREADABLE, codes_of, is_inverse
from ruld.tables.samples.clocks import NO_TIME
from ruld.tables.schema.column import Column, is_switch
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.roles import EVENT_DETAILS, LABELS, RECORDS, Role
from ruld.tables.table import quoted


def cycle_of(counter: np.ndarray, rule: CycleRule | None, what: str) -> np.ndarray:
    """The cycle in which the counter had these values."""
    if rule and rule.every_seconds:
        raise UserError(f"{what} counts cycles, but here a cycle is {rule}. Give times, in --failures")
    return np.floor(counter / rule.every_count) + 1 if rule and rule.every_count else counter


class CyclePlaces:
    """A row belongs to the first cycle that ends at or after it, or else to its engine's last."""

    def __init__(self, frame: Frame, clock: np.ndarray, cycles: Cycles, rule: CycleRule) -> None:
        self._frame, self._clock, self._cycles, self._rule = frame, clock, cycles, rule
        self._ends = cycles.engine + 1j * cycles.time  # complex numbers sort by one part, then the other

    @cached_property
    def last_rows(self) -> np.ndarray:
        """A row of each cycle."""
        found = self._last(self._frame.having(Role.CHANNEL, Role.CYCLE)[-1].places)
        return found[latest(found >= 0)].clip(0)

    def carried(self) -> list[Column]:
        frame, failure = self._frame, self._frame.layout.failure_condition
        columns = [self._carry(each) for each in frame.having(*LABELS, *RECORDS, Role.FLAG, Role.ATTRIBUTE)]
        limits = [self._failing(failure, each) for each in frame.called(failure.tag)[:1]] if failure else []
        return columns + limits

    def with_events(self, cycles: Frame) -> Frame:
        """The frame of cycles, with a row of its own for each event."""
        event = self._frame.column(Role.EVENT)
        if event is None:
            return cycles
        at = np.flatnonzero(names_event(event) & (self._ended_by(event.places) >= 0))
        rows, count = event.places[at], len(cycles.rows)
        cycle = np.concatenate([np.arange(count), self._ended_by(rows)])
        order = np.argsort(cycle, kind="stable")
        own = {Role.EVENT: event.cells.gather(at)}
        own |= {c.role: c.cells.gather(rows) for c in self._frame.having(*EVENT_DETAILS) if c.rows is None}

        def extended(column: Column) -> Column:
            if column.role is Role.CYCLE:
                return column.take(cycle[order])
            more = own.get(column.role, column.cells.clear(len(at))).alias(column.cells.name)
            held = None if column.held is None else column.held[cycle[order]]
            return replace(column, cells=pl.concat([column.cells, more]).gather(order), held=held)

        return replace(
            cycles,
            rows=np.concatenate([cycles.rows, self._frame.rows[rows]])[order],
            engine=cycles.engine[cycle[order]],
            times=None if cycles.times is None else cycles.times[cycle[order]],
            columns=tuple(map(extended, cycles.columns)),
        )

    def _failing(self, failure: Condition, column: Column) -> Column:
        """1 for the cycles in which the condition held. One that held in an unfinished run marks the last.

        A limit counts only while the engine runs and has settled. A flag counts whenever it is raised.
        """
        holds, running = column.meets(failure), self._frame.request.running
        at = column.places[holds == 1]
        at = at[self._clock[at] != NO_TIME]
        for tag in self._frame.controls[:1] if running and not is_switch(failure) else ():
            at = at[self._have_settled(at, tag, running)]  # type: ignore[arg-type]
        cycles = self._ended_by(at) if is_switch(failure) else self._find(at, before=False)
        held = np.isin(np.arange(len(self._ends)), cycles) * (np.nan if np.isnan(holds).all() else 1.0)
        return Column(column.name, pl.Series(held), role=Role.LIMIT)

    def _have_settled(self, at: np.ndarray, tag: Column, running: Condition) -> np.ndarray:
        engine, clock, runs = self._frame.engine, self._clock, tag.meets(running)
        sampled = np.flatnonzero(tag.cells.is_not_null().to_numpy())
        order = sampled[np.lexsort((clock[tag.places[sampled]], engine[tag.places[sampled]]))]
        rows, runs = tag.places[order], runs[order] == 1
        began = clock[rows][latest(changes(runs) | changes(engine[rows]))]
        held = np.searchsorted(engine[rows] + 1j * clock[rows], engine[at] + 1j * clock[at], "right") - 1
        settled = clock[at] - began[held] >= self._rule.settle_seconds * MICROSECONDS
        return (held >= 0) & (engine[rows][held] == engine[at]) & runs[held] & settled

    def _carry(self, column: Column) -> Column:
        said = ~column.text.str.to_lowercase().is_in(MISSING_WORDS).to_numpy()
        said &= ~names_event(column) if column.role is Role.EVENT else True
        at, cells = column.places[said], column.cells.filter(said)
        if column.role in (Role.OUTCOME, Role.FLAG, Role.EVENT) and not is_inverse(column) and len(at):
            found = self._outcomes(at, codes_of(column)[said])
        else:
            found = self._last(at)
        found[found >= 0] = np.searchsorted(at, found[found >= 0])
        cells = cells.gather(pl.Series(found).replace(-1, None)) if len(at) else cells.clear(len(found))
        carried = replace(column, cells=cells, rows=None)
        if column.role is not Role.LIFE_LENGTH:
            return carried
        what = f"{self._frame.source}: {quoted(column.name)}"
        return replace(carried, cells=pl.Series(cycle_of(carried.numbers, self._rule, what)))

    def _ended_by(self, at: np.ndarray) -> np.ndarray:
        """The cycle after which something in these rows happened. That of an idle row is the one before."""
        return self._find(at, before=not self._rule.follows_counter)

    def _outcomes(self, at: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """As `_last`; but a word that ends a life outlasts later rows, and never begins the next run."""
        order = np.lexsort((self._clock[at], self._frame.engine[at]))
        at, codes = at[order], codes[order]
        within, after = self._find(at, before=False), self._ended_by(at)
        is_ending = (codes > RUNNING) & (codes != UNREADABLE) & (after >= 0)
        found = self._last(at[~is_ending | (within == after)])
        goes_on = (np.diff(codes) == 0) & (np.diff(self._frame.engine[at]) == 0) & (np.diff(within) <= 1)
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
        engine, engines = self._frame.engine[at], self._cycles.engine
        found = (
            np.searchsorted(self._ends, engine + 1j * self._clock[at], "right" if before else "left") - before
        )
        bounds = np.searchsorted(engines, np.arange(len(self._frame.engines) + 1))
        first, last = bounds[engine], bounds[engine + 1] - 1
        return np.where(last >= first, found.clip(first, np.maximum(first, last)), -1)
