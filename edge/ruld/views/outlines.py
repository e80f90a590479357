"""Keeps the outlines of long histories, so that a page costs the same after years as after days."""

from typing import NamedTuple

import numpy as np

from ruld.views.journal import History, Outline, Records
from ruld.views.track_record import Review, review

LONG_LOG = 2000  # readings
MOST_BYTES = 128 * 2**20
UNASKED_BYTES = 96 * 2**20  # past it, an outline is made only for a visit
REMEMBERED_BYTES = 2**21  # what an outline holds of the readings and estimates that were last drawn
MOST_POINTS = 600


def evenly(start: int, stop: int, most: int = MOST_POINTS) -> np.ndarray:
    """The first and the last of these rows, and all between them or between half and all of `most`.

    The step is a power of two, so a life that has grown is drawn from rows that its outline remembers.
    """
    step = 1 << (max(stop - start - 1, 0) // most).bit_length()
    ends = np.array([start, stop - 1] if start < stop else [], int)
    return np.union1d(np.arange(start + -start % step, stop, step), ends)


class _Kept(NamedTuple):
    version: tuple[int, int]
    outline: Outline
    review: Review
    size: int


class Outlines:
    """Any thread may use it."""

    def __init__(self) -> None:
        self._kept: dict[str, _Kept] = {}  # the one that was read longest ago comes first

    def read(self, records: Records, engine: str, before: Review | None) -> tuple[Outline, Review] | None:
        """Lives that are as they were `before` are not reviewed again."""
        version, kept = records.version(engine), self._kept.get(engine)
        if kept and kept.version == version and (outline := records.caught_up(kept.outline)):
            self._keep(kept._replace(outline=outline))
            return outline, kept.review
        if (history := records.history(engine)) is None:
            return None
        found = review(history, records.models(), kept.review if kept else before)
        return self._outline(history, version, found), found

    def review(self, records: Records, engine: str, before: Review | None) -> Review | None:
        """For the track record. It leaves a long history's outline ready for that engine's page."""
        version, kept = records.version(engine), self._kept.get(engine)
        if kept and kept.version == version:
            return kept.review
        if (history := records.history(engine)) is None:
            return None
        found = review(history, records.models(), before)
        has_room = sum(each.size for each in self._kept.copy().values()) < UNASKED_BYTES
        if len(history.log) > LONG_LOG and (kept or has_room):
            life = self._outline(history, version, found).parts[None][-1]
            for read in (life.times_at, life.readings_at, life.estimates_at):
                read(evenly(0, life.count))
        return found

    def _outline(self, history: History, version: tuple[int, int] | None, found: Review) -> Outline:
        outline = Outline.of(history)
        if version and len(history.log) > LONG_LOG:
            self._keep(_Kept(version, outline, found, outline.size + REMEMBERED_BYTES))
        return outline

    def _keep(self, newest: _Kept) -> None:
        self._kept.pop(newest.outline.engine, None)
        self._kept[newest.outline.engine], room = newest, MOST_BYTES
        for engine, kept in reversed(self._kept.copy().items()):
            if (room := room - kept.size) < 0:
                self._kept.pop(engine, None)
