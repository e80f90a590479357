"""A long history thinned to what its page shows, so that the page costs the same after years as after days.

An outline is made from the whole log, and from then on reads only what has been appended. That is enough
while the engine's version stays the same, since each such reading is then the last of the open life.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from msgspec import Raw

from ruld.alerts.state import Alert
from ruld.domain.readings import Reading
from ruld.history.lives.counter import fill_missing
from ruld.store.story import Appended, Published
from ruld.views.journal import EngineLog, Life, Records
from ruld.views.track_record import Review, review

LONG_LOG = 2000  # readings
MOST_OUTLINES = 64  # of about half a megabyte each
MOST_POINTS = 600
RECENT_READINGS = 10
DRAWN_LIVES = 2  # the newest, and the one that its sensors may be compared with


def evenly(life: Life) -> np.ndarray:
    """The places of readings at even steps, and of the last few. A life and its outline give the same."""
    places, count = life.places, life.count
    step = 1 << (max(count - 1, 0) // MOST_POINTS).bit_length()  # so a longer life keeps every other one
    wanted = np.union1d(np.arange(0, count, step), np.arange(max(count - RECENT_READINGS, 0), count))
    return wanted if places is None else places.searchsorted(wanted)


@dataclass
class _Kept:
    """What an outline has of one life, by the log's rows."""

    alerts: tuple[np.ndarray, list[Alert]] = (np.zeros(0, int), [])
    times: dict[int, float] = field(default_factory=dict)
    points: dict[int, tuple[Reading, Raw | None]] = field(default_factory=dict)

    def take(self, source: Published | Appended, rows: np.ndarray, is_drawn: bool = True) -> None:
        self.times |= zip(rows.tolist(), source.times_at(rows).tolist(), strict=True)
        if is_drawn:
            points = zip(source.readings_at(rows), source.packed_at(rows), strict=True)
            self.points |= zip(rows.tolist(), points, strict=True)

    def times_at(self, rows: np.ndarray) -> np.ndarray:
        return np.array([self.times[row] for row in rows.tolist()])

    def readings_at(self, rows: np.ndarray) -> list[Reading]:
        return [self.points[row][0] for row in rows.tolist()]

    def packed_at(self, rows: np.ndarray) -> list[Raw | None]:
        return [self.points[row][1] for row in rows.tolist()]


class _Outline(NamedTuple):
    version: tuple[int, int]
    log: EngineLog
    review: Review


class Outlines:
    """Any thread may read. The track record's reading of each log leaves an outline ready for its page."""

    def __init__(self) -> None:
        self._kept: dict[str, _Outline] = {}

    def read(
        self, records: Records, engine: str, before: Review | None, whole: bool
    ) -> tuple[EngineLog, Review] | None:
        version, kept = records.version(engine), self._kept.get(engine)
        is_current = kept is not None and kept.version == version
        if kept and is_current and not whole:
            self._kept[engine] = kept = kept._replace(log=_extended(kept.log, records))
            return kept.log, kept.review
        if (log := records.log(engine)) is None:
            return None
        found = review(log, records.models(), kept.review if kept else before)
        is_wanted = kept or not whole or len(self._kept) < MOST_OUTLINES
        if version and log.rows > LONG_LOG and is_wanted and not is_current:
            self._kept[engine] = kept = _Outline(version, _outline_of(log), found)
            for oldest in list(self._kept)[:-MOST_OUTLINES]:
                self._kept.pop(oldest, None)
            return log if whole else kept.log, found
        return log, found


def _outline_of(log: EngineLog) -> EngineLog:
    """Of the lives that are not drawn, it has only the first and the last reading's cycle and time."""
    lives = {}
    for part, own in log.lives.items():
        drawn = [life.number for life in own if life.count][-DRAWN_LIVES:]
        lives[part] = [_thinned(log, life, life.number in drawn) for life in own]
    return replace(log, lives=lives)


def _extended(outline: EngineLog, records: Records) -> EngineLog:
    """With the readings that have come since it was made."""
    lives, count = {}, 0
    for part, (*ended, life) in outline.lives.items():
        new = records.appended(outline, part)
        if not (count := len(new.keys)):
            return outline
        assert life.places is not None
        counters, steps = fill_missing(np.append(life.counters[-1], new.keys["counter"])), np.arange(count)
        longer = replace(
            life,
            rows=np.append(life.rows, outline.rows + steps),
            places=np.append(life.places, life.count + steps),
            counters=np.append(life.counters, counters[1:]),
            cycles=np.append(life.cycles, life.cycles[-1] + counters[1:] - counters[0]),
        )
        lives[part] = [*ended, _thinned(outline, longer, True, new)]
    return replace(outline, lives=lives, rows=outline.rows + count, stored=outline.stored + count)


def _thinned(log: EngineLog, life: Life, is_drawn: bool, new: Appended | None = None) -> Life:
    kept, places = _Kept(), np.array([0, len(life.rows) - 1] if life.count else [], int)
    if is_drawn:
        alerts = life.alerts
        turns = [place for place, _ in alerts] + [each.row or 0 for each in log.applied(life)]
        places = np.union1d(evenly(life), np.array(turns, int))
        kept.alerts = life.rows[[place for place, _ in alerts]], [alert for _, alert in alerts]
    rows = life.rows[places := np.unique(places)]
    kept.take(life.published, rows[rows < log.rows], is_drawn)
    if new:
        kept.take(new, rows[rows >= log.rows])
    whole = places if life.places is None else life.places[places]
    thinned = {name: getattr(life, name)[places] for name in ("rows", "counters", "cycles")}
    return replace(life, **thinned, places=whole, published=kept)
