"""The cycles until one sensor reaches the limit at which its machine has failed.

Straight lines are fitted to the sensor's past, with weights that grow as a power of age, so that each looks
back over a fixed share of the life. The pace goes on growing as a power of age too. That power lies between
the life's own and the usual one: wear that has slowed seldom goes on slowing, and the reverse.
"""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from ruld.model.packing import Packing

POWERS = np.array((2.0, 6.0, 18.0, 54.0, 162.0, 486.0))  # a line looks back over 1 / power of the life
EARLIER, RECENT, LATEST = range(3)  # the lines after these only tell of wear that sets in suddenly
MEDIAN_OF = 5  # readings, against spikes
USUAL_GROWTH, OWN_GROWTH, MOST_GROWTH = 0.5, 0.65, 4.0  # of the pace, as powers of age
MOST_SPEED_UP = 20  # between two lines
FURTHEST = 8  # ages; a young life's growth says nothing of the far future
CLEAR = 3  # standard errors, at which a pace is clear enough for half its growth to count
SUDDEN = 4  # standard errors, by which a short line must be steeper to be believed
PEAKS = 1.0  # deviations; a noisy sensor touches its limit before its mean does
Z = 1.645  # standard errors, for a 90% interval
DOUBT, DOUBT_BY_REACH = 0.65, 0.4  # in logarithms: of any extrapolation, and of one that reaches far
BETTER = 1.1  # times as far from the limit as a new machine
TINY = 1e-100

MEMORY_FIELDS: list[tuple[str, type, tuple[int, ...]]] = [
    ("wear_start", np.int64, ()),  # the cycle before the first
    ("wear_first", np.float64, ()),
    ("wear_age", np.float64, ()),
    ("wear_readings", np.float64, (MEDIAN_OF - 1, 2)),  # their ages and values, the latest first
    ("wear_sums", np.float64, (len(POWERS), 7)),
]


class LimitTable(Struct, frozen=True, eq=False):
    channel: int  # its place in a row of values
    limit: float
    sign: int  # 1 if wear raises the sensor, and -1 if it lowers it
    effects: np.ndarray  # (K,) of each setting on the sensor
    hardest: np.ndarray  # (K,) the usual settings that take it nearest to the limit
    pace: float  # towards the limit, in a cycle of the usual life
    pace_doubt: float
    noise: float
    running_in: float  # cycles; new parts often wear quickly at first, and then slow down
    floor: float  # the furthest from the limit that a sound sensor reads, as a distance past it
    alone: bool = True  # else its answer is one input of the graph


@dataclass(frozen=True)
class Lines:
    """(rows, lines). Values are distances past the limit, so they are below zero until it is reached."""

    age: np.ndarray  # at each line's centre
    value: np.ndarray
    pace: np.ndarray
    pace_error: np.ndarray
    noise: np.ndarray  # (rows,) the deviation of one reading


def past_limit(table: LimitTable, values: np.ndarray) -> np.ndarray:
    """As it would read in the hardest conditions."""
    easier = (table.hardest - values[:, : len(table.effects)]) * table.effects
    return table.sign * (values[:, table.channel] + easier.sum(axis=1) - table.limit)


def cycles_left(
    table: LimitTable,
    packing: Packing,
    memory: np.ndarray,
    cycles: np.ndarray,
    values: np.ndarray,
    stuck: np.ndarray,
) -> np.ndarray:
    """Rows of the estimate, low and high, for packed rows. They are NaN until the sensor has been heard.

    A row in which the sensor is missing or stuck counts down from the rows before it.
    """
    fresh = np.flatnonzero(memory["wear_age"][packing.slots] == 0)  # a life's first packed row has its index
    memory["wear_start"][packing.slots[fresh]] = cycles[fresh] - 1
    slots = packing.slots[packing.life]
    age = np.maximum(cycles - memory["wear_start"][slots], 1).astype(float)
    wear = np.where(stuck, np.nan, past_limit(table, values))
    memory["wear_first"][packing.slots[fresh]] = wear[fresh]
    smooth_age, smooth, twice = _without_spikes(memory["wear_readings"], slots, age, wear)
    lines = _lines(table, packing, memory, age, smooth_age, smooth, wear - smooth)

    rows, paces = np.arange(len(age)), lines.pace.clip(TINY)
    speed_up = paces[:, RECENT] / np.maximum(paces[:, EARLIER], paces[:, RECENT] / MOST_SPEED_UP)
    own = np.log(speed_up) / np.log(lines.age[:, RECENT] / lines.age[:, EARLIER]).clip(1e-3)
    clear = 1 / (1 + (CLEAR * lines.pace_error[:, RECENT] / paces[:, RECENT]) ** 2)
    growth = (USUAL_GROWTH + OWN_GROWTH * own * clear).clip(0, MOST_GROWTH)
    believed = lines.pace - SUDDEN * lines.pace_error * (POWERS[RECENT] < POWERS)
    line = RECENT + believed[:, RECENT:].argmax(axis=1)
    gain = (age / lines.age[rows, line]) ** growth
    pace, error = believed[rows, line] * gain, lines.pace_error[rows, line] * gain

    line = np.maximum(line, LATEST)
    level = lines.value[rows, line] + pace.clip(0) * (age - lines.age[rows, line])
    level = np.fmax(level + PEAKS * lines.noise, twice)
    sides = np.array((0, 1, -1))
    left = _time_to(
        -(level[:, None] + sides * lines.noise[:, None] * (level < 0)[:, None]),
        pace[:, None] + sides * Z * error[:, None],
        growth[:, None] * np.where(sides > 0, 1, np.minimum(age / table.running_in, 1)[:, None]),
        age[:, None],
    )
    # A dead transmitter, or a filter that has burst, reads better than new.
    left[smooth < np.fmin(table.floor, memory["wear_first"][slots] * BETTER - 6 * table.noise)] = np.nan
    reach = np.minimum(left / age[:, None], 1)
    return left * np.exp(-sides * (DOUBT + DOUBT_BY_REACH * reach))


def risk_within(left: np.ndarray, horizons: np.ndarray) -> np.ndarray:
    """(rows, horizons): a logistic curve in log time, at 5% on the low end and 95% on the high one."""
    middle, low, high = np.log(left + 0.5).T[..., None]
    beyond = np.log(horizons + 0.5) - middle
    spread = np.where(beyond < 0, middle - low, high - middle).clip(1e-3)
    return (1 + np.tanh(beyond / spread * np.log(19) / 2)) / 2


def _time_to(distance: np.ndarray, pace: np.ndarray, growth: np.ndarray, age: np.ndarray) -> np.ndarray:
    at_this_pace = distance.clip(0) / pace.clip(TINY)
    age = np.maximum(age, at_this_pace / FURTHEST)
    return age * ((1 + (growth + 1) * at_this_pace / age) ** (1 / (growth + 1)) - 1)


def _without_spikes(memory: np.ndarray, slots: np.ndarray, age: np.ndarray, wear: np.ndarray) -> np.ndarray:
    """The median age and value of the last readings, and the lesser of the last two. NaN for no reading."""
    found, heard = np.full((3, len(age)), np.nan), np.flatnonzero(~np.isnan(wear))
    if len(heard):
        packing = Packing(slots[heard])
        heard = heard[packing.rows]
        last = [np.stack((age[heard], wear[heard]), axis=1)]
        fresh = np.flatnonzero(memory[packing.slots, 0, 0] == 0)
        memory[packing.slots[fresh]] = last[0][fresh, None]
        for back in range(MEDIAN_OF - 1):
            last.append(packing.shift(memory[:, back], last[-1]))
        found[:2, heard] = np.sort(last, axis=0)[MEDIAN_OF // 2].T
        found[2, heard] = np.minimum(last[0][:, 1], last[1][:, 1])
    return found


def _lines(
    table: LimitTable,
    packing: Packing,
    memory: np.ndarray,
    now: np.ndarray,
    age: np.ndarray,
    value: np.ndarray,
    scatter: np.ndarray,
) -> Lines:
    """Until a life has a pace of its own, it has the usual one."""
    keep = (np.minimum(packing.shift(memory["wear_age"], now) / now, 1)[:, None] ** POWERS)[..., None]
    scatter = np.minimum(np.abs(scatter), 5 * table.noise)
    terms = np.stack((np.ones_like(age), age, value, age**2, age * value, value**2, scatter), axis=1)
    terms[np.isnan(value)] = 0
    sums = packing.scan(memory["wear_sums"], keep, terms[:, None].repeat(len(POWERS), axis=1))[1]
    # A line that has seen no reading for long gives way to the earliest one.
    weight = sums[..., 0]
    sums = np.where(weight[..., None] > 1e-6, sums, sums[:, :1])
    means = sums[..., 1:] / np.where(sums[..., :1] > 0, sums[..., :1], np.nan)
    age, value, age_squared, product, value_squared, scatter = means.transpose(2, 0, 1)
    spread, covariance = (age_squared - age**2).clip(TINY), product - age * value
    misfit = (value_squared - value**2 - covariance**2 / spread.clip(1e-3)).clip(0)
    noise = 1.25 * scatter[:, EARLIER]
    unproven = table.noise**2 * MEDIAN_OF / (weight + 1)
    variance = np.minimum(misfit, misfit[:, LATEST, None]) + noise[:, None] ** 2 + unproven
    evidence, prior = weight * spread / variance, table.pace_doubt**-2
    pace = (weight * covariance / variance + prior * table.pace) / (evidence + prior)
    return Lines(age, value, pace, (evidence + prior) ** -0.5, noise)
