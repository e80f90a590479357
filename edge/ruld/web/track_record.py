"""Keeps the track record in step with the journal, reading only the engines whose lives have changed."""

import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ruld.alerts.track import LifeScore, TrackRecord, sum_up
from ruld.errors import UserError
from ruld.fleet.story import History
from ruld.store.journal import JournalReader
from ruld.web.engine_metrics import gauge
from ruld.web.history import score_lives
from ruld.web.pacing import give_way

SLICE_SECONDS = 1.0  # of CPU time: long beside the cost of opening the journal
CHEAP_SECONDS = 0.05  # needs no rest after it


class _Scored(NamedTuple):
    version: int | None  # None if it must be read again
    lives: list[LifeScore]


class TrackKeeper:
    """Scores on a thread of its own, which a request starts when it finds that lives have changed."""

    def __init__(self, state_dir: Path, ended: Callable[[], Mapping[str, int]]) -> None:
        self._state_dir, self._ended = state_dir, ended
        self._scored: dict[str, _Scored] = {}
        self._latest: tuple[TrackRecord, list[LifeScore]] = sum_up([]), []
        self._working, self._closed = threading.Lock(), False
        self.whole = False  # whether it has ever caught up

    def latest(self, patience: float) -> tuple[TrackRecord, list[LifeScore]]:
        """The totals, and each life's score, newest first. What takes longer to score counts as pending."""
        if (changed := self._changed()) and self._working.acquire(blocking=False):
            progressed = threading.Event()
            threading.Thread(target=self._work, args=(progressed,), name="track record", daemon=True).start()
            if progressed.wait(patience):
                changed = self._changed()
        self.whole = self.whole or not changed
        record, scores = self._latest
        return replace(record, pending=len(changed)), scores

    def scores_of(self, story: History, journal: JournalReader) -> list[LifeScore]:
        known, record = self._scored.get(story.engine), journal.record(story.engine)
        if not (record and record.ended):
            return []
        return (
            known.lives if known and known.version == record.ended else score_lives(story, journal.models())
        )

    def close(self) -> None:
        self._closed = True

    def _changed(self) -> list[str]:
        ended, scored = self._ended(), self._scored
        stale = [
            name for name, version in ended.items() if name not in scored or scored[name].version != version
        ]
        return stale + list(scored.keys() - ended.keys())

    def _work(self, progressed: threading.Event) -> None:
        try:
            changed = self._changed()
            while changed and not self._closed:
                started = time.thread_time()
                self._score_some(changed, started + SLICE_SECONDS)
                self.whole = self.whole or not changed
                if (cost := time.thread_time() - started) > CHEAP_SECONDS or changed:
                    progressed.set()
                    give_way(cost)
        except (UserError, OSError):  # a failing disk is the loop's to report; here, it stays pending
            pass
        finally:
            self._working.release()
            progressed.set()

    def _score_some(self, changed: list[str], deadline: float) -> None:
        """Takes from `changed`, one engine at least. Readers see the old scores or the new."""
        scored = dict(self._scored)
        with JournalReader(self._state_dir) as journal:
            models = journal.models()
            while changed:
                name = changed.pop()
                record, story = journal.record(name), journal.story(name)
                if record and record.listed and record.ended and story:
                    scored[name] = _Scored(
                        None if record.unsettled else record.ended, score_lives(story, models)
                    )
                else:
                    scored.pop(name, None)
                if time.thread_time() >= deadline:
                    break
        scores = [score for each in scored.values() for score in each.lives]
        self._latest = (
            sum_up(scores),
            sorted(scores, key=lambda score: (score.time, score.engine), reverse=True),
        )
        self._scored = scored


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
            record.lead.median if record.lead else None,
        ),
        (
            "coverage_ratio",
            "Share of failed lives' estimates whose interval held the truth.",
            record.coverage,
        ),
    ):
        pieces.append(gauge(f"track_{name}", description, [] if value is None else [("", value)]))
    return "".join(pieces)
