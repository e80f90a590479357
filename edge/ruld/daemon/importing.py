"""A table's lives into the journal."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

import numpy as np

from ruld.daemon.backfill import RecordedLife, Report, backfill
from ruld.daemon.processor import make_steps
from ruld.domain.readings import Unusable, readings_from_rows
from ruld.fleet.engines import Fleet
from ruld.fleet.limits import AlertSettings, Limits
from ruld.model.bundle import Bundle
from ruld.model.estimator import Infer
from ruld.store.journal import Journal
from ruld.tables.history import History, Life


def import_history(
    journal: Journal,
    history: History,
    bundle: Bundle,
    infer: Infer,
    now: float,
    limits: Limits,
    alerts: AlertSettings,
) -> Report:
    """Lives with no readings cannot be recognised by them, so their events go in as if they had been sent."""
    engines, known = history.by_engine(), set(journal.engine_ids())
    earlier: list[Life] = []
    later: list[Life] = []
    for engine, lives in engines.items():
        leading = [] if engine in known else list(takewhile(_is_unmeasured, lives))
        earlier += leading
        later += reversed(list(takewhile(_is_unmeasured, reversed(lives[len(leading) :]))))
    refused: dict[str, str] = {}

    def send_events(lives: Sequence[Life]) -> int:
        if not lives:
            return 0
        steps = make_steps(bundle, infer, alerts)
        steps.now = now
        with journal.transaction():
            fleet = Fleet(journal, limits, steps)
            for life in lives:
                try:
                    for event in life.events:
                        fleet.apply(life.engine, event, retained=False, again=True)
                except Unusable as why:
                    refused[life.engine] = str(why)
            fleet.settle()
        return fleet.counts["events"]

    def recorded() -> Iterator[tuple[str, list[RecordedLife]]]:
        for engine, lives in engines.items():
            if measured := [_recorded(life, history.channels, now) for life in lives if len(life.cycles)]:
                yield engine, measured

    events = send_events(earlier)
    report = backfill(journal, bundle, infer, recorded(), now, limits, alerts)
    report.events += events + send_events([life for life in later if life.engine not in report.refused])
    report.refused |= refused
    report.engines = len(engines) - len(report.refused)
    return report


def _is_unmeasured(life: Life) -> bool:
    return not len(life.cycles)


def _recorded(life: Life, channels: tuple[str, ...], now: float) -> RecordedLife:
    readings = readings_from_rows(life.cycles, channels, life.values, now)
    if life.times is not None:
        for row in np.flatnonzero(~np.isnan(life.times)).tolist():
            readings[row].stated_time = life.times.item(row)
    return RecordedLife(life.number, life.origin, readings, life.events)
