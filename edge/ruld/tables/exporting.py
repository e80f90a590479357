"""The journal as a table that the reader turns back into the same lives."""

import logging
from collections.abc import Generator, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace

from ruld.domain.channels import NASA_CHANNELS, canonical, fold, is_turbofan
from ruld.domain.ids import for_spreadsheet, natural_order
from ruld.domain.readings import DAY, NO_CYCLE, ChannelMap, Damaged, Event, Reading, Source, texts_in
from ruld.errors import UserError
from ruld.history.lives import Derivation
from ruld.history.lives.events import Placed
from ruld.store.database import FILE_NAME
from ruld.store.journal import JournalReader
from ruld.store.story import History, LifeHistory
from ruld.tables.labels.events import KNOWN, REMARKS
from ruld.tables.table import MOST_COLUMNS, listed

log = logging.getLogger(__name__)

BATCH_CELLS = 500_000
_BEFORE = ("engine", "life", "life_origin", "cycle", "time")
_AFTER = ("outcome", "event", "replaced_sensor", "time_source", "event_component", "event_by", "event_note")
_OF_EVENT = {"event": "kind", "replaced_sensor": "sensor"} | {
    f"event_{key}": key for key in ("component", "by", "note")
}
_OF_LIFE = {"engine": pl.String, "life": pl.Int64, "life_origin": pl.String, "outcome": pl.String}


def export_tables(journal: JournalReader, engines: Sequence[str]) -> Generator[pl.DataFrame, None, None]:
    """At least one table, all with the same columns. Memory holds one of them and one engine.

    A damaged engine is skipped, and is an error once all the others have been given.
    """
    numbers, texts = journal.reading_keys()
    channels = ChannelMap(_columns(numbers))
    taken = {fold(name) for name in (*channels.channels, *numbers)}
    text_columns = _columns(
        name for name in texts if fold(name) not in taken and channels.position(name) is None
    )
    batch, damaged = _Batch(channels, text_columns), []
    for engine in sorted(engines, key=natural_order):
        try:
            lives = _with_events(story) if (story := journal.story(engine)) else []
            for life, _ in lives:
                len(life.readings)  # all are read before any is written, so no engine is exported in part
        except Damaged:
            damaged.append(engine)
            continue
        for life, events in lives:
            batch.add(engine, life, events)
            if batch.cells >= BATCH_CELLS:
                yield batch.table()
                batch = _Batch(channels, text_columns)
    yield batch.table()
    if lacking := [engine for engine in engines if engine not in damaged and journal.has_lost(engine)]:
        log.warning("damage to the journal may have cost engine %s some of its history", listed(lacking))
    if damaged:
        raise UserError(
            f"{journal.path} is damaged in the history of engine {listed(damaged)}. `ruld export` writes all "
            "the other engines. Restore your last backup to get the rest"
        )


def export_frame(state_dir: Path) -> pl.DataFrame | None:
    """None if the folder holds no journal."""
    if not (state_dir / FILE_NAME).exists():
        return None
    with JournalReader(state_dir) as journal:
        return pl.concat(export_tables(journal, journal.engine_ids()))


def _with_events(story: History) -> list[tuple[LifeHistory, list[Event]]]:
    """Each of the machine's lives, with its own events and those of its components.

    An event keeps its time only if its cycle cannot stand for it.
    """
    if not story.lives:
        return []
    beyond = _beyond_the_readings(story.log.derivation)
    lives = {life.number: (life, list[Event]()) for life in story.lives}
    for life, events in lives.values():
        for event in (each for each in life.events if each.kind not in REMARKS):
            is_waiting = life.is_open and event.ends_life
            events.append(event if is_waiting or event.time in beyond else replace(event, time=None))
    parts = {name: {life.number: life for life in story.lives_of(name)} for name in (None, *story.components)}
    for event, received, result, number, cycle, row, *_ in story.entries:
        if (
            result in ("applied", "waiting")
            and event.kind in KNOWN
            and (event.component or event.kind in REMARKS)
        ):
            own = parts[event.component].get(number or 0)
            at = own.rows[row] if own and row is not None else -1
            home = next((life for life in story.lives if at in life.rows), story.lives[-1])
            time = (
                event.time if event.kind in REMARKS or result == "waiting" or event.time in beyond else None
            )
            # In a life that has ended, the time of its entry would put a remark into a later life.
            if event.kind in REMARKS and time is None and home.is_open and np.isfinite(received):
                time = received
            lives[home.number][1].append(replace(event, cycle=cycle, time=time))
    return [(life, sorted(events, key=lambda event: event.cycle)) for life, events in lives.values()]


def _beyond_the_readings(derivation: Derivation) -> set[float]:
    """The times of events from before all readings, or long after them. More readings may come between."""
    first, last = derivation.times[derivation.rows[[0, -1]]]
    opening = [each for each in derivation.placed if isinstance(each, Placed) and each.is_before_all_readings]
    return {
        *(time for each in opening if (time := each.event.time) and not time >= first),
        *(time for each in derivation.last_events if (time := each.event.time) and time > last + DAY),
    }


def _counted_on(life: LifeHistory, events: list[Event]) -> tuple[np.ndarray, list[Event]]:
    """ruld's own numbers go back where history was imported later. In a table, that would end the life."""
    is_own = life.published.log.keys["source"][life.rows] == Source.NUMBERED
    if not (is_own[1:] & (np.diff(life.counters) < 0)).any():
        return life.counters, events
    # A number that stands twice is taken for the later, as the daemon takes it in an event.
    cycles = dict(zip(life.counters.tolist(), life.cycles.tolist(), strict=True))
    return life.cycles, [replace(each, cycle=cycles.get(each.cycle, each.cycle)) for each in events]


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

    def add(self, engine: str, life: LifeHistory, events: list[Event]) -> None:
        """An event shares the row of its cycle where it can, and otherwise gets a row with no values."""
        readings, (counters, events) = life.readings, _counted_on(life, events)
        for reading, counter in zip(readings, counters.tolist(), strict=True):
            reading.cycle = counter
        free = {reading.cycle: row for row, reading in enumerate(readings)} if events else {}
        start = len(self._readings)
        apart: list[Reading] = []
        for event in events:
            has_no_cycle = event.time is not None and event.kind not in REMARKS
            has_time = has_no_cycle or event.kind in REMARKS
            row = None if has_time else free.pop(event.cycle, None)
            if row is None or np.isnan(self._channels.matrix([readings[row]])).all():
                row = len(readings) + len(apart)
                apart.append(
                    Reading(
                        NO_CYCLE if has_no_cycle else event.cycle,
                        (),
                        b"",
                        np.nan,
                        event.time if has_time else None,
                    )
                )
            self._events[start + row] = event
        self._readings += readings + apart
        self._lives.append((for_spreadsheet(engine), life.number, life.origin.value, _outcome(life)))
        self._lengths.append(len(readings) + len(apart))

    def table(self) -> pl.DataFrame:
        readings, events = self._readings, self._events
        lives = pl.DataFrame(self._lives, schema=_OF_LIFE, orient="row")
        names = [for_spreadsheet(name) for name in self._channels.channels]
        texts = [
            {fold(key): text for key, text in texts_in(r.extra).items()} if r.extra else {} for r in readings
        ]
        words: dict[str, list[str | None]] = {
            **{
                name: [getattr(events.get(row), key, None) for row in range(len(readings))]
                for name, key in _OF_EVENT.items()
            },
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


def _outcome(life: LifeHistory) -> str:
    """An export has every event, so an overhaul that is still ahead of the readings counts too."""
    return "preventive" if life.endings and life.outcome == "running" else life.outcome or "unknown"
