"""Damages raw lives as gateways see them damaged, for training and for calibration.

The damage goes in before screening, so the network also learns from what screening lets through.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ruld.domain.lives import Origin
from ruld.model.spec import ModelSpec
from ruld_trainer.data.runs import Run

Damage = Callable[[ModelSpec, Run, np.random.Generator], Run]

SLIGHT = 0.1  # of the cap; a life that lost less of its start is as good as whole
JITTER = 0.1  # deviations
PARTLY = 0.7  # of the unrecorded overhauls
RELAPSE = 2  # times the former pace of wear, at most
SENTINELS = (0.0, -1.0, -999.0, 9999.0, 65535.0)


def join_late(spec: ModelSpec, run: Run, random: np.random.Generator) -> Run:
    """First seen in mid-life. What follows the first stretch soon looks like any other life."""
    start = int(random.integers(len(run.cycles)))
    span = int(spec.rul_cap * random.choice((0.36, 0.72, 100), p=(0.6, 0.25, 0.15))) + 1
    whole = run.whole and start <= SLIGHT * spec.rul_cap
    return replace(run.rows(slice(start, start + span)), origin=Origin.FIRST_SEEN, whole=whole)


def join_late_from_one(spec: ModelSpec, run: Run, random: np.random.Generator) -> Run:
    """First seen in mid-life, with a counter that says it is new."""
    return _recount(join_late(spec, run, random), 1)


def count_from_thousands(spec: ModelSpec, run: Run, random: np.random.Generator) -> Run:
    return replace(_recount(run, spec.features.latest_join + 5000), origin=Origin.FIRST_SEEN, whole=False)


def drop_cycles(spec: ModelSpec, run: Run, random: np.random.Generator) -> Run:
    count = len(run.cycles)
    kept = random.random(count) > random.uniform(0, 0.45)
    if random.random() < 0.3:
        start = random.integers(count)
        kept[start : start + random.integers(int(spec.rul_cap / 2) + 1)] = False
    kept[0] = True
    return run.rows(kept)


def fail_sensors(spec: ModelSpec, run: Run, random: np.random.Generator) -> Run:
    """A sensor or a few: dead, frozen, spiking, in another unit, or slowly leaving their calibration."""
    values, count = run.values.copy(), len(run.cycles)
    failing = min(int(random.geometric(0.55)), len(spec.sensors) // 2)
    for sensor in random.choice(len(spec.sensors), failing, replace=False):
        start = int(random.integers(count)) if random.random() < 0.6 else 0
        stop = count if random.random() < 0.8 else int(random.integers(start, count)) + 1
        column = values[start:stop, len(spec.settings) + sensor]
        deviation = spec.regimes.deviations[:, sensor].mean()
        hit = random.random(len(column)) < random.uniform(0.02, 0.3)
        match random.integers(8):
            case 0 | 1:
                column[:] = np.nan
            case 2 | 3:
                column[:] = column[0]
            case 4:
                column[hit] += deviation * random.standard_normal(hit.sum()) * random.choice((4, 10, 50))
            case 5:
                column[hit] = random.choice((np.nan, *SENTINELS))
            case 6:
                column += deviation * random.standard_normal() * random.choice((0.5, 3))
            case _:
                column += deviation * random.standard_normal() * np.arange(len(column)) / spec.rul_cap
    return replace(run, values=values)


def renew_unrecorded(spec: ModelSpec, run: Run, random: np.random.Generator) -> Run:
    """Worn, then wholly or partly overhauled, with no event and a counter that runs on.

    A repair may not last, so what follows wears faster.
    """
    worn = int(len(run.cycles) * random.uniform(0.7, 1)) + 1
    resumed = int(worn * random.uniform(0, 0.95) ** 0.5) if random.random() < PARTLY else 0
    pace, first = RELAPSE ** random.random(), int(run.cycles[worn - 1]) + 1
    since, kept = np.unique(((run.cycles[resumed:] - run.cycles[resumed]) / pace).round(), return_index=True)
    cycles = np.concatenate((run.cycles[:worn], first + since.astype(int)))
    values = np.concatenate((run.values[:worn], run.values[resumed:][kept]))
    end = first + round((run.end - run.cycles[resumed]) / pace)
    return replace(run, cycles=cycles, values=values, end=end, replacements=(), prelude=worn, whole=False)


def outlive_the_end(spec: ModelSpec, run: Run, random: np.random.Generator) -> Run:
    """As worn as at failure, and still running. No recorded life shows that this stays critical."""
    last = run.values[-max(2, round(0.05 * spec.rul_cap)) :]
    if not run.seen_failing or len(last) < 2:
        return run
    count = int(spec.rul_cap * random.uniform(0.3, 2))
    more = last[random.integers(len(last), size=count)]
    more[:, len(spec.settings) :] += (
        JITTER * spec.regimes.deviations.min(axis=0) * random.standard_normal((count, len(spec.sensors)))
    )
    cycles = np.append(run.cycles, run.cycles[-1] + 1 + np.arange(count))
    return replace(
        run, cycles=cycles, values=np.vstack((run.values, more)), prelude=len(run.cycles), whole=False
    )


def _recount(run: Run, first: int) -> Run:
    shift = first - int(run.cycles[0])
    replacements = [(sensor, cycle + shift) for sensor, cycle in run.replacements]
    return replace(run, cycles=run.cycles + shift, end=run.end + shift, replacements=replacements)


# Each kind's chance of striking a life in training.
CHANCES: dict[Damage, float] = {
    fail_sensors: 0.3,
    drop_cycles: 0.12,
    count_from_thousands: 0.06,
}
# These come beside the life itself. Late joins are short, so they cost little.
EXTRA_CHANCES: dict[Damage, float] = {
    join_late: 0.8,
    join_late_from_one: 0.7,
    renew_unrecorded: 0.05,
    outlive_the_end: 0.03,
}


def damaged(spec: ModelSpec, run: Run, random: np.random.Generator) -> list[Run]:
    """The life, damaged or not, and perhaps other histories of it."""
    for damage, chance in CHANCES.items():
        if random.random() < chance:
            run = damage(spec, run, random)
    return [
        run,
        *(extra(spec, run, random) for extra, chance in EXTRA_CHANCES.items() if random.random() < chance),
    ]


# The damage that shows in flags, and the two ways to a short history.
CALIBRATING: tuple[Damage, ...] = (
    fail_sensors,
    fail_sensors,
    drop_cycles,
    join_late,
    *[join_late_from_one] * 2,
)
