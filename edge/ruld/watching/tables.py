"""Learns all of the watcher's tables."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from ruld.model.screening.limits import NO_LIMIT
from ruld.model.watcher.tables import Machine, WatchTables
from ruld.watching.bounds import Budget
from ruld.watching.history import Record, readings_a_year, time_scale
from ruld.watching.profiles import Brief, Fitted, credible_sample, fit_profile, resolution

# Readings for a profile of its own. With fewer, a large fleet's pooled profile is the better one.
ENOUGH_ALONE, ENOUGH_AMONG_FEW, FEW = 400, 100, 20
FEWEST_FOR_RANGE, OFFSET_SPREADS = 5, 6  # machines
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
            times = cleaned[engine].healthy_times
            machines[engine] = Machine(
                fitted.profile, float(times.max()) if len(times) else None, fitted.baselines
            )
    if len(records) > 1:
        fitted = fit_profile(list(cleaned.values()), brief)
    harmless_falls = np.array([bool(_TEMPERATURE.search(name)) for name in sensors], float)
    return WatchTables(scale, fitted.profile, machines, harmless_falls, _range(fitted.offsets)), cleaned


def _without_outstanding(record: Record, brief: Brief) -> tuple[Record, Fitted]:
    """A fault that nobody marked would otherwise widen the bounds until they let its like pass."""
    fitted = fit_profile([record], brief)
    return record, fitted


def _range(offsets: np.ndarray) -> np.ndarray:
    if len(offsets) < FEWEST_FOR_RANGE:
        return np.array([-NO_LIMIT, NO_LIMIT])[:, None].repeat(offsets.shape[1], axis=1)
    margin = OFFSET_SPREADS * offsets.std(axis=0) * (1 + 2 / len(offsets))
    return offsets.mean(axis=0) + np.array([-margin, margin])
