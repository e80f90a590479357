"""What the views read from the journal. No other module of theirs knows how it is kept."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from ruld.alerts.scoring import ModelBounds
from ruld.config import Settings
from ruld.domain.readings import Event
from ruld.fleet.story import History, LifeHistory
from ruld.model.bundle import load_bundle
from ruld.model.spec import ModelSpec
from ruld.store.journal import JournalReader
from ruld.views.source import EngineView, view_of

Life = LifeHistory
Result = Literal["applied", "waiting", "undone", "unused"]


class Logged(NamedTuple):
    """An event, and what came of it."""

    event: Event  # it always has an id
    received: float
    result: Result
    life: int | None
    cycle: int
    row: int | None  # in that life


@dataclass(frozen=True)
class EngineLog:
    engine: str
    lives: Mapping[str | None, Sequence[Life]]  # oldest first, by component; the machine's are under None
    events: Sequence[Logged]  # in the order in which they came

    def applied(self, life: Life) -> list[Logged]:
        return [each for each in self.events if each.life == life.number and each.result == "applied"]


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
        return {name: ModelBounds.released(*bounds) for name, bounds in self._journal.models().items()}

    def log(self, engine: str) -> EngineLog | None:
        record = self._journal.record(engine)
        history = self._journal.story(engine) if record and record.listed else None
        return EngineLog(engine, {None: history.lives}, list(_logged(history))) if history else None


def _logged(history: History) -> Iterator[Logged]:
    log = history.log
    places = dict(zip((each.serial for each in log.events), log.derivation.places, strict=True))
    for each in (each for each in log.all_events if not each.spent and not each.first_life):
        event, place = replace(each.event, id=each.event.id or str(each.serial)), places.get(each.serial)
        if isinstance(place, tuple) and not place[1].pending:
            life, cycle = history.lives[place[0]], place[1].event.cycle
            row = int(np.abs(life.counters - cycle).argmin()) if len(life.counters) else 0
            yield Logged(event, each.received, "applied", life.number, cycle, row)
        else:
            result: Result = "applied" if place is None else "unused" if isinstance(place, str) else "waiting"
            result = "undone" if each.serial in log.undone else result
            yield Logged(event, each.received, result, None, event.cycle, None)


@dataclass(frozen=True)
class _Stored:
    specs: Mapping[str, ModelSpec]
    _views: Sequence[EngineView]
    _versions: Mapping[str, Hashable]

    def views(self) -> Sequence[EngineView]:
        return self._views

    def versions(self) -> Mapping[str, Hashable]:
        return self._versions


def stored_snapshots(settings: Settings, with_specs: bool) -> _Stored:
    bundles = [load_bundle(settings.model)] if with_specs else []
    with JournalReader(settings.state_dir) as journal:
        views = [view_of(each, settings) for each in journal.views()]
        return _Stored(
            {each.name: each.spec for each in bundles}, views, dict.fromkeys(journal.engine_ids(), 0)
        )
