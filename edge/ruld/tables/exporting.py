"""The journal as a table that the reader turns back into the same lives."""

import logging
from collections.abc import Generator, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ruld.domain.channels import NASA_CHANNELS, canonical, fold, is_turbofan
from ruld.domain.ids import for_spreadsheet, natural_order
from ruld.domain.readings import NO_CYCLE, ChannelMap, Event, Reading, texts_in
from ruld.store.database import FILE_NAME
from ruld.store.journal import JournalReader
from ruld.store.story import LifeHistory
from ruld.tables.table import MOST_COLUMNS, listed

log = logging.getLogger(__name__)

BATCH_CELLS = 500_000
_BEFORE = ("engine", "life", "life_origin", "cycle", "time")
_AFTER = ("outcome", "event", "replaced_sensor", "time_source")
_OF_LIFE = {"engine": pl.String, "life": pl.Int64, "life_origin": pl.String, "outcome": pl.String}


def export_tables(journal: JournalReader, engines: Sequence[str]) -> Generator[pl.DataFrame, None, None]:
    """At least one table, all with the same columns. Memory holds one of them and one engine."""
    numbers, texts = journal.reading_keys()
    channels = ChannelMap(_columns(numbers))
    taken = {fold(name) for name in (*channels.channels, *numbers)}
    text_columns = _columns(
        name for name in texts if fold(name) not in taken and channels.position(name) is None
    )
    batch = _Batch(channels, text_columns)
    for engine in sorted(engines, key=natural_order):
        story = journal.story(engine)
        for life in story.lives if story else ():
            batch.add(engine, life)
            if batch.cells >= BATCH_CELLS:
                yield batch.table()
                batch = _Batch(channels, text_columns)
    yield batch.table()


def export_frame(state_dir: Path) -> pl.DataFrame | None:
    """None if the folder holds no journal."""
    if not (state_dir / FILE_NAME).exists():
        return None
    with JournalReader(state_dir) as journal:
        return pl.concat(export_tables(journal, journal.engine_ids()))


def _columns(keys: Iterable[str]) -> list[str]:
    """One column for each channel, however the senders spelled it."""
    keys, own = list(keys), {fold(name) for name in _BEFORE + _AFTER}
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
    def __init__(self, channels: ChannelMap, text_columns: list[str]) -> None:
        self._channels, self._text_columns = channels, text_columns
        self._lives: list[tuple[str, int, str, str]] = []
        self._lengths: list[int] = []
        self._readings: list[Reading] = []
        self._events: dict[int, Event] = {}  # by row

    @property
    def cells(self) -> int:
        return len(self._readings) * (len(self._channels.channels) + len(_BEFORE))

    def add(self, engine: str, life: LifeHistory) -> None:
        """An event shares the row of its cycle where it can, and otherwise gets a row with no values."""
        readings = life.readings
        for reading, counter in zip(readings, life.counters.tolist(), strict=True):
            reading.cycle = counter
        free = {reading.cycle: row for row, reading in enumerate(readings)} if life.events else {}
        start = len(self._readings)
        apart: list[Reading] = []
        for event in life.events:
            is_ahead = event.time is not None and life.is_open and event.ends_life
            row = None if is_ahead else free.pop(event.cycle, None)
            if row is None or np.isnan(self._channels.matrix([readings[row]])).all():
                row = len(readings) + len(apart)
                apart.append(
                    Reading(
                        NO_CYCLE if is_ahead else event.cycle,
                        (),
                        b"",
                        np.nan,
                        event.time if is_ahead else None,
                    )
                )
            self._events[start + row] = event
        self._readings += readings + apart
        self._lives.append(
            (for_spreadsheet(engine), life.number, life.origin.value, life.outcome or "unknown")
        )
        self._lengths.append(len(readings) + len(apart))

    def table(self) -> pl.DataFrame:
        readings, events = self._readings, self._events
        lives = pl.DataFrame(self._lives, schema=_OF_LIFE, orient="row")
        names = [for_spreadsheet(name) for name in self._channels.channels]
        texts = [
            {fold(key): text for key, text in texts_in(r.extra).items()} if r.extra else {} for r in readings
        ]
        words: dict[str, list[str | None]] = {
            "event": [events[row].kind if row in events else None for row in range(len(readings))],
            "replaced_sensor": [
                events[row].sensor if row in events else None for row in range(len(readings))
            ],
            "time_source": ["arrival" if r.stated_time is None and r.names else None for r in readings],
            **{
                for_spreadsheet(name): [each.get(fold(name)) for each in texts] for name in self._text_columns
            },
        }
        columns: dict[str, Any] = {
            **lives[np.repeat(np.arange(len(lives)), self._lengths).astype(np.int64)].to_dict(),
            "cycle": pl.Series([reading.cycle for reading in readings], dtype=pl.Int64).replace(
                NO_CYCLE, None
            ),
            "time": _time_text(np.array([reading.time for reading in readings], float)),
            **dict(zip(names, self._channels.matrix(readings).T.copy(), strict=True)),
            **{
                name: pl.Series([w and for_spreadsheet(w) for w in each], dtype=pl.String)
                for name, each in words.items()
            },
        }
        order = (*_BEFORE, *names, *_AFTER, *map(for_spreadsheet, self._text_columns))
        return pl.DataFrame({name: columns[name] for name in order}, nan_to_null=True)


def _time_text(seconds: np.ndarray) -> pl.Series:
    """As estimates give it, and null where unknown."""
    milliseconds = pl.Series(np.rint(seconds * 1000), nan_to_null=True).cast(pl.Int64)
    return milliseconds.cast(pl.Datetime("ms")).dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ")
