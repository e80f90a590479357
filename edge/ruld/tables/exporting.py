"""The journal as a table that the reader turns back into the same lives."""

import logging
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np
import polars as pl

from ruld.domain.channels import NASA_CHANNELS, canonical, fold, is_turbofan
from ruld.domain.readings import ChannelMap, Event, Reading
from ruld.lives.records import Life
from ruld.store.journal import JournalReader
from ruld.tables.ids import for_spreadsheet, natural_order
from ruld.tables.table import MOST_COLUMNS, listed
from ruld.tables.times import time_text

log = logging.getLogger(__name__)

BATCH_CELLS = 500_000
_BEFORE = ("engine", "life", "life_origin", "cycle", "time")
_AFTER = ("outcome", "event", "replaced_sensor")
_OF_LIFE = {"engine": pl.String, "life": pl.Int64, "life_origin": pl.String, "outcome": pl.String}


def export_tables(journal: JournalReader, engines: Sequence[str]) -> Generator[pl.DataFrame, None, None]:
    """At least one table, all with the same columns. Memory holds one of them and one engine."""
    channels = ChannelMap(_channel_columns(journal.names()))
    batch = _Batch(channels)
    for engine in sorted(engines, key=natural_order):
        for life, readings in journal.lives(engine):
            batch.add(engine, life, readings)
            if batch.cells >= BATCH_CELLS:
                yield batch.table()
                batch = _Batch(channels)
    yield batch.table()


def _channel_columns(keys: Sequence[str]) -> list[str]:
    """One column for each channel, however the senders spelled it."""
    own = {fold(name) for name in _BEFORE + _AFTER}
    nasa = [name for name in NASA_CHANNELS if name in {canonical(key) for key in keys}]
    columns = {name: name for name in nasa} if is_turbofan(nasa) else {}
    left_out = []
    for key in keys:
        if canonical(key) in columns and canonical(key) in nasa:
            continue
        if (
            fold(key) in own
            or not key.strip()
            or not key.isprintable()
            or len(columns) + len(own) >= MOST_COLUMNS
        ):
            left_out.append(key)
        else:
            columns.setdefault(fold(key), key)
    if left_out:
        log.warning("these keys cannot be columns, and are left out: %s", listed(left_out))
    return list(columns.values())


class _Batch:
    def __init__(self, channels: ChannelMap) -> None:
        self._channels = channels
        self._lives: list[tuple[str, int, str, str]] = []
        self._lengths: list[int] = []
        self._readings: list[Reading] = []
        self._events: dict[int, Event] = {}  # by row

    @property
    def cells(self) -> int:
        return len(self._readings) * (len(self._channels.channels) + len(_BEFORE))

    def add(self, engine: str, life: Life, readings: list[Reading]) -> None:
        """An event shares the row of its cycle where it can, and otherwise gets a row with no values."""
        rows: list[tuple[Reading, Event | None]] = [(reading, None) for reading in readings]
        free = {reading.cycle: row for row, reading in enumerate(readings)} if life.events else {}
        for event in life.events:
            row = free.pop(event.cycle, None)
            if row is None or np.isnan(self._channels.matrix([readings[row]])).all():
                rows.append((Reading(event.cycle, (), b"", np.nan), event))
            else:
                rows[row] = readings[row], event
        if len(rows) > len(readings):
            rows.sort(key=lambda row: row[0].cycle)
        start = len(self._readings)
        self._events |= {start + row: event for row, (_, event) in enumerate(rows) if event}
        self._readings += [reading for reading, _ in rows]
        self._lives.append(
            (for_spreadsheet(engine), life.number, life.origin.value, life.outcome or "unknown")
        )
        self._lengths.append(len(rows))

    def table(self) -> pl.DataFrame:
        readings, events = self._readings, self._events
        lives = pl.DataFrame(self._lives, schema=_OF_LIFE, orient="row")
        names = [for_spreadsheet(name) for name in self._channels.channels]
        blank = pl.repeat(None, len(readings), dtype=pl.String, eager=True)
        columns: dict[str, Any] = {
            **lives[np.repeat(np.arange(len(lives)), self._lengths).astype(np.int64)].to_dict(),
            "cycle": np.array([reading.cycle for reading in readings], np.int64),
            "time": time_text(np.array([reading.time for reading in readings], float)),
            **dict(zip(names, self._channels.matrix(readings).T.copy(), strict=True)),
            "event": blank.clone(),
            "replaced_sensor": blank.clone(),
        }
        for row, event in events.items():
            columns["event"][row] = event.kind
            if event.sensor:
                columns["replaced_sensor"][row] = for_spreadsheet(event.sensor)
        return pl.DataFrame({name: columns[name] for name in (*_BEFORE, *names, *_AFTER)}, nan_to_null=True)
