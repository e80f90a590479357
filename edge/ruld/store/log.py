"""Engines' logs, and what was published of them, as streams.

A reading is two items at the same position: a key of fixed width, which is all that the life rules mostly
need, and its values.
"""

import struct
from collections.abc import Collection, Sequence
from math import nan
from typing import Any

import numpy as np
from msgspec import Raw, Struct, msgpack
from msgspec.structs import astuple

from ruld.alerts.state import Alert
from ruld.domain.estimates import Estimate
from ruld.domain.readings import Reading, texts_in
from ruld.fleet.clock import SteadyClock
from ruld.fleet.records import SERIAL_STRIDE, Latest, LoggedEvent, Record
from ruld.store.streams import StreamReader, StreamWriter

Bounds = tuple[float, float, float, int | None]
GATEWAY = "/"  # the name of what belongs to no engine; no id has a slash
EVERY_COMMIT = "//"  # apart from that, so that a reader can skip most of the tail
MOST_LAYOUTS = 1024  # past this, a reading carries its own names
MOST_TEXT_KEYS = 256  # that an export has columns for

_pack_key = struct.Struct("<qqdd").pack
_KEY = np.dtype(
    [("msgpack", "V2"), ("serial", "<i8"), ("counter", "<i8"), ("time", "<f8"), ("received", "<f8")]
)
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
    return Estimate(*fields)


def _latest(fields: list[Any]) -> Latest:
    return Latest(fields[0] and _estimate(fields[0]), *fields[1:])


class LogReader(StreamReader):
    _layouts: list[_Names] | None = None

    def layouts(self) -> list[_Names]:
        if self._layouts is None:
            self._layouts = self.read(GATEWAY, "layouts", _Names)
        return self._layouts

    def reading_keys(self) -> tuple[list[str], list[str]]:
        """Every key under which any reading has a number, and text, in order of first use."""
        layouts = self.layouts()
        if len(layouts) >= MOST_LAYOUTS:
            stored = (each for name in self.names("values") for each in self.read(name, "values", _Values))
            layouts = layouts + list(
                dict.fromkeys(each.layout for each in stored if isinstance(each.layout, tuple))
            )
        return list(dict.fromkeys(name for names in layouts for name in names)), self.read(
            GATEWAY, "texts", str
        )

    def keys(self, name: str) -> np.ndarray:
        return np.frombuffer(self.raw(name, "keys"), _KEY)

    def readings(self, name: str, keys: np.ndarray, positions: np.ndarray) -> list[Reading]:
        if not len(positions):
            return []
        start, layouts = int(positions.min()), self.layouts()
        values = self.read(name, "values", _Values, start, int(positions.max()) + 1)
        rows = zip(
            map(values.__getitem__, (positions - start).tolist()),
            *(keys[field].tolist() for field in ("counter", "time", "received")),
            strict=True,
        )
        return [
            Reading(
                counter,
                layouts[each.layout] if isinstance(each.layout, int) else each.layout,
                each.numbers,
                received,
                time if time == time else None,
                each.extra,
                each.held,
            )
            for each, counter, time, received in rows
        ]

    def events(self, name: str) -> list[LoggedEvent]:
        return self.read(name, "events", LoggedEvent)

    def packed_estimates(self, name: str) -> list[tuple[int, Raw]]:
        """Each with its reading's serial. Unpacked, one takes ten times the memory."""
        return self.read(name, "estimates", tuple[int, Raw])

    def unpack_estimate(self, packed: Raw) -> Estimate:
        return _estimate(msgpack.decode(packed))

    def alerts(self, name: str) -> list[tuple[int, Alert]]:
        """Each with the serial of the newest reading at the time."""
        return self.read(name, "alerts", tuple[int, Alert])

    def record(self, name: str) -> Record | None:
        return self.note(name, "record", Record)

    def records(self) -> dict[str, Record]:
        return self.notes("record", Record)

    def latest(self, name: str) -> Latest | None:
        fields = self.note(name, "latest", list[Any])
        return _latest(fields) if fields else None

    def all_latest(self) -> dict[str, Latest]:
        return {name: _latest(fields) for name, fields in self.notes("latest", list[Any]).items()}

    def progress(self) -> Progress:
        return self.note(EVERY_COMMIT, "progress", Progress) or Progress()

    def models(self) -> dict[str, Bounds]:
        """The cap, the two health bounds and the alerts' horizon of each model that has served."""
        return self.note(GATEWAY, "models", dict[str, Bounds]) or {}


class LogWriter(LogReader, StreamWriter):
    def load(self) -> None:
        """Read what a writer holds in memory: at the start, and after `discard`."""
        self._replay()
        self._layouts = None
        self._layout_ids = {names: number for number, names in enumerate(self.layouts())}
        self._last_layout: tuple[_Names | None, int | _Names] = None, 0
        self._text_keys, self._last_extra = set(self.read(GATEWAY, "texts", str)), b""
        progress = self.progress()
        self._serial, self.clock = progress.serial, progress.clock

    def write_tail(self) -> None:
        if self._staged:
            self.put_note(EVERY_COMMIT, "progress", Progress(self._serial, self.clock))
        super().write_tail()

    def next_serial(self) -> int:
        self._serial += SERIAL_STRIDE
        return self._serial

    def add_reading(self, name: str, reading: Reading) -> int:
        self._serial = serial = self._serial + SERIAL_STRIDE
        self.append(name, "keys", _key(serial, reading))
        self.append(name, "values", self._values(reading))
        return serial

    def add_readings(self, name: str, serials: Sequence[int], readings: Sequence[Reading]) -> None:
        self.extend(name, "keys", map(_key, serials, readings))
        self.extend(name, "values", [self._values(reading) for reading in readings])

    def _values(self, reading: Reading) -> _Values:
        names, layout = self._last_layout
        if reading.names is not names:  # they are shared, and slow to hash
            layout = self._layout(reading.names)
            self._last_layout = reading.names, layout
        if reading.extra and reading.extra != self._last_extra:
            self._last_extra = reading.extra
            for key in texts_in(reading.extra):
                if key not in self._text_keys and len(self._text_keys) < MOST_TEXT_KEYS:
                    self._text_keys.add(key)
                    self.append(GATEWAY, "texts", key)
        return _Values(layout, reading.numbers, reading.extra, reading.held)

    def _layout(self, names: _Names) -> int | _Names:
        if names not in self._layout_ids and len(self._layout_ids) < MOST_LAYOUTS:
            self._layout_ids[names] = len(self._layout_ids)
            self.layouts().append(names)
            self.append(GATEWAY, "layouts", names)
        return self._layout_ids.get(names, names)

    def add_event(self, name: str, event: LoggedEvent) -> None:
        self.append(name, "events", event)

    def replace_events(self, name: str, events: Sequence[LoggedEvent]) -> None:
        self.rewrite(name, "events", events)

    def drop_readings(self, name: str, serials: Collection[int], published: bool) -> None:
        kept = [serial not in serials for serial in self.keys(name)["serial"].tolist()]
        for stream in ("keys", "values"):
            self.keep(name, stream, kept)
        for stream in ("estimates", "alerts") if published else ():
            stored = self.read(name, stream, _Serial)
            self.keep(name, stream, [any(kept) and each.serial not in serials for each in stored])

    def add_estimate(self, name: str, serial: int, estimate: Estimate) -> None:
        self.append(name, "estimates", (serial, astuple(estimate)))

    def add_alert(self, name: str, serial: int, alert: Alert) -> None:
        self.append(name, "alerts", (serial, alert))

    def save_record(self, name: str, record: Record | None) -> None:
        self.put_note(name, "record", record)

    def save_latest(self, name: str, latest: Latest | None) -> None:
        estimate = latest and latest.estimate
        self.put_note(name, "latest", latest and (estimate and astuple(estimate), *astuple(latest)[1:]))

    def save_model(self, name: str, bounds: Bounds) -> None:
        if name not in (models := self.models()):
            self.put_note(GATEWAY, "models", models | {name: bounds})


class _Serial(Struct, array_like=True):
    serial: int


def _key(serial: int, reading: Reading) -> bytes:
    time = reading.stated_time
    return _pack_key(serial, reading.cycle, nan if time is None else time, reading.received)
