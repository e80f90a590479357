"""Live samples, from their arrival until they are cut into cycles.

- A batch's samples go to the journal as one note, so they are safe when it commits.
- They wait a tick or two, for others of the same moment. Then all engines' are cut together, and go to each
  engine's own stream, in the transaction that has their readings. A note is removed once all of it is cut.
"""

import sys
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from ruld.cycles.jobs import ROW
from ruld.cycles.samples import MICROSECONDS, text_value
from ruld.cycles.state import NEVER
from ruld.daemon.sample_log import CycleConfig
from ruld.daemon.sample_tracks import MOST_TAGS, NO_ROWS, Cut, Track, Tracks
from ruld.domain.readings import Unusable
from ruld.store.streams import StreamWriter
from ruld.wire.messages import Incoming
from ruld.wire.payloads import LONGEST_KEY
from ruld.wire.samples import Sample, about

SHARED, ARRIVALS, UNTIMED, RECIPE = "", "arrivals", "untimed", "recipe"  # no engine has an empty id
TICK_SECONDS = 0.75
MOST_WAITING = 200_000  # samples, past which a tick comes early
ROWS_A_TICK = 500_000
MOST_REDELIVERED = 8192  # messages that were committed, and whose acknowledgement was lost
OUTDATED_A_TICK = 256  # engines
SEARCH_SECONDS = 0.001  # for each engine, between searches for one whose place can be taken
SCAN_SECONDS = 0.1  # within which tags that have no time of their own were read together
SANE_CLOCK, FURTHEST_AHEAD = 1.7e9, 366 * 86_400  # a gateway that says it is before 2023 judges no time

_Arrival = tuple[str, str, int, float | str]


@dataclass(slots=True)
class _Queue:
    track: Track
    rows: list[tuple[int, int, float]] = field(default_factory=list)
    ripe: int = NEVER  # the latest time that had arrived by the last tick
    first_note: int = 0  # that may have any of the rows
    scan: set[str] = field(default_factory=set)
    scan_time: int = NEVER
    scan_message: int = -1


class Sampler:
    """Make it, and call it, inside a transaction. If that is rolled back, make another."""

    def __init__(self, streams: StreamWriter, tracks: Tracks, most_engines: int) -> None:
        self._streams, self._tracks, self._most_engines = streams, tracks, most_engines
        self._queues: dict[str, _Queue] = {}
        self._waiting: dict[str, _Queue] = {}
        self._fresh: list[_Arrival] = []
        self._searched = -np.inf
        self._untimed = {each: None for noted in streams.read(SHARED, UNTIMED, list[int]) for each in noted}
        self._fresh_untimed: list[int] = []
        self._ticked, self._since_tick, self._messages = -np.inf, 0, 0
        self._recipe_is_noted = streams.note(SHARED, RECIPE, CycleConfig) == tracks.recipe
        self._outdated = [] if self._recipe_is_noted else sorted(tracks.engines)
        notes = sorted((int(name), note) for name, note in streams.notes(ARRIVALS, list[_Arrival]).items())
        self._first_note = self._next_note = self._ticked_note = notes[0][0] if notes else 0
        for number, arrivals in notes:
            for engine, tag, time, value in arrivals:
                self._enqueue(self._queues.get(engine) or self._open(engine), tag, time, value)
            self._next_note = number + 1

    @property
    def tracks(self) -> list[Track]:
        return [queue.track for queue in self._queues.values()]

    def has(self, engine: str) -> bool:
        return engine in self._tracks.engines

    def reconsider(self, engine: str) -> None:
        """Its kind may have changed, so its cutter is chosen again before it is next used."""
        if queue := self._queues.get(engine):
            queue.track.tags_judged = -1

    def add(self, parts: Iterable[Sample | Unusable], message: Incoming) -> list[Unusable]:
        """One message's samples. Returns what was refused, among them or here."""
        refused, received, is_timed, self._messages = [], message.received, True, self._messages + 1
        if message.redelivered and _fingerprint(message) in self._untimed:
            return []
        latest = received + FURTHEST_AHEAD if received > SANE_CLOCK else np.inf
        for part in parts:
            if isinstance(part, Unusable):
                refused.append(part)
                continue
            engine, tag, seconds, value = part
            queue = self._queues.get(engine)
            if queue is None or tag not in queue.track.tags:
                if why := self._refusal(engine, tag, received):
                    refused.append(why)
                    continue
                queue = self._queues[engine]
            if seconds is not None and seconds < latest:
                time = round(seconds * MICROSECONDS)
            else:
                time, is_timed = self._scan_time(queue, tag, received), False
                if seconds is not None:
                    refused.append(
                        about(engine, "bad_time", f"{tag} is dated over a year ahead, so its arrival counts")
                    )
            self._enqueue(queue, tag, time, value)
            self._fresh.append((engine, tag, time, value))
        if not is_timed and message.packet_id:
            self._fresh_untimed.append(_fingerprint(message))
        return refused

    def settle(self, now: float) -> list[Cut]:
        """Call it before each commit."""
        fresh, self._fresh = self._fresh, []
        self._since_tick += len(fresh)
        if fresh:
            self._streams.put_note(str(self._next_note), ARRIVALS, fresh)
            self._next_note += 1
        if self._fresh_untimed:
            self._note_untimed()
        if abs(now - self._ticked) < TICK_SECONDS and self._since_tick < MOST_WAITING:
            return []
        self._ticked, self._since_tick = now, 0
        return self._cut_ripe(now) + self._update_outdated(now)

    def forget(self, *engines: str) -> None:
        for engine in engines:
            self._queues.pop(engine, None)
            self._waiting.pop(engine, None)
            self._tracks.forget(engine)
        known = self._tracks.engines
        self._fresh = [each for each in self._fresh if each[0] in known]
        for name, note in self._streams.notes(ARRIVALS, list[_Arrival]).items() if engines else ():
            if len(kept := [each for each in note if each[0] in known]) < len(note):
                self._streams.put_note(name, ARRIVALS, kept)

    def _note_untimed(self) -> None:
        """A sample with no time would get a new one if it came again, so its message must be recognised."""
        fresh, self._fresh_untimed = self._fresh_untimed, []
        self._untimed |= dict.fromkeys(fresh)
        if len(self._untimed) < 4 * MOST_REDELIVERED:
            self._streams.append(SHARED, UNTIMED, fresh)
        else:
            self._untimed = dict.fromkeys(list(self._untimed)[-MOST_REDELIVERED:])
            self._streams.rewrite(SHARED, UNTIMED, [list(self._untimed)])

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
        queue = self._queues[engine] = _Queue(self._tracks.open(engine))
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
        if not queue.rows:
            self._waiting[track.engine], queue.first_note = queue, self._next_note
        queue.rows.append((time, index, value))

    def _cut_ripe(self, now: float) -> list[Cut]:
        queues, ripe = [], []
        for queue in self._waiting.values():
            if rows := [row for row in queue.rows if row[0] <= queue.ripe]:
                queues.append(queue)
                ripe.append(rows)
        rows_together = np.array([row for rows in ripe for row in rows], ROW)
        stops = accumulate(map(len, ripe))
        lots = [
            (queue.track, rows_together[stop - len(rows) : stop])
            for queue, rows, stop in zip(queues, ripe, stops, strict=True)
        ]
        parts, taken = self._tracks.cut(lots, now, ROWS_A_TICK)
        for queue in queues[:taken]:
            del self._waiting[queue.track.engine]  # so that any engine that was left over is first next time
            queue.rows = [row for row in queue.rows if row[0] > queue.ripe]
            if queue.rows:
                self._waiting[queue.track.engine], queue.first_note = queue, self._ticked_note
        for queue in self._waiting.values():
            queue.ripe = max(queue.rows)[0]
        needed = min((queue.first_note for queue in self._waiting.values()), default=self._next_note)
        for number in range(self._first_note, needed):
            self._streams.put_note(str(number), ARRIVALS, None)
        self._first_note, self._ticked_note = max(self._first_note, needed), self._next_note
        return parts

    def _update_outdated(self, now: float) -> list[Cut]:
        """After a change of rule or mapping, a few engines at a time."""
        engines = [each for each in self._outdated[:OUTDATED_A_TICK] if each in self._tracks.engines]
        tracks = [(self._queues.get(engine) or self._open(engine)).track for engine in engines]
        parts, _ = self._tracks.cut(
            [(each, NO_ROWS) for each in tracks if each.is_outdated], now, ROWS_A_TICK
        )
        self._outdated[:OUTDATED_A_TICK] = [track.engine for track in tracks if track.is_outdated]
        if not self._outdated and not self._recipe_is_noted:
            self._streams.put_note(SHARED, RECIPE, self._tracks.recipe)
            self._recipe_is_noted = True
        return parts


def _fingerprint(message: Incoming) -> int:
    """Tells a message from others in flight, whose ids differ, and from old ones that had its id."""
    return message.packet_id << 32 | zlib.crc32(message.payload, zlib.crc32(message.topic.encode()))
