"""Learns all of the watcher's tables."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ruld.model.screening.limits import NO_LIMIT
from ruld.model.watcher.tables import Machine, WatchTables
from ruld.watching.bounds import Budget, outstanding
from ruld.watching.history import Record, readings_a_year, time_scale
from ruld.watching.profiles import Brief, Fitted, credible_sample, fit_profile, resolution

# Readings for a profile of its own. With fewer, a large fleet's pooled profile is the better one.
ENOUGH_ALONE, ENOUGH_AMONG_FEW, FEW = 400, 100, 20
FEWEST_FOR_RANGE, OFFSET_SPREADS = 5, 6  # machines
FEWEST_SPANS_TO_DOUBT = 32  # half-lives of the slow mean; a shorter history does not show what is usual
MOST_LEFT_OUT = 0.3  # of a machine's readings; more is how it usually behaves
_TEMPERATURE = re.compile(r"(?<![a-z])temp|Temp|TEMP|°\s?[CF]|deg\W?[CF]\b")


def learn_tables(
    records: Mapping[str, Record], settings: int, sensors: Sequence[str], false_alarms: float
) -> tuple[WatchTables, dict[str, Record]]:
    """And the records as they were learnt from. Their values are the settings, then the sensors."""
    scale = time_scale(list(records.values()))
    budget = Budget(false_alarms, readings_a_year(list(records.values())))
    brief = Brief(settings, scale, budget, resolution(credible_sample(list(records.values()))[:, settings:]))
    enough = ENOUGH_ALONE if len(records) >= FEW else ENOUGH_AMONG_FEW if len(records) > 1 else 0
    machines, cleaned = {}, dict(records)
    for engine, record in records.items():
        if record.healthy.sum() >= enough:
            cleaned[engine], fitted = _without_outstanding(record, brief)
            machines[engine] = Machine(fitted.profile, cleaned[engine].learnt_until, fitted.baselines)
    if len(records) > 1:
        fitted = fit_profile(list(cleaned.values()), brief)
    harmless_falls = np.array([bool(_TEMPERATURE.search(name)) for name in sensors], float)
    return WatchTables(scale, fitted.profile, machines, harmless_falls, _range(fitted.offsets)), cleaned


def _without_outstanding(record: Record, brief: Brief) -> tuple[Record, Fitted]:
    """A fault that nobody marked would otherwise widen the bounds until they let its like pass."""
    fitted = fit_profile([record], brief)
    if len(fitted.rows) < FEWEST_SPANS_TO_DOUBT * brief.scale.slow:
        return record, fitted
    doubted = np.zeros(len(record.healthy), bool)
    for start, end in outstanding(fitted.departures):
        doubted[fitted.rows[max(start - brief.scale.slow // 2, 0) : end]] = True
    if not 0 < doubted.sum() < MOST_LEFT_OUT * len(fitted.rows):
        return record, fitted
    edges = np.flatnonzero(np.diff(doubted[fitted.rows], prepend=False, append=False)).reshape(-1, 2)
    left_out = [(fitted.rows[start], fitted.rows[end - 1]) for start, end in edges]
    record = replace(record, healthy=record.healthy & ~doubted, left_out=left_out)
    del fitted
    return record, fit_profile([record], brief)


def _range(offsets: np.ndarray) -> np.ndarray:
    if len(offsets) < FEWEST_FOR_RANGE:
        return np.array([-NO_LIMIT, NO_LIMIT])[:, None].repeat(offsets.shape[1], axis=1)
    margin = OFFSET_SPREADS * offsets.std(axis=0) * (1 + 2 / len(offsets))
    return offsets.mean(axis=0) + np.array([-margin, margin])
