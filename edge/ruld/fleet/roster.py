"""Which engines there are, which have fallen behind their logs, and which a round has touched.

All of it can be read again from the store, so a round that fails is undone by doing that.
"""

from collections.abc import Mapping

from ruld.alerts.state import AlertState
from ruld.domain.readings import Unusable
from ruld.fleet.engine import Engine
from ruld.fleet.records import EngineView, Latest, LogStore, Record, view_of


class Roster:
    def __init__(
        self, store: LogStore, most: int, records: Mapping[str, Record], latest: Mapping[str, Latest]
    ) -> None:
        self._store, self._most = store, most
        self.engines = {name: Engine.restored(name, each, latest.get(name)) for name, each in records.items()}
        self.unsettled: dict[str, Engine] = {}
        self.touched: dict[str, Engine] = {}  # in this round
        self.basis = 0  # stands for the model and settings in use
        self._listed = len(self.ids())
        self._given_up: set[str] = set()
        self._to_reload: list[str] = []

    def ids(self) -> list[str]:
        return [name for name, engine in self.engines.items() if engine.record.listed]

    def views(self) -> list[EngineView]:
        """Safe to call from another thread, as `ended` is."""
        views = (view_of(engine.id, engine.record, engine) for engine in list(self.engines.values()))
        return [view for view in views if view]

    def ended(self) -> dict[str, int]:
        """For each engine with a life that has ended, a number that changes when such lives do."""
        records = [(engine.id, engine.record) for engine in list(self.engines.values())]
        return {name: record.ended for name, record in records if record.listed and record.ended}

    def listed(self, name: str) -> Engine | None:
        engine = self.engines.get(name)
        return engine if engine and engine.record.listed else None

    @property
    def is_full(self) -> bool:
        return self._listed >= self._most

    def rebase(self, basis: int) -> None:
        """For another estimator, whose slots are all empty."""
        self.basis = basis
        for engine in self.engines.values():
            engine.head, engine.tip, engine.checkpoints = None, None, []
            self._check_if_behind(engine)

    def _check_if_behind(self, engine: Engine) -> None:
        record = engine.record
        if (
            record.listed
            and (record.unsettled or record.basis != self.basis)
            and engine.id not in self._given_up
        ):
            self.unsettled[engine.id] = engine
        else:
            self.unsettled.pop(engine.id, None)

    def edit(self, name: str) -> Engine:
        """An engine, listed or not, whose record is to be saved with this round."""
        engine = self.engines.get(name) or self.engines.setdefault(name, Engine(name, Record(listed=False)))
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
        """Only the count of its alerts is kept, so that no later one has the id of an earlier."""
        record = self.edit(name).record
        self._listed -= record.listed
        self.engines[name] = Engine(name, Record(listed=False, alert=AlertState(serial=record.alert.serial)))
        self._check_if_behind(self.edit(name))

    def erase(self, name: str) -> None:
        del self.engines[name]
        self.touched.pop(name, None)
        self._to_reload.append(name)  # in case this round fails

    def unsettle(self, engine: Engine) -> None:
        self.unsettled[engine.id] = self.edit(engine.id)
        engine.record.unsettled, engine.tip = True, None

    def give_up(self) -> str | None:
        """Pass over the next unsettled engine, because it meets a fault. New input for it is still tried."""
        if name := next(iter(self.unsettled), None):
            self._given_up.add(self.unsettled.pop(name).id)
        return name

    def save(self) -> None:
        for name, engine in self.touched.items():
            if engine.is_edited:
                self._store.save_record(name, engine.record)
                engine.is_edited = False
            self._store.save_latest(name, engine.latest if engine.record.listed else None)

    def end_round(self, committed: bool) -> None:
        if not committed:
            self._to_reload += self.touched
        self.touched = {}

    def reload(self) -> None:
        """What a failed round touched. Call it first in each round."""
        for name in self._to_reload:
            record = self._store.record(name)
            self.engines[name] = Engine.restored(
                name, record or Record(listed=False), self._store.latest(name)
            )
            self._check_if_behind(self.engines[name])
            if record is None:
                del self.engines[name]
        if self._to_reload:
            self._to_reload, self._listed = [], len(self.ids())
