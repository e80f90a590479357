"""Cuts each engine's waiting samples into readings, and keeps the samples in the journal.

Samples in order only add to what an engine carries in memory. A late sample, a restart or changed settings
take the engine back to a checkpoint, and forward again. What is gone over a second time is given as a Recut.
"""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import msgspec
import numpy as np

from ruld.cycles import Measure
from ruld.cycles.jobs import ROW, Carried, Carrier, Job, Made, joined, layout
from ruld.cycles.measures import measures_of
from ruld.cycles.samples import MICROSECONDS, text_value
from ruld.cycles.state import NEVER
from ruld.daemon.sample_log import Checkpoint, CycleConfig, SampleBlock, SampleLog, pack
from ruld.domain.cycle_rule import CycleRule
from ruld.domain.readings import Reading, Recut, SignOfLife, Unusable
from ruld.wire.samples import about

MOST_TAGS = 512  # of one engine
CHECKPOINT_SAMPLES, CHECKPOINT_SECONDS = 2048, 86_400
MOST_KEPT = 2_000_000  # samples of one engine, so that going over them all takes about a second
PRUNINGS = 8  # in the time that samples are kept for; each reads all of an engine's
BYTES_A_SAMPLE = 24  # in the journal, with a margin
ROWS_A_LAYOUT_TAG = 200  # as costly as each tag of engines that cannot be advanced with others
PATIENCE_SECONDS, REMINDER_SECONDS = 60, 3600  # for the tag that marks cycles
NO_ROWS = np.zeros(0, ROW)

Cut = tuple[str, Reading] | Recut | SignOfLife | Unusable


class Cutter:
    """How the engines of one kind have their samples made into cycles."""

    def __init__(self, rule: CycleRule, measures: tuple[Measure, ...], keep_seconds: float) -> None:
        self.measures, self.keep_seconds, self.carrier = measures, keep_seconds, Carrier(rule, measures)
        self.recipe = CycleConfig(rule, zlib.crc32(msgspec.msgpack.encode(measures)))
        self.assembler = self.carrier.assembler
        self.is_control = lru_cache(4096)(lambda tag: self.assembler((tag,)).has_controls)


@dataclass(slots=True)
class Track:
    engine: str
    cutter: Cutter
    tags: dict[str, int] = field(default_factory=dict)  # in order of arrival
    texts: dict[str, str] = field(default_factory=dict)  # each tag's last, for a model that has attributes
    is_stored: bool = True  # the two above
    carried: Carried | None = None  # None until it is worked out from the journal
    is_outdated: bool = False  # its cycles were made under other settings
    count: int = 0
    checkpointed: tuple[int, float] | None = None  # at which count, and when
    first_cut: float | None = None  # since the daemon started
    has_cycles: bool = False
    complained: float = -math.inf
    pruned: tuple[int, float] = (0, -math.inf)
    tags_judged: int = 0  # by how many of its tags the cutter was chosen


@dataclass(slots=True)
class _Work:
    track: Track
    new: np.ndarray
    job: Job
    again: np.ndarray = field(default_factory=lambda: NO_ROWS)  # old samples, from the first late one on
    behind: int = 0  # how many the job goes over in silence, to get there


class Tracks:
    def __init__(
        self,
        log: SampleLog,
        cutter_of: Callable[[str, tuple[str, ...]], Cutter],
        recipe: CycleConfig,
        keep_bytes: float,
    ) -> None:
        """`cutter_of` takes an engine and its tags. `recipe` changes whenever its answers may."""
        self._log, self._cutter_of, self.recipe, self._keep_bytes = log, cutter_of, recipe, keep_bytes
        self.engines = set(log.engines())

    def open(self, engine: str) -> Track:
        self.engines.add(engine)
        if (found := self._log.newest(engine)) is None:
            return Track(engine, self._cutter_of(engine, ()), carried=Carried())
        newest, since = found
        tags = {tag: index for index, tag in enumerate(newest.tags)}
        track = Track(engine, self._cutter_of(engine, newest.tags), tags, newest.texts, tags_judged=len(tags))
        track.is_outdated = newest.recipe != track.cutter.recipe
        track.count, track.checkpointed = newest.count + since, (newest.count, newest.written)
        return track

    def is_spare(self, engine: str, track: Track | None, now: float) -> bool:
        """Whether its samples can make room for another's: it is forgotten, or has long made no cycle."""
        is_new = track and not (track.has_cycles or now - (track.first_cut or now) > REMINDER_SECONDS)
        return not is_new and not self._log.is_listed(engine)

    def forget(self, engine: str) -> None:
        self.engines.discard(engine)
        self._log.forget(engine)

    def cut(
        self, lots: Sequence[tuple[Track, np.ndarray]], now: float, most_rows: int
    ) -> tuple[list[Cut], int]:
        """What the lots give, and how many of them were taken on before there were `most_rows` to go over."""
        parts: list[Cut] = []
        works, layouts, rows = [], set(), 0
        for track, new in lots:
            track.first_cut = track.first_cut or now
            if len(track.tags) != track.tags_judged:
                self._choose_cutter(track)
            works.append(work := self._plan(track, new, parts))
            rows += len(new) + len(work.again) + work.behind
            if (tags := layout(work.job.tags)[0]) not in layouts:
                layouts.add(tags)
                rows += ROWS_A_LAYOUT_TAG * len(tags)
            if lacks := track.cutter.assembler(tags).lacks:
                parts += _complaint(track, lacks[0], now)
            if rows >= most_rows:
                break
        jobs = [work.job for work in works]
        for _ in _advance(works):
            pass
        starts = [job.carried for job in jobs]
        for work in works:
            self._store(work, now)
            work.job.rows = joined([work.again, work.new]) if len(work.again) else work.new
        readings: list[list[Reading]] = [[] for _ in works]
        for made in _advance(works):
            self._gather(made, works, readings, now)
        for work, start, found in zip(works, starts, readings, strict=True):
            parts += self._finish(work, start, found, now)
            if len(work.new) and (watched := work.job.carried.watched_until) > 0:
                parts.append(SignOfLife(work.track.engine, watched / MICROSECONDS, now))
        return parts, len(works)

    def _choose_cutter(self, track: Track) -> None:
        """A new tag may show the engine to be of another kind, whose cycles are made in another way."""
        before, track.cutter = track.cutter, self._cutter_of(track.engine, tuple(track.tags))
        track.tags_judged = len(track.tags)
        if track.count and track.cutter.recipe != before.recipe:
            track.carried, track.is_outdated = None, True

    def _finish(self, work: _Work, start: Carried, readings: list[Reading], now: float) -> list[Cut]:
        track, before, after = work.track, work.track.carried, work.job.carried
        is_revised = len(work.again) and (
            readings or not (before and before.began == start.began == after.began)
        )
        if track.is_outdated:
            if track.cutter.assembler(after.tags).lacks:  # a mistyped tag must not wipe out the old cycles
                is_revised = False
                after = after.restarted(
                    track.cutter.recipe.rule, self._log.last_cycle(track.engine, math.inf)
                )
            self._checkpoint(track, after, NO_ROWS, now)
        track.carried, track.is_outdated = after, False
        track.has_cycles |= bool(readings)
        if not is_revised:
            return [(track.engine, reading) for reading in readings]
        since = start.began if start.began != NEVER else work.job.rows["time"].min()
        return [Recut(track.engine, int(since) / MICROSECONDS, readings)]

    def _plan(self, track: Track, new: np.ndarray, parts: list[Cut]) -> _Work:
        tags, earliest = tuple(track.tags), int(new["time"].min()) if len(new) else math.inf
        if not track.count and (number := self._log.last_cycle(track.engine, earliest)):
            track.carried = Carried().restarted(
                track.cutter.recipe.rule, number
            )  # or it would look like a new life
        if track.carried and earliest >= track.carried.until:
            return _Work(track, new, Job(track.carried, tags, NO_ROWS))
        base, old = self._log.rewind(
            track.engine, earliest, None if track.is_outdated else track.cutter.recipe
        )
        carried = base.carried
        if base.recipe.rule != track.cutter.recipe.rule:
            carried = carried.restarted(track.cutter.recipe.rule, carried.last_number(base.recipe.rule))
        if too_old := int((new["time"] < carried.until).sum()):
            detail = f"{too_old} samples of engine {track.engine} are older than any that is kept"
            parts.append(about(track.engine, "bad_time", f"{detail} (see feed.keep_samples)"))
        new = new[(new["time"] >= carried.until) & ~np.isin(_identities(new), _identities(old))]
        is_behind = old["time"] < (NEVER if track.is_outdated else new["time"].min(initial=-NEVER))
        return _Work(track, new, Job(carried, tags, old[is_behind]), old[~is_behind], int(is_behind.sum()))

    def _store(self, work: _Work, now: float) -> None:
        track = work.track
        if not len(work.new):
            return
        count, written = track.checkpointed or (-CHECKPOINT_SAMPLES, now)
        is_due = track.count - count >= CHECKPOINT_SAMPLES or abs(now - written) >= CHECKPOINT_SECONDS
        # After a late sample, a checkpoint is worth it if it saves more than it must carry.
        if max(work.behind, CHECKPOINT_SAMPLES * is_due) >= max(CHECKPOINT_SAMPLES, len(work.again)):
            self._checkpoint(track, work.job.carried, work.again, now)
        names = () if track.is_stored else (tuple(track.tags), track.texts)
        self._log.append(track.engine, SampleBlock(pack(work.new), *names))
        track.count, track.is_stored = track.count + len(work.new), True

    def _checkpoint(self, track: Track, carried: Carried, ahead: np.ndarray, now: float) -> None:
        item = Checkpoint(
            track.cutter.recipe, carried, pack(ahead), tuple(track.tags), track.texts, track.count, now
        )
        self._log.append(track.engine, item)
        share = min(MOST_KEPT, int(self._keep_bytes / BYTES_A_SAMPLE / len(self.engines)))
        count, when = track.pruned
        if (
            track.count
            and PRUNINGS
            * max((track.count - count) / max(share, 1), (now - when) / track.cutter.keep_seconds)
            >= 1
        ):
            self._log.prune(track.engine, now - track.cutter.keep_seconds, track.count - share)
            track.pruned = track.count, now
        track.checkpointed, track.is_stored = (track.count, now), True

    def _gather(self, made: Made, works: list[_Work], readings: list[list[Reading]], now: float) -> None:
        names, cycles = made.channels, made.cycles
        packed, width = cycles.values.astype("<f8", order="C").tobytes(), 8 * len(names)
        columns = cycles.engine.tolist(), cycles.number.tolist(), cycles.time.tolist(), cycles.held.tolist()
        for row, (engine, number, time, is_held) in enumerate(zip(*columns, strict=True)):
            held = (
                tuple(name for name, flag in zip(names, is_held, strict=True) if flag) if any(is_held) else ()
            )
            track = works[made.jobs[engine]].track
            extra = self._extra(track, names, cycles.values[row]) if track.texts else None
            numbers = packed[row * width : (row + 1) * width]
            readings[made.jobs[engine]].append(
                Reading(number, names, numbers, now, time / MICROSECONDS, extra, held)
            )

    def _extra(self, track: Track, names: tuple[str, ...], values: np.ndarray) -> bytes | None:
        missing = {name for name, value in zip(names, values.tolist(), strict=True) if math.isnan(value)}
        found = {
            each.channel: text
            for tag, text in track.texts.items()
            for each in measures_of(tag, track.cutter.measures)
            if each.channel in missing or (each.channel in names and text_value(text) <= 1)  # like "yes"
        }
        return msgspec.json.encode(found) if found else None


def _advance(works: Sequence[_Work]) -> Iterator[Made]:
    """Each cutter's engines together. The `jobs` of what is made are places among all the works."""
    places: dict[Cutter, list[int]] = {}
    for place, work in enumerate(works):
        places.setdefault(work.track.cutter, []).append(place)
    for cutter, own in places.items():
        for made in cutter.carrier.advance([works[place].job for place in own]):
            yield Made(made.channels, [own[job] for job in made.jobs], made.cycles)


def _complaint(track: Track, tag: str, now: float) -> list[Unusable]:
    """Or an engine that never makes a cycle would never be heard of."""
    if now - (track.first_cut or now) < PATIENCE_SECONDS or now - track.complained < REMINDER_SECONDS:
        return []
    track.complained = now
    detail = f"engine {track.engine} has sent no tag {tag}, so it has no cycles (see [cycles])"
    return [about(track.engine, "bad_cycle", detail)]


def _identities(rows: np.ndarray) -> np.ndarray:
    return rows["time"] * MOST_TAGS + rows["tag"]
