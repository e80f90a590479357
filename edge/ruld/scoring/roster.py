"""Which engines there are, which have fallen behind their logs, and which a round has touched.

All of it can be read again from the store, so a round that fails is undone by doing that. Other threads see
only `views` and `versions`, which change once a round is committed.
"""

from collections.abc import Mapping

from ruld.alerts.state import AlertState
from ruld.domain.readings import Unusable
from ruld.scoring.engine import Engine
from ruld.scoring.records import EngineView, Latest, Record, Store, view_of


class Roster:
    def __init__(
        self,
        store: Store,
        most: int,
        records: Mapping[str, Record],
        latest: Mapping[str, Latest],
        clock_offset: float,
    ) -> None:
        self._store, self._most = store, most
        self.engines = {name: _engine(name, each, latest.get(name)) for name, each in records.items()}
        self.unsettled: dict[str, Engine] = {}
        self.touched: dict[str, Engine] = {}  # in this round
        self.basis = 0  # stands for the models and settings in use
        self._listed = len(self.ids())
        self._to_reload: list[str] = []
        self._views: dict[str, EngineView | None] = {}
        self._versions: dict[str, tuple[int, int]] = {}
        self._take_snapshots(self.engines, clock_offset, are_edited=True)

    def ids(self) -> list[str]:
        return [name for name, engine in self.engines.items() if engine.record.listed]

    def views(self) -> list[EngineView]:
        return list(filter(None, list(self._views.values())))

    def versions(self) -> dict[str, tuple[int, int]]:
        return self._versions.copy()

    def _take_snapshots(self, engines: Mapping[str, Engine], offset: float, are_edited: bool = False) -> None:
        for name, engine in engines.items():
            record = engine.record
            self._views[name] = view_of(name, record, engine.latest, offset)
            if not record.listed:
                del self._views[name]
                self._versions.pop(name, None)
            elif are_edited or engine.is_edited:
                self._versions[name] = record.version
            engine.is_edited = False

    def listed(self, name: str) -> Engine | None:
        engine = self.engines.get(name)
        return engine if engine and engine.record.listed else None

    def has_readings(self, name: str) -> bool:
        """One that is blind may be listed with none."""
        engine = self.listed(name)
        return bool(engine and (engine.head or engine.latest.estimate))

    @property
    def is_full(self) -> bool:
        return self._listed >= self._most

    def rebase(self, basis: int) -> None:
        self.basis = basis
        for engine in self.engines.values():
            self._check_if_behind(engine)

    def _check_if_behind(self, engine: Engine) -> None:
        record = engine.record
        if record.listed and (record.unsettled or record.basis != self.basis):
            engine.interrupt()
            self.unsettled[engine.id] = engine
        else:
            self.unsettled.pop(engine.id, None)

    def edit(self, name: str) -> Engine:
        """An engine, listed or not, whose record is to be saved with this round."""
        engine = self.engines.get(name) or self.engines.setdefault(name, _engine(name, Record(listed=False)))
        self.touched[name], engine.is_edited = engine, True
        return engine

    def admit(self, name: str) -> Engine:
        """Raises Unusable."""
        if self.is_full:
            detail = f"there are already limits.max_engines ({self._most}) engines: `forget` any mistakes"
            raise Unusable("too_many_engines", detail)
        return self.enlist(name)

    def enlist(self, name: str) -> Engine:
        engine = self.edit(name)
        self._listed += not engine.record.listed
        engine.record.listed = True
        return engine

    def delist(self, name: str) -> None:
        """Only its counts are kept, so that no later alert has the id of an earlier."""
        engine = self.edit(name)
        engine.release()
        record = engine.record
        self._listed -= record.listed
        alert = AlertState(serial=record.version[1])
        self.engines[name] = _engine(name, Record(listed=False, alert=alert, edits=record.edits + 1))
        self._store.save_cursor(name, None)
        self._check_if_behind(self.edit(name))

    def erase(self, name: str) -> None:
        del self.engines[name]
        self.touched.pop(name, None)
        self._store.save_record(name, None)
        self._to_reload.append(name)  # in case this round fails

    def unsettle(self, engine: Engine) -> None:
        """Its log has changed."""
        self.unsettled[engine.id] = self.edit(engine.id)
        engine.record.unsettled = True
        engine.record.edits += 1
        engine.interrupt()

    def save(self) -> None:
        latest = {}
        for name, engine in self.touched.items():
            latest[name] = engine.latest if engine.record.listed else None
            if engine.is_edited:
                self._store.save_record(name, engine.record)
        self._store.save_latest(latest)

    def end_round(self, committed: bool, clock_offset: float) -> None:
        if committed:
            self._take_snapshots(self.touched, clock_offset)
        else:
            for engine in self.touched.values():
                engine.release()
            self._to_reload += self.touched
        self.touched = {}

    def reload(self) -> None:
        """What a failed round touched. Call it first in each round."""
        for name in self._to_reload:
            record = self._store.record(name)
            self.engines[name] = _engine(name, record or Record(listed=False), self._store.latest(name))
            self._check_if_behind(self.engines[name])
            if record is None:
                del self.engines[name]
        if self._to_reload:
            self._to_reload, self._listed = [], len(self.ids())


def _engine(name: str, record: Record, latest: Latest | None = None) -> Engine:
    return Engine(name, record, latest or Latest(None, None, 0))
