"""Made-up faults on real readings. Real failures are too few to measure how well a method hears.

One sensor rises over some days by a share of its deviation in training, and stays there for a week. A fault
is caught if six of its readings alarm that do not on the untouched data. The sensors take turns.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from benchmarks.accuracy.field.sets import FieldSet, seconds
from ruld.domain.readings import DAY

SIZES = (0.25, 0.5, 1.0, 2.0)  # deviations
RAMPS = {"quick": (14, 42), "slow": (90, 120)}  # days of rising, and from one fault's start to the next's
PLATEAU, ONE_ALARM = 7, 3  # days
CAUGHT_FROM = 6  # readings

# From one machine's rows and copies of its sensors (copies, rows, S): where each alarms, and its suspect.
Detector = Callable[[pl.DataFrame, np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Fault:
    copy: int
    ramp: str
    size: float
    sensor: int
    rows: slice


def alarms(raised: np.ndarray, times: np.ndarray) -> int:
    return int((np.diff(times[raised], prepend=-np.inf) >= ONE_ALARM * DAY).sum())


def years(times: np.ndarray) -> float:
    """Those that were left out do not count."""
    return len(np.unique(times // DAY)) / 365


def score(field: FieldSet, engine: str, detector: Detector, turns: int) -> dict[str, Any]:
    """The year is run `turns` times for each size, with other sensors and dates each time."""
    train, test = (part.filter(engine=engine) for part in (field.train, field.test))
    times, deviations = seconds(test), train.select(field.sensors).to_numpy().std(axis=0)
    copies = np.tile(test.select(field.sensors).to_numpy(), (1 + len(RAMPS) * len(SIZES) * turns, 1, 1))
    faults = []
    for fault, course in _faults((times - times[0]) / DAY, len(deviations), turns):
        copies[fault.copy, fault.rows, fault.sensor] += fault.size * deviations[fault.sensor] * course
        faults.append(fault)
    raised, suspects = detector(test, copies)
    outcomes = []
    for fault in faults:
        added = raised[fault.copy, fault.rows] & ~raised[0, fault.rows]
        named = suspects[fault.copy, fault.rows][added] == fault.sensor
        caught = bool(added.sum() >= CAUGHT_FROM)
        outcomes.append((fault.ramp, fault.size, caught, caught and bool(named.mean() > 0.5)))
    return {
        "engine": engine,
        "faults": outcomes,
        "alarms": alarms(raised[0], times),
        "years": years(times),
        "time_in_alarm": float(raised[0].mean()),
    }


def _faults(days: np.ndarray, sensors: int, turns: int) -> Iterator[tuple[Fault, np.ndarray]]:
    """Copy 0 is untouched. A fault counts if there are readings on most of its days."""
    runs = [(ramp, size, turn) for ramp in RAMPS for size in SIZES for turn in range(turns)]
    for copy, (ramp, size, turn) in enumerate(runs, start=1):
        rising, every = RAMPS[ramp]
        starts = np.arange(every * turn / turns, days[-1] - rising - PLATEAU, every)
        for number, start in enumerate(starts):
            rows = slice(*np.searchsorted(days, (start, start + rising + PLATEAU)))
            if len(np.unique(days[rows] // 1)) > (rising + PLATEAU) / 2:
                sensor = (number + turn * sensors // turns) % sensors
                yield Fault(copy, ramp, size, sensor, rows), np.minimum((days[rows] - start) / rising, 1)
