"""A table's lives into the journal: through the daemon if one is running, and otherwise in its place."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

import msgspec
import numpy as np
from msgspec import structs

from ruld.config import Settings
from ruld.daemon.processor import Processor
from ruld.daemon.serving import Serving
from ruld.domain.readings import CLOCK_SKEW, DAY, NO_CYCLE, Event, readings_from_rows
from ruld.errors import UserError
from ruld.history.importing import Added, RecordedLife
from ruld.history.lives.arrivals import ADJACENT
from ruld.store.inbox import ImportBatch, Inbox
from ruld.store.journal import Journal, JournalInUse
from ruld.tables.history import History, Life
from ruld.wire.messages import OutboxBatch

log = logging.getLogger(__name__)

ROWS_A_COMMIT = 20_000
POLL_SECONDS, PATIENCE_SECONDS = 0.02, 300


def import_history(
    histories: Sequence[History], settings: Settings, serving: Callable[[], Serving]
) -> tuple[Added, bool]:
    """Also says whether a daemon took it."""
    total, inbox = Added(), Inbox(settings.state_dir)
    with ExitStack() as resources:
        journal = _open_unless_in_use(settings, resources)
        processor = None
        for engines in (batch for each in histories for batch in _import_batches(each, time.time())):
            if journal is None:
                path, deadline = inbox.put(engines), time.monotonic() + PATIENCE_SECONDS
                resources.callback(path.unlink, missing_ok=True)
                while journal is None and (added := inbox.take_answer(path)) is None:
                    if time.monotonic() > deadline:
                        raise UserError(
                            f"the daemon on {settings.state_dir} does not take the import: see its log, or "
                            "stop it and import again"
                        )
                    time.sleep(POLL_SECONDS)
                    journal = _open_unless_in_use(settings, resources)
            if journal is not None:
                processor = processor or Processor(journal, serving())
                added = _add_unsent(journal, processor, engines)
            assert added
            total.include(added)
        if processor:
            processor.prepare_to_stop()
        return total, journal is None


def _open_unless_in_use(settings: Settings, resources: ExitStack) -> Journal | None:
    try:
        return resources.enter_context(Journal(settings.state_dir))
    except JournalInUse:
        return None


def _add_unsent(journal: Journal, processor: Processor, engines: ImportBatch) -> Added:
    """The daemon publishes each engine's state when it connects, so nothing need wait in the outbox."""

    def discard(outgoing: list[OutboxBatch]) -> None:
        journal.delivered(posted.id for posted in outgoing)

    added, outgoing = processor.add_lives(engines, time.time())
    discard(outgoing)
    while processor.pending:
        discard(processor.maintain(time.time()))
    journal.flush()
    return added


def _import_batches(history: History, now: float) -> Iterator[ImportBatch]:
    engines, rows = [], 0
    for engine, lives in history.by_engine().items():
        recorded = [_recorded(life, history, now) for life in _in_order(lives, now)]
        engines.append((engine, _unpinned(recorded, now)))
        rows += sum(len(life.cycles) + 10 for life in lives)
        if rows >= ROWS_A_COMMIT:
            yield engines
            engines, rows = [], 0
    if engines:
        yield engines


def _in_order(lives: Sequence[Life], now: float) -> Iterator[Life]:
    """The journal orders imported readings by their times, so a wrong time is kept only as one of arrival."""
    every = np.concatenate([np.zeros(0), *(life.times for life in lives if life.times is not None)])
    goes_back = (np.diff(every) < 0).any()
    horizon = now + CLOCK_SKEW if goes_back else np.inf  # of two clocks, one that is ahead is wrong
    latest = -np.inf
    for life in lives:
        if (times := life.stated_times) is not None and life.times is not None and len(times):
            is_ahead = life.times > horizon
            times = np.where(is_ahead, np.nan, times)
            highest = np.fmax.accumulate(np.append(latest, times))
            life = replace(life, times=np.where(is_ahead, now, life.times), stamped=times >= highest[1:])
            latest = highest[-1]
        yield life


def _unpinned(lives: list[RecordedLife], now: float) -> list[RecordedLife]:
    """An event that is dated away from all the readings has no cycle yet, since more may come between."""
    times = [each.stated_time for life in lives for each in life.readings if each.stated_time is not None]
    first, last = -np.inf, now
    if times:
        first, newest = min(times), max(times)
        last = min(newest + DAY, max(newest, now))
    for life in lives:
        life.events = [
            each if each.time is None or first <= each.time <= last else structs.replace(each, cycle=NO_CYCLE)
            for each in life.events
        ]
    return lives


def _recorded(life: Life, history: History, now: float) -> RecordedLife:
    is_text = np.isin(life.values, list(history.texts)).any(axis=0)
    names = np.array(history.channels)
    readings = readings_from_rows(
        life.counters, tuple(names[~is_text].tolist()), life.values[:, ~is_text], now
    )
    if life.times is not None:
        for row in np.flatnonzero(~np.isnan(life.times)).tolist():
            if life.stamped is None or life.stamped[row]:
                readings[row].stated_time = life.times.item(row)
            else:
                readings[row].received = life.times.item(row)
    if is_text.any():
        keys = names[is_text].tolist()
        for reading, codes in zip(readings, life.values[:, is_text].tolist(), strict=True):
            texts = {
                key: history.texts[code]
                for key, code in zip(keys, codes, strict=True)
                if code in history.texts
            }
            reading.extra = msgspec.json.encode(texts) if texts else None
    if life.held is not None:
        for reading, held in zip(readings, life.held, strict=True):
            reading.held = tuple(names[held].tolist())
    events = [*life.events, *life.component_events]
    if life.failure_cycle is not None and not life.ending and readings:
        # A column of remaining life tells of a failure. One that is still far off is no record yet.
        left = life.failure_cycle - int(life.cycles[-1])
        events += [Event("failure", readings[-1].cycle + left)] if left <= ADJACENT else []
    return RecordedLife(life.number, life.origin, readings, events)
