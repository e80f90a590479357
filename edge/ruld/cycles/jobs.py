"""Many engines' progress, each kept as bytes, and advanced together where their tags are the same."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from ruld.cycles.assembler import Assembler, Cycles
from ruld.cycles.measures import Measure
from ruld.cycles.samples import Samples
from ruld.cycles.state import NO_KEY, NOTHING, POSITION, TAG, AssemblerState
from ruld.domain.cycle_rule import CycleRule

ROW = np.dtype([("time", "<i8"), ("tag", "<u2"), ("value", "<f8")])
ROWS_AT_ONCE = 2**17  # of one engine, which bounds the memory of a long replay


class Carried(Struct, frozen=True, array_like=True, gc=False):
    """One engine's AssemblerState."""

    tags: tuple[str, ...] = ()  # sorted
    position: bytes = AssemblerState.new(1, 0).position.tobytes()
    summaries: bytes = b""

    @property
    def until(self) -> int:
        return self._field("until")

    @property
    def began(self) -> int:
        """When the open cycle did, or the idle time since the last."""
        return self._field("began")

    @property
    def longest(self) -> int:
        """Of its cycles so far."""
        return self._field("longest")

    @property
    def watched_until(self) -> int:
        return min(self.until, self._field("overdue"))

    @property
    def overdue(self) -> int:
        """From when the open cycle has lasted too long. NEVER where it is unknown whether the engine runs."""
        return self._field("overdue")

    def _field(self, name: str) -> int:
        at = _OFFSETS[name]
        return int.from_bytes(self.position[at : at + 8], "little", signed=True)

    def widened(self, tags: tuple[str, ...]) -> "Carried":
        if tags == self.tags:
            return self
        wide = AssemblerState.new(1, len(tags)).tags[0]
        wide[np.isin(tags, self.tags)] = np.frombuffer(self.summaries, TAG)
        return Carried(tags, self.position, wide.tobytes())

    def last_number(self, rule: CycleRule) -> int:
        """Of the cycles that ruld has numbered itself."""
        return max(self._field("made"), self._field("key") - 1 if rule.every_seconds else 0)

    def restarted(self, rule: CycleRule, last_number: int) -> "Carried":
        """With no open cycle. Values still hold, and the numbering goes on."""
        position = np.frombuffer(self.position, POSITION).copy()
        tags = np.frombuffer(self.summaries, TAG).copy()
        position["key"], position["counted"], position["running"], tags["summary"] = NO_KEY, 0, 0, NOTHING
        position["made"], position["clock"] = last_number, min(last_number * rule.period, 2**61)
        return Carried(self.tags, position.tobytes(), tags.tobytes())


_OFFSETS = {name: field[1] for name, field in (POSITION.fields or {}).items()}


class Job(Struct, gc=False):
    carried: Carried  # replaced as it advances
    tags: tuple[str, ...]  # what the rows' `tag` indexes
    rows: np.ndarray  # of ROW


class Made(NamedTuple):
    channels: tuple[str, ...]
    jobs: list[int]  # for each engine of the cycles
    cycles: Cycles


class Carrier:
    def __init__(self, rule: CycleRule, measures: Sequence[Measure]) -> None:
        self.assembler = lru_cache(256)(lambda tags: Assembler(rule, tags, measures))

    def advance(self, jobs: Sequence[Job]) -> Iterator[Made]:
        """An engine's cycles come in order."""
        alike: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
        rows = {}
        for index, job in enumerate(jobs):
            if len(job.rows):
                alike[layout(job.tags)[0]].append(index)
                is_long = len(job.rows) > ROWS_AT_ONCE
                rows[index] = job.rows[np.argsort(job.rows["time"], kind="stable")] if is_long else job.rows
        for tags, indexes in alike.items():
            while indexes:
                lots = [rows[index][:ROWS_AT_ONCE] for index in indexes]
                cycles = self._advance(tags, [jobs[index] for index in indexes], lots)
                yield Made(self.assembler(tags).channels, indexes, cycles)
                indexes = [index for index in indexes if len(rows[index]) > ROWS_AT_ONCE]
                rows |= {index: rows[index][ROWS_AT_ONCE:] for index in indexes}

    def _advance(self, tags: tuple[str, ...], jobs: list[Job], lots: list[np.ndarray]) -> Cycles:
        carried = [job.carried.widened(tags) for job in jobs]
        before = AssemblerState(
            np.frombuffer(b"".join(each.position for each in carried), POSITION),
            np.frombuffer(b"".join(each.summaries for each in carried), TAG).reshape(len(jobs), len(tags)),
        )
        rows = joined(lots)
        engine = np.repeat(np.arange(len(jobs)), [len(lot) for lot in lots])
        column = np.array([layout(job.tags)[1] for job in jobs])[engine, rows["tag"]]
        cycles, after = self.assembler(tags).advance(
            before, Samples(engine, rows["time"], column, rows["value"])
        )
        positions, summaries = after.position.tobytes(), after.tags.tobytes()
        one, other = POSITION.itemsize, TAG.itemsize * len(tags)
        for at, job in enumerate(jobs):
            job.carried = Carried(
                tags, positions[at * one : (at + 1) * one], summaries[at * other : (at + 1) * other]
            )
        return cycles


def joined(lots: Sequence[np.ndarray]) -> np.ndarray:
    """Much faster than `np.concatenate`, which compares the fields of each."""
    return np.frombuffer(b"".join([lot.tobytes() for lot in lots]), ROW)


@lru_cache(4096)
def layout(tags: tuple[str, ...]) -> tuple[tuple[str, ...], np.ndarray]:
    """The tags sorted, and where each then is."""
    columns = {tag: column for column, tag in enumerate(sorted(tags))}
    return _shared(tuple(columns)), np.array([columns[tag] for tag in tags])


@lru_cache(256)
def _shared(tags: tuple[str, ...]) -> tuple[str, ...]:
    return tags
