"""What the views read from the journal. No other module of theirs knows how it is kept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ruld.alerts.scoring import ModelBounds
from ruld.config import Settings
from ruld.model.spec import ModelSpec
from ruld.store.journal import JournalReader
from ruld.store.outline import LifeOutline as Life
from ruld.store.outline import Outline
from ruld.store.story import Entry as Logged
from ruld.store.story import History, LifeHistory
from ruld.views.source import EngineView

__all__ = ["History", "Life", "LifeHistory", "Logged", "Outline", "Records", "stored_snapshots"]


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

    def history(self, engine: str) -> History | None:
        record = self._journal.record(engine)
        return self._journal.story(engine) if record and record.listed else None

    def version(self, engine: str) -> tuple[int, int] | None:
        """None while its estimates and alerts have yet to follow its log."""
        record = self._journal.record(engine)
        return record.version if record and not record.unsettled else None

    def caught_up(self, outline: Outline) -> Outline | None:
        return outline.caught_up(self._journal)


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
