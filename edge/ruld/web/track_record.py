"""Keeps the track record in step with the journal, reading only the engines whose lives have changed."""

import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ruld.alerts.track import LifeScore, TrackRecord, sum_up
from ruld.errors import UserError
from ruld.store.journal import JournalReader
from ruld.web.engine_metrics import gauge
from ruld.web.history import score_lives
from ruld.web.pacing import Paced, give_way

SLICE_SECONDS = 0.05  # of CPU time


class TrackKeeper:
    """A request does one slice of the scoring. What is left, as after a start, is done in the background."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._versions: dict[str, int] = {}
        self._scores: dict[str, list[LifeScore]] = {}
        self._pending, self._whole = 0, False
        self._summed: tuple[TrackRecord, list[LifeScore]] | None = None
        self._lock, self._closed = threading.Lock(), False
        self._background: threading.Thread | None = None
        self._latest = Paced(self._update)

    def latest(self) -> tuple[TrackRecord, list[LifeScore]]:
        """The totals, and each life's score, newest first."""
        return self._latest.get()

    @property
    def whole(self) -> bool:
        """Whether it has ever caught up."""
        return self._whole

    def close(self) -> None:
        self._closed = True

    def _update(self) -> tuple[TrackRecord, list[LifeScore]]:
        with self._lock:
            if self._background is None:
                self._score_some()
                if self._pending:
                    self._background = threading.Thread(target=self._finish, name="track record", daemon=True)
                    self._background.start()
            if self._summed is None:
                scores = [score for lives in self._scores.values() for score in lives]
                scores.sort(key=lambda score: score.time, reverse=True)
                self._summed = sum_up(scores, self._pending), scores
            return self._summed

    def _finish(self) -> None:
        try:
            with suppress(UserError, OSError):  # the next request tries again, and reports it
                while self._pending and not self._closed:
                    give_way(SLICE_SECONDS)
                    with self._lock:
                        self._score_some()
        finally:
            self._background = None

    def _score_some(self) -> None:
        with JournalReader(self._state_dir) as journal:
            ended = journal.ended()
            if ended != self._versions or self._pending:
                self._summed = None
                self._score(journal, ended)
        self._whole = self._whole or not self._pending

    def _score(self, journal: JournalReader, ended: Mapping[str, int]) -> None:
        for engine in self._versions.keys() - ended.keys():
            del self._versions[engine], self._scores[engine]
        changed = [engine for engine, version in ended.items() if self._versions.get(engine) != version]
        models, deadline = journal.models(), time.thread_time() + SLICE_SECONDS
        while changed:
            engine = changed.pop()
            story = journal.story(engine)
            self._scores[engine] = score_lives(story, models) if story else []
            self._versions[engine] = ended[engine]
            if time.thread_time() >= deadline:
                break
        self._pending = len(changed)


def render_record(record: TrackRecord) -> str:
    results = {"in_time": record.in_time, "late": record.late, "never_warned": record.never_warned}
    pieces = [
        gauge(
            "track_failures",
            "Failures that ruld watched, by how it warned of them.",
            [(f'{{result="{result}"}}', count) for result, count in results.items()],
        )
    ]
    for name, description, value in (
        ("lives", "Ended lives that ruld watched.", record.lives),
        ("needless_alerts", "Ended lives that ran on too long after a critical alert.", record.needless),
        (
            "median_lead_cycles",
            "From the first critical alert to the failure.",
            record.lead and record.lead.median,
        ),
        (
            "coverage_ratio",
            "Share of failed lives' estimates whose interval held the truth.",
            record.coverage,
        ),
    ):
        pieces.append(gauge(f"track_{name}", description, [] if value is None else [("", value)]))
    return "".join(pieces)
