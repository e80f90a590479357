"""Keeps the track record in step with the journal, reading only the engines that have changed."""

import logging
import math
import threading
import time
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ruld.errors import UserError
from ruld.views.journal import Outline, Records
from ruld.views.outlines import Outlines
from ruld.views.pacing import Paced, give_way
from ruld.views.source import Snapshots
from ruld.views.status import seconds
from ruld.views.track_record import (
    LifeScore,
    Models,
    Review,
    TrackRecord,
    sum_up,
    usual_lives,
    watched_longer,
)

log = logging.getLogger(__name__)

SLICE_SECONDS = 1.0  # of CPU time: long beside the cost of reading all of the journal's tail
CHEAP_SECONDS = 0.02  # needs no rest after it, and is the slice until the daemon is seen to have time


class _Survey(NamedTuple):
    versions: Mapping[str, Hashable]  # of the engines whose history must be read
    heard: Mapping[str, float]  # when each of those was last heard
    untroubled_seconds: float  # for which the others have been watched


class TrackKeeper:
    """Scores on a thread of its own, which a request starts when it finds that engines have changed."""

    def __init__(self, state_dir: Path, source: Snapshots) -> None:
        self._state_dir, self._source = state_dir, source
        self._survey = Paced(self._take_survey)
        self._reviews: dict[str, tuple[Hashable, Review | None]] = {}
        self._latest, self._outlines = sum_up([], {}), Outlines()
        self._working, self._closed = threading.Lock(), False
        self.whole = False  # whether it has ever caught up

    def latest(self, patience: float) -> tuple[TrackRecord, list[LifeScore]]:
        """The totals, and each life's score, newest first. What takes longer to score counts as pending."""
        if (changed := self._changed()) and self._working.acquire(blocking=False):
            done = threading.Event()
            threading.Thread(target=self._work, args=(done,), name="track record", daemon=True).start()
            if done.wait(patience):
                changed = self._changed()
        self.whole = self.whole or not changed
        record, scores = self._latest
        return replace(watched_longer(record, self._unread_seconds()), pending=len(changed)), scores

    def catch_up(self) -> TrackRecord:
        """For a command, which has no stream to spare."""
        self._review_some(self._changed(), math.inf)
        return watched_longer(self._latest[0], self._unread_seconds())

    def learn_usual_lives(self) -> None:
        """Before one engine is scored alone. A model with no remaining life is judged by the whole fleet."""
        with Records(self._state_dir) as records:
            needs_the_fleet = any(not each.gives_rul for each in records.models().values())
        if needs_the_fleet:
            self.catch_up()

    def read(self, records: Records, engine: str) -> tuple[Outline, Review] | None:
        return self._outlines.read(records, engine, self._reviews.get(engine, (None, None))[1])

    def usual_lives_with(self, engine: str, own: Review, models: Models) -> Mapping[str, float]:
        if all(each.gives_rul for each in models.values()):
            return {}
        return usual_lives(
            [own, *(each for name, (_, each) in self._reviews.items() if each and name != engine)]
        )

    def close(self) -> None:
        self._closed = True

    def _take_survey(self) -> _Survey:
        """Most engines have only ever been ok, in one life. Their history need not be read."""
        versions, heard, untroubled_seconds = dict(self._source.versions()), {}, 0.0
        for view in self._source.views():
            alert, (_, alerts_sent) = view.alert, versions.get(view.engine, (0, 0))
            is_new = view.estimate is None or view.estimate.life == 1
            if is_new and alerts_sent <= 1 and (alert is None or not (alert.is_trouble or alert.event)):
                versions.pop(view.engine, None)
                if alert and alert.since and view.heard_at:
                    untroubled_seconds += max(view.heard_at - (seconds(alert.since) or view.heard_at), 0)
            elif alert and view.heard_at:
                heard[view.engine] = view.heard_at
        return _Survey(versions, heard, untroubled_seconds)

    def _unread_seconds(self) -> float:
        """The time for which engines have been watched with no change, which no review has counted."""
        survey, reviews = self._survey.get(), self._reviews.items()
        later = (survey.heard.get(name, 0) - each.until for name, (_, each) in reviews if each and each.until)
        return survey.untroubled_seconds + sum(max(each, 0) for each in later)

    def _changed(self) -> dict[str, Hashable]:
        versions, known = self._survey.get().versions, self._reviews
        changed = {
            name: each for name, each in versions.items() if name not in known or known[name][0] != each
        }
        return changed | dict.fromkeys(known.keys() - versions.keys())

    def _work(self, done: threading.Event) -> None:
        try:
            changed, has_time = self._changed(), False
            while changed and not self._closed:
                started = time.thread_time()
                self._review_some(changed, started + (SLICE_SECONDS if has_time else CHEAP_SECONDS))
                if not changed:
                    self.whole = True
                    done.set()
                if (cost := time.thread_time() - started) > CHEAP_SECONDS or changed:
                    has_time = give_way(cost)
        except (UserError, OSError) as error:
            log.warning("the track record cannot read the journal, and stays as it was: %s", error)
        finally:
            self._working.release()
            done.set()

    def _review_some(self, changed: dict[str, Hashable], deadline: float) -> None:
        """Takes from `changed`, one engine at least. Readers see the old scores or the new."""
        reviews = dict(self._reviews)
        with Records(self._state_dir) as records:
            models = records.models()
            while changed:
                name, version = changed.popitem()
                _, before = reviews.pop(name, (None, None))
                try:
                    found = self._outlines.review(records, name, before) if version else None
                except UserError as error:  # one engine's damaged history must not cost the others' record
                    log.warning("the track record leaves out engine %s: %s", name, error)
                    found = None
                if version is not None:
                    reviews[name] = version, found
                if time.thread_time() >= deadline:
                    break
        self._latest = sum_up([each for _, each in reviews.values() if each], models)
        self._reviews = reviews
