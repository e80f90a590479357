"""Engines' logs, and what was published of them, as streams.

A reading is two items at the same position: a key of fixed width, which is all that the life rules mostly
need, and its values.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from math import nan
from typing import Any

import numpy as np
from msgspec import Raw, Struct
from msgspec.structs import astuple

from ruld.alerts.scoring import ModelBounds
from ruld.alerts.state import Alert
from ruld.domain.estimates import RECORDING, Estimate, Recorded
from ruld.domain.readings import Damaged, Reading, texts_in
from ruld.history.log import reading_fingerprints
from ruld.history.records import SERIAL_STRIDE, LoggedEvent
from ruld.scoring import guard
from ruld.scoring.clock import SteadyClock
from ruld.scoring.records import Latest, Record, SavedCursor
from ruld.store.streams import DAMAGED, StreamReader, StreamWriter

GATEWAY = "/"  # the name of what belongs to no engine; no id has a slash
EVERY_COMMIT = "//"  # apart from that, so that a reader can skip most of the tail
LAYOUTS, SPARE_LAYOUTS = "layouts", "spare layouts"  # kept twice, since every reading needs its own
MOST_LAYOUTS = 1024  # past this, a reading carries its own names
MOST_TEXT_KEYS = 256  # that an export has columns for

LOST_SERIALS = 2**24 * SERIAL_STRIDE  # more than one commit can have used

_KEY_FIELDS = [
    ("serial", "<i8"),
    ("counter", "<i8"),
    ("time", "<f8"),
    ("received", "<f8"),
    ("fingerprint", "<u4"),
    ("source", "u1"),
]
KEY = np.dtype([("msgpack", "V2"), *_KEY_FIELDS])  # as it lies in its stream
_Names = tuple[str, ...]
_FLAGS = Estimate.__struct_fields__.index("flags")


class _Values(Struct, array_like=True, gc=False):
    layout: int | _Names
    numbers: bytes
    extra: bytes | None
    held: _Names


class Progress(Struct, array_like=True):
    serial: int = 0
    clock: SteadyClock = SteadyClock()


def _estimate(fields: list[Any]) -> Estimate:
    """Stored by position, so a new field goes last."""
    fields[_FLAGS] = tuple(fields[_FLAGS])
    return (Recorded if RECORDING[0] in fields[_FLAGS] else Estimate)(*fields)


def _latest(fields: list[Any]) -> Latest:
    latest = Latest(fields[0] and _estimate(fields[0]), *fields[1:])
    latest.parts = [each and _estimate(each) for each in latest.parts]  # type: ignore[arg-type]
    return latest


def _by_position(latest: Latest) -> list[Any]:
    fields = list(astuple(latest))
    fields[0] = latest.estimate and astuple(latest.estimate)
    if latest.parts:
        fields[-1] = [each and astuple(each) for each in latest.parts]
    return fields


def _stream(kind: str, component: str | None) -> str:
    return kind if component is None else f"{kind}/{component}"


class LogReader(StreamReader):
    _layouts: list[_Names] | None = None

    def layouts(self) -> list[_Names]:
        if self._layouts is None:
            try:
                self._layouts = self.read(GATEWAY, LAYOUTS, _Names)
            except Damaged:
                self._layouts = self.read(GATEWAY, SPARE_LAYOUTS, _Names)
        return self._layouts

    def reading_keys(self) -> tuple[list[str], list[str]]:
        """Every key under which any reading has a number, and text, in order of first use."""
        layouts = self.layouts()
        if len(layouts) >= MOST_LAYOUTS:
            stored = (each for name in self.names("values") for each in self.read(name, "values", _Values))
            layouts = layouts + list(
                dict.fromkeys(each.layout for each in stored if isinstance(each.layout, tuple))
            )
        return list(dict.fromkeys(name for names in layouts for name in names)), self.text_keys()

    def text_keys(self) -> list[str]:
        """If the list is damaged, each comes back with the next reading that has it."""
        try:
            return self.read(GATEWAY, "texts", str)
        except Damaged:
            return []

    def keys(self, name: str) -> np.ndarray:
        return np.frombuffer(self.raw(name, "keys"), KEY)

    def keys_at(self, name: str, positions: np.ndarray) -> np.ndarray:
        return np.frombuffer(b"".join(self.pick(name, "keys", Raw, positions)), KEY)

    def readings(self, name: str, keys: np.ndarray, positions: np.ndarray) -> list[Reading]:
        if not len(positions):
            return []
        layouts, fields = self.layouts(), ("counter", "time", "received", "source")
        values = self.pick(name, "values", _Values, positions)
        rows = zip(values, *(keys[field].tolist() for field in fields), strict=True)
        return [
            Reading(
                counter,
                layouts[each.layout] if isinstance(each.layout, int) else each.layout,
                each.numbers,
                received,
                time if time == time else None,
                each.extra,
                each.held,
                source,
            )
            for each, counter, time, received, source in rows
        ]

    def events(self, name: str) -> list[LoggedEvent]:
        return self.read(name, "events", LoggedEvent)

    def estimated(self, name: str, component: str | None) -> int:
        return self.length(name, _stream("estimates", component))

    def estimate_serials(self, name: str, component: str | None, start: int) -> np.ndarray:
        """Of the reading of each estimate, from that position on."""
        stored = self.read_from(name, _stream("estimates", component), _Serial, start)
        return np.fromiter((each.serial for each in stored), np.int64)

    def estimates_at(self, name: str, component: str | None, positions: np.ndarray) -> list[Estimate]:
        stored = self.pick(name, _stream("estimates", component), tuple[int, list[Any]], positions)
        return [_estimate(fields) for _, fields in stored]

    def alerts(self, name: str, component: str | None = None) -> list[tuple[int, Alert]]:
        """Each with the serial of the newest reading at the time."""
        return self.read(name, _stream("alerts", component), tuple[int, Alert])

    def cursor(self, name: str) -> SavedCursor | None:
        return self.note(name, "cursor", SavedCursor)

    def record(self, name: str) -> Record | None:
        return self.note(name, "record", Record)

    def records(self) -> dict[str, Record]:
        """An engine whose record is damaged gets a new one, to be worked out from its log.

        Nothing says whose input a damaged commit held, so each engine that has had none since is blind.
        """
        records = self.notes("record", Record)
        for name in records.keys() - self.since_lost_commit if self.since_lost_commit is not None else ():
            records[name].fault, records[name].unsettled = guard.DAMAGED, True
        lost = [name for name, _ in self._unreadable if name not in records and self.length(name, "keys")]
        return records | {name: Record(unsettled=True) for name in lost}

    def latest(self, name: str) -> Latest | None:
        fields = self.note(name, "latest", list[Any])
        return _latest(fields) if fields else None

    def all_latest(self) -> dict[str, Latest]:
        return {name: _latest(fields) for name, fields in self.notes("latest", list[Any]).items()}

    def progress(self) -> Progress:
        return self.note(EVERY_COMMIT, "progress", Progress) or Progress()

    def models(self) -> dict[str, ModelBounds]:
        """Of each model that has served."""
        return self.note(GATEWAY, "models", dict[str, ModelBounds]) or {}


class LogWriter(LogReader, StreamWriter):
    def load(self) -> None:
        """Read what a writer holds in memory: at the start, and after `discard`."""
        self._replay()
        self._layouts = None
        self._layout_ids = {names: number for number, names in enumerate(self.layouts())}
        self._text_keys = set(self.text_keys())
        progress = self.progress()
        self._serial, self.clock = progress.serial + LOST_SERIALS * bool(self._unreadable), progress.clock

    def mend_shared_streams(self) -> None:
        """Those that belong to no one engine. Call it inside a transaction."""
        self.set_aside(GATEWAY, "texts")
        for stream in (LAYOUTS, SPARE_LAYOUTS):
            if sum(self.set_aside(GATEWAY, stream)) < len(self.layouts()):
                self.rewrite(GATEWAY, stream, self.layouts())

    def write_tail(self) -> None:
        if self._staged:
            self._note_progress()
        super().write_tail()

    def fold(self) -> None:
        self._note_progress()
        super().fold()

    def _note_progress(self) -> None:
        self.put_note(EVERY_COMMIT, "progress", Progress(self._serial, self.clock))

    def next_serial(self) -> int:
        self._serial += SERIAL_STRIDE
        return self._serial

    def next_serials(self, count: int) -> np.ndarray:
        serials = self._serial + SERIAL_STRIDE * np.arange(1, count + 1)
        self._serial += SERIAL_STRIDE * count
        return serials

    def append_readings(
        self, names: Sequence[str], serials: np.ndarray, readings: Sequence[Reading], fingerprints: np.ndarray
    ) -> None:
        self.append_each(names, "keys", _keys(serials, readings, fingerprints))
        self.append_each(names, "values", self._values(readings))

    def add_readings(self, name: str, serials: Sequence[int], readings: Sequence[Reading]) -> None:
        self.extend(
            name, "keys", _keys(np.array(serials, np.int64), readings, reading_fingerprints(readings))
        )
        self.extend(name, "values", self._values(readings))

    def _values(self, readings: Sequence[Reading]) -> list[_Values]:
        for extra in dict.fromkeys([each.extra for each in readings if each.extra]):
            for key in texts_in(extra):
                if key not in self._text_keys and len(self._text_keys) < MOST_TEXT_KEYS:
                    self._text_keys.add(key)
                    self.append(GATEWAY, "texts", key)
        values, names = [], None
        for each in readings:
            if each.names is not names:  # they are shared, and slow to hash
                layout = self._layout(names := each.names)
            values.append(_Values(layout, each.numbers, each.extra, each.held))
        return values

    def _layout(self, names: _Names) -> int | _Names:
        if names not in self._layout_ids and len(self._layout_ids) < MOST_LAYOUTS:
            self._layout_ids[names] = len(self._layout_ids)
            self.layouts().append(names)
            for stream in (LAYOUTS, SPARE_LAYOUTS):
                self.extend(GATEWAY, stream, [names])  # not in the tail, where one commit may be lost
        return self._layout_ids.get(names, names)

    def add_event(self, name: str, event: LoggedEvent) -> None:
        self.append(name, "events", event)

    def replace_events(self, name: str, events: Sequence[LoggedEvent]) -> None:
        self.rewrite(name, "events", events)

    def drop_readings(self, name: str, serials: Collection[int], published: bool) -> None:
        kept = [serial not in serials for serial in self.keys(name)["serial"].tolist()]
        for stream in ("keys", "values"):
            self.keep(name, stream, kept)
        for stream in self.streams(name) if published else ():
            if stream.startswith(("estimates", "alerts")):
                stored = self.read(name, stream, _Serial)
                self.keep(name, stream, [any(kept) and each.serial not in serials for each in stored])

    def set_aside_damage(self, name: str) -> None:
        """Leave the engine with what can still be read. A reading goes if its key or its values do."""
        left = {stream: self.set_aside(name, stream) for stream in self.streams(name) if stream != DAMAGED}
        for one, other in (("keys", "values"), ("values", "keys")):
            self.keep(name, one, list(compress(left.get(other, ()), left.get(one, ()))))

    def add_estimates(
        self, serials: Sequence[int], estimates: Sequence[Estimate], component: str | None
    ) -> None:
        items = zip(serials, map(astuple, estimates), strict=True)
        self.append_each([each.engine for each in estimates], _stream("estimates", component), items)

    def add_alert(self, name: str, serial: int, alert: Alert, component: str | None = None) -> None:
        self.append(name, _stream("alerts", component), (serial, alert))

    def save_record(self, name: str, record: Record | None) -> None:
        self.put_note(name, "record", record)

    def save_latest(self, latest: Mapping[str, Latest | None]) -> None:
        self.put_notes(list(latest), "latest", [each and _by_position(each) for each in latest.values()])

    def save_cursor(self, name: str, cursor: SavedCursor | None) -> None:
        self.put_note(name, "cursor", cursor)

    def save_models(self, models: dict[str, ModelBounds]) -> None:
        if (known := self.models()) | models != known:
            self.put_note(GATEWAY, "models", known | models)


class _Serial(Struct, array_like=True):
    serial: int


def _keys(serials: np.ndarray, readings: Sequence[Reading], fingerprints: np.ndarray) -> list[bytes]:
    keys = np.empty(len(readings), _KEY_FIELDS)
    keys["serial"], keys["fingerprint"] = serials, fingerprints
    keys["counter"] = [each.cycle for each in readings]
    keys["time"] = [nan if each.stated_time is None else each.stated_time for each in readings]
    keys["received"] = [each.received for each in readings]
    keys["source"] = [each.source for each in readings]
    return keys.view(f"V{keys.itemsize}").tolist()
