"""What the views read from the journal. No other module of theirs knows how it is kept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ruld.alerts.scoring import ModelBounds
from ruld.config import Settings
from ruld.model.spec import ModelSpec
from ruld.store.journal import JournalReader
from ruld.store.story import Appended, Entry, LifeHistory
from ruld.views.source import EngineView

Life = LifeHistory
Logged = Entry


@dataclass(frozen=True)
class EngineLog:
    engine: str
    lives: Mapping[str | None, Sequence[Life]]  # oldest first, by component; the machine's are under None
    events: Sequence[Logged]  # in the order in which they came
    rows: int  # readings in its log
    stored: int  # readings under its own id

    def applied(self, life: Life) -> list[Logged]:
        """The events that took effect in this life, each with its row in it.

        A component's lives have numbers of their own, so an event is found by its reading.
        """
        events, rows = self._applied
        if not life.count:
            own = life.component, life.number
            return [each for each in events if (each.event.component, each.life) == own]
        return [
            events[at]._replace(row=int((life.rows == rows[at]).argmax()))
            for at in np.flatnonzero(np.isin(rows, life.rows)).tolist()
        ]

    @cached_property
    def _applied(self) -> tuple[list[Logged], np.ndarray]:
        events = [each for each in self.events if each.result == "applied"]
        return events, np.array([each.log_row for each in events], int)


class Records:
    """The journal as it was when this was opened."""

    def __init__(self, state_dir: Path) -> None:
        self._journal = JournalReader(state_dir)

    def __enter__(self) -> "Records":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._journal.__exit__(kind, error, trace)

    def engines(self) -> list[str]:
        return self._journal.engine_ids()

    def models(self) -> dict[str, ModelBounds]:
        return self._journal.models()

    def log(self, engine: str) -> EngineLog | None:
        record = self._journal.record(engine)
        history = self._journal.story(engine) if record and record.listed else None
        if history is None:
            return None
        lives = {part: history.lives_of(part) for part in (None, *history.components)}
        for life in (life for part in history.components for life in lives[part]):
            if not any(each.kind == "failure" and each.component for each in life.events):
                life.failure_cycle = None  # the machine failed, but nobody said that this part did
        return EngineLog(engine, lives, history.entries, history.rows, self._journal.length(engine, "keys"))

    def version(self, engine: str) -> tuple[int, int] | None:
        """None while its estimates and alerts have yet to follow its log."""
        record = self._journal.record(engine)
        return record.version if record and not record.unsettled else None

    def appended(self, log: EngineLog, component: str | None) -> Appended:
        return Appended(self._journal, log.engine, component, log.stored, log.rows)


@dataclass(frozen=True)
class _Stored:
    specs: Mapping[str, ModelSpec]
    _views: Sequence[EngineView]
    _versions: Mapping[str, tuple[int, int]]

    def views(self) -> Sequence[EngineView]:
        return self._views

    def versions(self) -> Mapping[str, tuple[int, int]]:
        return self._versions


def stored_snapshots(settings: Settings, with_specs: bool) -> _Stored:
    bundles = settings.catalog().bundles if with_specs else []
    with JournalReader(settings.state_dir) as journal:
        return _Stored({each.name: each.spec for each in bundles}, journal.views(), journal.versions())
