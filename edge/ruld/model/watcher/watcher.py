"""Rows of many machines in, each row's anomaly and suspect out.

Rows are cut into runs that end where a machine's period ends or an event falls. Every machine's next run is
worked on at once. No result depends on how rows are batched.
"""

from collections.abc import Sequence
from dataclasses import fields
from typing import NamedTuple

import numpy as np

from ruld.model.screening.limits import NO_LIMIT
from ruld.model.watcher import memory as remembered
from ruld.model.watcher.conditions import LONGEST_RUN
from ruld.model.watcher.memory import FIXED, MOST_REPLACEMENTS
from ruld.model.watcher.run import Findings, Run
from ruld.model.watcher.tables import Profile, WatchTables


class Rows(NamedTuple):
    """As `Estimator.advance` takes them."""

    slots: np.ndarray
    cycles: np.ndarray
    values: np.ndarray
    times: np.ndarray | None = None
    held: np.ndarray | bool = False  # training counted these as repeats, and so does the watcher


class Watcher:
    """The caller hands out the slots."""

    def __init__(self, tables: WatchTables) -> None:
        self.memory = np.zeros(0, remembered.record(tables))
        self._tables, machines = tables, tables.machines.values()
        self._places = {engine: place for place, engine in enumerate(tables.machines, start=1)}
        profiles = [tables.fleet, *(machine.profile for machine in machines)]
        self._profiles = {
            name: np.stack([getattr(each, name) for each in profiles]) for name in Profile.__struct_fields__
        }
        self._learnt_until = np.array([np.inf, *(machine.learnt_until or np.inf for machine in machines)])
        self._learnt_baselines = [machine.baselines for machine in machines]

    def open(
        self,
        slot: int,
        engine: str,
        after: int | None,
        replacements: Sequence[tuple[int, int]],
        renewed: bool,
    ) -> None:
        """`replacements` are pairs of cycle and sensor."""
        if slot >= len(self.memory):
            self.memory = np.concatenate((self.memory, np.zeros(slot + 1, self.memory.dtype)))
        memory = self.memory
        if after is None:
            memory[slot] = np.zeros((), memory.dtype)
            memory["machine"][slot] = place = self._places.get(engine, 0)
            memory["settled"][slot] = self._tables.scale.settling if place else -self._tables.scale.period
            memory["noise"][slot], memory["last_time"][slot] = 1, np.nan
        else:
            memory[slot] = memory[after]
            remembered.restart(memory, slot)
        memory["last_cycle"][slot] = memory["replacements"][slot] = -1
        memory["last_values"][slot] = np.nan
        memory["trusted"][slot] |= renewed
        for place, replacement in enumerate(sorted(replacements)[-MOST_REPLACEMENTS:]):
            memory["replacements"][slot, place] = replacement

    def accept(self, slot: int) -> None:
        remembered.accept(self.memory, slot)

    def follow(self, given: Rows) -> Findings:
        memory, slots, cycles = self.memory, given.slots, given.cycles
        count, settings, sensors = (
            len(slots),
            len(self._tables.fleet.centres),
            len(self._tables.harmless_falls),
        )
        values = given.values[:, : settings + sensors].clip(-NO_LIMIT, NO_LIMIT)
        times = np.full(count, np.nan) if given.times is None else given.times
        found = Findings(
            anomaly=np.empty(count),
            suspect=np.empty(count, np.intp),
            expected=np.empty((count, sensors)),
            change=np.empty((count, sensors)),
            faults=np.empty((count, settings + sensors), np.uint8),
            unfamiliar=np.empty(count, bool),
            settling=np.empty(count, bool),
        )
        order = np.argsort(slots, kind="stable")
        for starts, lengths in self._runs(memory, slots[order], cycles[order], times[order]):
            steps = np.arange(lengths.max())
            real = steps < lengths[:, None]
            rows = order[starts[:, None] + np.minimum(steps, lengths[:, None] - 1)]
            records = memory.take(own := slots[rows[:, 0]])
            self._apply_events(records, cycles[rows[:, 0]], times[rows[:, 0]])
            run = Run(self._tables, self._profile(records["machine"]), records, real)
            part = run.follow(values[rows], times[rows])
            records["last_cycle"] = cycles[rows[:, -1]]
            memory.put(own, records)
            if (due := records["readings"] % self._tables.scale.period == 0).any():
                ending = records.compress(due)
                remembered.end_period(self._tables, ending, self._profile(ending["machine"]))
                memory.put(own[due], ending)
            for field in fields(Findings):
                getattr(found, field.name)[rows[real]] = getattr(part, field.name)[real]
        return found

    def _runs(
        self, memory: np.ndarray, slots: np.ndarray, cycles: np.ndarray, times: np.ndarray
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """The starts and lengths of every machine's first run, then of its second, and so on."""
        at, first = np.arange(len(slots)), np.diff(slots, prepend=-1) != 0
        if first.all():
            return [(at, np.ones_like(at))] if len(at) else []
        step = at - np.maximum.accumulate(at * first)
        begins = (step % LONGEST_RUN == 0) | (
            (memory["readings"][slots] + step) % self._tables.scale.period == 0
        )
        past = (times > self._learnt_until[memory["machine"][slots]]).cumsum()
        begins |= (np.diff(past, prepend=0) > 0) & (past == np.append(0, past)[at - step] + 1)
        replaced = (memory["replacements"][slots, :, 0] <= cycles[:, None]).sum(axis=1)
        starts = np.flatnonzero(begins | (np.diff(replaced, prepend=0) != 0))
        lengths, runs = np.diff(starts, append=len(slots)), np.arange(len(starts))
        turn = runs - np.maximum.accumulate(runs * first[starts])
        turns = np.split(np.argsort(turn, kind="stable"), np.bincount(turn).cumsum()[:-1])
        return [(starts[each], lengths[each]) for each in turns]

    def _apply_events(self, records: np.ndarray, cycles: np.ndarray, times: np.ndarray) -> None:
        # Training has judged all that came before its end, whether or not those rows are given again.
        for at in np.flatnonzero(
            (times > self._learnt_until[records["machine"]]) & ~records["learnt"]
        ).tolist():
            records["learnt"][at], records["noise"][at] = True, 1
            records["settled"][at], records["baselines"][at] = self._tables.scale.settling, 0
            records["baselines"][at, :FIXED] = self._learnt_baselines[records["machine"][at] - 1]
            if not records["episode"][at].any():
                remembered.restart(records, at)
        when = records["replacements"][..., 0]
        for at, which in np.argwhere((when > records["last_cycle"][:, None]) & (when <= cycles[:, None])):
            # A new sensor brings its own offset. It must not make a part that runs hot look normal.
            if not records["episode"][at, sensor := records["replacements"][at, which, 1]]:
                remembered.accept(records, at, sensor)

    def _profile(self, machines: np.ndarray) -> Profile:
        """Each array has a first axis, for the machines, or of length one if they share a profile."""
        chosen = slice(machines[0], machines[0] + 1) if (machines == machines[0]).all() else machines
        return Profile(**{name: stacked[chosen] for name, stacked in self._profiles.items()})
