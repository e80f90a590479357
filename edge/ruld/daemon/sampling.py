"""Live samples, from their arrival until they are cut into cycles.

- A batch's samples go to each engine's own stream, so they are safe when it commits.
- They wait a tick or two, for others of the same moment. Then all engines' are cut together.
- After a restart each engine is cut again from its last checkpoint, which finds any that were still waiting.
"""

import logging
import sys
import zlib
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from ruld.cycles.assembler import ONLINE
from ruld.cycles.jobs import ROW
from ruld.cycles.samples import MICROSECONDS, text_value
from ruld.cycles.state import NEVER
from ruld.daemon import stalls
from ruld.daemon.sample_clock import Behind
from ruld.daemon.sample_tracks import MOST_TAGS, NO_ROWS, Cut, Ripe, Track, Tracks
from ruld.domain.readings import CLOCK_RESET, CLOCK_SKEW, JITTER_SECONDS, Damaged, Recut, Stall, Unusable
from ruld.errors import is_the_gateways
from ruld.store.streams import StreamWriter
from ruld.wire.messages import Incoming
from ruld.wire.payloads import LONGEST_KEY
from ruld.wire.samples import Sample, about

log = logging.getLogger(__name__)

SHARED, TAKEN = "", "untimed"  # no engine has an empty id
TICK_SECONDS = 0.75
MOST_WAITING = 200_000  # samples, past which a tick comes early
ROWS_A_TICK = 500_000
MOST_REDELIVERED = 8192  # messages that were committed, and whose acknowledgement was lost
RECOVERED_A_TICK = 256  # engines
SEARCH_SECONDS = 0.001  # for each engine, between searches for one whose place can be taken
SCAN_SECONDS = 0.1  # within which tags that have no time of their own were read together
SANE_CLOCK, FURTHEST_AHEAD = 1.7e9, 366 * 86_400  # a gateway that says it is before 2023 judges no time

RESET, SKEW = CLOCK_RESET * MICROSECONDS, CLOCK_SKEW * MICROSECONDS


@dataclass(slots=True)
class _Queue:
    track: Track
    rows: list[tuple[int, int, float]] = field(default_factory=list)
    ripe: int = NEVER  # the latest time that had arrived by the last tick
    unstored: int = 0  # of the rows
    newest: int = NEVER
    moved: float = 0.0  # by our clock, when that came
    behind: Behind | None = None
    frozen: float | None = None  # the time at which its clock stands
    scan: set[str] = field(default_factory=set)
    scan_time: int = NEVER
    scan_message: int = -1


class Sampler:
    """Make it, and call it, inside a transaction. If that is rolled back, make another."""

    def __init__(self, streams: StreamWriter, tracks: Tracks, most_engines: int) -> None:
        self._streams, self._tracks, self._most_engines = streams, tracks, most_engines
        self._queues: dict[str, _Queue] = {}
        self._waiting: dict[str, _Queue] = {}
        self._fresh: dict[str, _Queue] = {}
        self._parts: list[Cut] = []
        self._searched = -np.inf
        self._hurried: _Queue | None = None
        self._unread: Counter[str] = Counter()  # messages in a row that gave an engine nothing
        self._newly_unread: set[str] = set()
        self._taken = {each: None for noted in streams.read(SHARED, TAKEN, list[int]) for each in noted}
        self._recent: deque[int] = deque(maxlen=MOST_REDELIVERED)  # fingerprints of messages
        self._to_note: list[int] = []
        self._ticked, self._since_tick, self._messages = -np.inf, 0, 0
        self._to_recover = sorted(tracks.engines)

    @property
    def tracks(self) -> list[Track]:
        return [queue.track for queue in self._queues.values()]

    def has(self, engine: str) -> bool:
        return engine in self._tracks.engines

    def reconsider(self, engine: str) -> None:
        """Its kind may have changed, so its cutter is chosen again before it is next used."""
        if queue := self._queues.get(engine):
            queue.track.tags_judged = -1

    def newest(self, engine: str) -> float | None:
        """The time of its last sample, in seconds."""
        queue = self._queues.get(engine) or (self._open(engine) if engine in self._tracks.engines else None)
        return queue.newest / MICROSECONDS if queue and queue.newest != NEVER else None

    def add(self, parts: Iterable[Sample | Unusable], message: Incoming) -> list[Unusable]:
        """One message's samples. Returns what was refused, among them or here."""
        refused, received, is_timed, self._messages = [], message.received, True, self._messages + 1
        if message.packet_id:
            self._recent.append(_fingerprint(message))
            if message.redelivered and self._recent[-1] in self._taken:
                return []
        is_used = False
        latest = received + FURTHEST_AHEAD if received > SANE_CLOCK else np.inf
        for part in parts:
            if isinstance(part, Unusable):
                refused.append(part)
                continue
            engine, tag, seconds, value = part
            queue = self._queues.get(engine)
            if queue is None and engine in self._tracks.engines:
                queue = self._open(engine)
            if queue is None or tag not in queue.track.tags:
                if why := self._refusal(engine, tag, received):
                    refused.append(why)
                    continue
                queue = self._queues[engine]
            elif seconds is None and message.retained:  # of any age, and the tag has had a value since
                continue
            if seconds is not None and seconds < latest and seconds != queue.frozen:
                time = round(seconds * MICROSECONDS)
            else:
                time, is_timed = self._scan_time(queue, tag, received), False
                if seconds is not None and seconds >= latest:
                    refused.append(
                        about(engine, "bad_time", f"{tag} is dated over a year ahead, so its arrival counts")
                    )
            newest = queue.newest
            if tag == ONLINE:  # a feed's own mark, which it may have dated by a clock that was wrong
                if newest != NEVER and (abs(time - newest) > RESET or (queue.track.era and time > newest)):
                    time = newest + 1
            elif time > newest:
                if time > newest + RESET and newest != NEVER:
                    self._begin_era(queue, time, received)
                queue.moved, queue.behind = received, None
            elif time < newest - SKEW or received > queue.moved + JITTER_SECONDS:
                if not message.redelivered:
                    self._judge_clock(queue, time, tag, value, received)
                if time < queue.newest - RESET:
                    detail = f"a sample of engine {engine} is dated years before its others"
                    refused.append(about(engine, "bad_time", detail))
                    continue
            self._enqueue(queue, tag, time, value)
            if self._unread and tag != ONLINE and self._unread.pop(engine, 0) >= stalls.IN_A_ROW:
                self._parts.append(Stall(engine, None))
            is_used = True
        if refused and not is_used:
            self.count_unread(refused[0].engine)
        if not is_timed and message.packet_id:
            self._to_note.append(_fingerprint(message))
        return refused

    def count_unread(self, engine: str | None) -> None:
        """A message for it has given no sample."""
        if len(self._unread) > self._most_engines:
            self._unread.clear()
        if engine:
            self._unread[engine] += 1
            self._newly_unread.add(engine)

    def _judge_clock(self, queue: _Queue, time: int, tag: str, value: float | str, now: float) -> None:
        """For a sample that is no later than the newest. It is late, or shows that its clock is wrong."""
        track, newest, behind = queue.track, queue.newest, queue.behind
        if not (behind and behind.goes_on_to(time)):
            behind = queue.behind = Behind(track.count + queue.unstored, now)
        was_ahead = now > SANE_CLOCK and time <= now * MICROSECONDS + SKEW < newest - SKEW
        is_another_clock = was_ahead or time < newest - RESET  # no backlog can explain it
        if not behind.add(time, tag, value, now, in_a_burst=is_another_clock):
            return
        if behind.is_frozen:
            queue.frozen = time / MICROSECONDS
        elif is_another_clock and behind.is_confirmed:
            self._begin_era(queue, time, now, behind)
        elif time < newest - SKEW and behind.keeps_pace:
            self._store(now)
            queue.behind, earlier = None, self._tracks.rows_before(track, behind.count, behind.samples[0][0])
            if behind.contradicts(earlier, track.tags):
                self._begin_era(queue, time, now, behind)

    def _begin_era(self, queue: _Queue, time: int, now: float, behind: Behind | None = None) -> None:
        """The samples that showed the wrong clock are taken out of the old era, and begin the new."""
        self._store(now)
        self._to_note += self._recent
        self._recent.clear()
        track, samples = queue.track, list(behind.samples)[:-1] if behind else []
        first = min([time, *(each[0] for each in samples)])
        if taken_back := behind and track.count - behind.count:
            track.taken_back, track.carried = (taken_back, first), None
            del queue.rows[-taken_back:]
        queue.ripe = -NEVER
        self._parts += self._cut([queue], now)
        queue.rows = self._tracks.begin_era(track, first, now)
        queue.unstored, queue.ripe, queue.newest, queue.behind = len(queue.rows), NEVER, first, None
        for each_time, tag, value in samples:
            self._enqueue(queue, tag, each_time, value)

    def cut_due(self, now: float) -> list[Cut]:
        """Call it before each commit."""
        self._store(now)
        if self._to_note:
            self._note_taken()
        parts, self._parts = self._parts, []
        if abs(now - self._ticked) >= TICK_SECONDS or self._since_tick >= MOST_WAITING:
            parts += self._tick(now)
        elif self._hurried:
            parts += self._cut([self._hurried], now)
        self._hurried = None
        # A new cycle ends a stall, so one that still holds comes last.
        made = (
            [part[0] for part in parts if type(part) is tuple or isinstance(part, Recut)]
            if self._unread
            else []
        )
        held = [engine for engine in {*made, *self._newly_unread} if self._unread[engine] >= stalls.IN_A_ROW]
        self._newly_unread.clear()
        return parts + [Stall(engine, stalls.REJECTED) for engine in sorted(held)]

    def _tick(self, now: float) -> list[Cut]:
        self._ticked, self._since_tick = now, 0
        for engine in self._to_recover[:RECOVERED_A_TICK]:
            if engine in self._tracks.engines and engine not in self._queues:
                self._open(engine)
        del self._to_recover[:RECOVERED_A_TICK]
        parts = self._cut(list(self._waiting.values()), now)
        for queue in self._waiting.values():
            queue.ripe = queue.newest
        return parts

    def hurry(self, engine: str) -> None:
        """Have the next `cut_due` cut all of its samples, so that an event finds their cycles."""
        if queue := self._waiting.get(engine):
            queue.ripe, self._hurried = queue.newest, queue

    def _store(self, now: float) -> None:
        for queue in self._fresh.values():
            self._tracks.store(queue.track, np.array(queue.rows[-queue.unstored :], ROW), now)
            self._since_tick, queue.unstored = self._since_tick + queue.unstored, 0
        self._fresh = {}

    def forget(self, *engines: str) -> None:
        for engine in engines:
            for queues in (self._queues, self._waiting, self._fresh):
                queues.pop(engine, None)
            self._tracks.forget(engine)

    def _note_taken(self) -> None:
        """Samples with no time, or from an era that has ended, would pass for new if they came again."""
        fresh, self._to_note = self._to_note, []
        self._taken |= dict.fromkeys(fresh)
        if len(self._taken) >= 4 * MOST_REDELIVERED:
            self._taken = dict.fromkeys(list(self._taken)[-MOST_REDELIVERED:])
            self._streams.rewrite(SHARED, TAKEN, [list(self._taken)])
        else:
            self._streams.append(SHARED, TAKEN, fresh)

    def _refusal(self, engine: str, tag: str, now: float) -> Unusable | None:
        if len(tag) > LONGEST_KEY:
            return about(
                engine, "too_large", f"a tag may have {LONGEST_KEY} characters (see feed.tag_pattern)"
            )
        if engine not in self._tracks.engines and not self._make_room(now):
            return Unusable("too_many_engines", f"limits.max_engines is {self._most_engines}")
        tags = (self._queues.get(engine) or self._open(engine)).track.tags
        if tag not in tags and len(tags) >= MOST_TAGS:
            return about(engine, "too_large", f"an engine may have {MOST_TAGS} tags (see feed.tag_pattern)")
        return None

    def _make_room(self, now: float) -> bool:
        engines = self._tracks.engines
        if len(engines) >= self._most_engines and abs(now - self._searched) >= len(engines) * SEARCH_SECONDS:
            self._searched = now
            tracks = {engine: queue.track for engine, queue in self._queues.items()}
            self.forget(*(each for each in engines if self._tracks.is_spare(each, tracks.get(each), now)))
        return len(engines) < self._most_engines

    def _open(self, engine: str) -> _Queue:
        try:
            track, rows = self._tracks.open(engine)
        except Damaged:
            self._tracks.forget(engine)
            track, rows = self._tracks.open(engine)
        queue = self._queues[engine] = _Queue(track)
        if track.checkpointed:  # those of its last moment wait again, for any others of that moment
            queue.newest = int(rows["time"].max(initial=track.checkpoint_until))
            queue.rows, self._waiting[engine] = rows[rows["time"] == queue.newest].tolist(), queue
        return queue

    def _scan_time(self, queue: _Queue, tag: str, received: float) -> int:
        """Arrival, but shared by the tags of one scan. The counter or the running tag begins another."""
        time = round(received * MICROSECONDS)
        is_later = abs(time - queue.scan_time) > SCAN_SECONDS * MICROSECONDS
        if (
            is_later
            or tag in queue.scan
            or (queue.scan_message != self._messages and queue.track.cutter.is_control(tag))
        ):
            queue.scan_time, queue.scan_message = max(time, queue.scan_time + 1), self._messages
            queue.scan.clear()
        queue.scan.add(tag)
        return queue.scan_time

    def _enqueue(self, queue: _Queue, tag: str, time: int, value: float | str) -> None:
        track = queue.track
        if (index := track.tags.get(tag)) is None:
            index, track.is_stored = track.tags.setdefault(sys.intern(tag), len(track.tags)), False
        if isinstance(value, str):
            if track.texts.get(tag) != value:
                track.texts[tag], track.is_stored = value, False
            value = text_value(value)
        if not queue.unstored or track.engine not in self._fresh:
            self._waiting[track.engine] = self._fresh[track.engine] = queue
        queue.rows.append((time, index, value))
        queue.unstored += 1
        if time > queue.newest:
            queue.newest = time

    def _cut(self, queues: list[_Queue], now: float) -> list[Cut]:
        """Their ripe samples. If that meets a fault, each engine is cut apart, and only one is stalled."""
        due, ripe = [], []
        for queue in queues:
            if queue.rows and queue.rows[-1][0] <= queue.ripe:  # its newest moment has stopped arriving
                queue.ripe = max(queue.ripe, queue.newest)
            rows = [row for row in queue.rows if row[0] <= queue.ripe]
            if rows or (queue.track.carried is None and not queue.rows):
                waiting = (
                    [row for row in queue.rows if row[0] > queue.ripe] if len(rows) < len(queue.rows) else []
                )
                due.append((queue, waiting))
                ripe.append(Ripe(queue.track, _array(rows), _array(waiting)))
        try:
            parts, taken = self._tracks.cut(ripe, now, ROWS_A_TICK)
        except Exception as fault:
            if is_the_gateways(fault):
                raise
            if len(due) != 1:
                return [part for queue, _ in due for part in self._cut([queue], now)]
            engine = due[0][0].track.engine
            log.exception("the samples of engine %r cannot be cut into cycles", engine)
            if isinstance(fault, Damaged):
                self.forget(engine)
                return []
            parts, taken, due[0][0].track.carried = [Stall(engine, stalls.FAULT)], 1, None
        for queue, waiting in due[:taken]:
            self._waiting.pop(
                queue.track.engine, None
            )  # so that any engine that was left over is first next time
            queue.rows = waiting
            if waiting:
                self._waiting[queue.track.engine] = queue
        return parts


def _array(rows: list[tuple[int, int, float]]) -> np.ndarray:
    return np.array(rows, ROW) if rows else NO_ROWS


def _fingerprint(message: Incoming) -> int:
    """Tells a message from others in flight, whose ids differ, and from old ones that had its id."""
    return message.packet_id << 32 | zlib.crc32(message.payload, zlib.crc32(message.topic.encode()))
