"""Cuts each engine's waiting samples into readings. The samples are in the journal already.

Samples in order only add to what an engine carries in memory. A late sample, a restart or changed settings
take the engine back to a checkpoint, and forward again. What is gone over a second time is given as a Recut.
"""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np

from ruld.cycles import Measure
from ruld.cycles.assembler import ONLINE
from ruld.cycles.jobs import ROW, Carried, Carrier, Job, Made, joined, layout
from ruld.cycles.measures import measures_of
from ruld.cycles.samples import MICROSECONDS, text_value
from ruld.cycles.state import NEVER, TAG
from ruld.daemon.stalls import StallWatch
from ruld.domain.cycle_rule import CycleRule
from ruld.domain.readings import Damaged, Reading, Recut, SignOfLife, Source, Stall, Unusable
from ruld.store.samples import Checkpoint, CycleConfig, SampleBlock, SampleLog, pack
from ruld.wire.samples import about

MOST_TAGS = 512  # of one engine
CHECKPOINT_SAMPLES, CHECKPOINT_SECONDS = 2048, 86_400
MOST_KEPT = 2_000_000  # samples of one engine, so that going over them all takes about a second
PRUNINGS = 8  # in the time that samples are kept for; each reads all of an engine's
BYTES_A_SAMPLE = 24  # in the journal, with a margin
ROWS_A_LAYOUT_TAG = 200  # as costly as each tag of engines that cannot be advanced with others
PATIENCE_SECONDS, REMINDER_SECONDS = 60, 3600  # for the tag that marks cycles
NO_ROWS = np.zeros(0, ROW)

Cut = tuple[str, Reading] | Recut | SignOfLife | Stall | Unusable


class Cutter:
    """How the engines of one kind have their samples made into cycles."""

    def __init__(self, rule: CycleRule, measures: tuple[Measure, ...], keep_seconds: float) -> None:
        self.measures, self.keep_seconds, self.carrier = measures, keep_seconds, Carrier(rule, measures)
        self.config = CycleConfig(rule, zlib.crc32(msgspec.msgpack.encode(measures)))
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
    era: float = 0.0  # by our clock, when its own was last found to be wrong
    taken_back: tuple[int, int] = (0, -NEVER)  # its last samples, which begin an era: how many, and from when
    checkpoint_until: int = NEVER  # as the journal had it
    count: int = 0
    checkpointed: tuple[int, float] | None = None  # at which count, and when
    first_cut: float | None = None  # since the daemon started
    has_cycles: bool = False
    complained: float = -math.inf
    pruned: tuple[int, float] = (0, -math.inf)
    watch: StallWatch = field(default_factory=StallWatch)
    is_stalled: bool = False
    tags_judged: int = 0  # by how many of its tags the cutter was chosen


class Ripe(NamedTuple):
    track: Track
    rows: np.ndarray  # to cut now
    waiting: np.ndarray  # all its others that are not cut yet


@dataclass(slots=True)
class _Work:
    ripe: Ripe
    job: Job
    rows: np.ndarray  # whose cycles are wanted
    is_again: bool = False  # some of them have been cut before


class Tracks:
    def __init__(
        self,
        log: SampleLog,
        cutter_of: Callable[[str, tuple[str, ...]], Cutter],
        keep_bytes: float,
    ) -> None:
        """`cutter_of` takes an engine and its tags."""
        self._log, self._cutter_of, self._keep_bytes = log, cutter_of, keep_bytes
        self.engines = set(log.engines())

    def open(self, engine: str) -> tuple[Track, np.ndarray]:
        """With its samples since the last checkpoint."""
        self.engines.add(engine)
        if (stored := self._log.newest(engine)) is None:
            return Track(engine, self._cutter_of(engine, ())), NO_ROWS
        tags, last = {tag: at for at, tag in enumerate(stored.tags)}, stored.checkpoint
        track = Track(engine, self._cutter_of(engine, stored.tags), tags, stored.texts, tags_judged=len(tags))
        track.count, track.checkpointed = len(stored.rows), (0, 0.0)
        if last:
            track.is_outdated, track.checkpointed = (
                last.config != track.cutter.config,
                (last.count, last.written),
            )
            track.count, track.era, track.checkpoint_until = (
                track.count + last.count,
                last.era,
                last.carried.until,
            )
        return track, stored.rows

    def store(self, track: Track, rows: np.ndarray, now: float) -> None:
        if track.checkpointed is None:
            self._choose_cutter(track)
            number = self._log.last_cycle(track.engine, int(rows["time"].min()))
            # With no such number, it would look like a new life.
            track.carried = Carried().restarted(track.cutter.config.rule, number) if number else Carried()
            self._checkpoint(track, track.carried, NO_ROWS, now)
        names = () if track.is_stored else (tuple(track.tags), track.texts)
        self._log.append(track.engine, SampleBlock(pack(rows), *names))
        track.count, track.is_stored = track.count + len(rows), True

    def rows_before(self, track: Track, count: int, time: int) -> np.ndarray:
        """Of its first `count` samples, those from this time on, and perhaps some earlier ones."""
        try:
            return self._log.rewind(track.engine, time, track.cutter.config, track.count - count).rows
        except Damaged:  # the late samples will meet it too, when they are cut
            return NO_ROWS

    def begin_era(self, track: Track, time: int, now: float) -> list[tuple[int, int, float]]:
        """Samples by one clock cannot be cut with those by another. Returns the values that hold."""
        carried, rule = track.carried or Carried(), track.cutter.config.rule
        number = carried.last_number(rule)
        if not track.taken_back[0]:  # else its estimate counts cycles that have just been taken back
            number = max(number, self._log.last_cycle(track.engine, math.inf))
        self._log.forget(track.engine)
        track.carried, track.era = Carried().restarted(rule, number), math.nextafter(now, math.inf)
        track.is_outdated, track.taken_back = False, (0, -NEVER)
        self._checkpoint(track, track.carried, NO_ROWS, now)
        held = zip(carried.tags, np.frombuffer(carried.summaries, TAG)["value"].tolist(), strict=True)
        return [(time - 1, track.tags[tag], value) for tag, value in held]

    def is_spare(self, engine: str, track: Track | None, now: float) -> bool:
        """Whether its samples can make room for another's: it is forgotten, or has long made no cycle."""
        is_new = track and not (track.has_cycles or now - (track.first_cut or now) > REMINDER_SECONDS)
        return not is_new and not self._log.is_listed(engine)

    def forget(self, engine: str) -> None:
        self.engines.discard(engine)
        self._log.forget(engine)

    def cut(self, due: Sequence[Ripe], now: float, most_rows: int) -> tuple[list[Cut], int]:
        """What they give, and how many of them were taken on before there were `most_rows` to go over."""
        parts: list[Cut] = []
        works, layouts, rows = [], set(), 0
        for ripe in due:
            track = ripe.track
            track.first_cut = track.first_cut or now
            if len(track.tags) != track.tags_judged:
                self._choose_cutter(track)
            works.append(work := self._plan(ripe, parts))
            rows += len(work.rows) + len(work.job.rows)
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
            # After a late sample, a checkpoint is worth it if it saves more than it must carry.
            if len(work.job.rows) >= max(CHECKPOINT_SAMPLES, len(work.rows)):
                self._checkpoint(
                    work.ripe.track, work.job.carried, joined([work.rows, work.ripe.waiting]), now
                )
            work.job.rows = work.rows
        readings: list[list[Reading]] = [[] for _ in works]
        for made in _advance(works):
            self._gather(made, works, readings, now)
        for work, start, found in zip(works, starts, readings, strict=True):
            parts += self._finish(work, start, found, now)
        return parts, len(works)

    def _choose_cutter(self, track: Track) -> None:
        """A new tag may show the engine to be of another kind, whose cycles are made in another way."""
        before, track.cutter = track.cutter, self._cutter_of(track.engine, tuple(track.tags))
        track.tags_judged = len(track.tags)
        if track.count and track.cutter.config != before.config:
            track.carried, track.is_outdated = None, True

    def _plan(self, ripe: Ripe, parts: list[Cut]) -> _Work:
        """The job's rows are those that it goes over in silence, to get to the wanted ones."""
        track, new = ripe.track, ripe.rows
        tags, earliest = tuple(track.tags), int(new["time"].min(initial=-NEVER))
        if track.carried and earliest >= track.carried.until:
            _follow_clock(track, new, NO_ROWS)
            return _Work(ripe, Job(track.carried, tags, NO_ROWS), new)
        config, (taken_back, since) = None if track.is_outdated else track.cutter.config, track.taken_back
        base, stored = self._log.rewind(track.engine, min(earliest, since), config, taken_back)
        carried = base.carried
        if base.config.rule != track.cutter.config.rule:
            carried = carried.restarted(track.cutter.config.rule, carried.last_number(base.config.rule))
        if too_old := int((new["time"] < carried.until).sum()):
            detail = f"{too_old} samples of engine {track.engine} are older than any that is kept"
            parts.append(about(track.engine, "bad_time", f"{detail} (see feed.keep_samples)"))
        parts += _clashes(track, new, stored)
        _follow_clock(track, new, stored)
        stored = stored[stored["time"] < ripe.waiting["time"].min(initial=-NEVER)]
        is_behind = stored["time"] < (earliest if track.carried else NEVER)
        return _Work(ripe, Job(carried, tags, stored[is_behind]), stored[~is_behind], is_again=True)

    def _finish(self, work: _Work, start: Carried, readings: list[Reading], now: float) -> list[Cut]:
        track, after = work.ripe.track, work.job.carried
        parts: list[Cut] = [(track.engine, reading) for reading in readings]
        if track.is_outdated and track.cutter.assembler(after.tags).lacks:
            # A mistyped tag must not wipe out the old cycles.
            after = after.restarted(track.cutter.config.rule, self._log.last_cycle(track.engine, math.inf))
        elif work.is_again and len(work.rows):
            since = (
                start.began if start.began != NEVER else work.rows["time"].min(initial=track.taken_back[1])
            )
            known = work.rows["time"].max() if track.is_outdated else NEVER
            times = [int(each) / MICROSECONDS for each in (since, after.until, known)]
            parts = [Recut(track.engine, readings, times[0], times[1], track.era, times[2])]
        count, written = track.checkpointed or (0, now)
        if (
            track.is_outdated
            or track.count - count >= CHECKPOINT_SAMPLES
            or abs(now - written) >= CHECKPOINT_SECONDS
        ):
            self._checkpoint(track, after, work.ripe.waiting, now)
        is_news = track.carried is not None and after.until > track.carried.until
        track.carried, track.is_outdated = after, False
        track.has_cycles |= bool(readings)
        if is_news and (watched := after.watched_until) > 0:
            parts.append(SignOfLife(track.engine, watched / MICROSECONDS, now))
        if is_news:
            track.watch.count_unknown(after, work.ripe.rows)
        reason = track.watch.why_stalled(after, track.cutter.config.rule, len(work.ripe.waiting) > 0)
        if reason or track.is_stalled:
            parts.append(Stall(track.engine, reason))
        track.is_stalled = reason is not None
        return parts

    def _checkpoint(self, track: Track, carried: Carried, ahead: np.ndarray, now: float) -> None:
        names = tuple(track.tags), track.texts
        item = Checkpoint(track.cutter.config, carried, pack(ahead), *names, track.count, now, track.era)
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
        for engine in set(cycles.engine.tolist()):
            works[made.jobs[engine]].ripe.track.watch.too_short = 0
        for engine in cycles.too_short.tolist():
            works[made.jobs[engine]].ripe.track.watch.too_short += 1
        first = works[made.jobs[0]]
        has_counter = first.ripe.track.cutter.assembler(layout(first.job.tags)[0]).has_counter
        source = Source.COUNTED if has_counter else Source.NUMBERED
        packed, width = cycles.values.astype("<f8", order="C").tobytes(), 8 * len(names)
        columns = cycles.engine.tolist(), cycles.number.tolist(), cycles.time.tolist(), cycles.held.tolist()
        for row, (engine, number, time, is_held) in enumerate(zip(*columns, strict=True)):
            held = (
                tuple(name for name, flag in zip(names, is_held, strict=True) if flag) if any(is_held) else ()
            )
            track = works[made.jobs[engine]].ripe.track
            extra = self._extra(track, names, cycles.values[row]) if track.texts else None
            numbers = packed[row * width : (row + 1) * width]
            readings[made.jobs[engine]].append(
                Reading(number, names, numbers, max(now, track.era), time / MICROSECONDS, extra, held, source)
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
        places.setdefault(work.ripe.track.cutter, []).append(place)
    for cutter, own in places.items():
        for made in cutter.carrier.advance([works[place].job for place in own]):
            yield Made(made.channels, [own[job] for job in made.jobs], made.cycles)


def _complaint(track: Track, tag: str, now: float) -> list[Cut]:
    """Or an engine that never makes a cycle would never be heard of."""
    if now - (track.first_cut or now) < PATIENCE_SECONDS or now - track.complained < REMINDER_SECONDS:
        return []
    track.complained = now
    detail = f"engine {track.engine} has sent no tag {tag}, so it has no cycles (see [cycles])"
    return [about(track.engine, "bad_cycle", detail), Stall(track.engine, f"it has sent no tag {tag}")]


def _follow_clock(track: Track, new: np.ndarray, stored: np.ndarray) -> None:
    """A feed's own marks do not show that the source's clock goes on."""
    if (online := track.tags.get(ONLINE)) is not None:
        new, stored = new[new["tag"] != online], stored[stored["tag"] != online]
    if len(new):
        track.watch.follow_clock(track.carried.until if track.carried else NEVER, new, stored)


def _clashes(track: Track, new: np.ndarray, stored: np.ndarray) -> list[Cut]:
    """Of two values for one tag and time the first stands, and the other is reported."""
    stored = stored[stored["time"] >= new["time"].min(initial=-NEVER)]
    stored = stored[(stored["tag"] != track.tags.get(ONLINE, -1)) & np.isin(stored["time"], new["time"])]
    ordered = stored[np.lexsort((stored["tag"], stored["time"]))]
    is_same = (np.diff(ordered["time"]) == 0) & (np.diff(ordered["tag"]) == 0)
    with np.errstate(invalid="ignore"):
        count = int((is_same & (np.abs(np.diff(ordered["value"])) > 0)).sum())
    detail = f"{count} samples of engine {track.engine} have the time of an earlier one, and another value"
    return [about(track.engine, "bad_time", f"{detail} (see feed.timezone)")] if count else []
