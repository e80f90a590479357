"""Learns what a time to a limit needs: the conditions' effect, the noise and the usual pace."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import structs

from ruld.domain.channels import ChannelIndex
from ruld.domain.cycle_rule import Condition
from ruld.model.extrapolation import BETTER, LimitTable, past_limit
from ruld.watching.history import Readings

SIGNS = {">": 1, ">=": 1, "<": -1, "<=": -1}
FEWEST_READINGS = 5  # of a life
HARDEST = 0.9  # of the rows: those above this quantile have the hardest conditions
RUNNING_IN = 0.4  # of the usual life
WORN = 0.15  # of the way to the limit
LONGEST_GUESS = 2  # times as long as a life has lasted so far


@dataclass(frozen=True)
class Limit:
    table: LimitTable
    lengths: np.ndarray  # of each life, were it to wear on as it has
    is_wearing: bool  # the usual life has gone a good part of the way


def limited_sensor(condition: Condition | None, sensors: Sequence[str]) -> str | None:
    """The one that wears towards the condition, if that is a limit and not a label."""
    if condition is None or condition.operator not in SIGNS:
        return None
    at = ChannelIndex(sensors).find(condition.tag)
    return None if at is None else sensors[at]


def learn_limit(
    condition: Condition, settings: Sequence[str], sensors: Sequence[str], lives: Sequence[Readings]
) -> Limit | None:
    """The lives' values are the settings, then the sensors. None if the limit is no sensor's."""
    if (sensor := limited_sensor(condition, sensors)) is None:
        return None
    channel, sign = len(settings) + sensors.index(sensor), SIGNS[condition.operator or ""]
    columns = [*range(len(settings)), channel]
    known = [np.isfinite(life.values[:, columns]).all(axis=1) for life in lives]
    lives = [
        Readings(life.cycles[rows] - life.cycles[0] + 1, life.values[rows][:, : channel + 1])
        for life, rows in zip(lives, known, strict=True)
        if rows.sum() >= FEWEST_READINGS
    ]
    if not lives:
        return None
    effects, hardest = _conditions([(life.cycles, life.values[:, columns]) for life in lives], sign)
    table = LimitTable(channel, float(condition.operand), sign, effects, hardest, 0, 0, 0, 0, 0)
    wears = [past_limit(table, life.values) for life in lives]
    ages = np.array([life.cycles[-1] for life in lives])
    starts, ends = (np.array([np.median(wear[part]) for wear in wears]) for part in (np.s_[:3], np.s_[-3:]))
    paces = (ends - starts) / ages
    lengths = np.minimum(np.abs(starts) / paces.clip(1e-100), LONGEST_GUESS * ages).clip(ages)
    # Any life may wear twice as fast as the quickest so far, or within the usual length.
    doubt = max(np.quantile(np.abs(paces), 0.9), np.median(np.abs(starts) / lengths) / 2, 1e-12)
    steps = np.abs(np.concatenate([np.diff(wear, 2) for wear in wears]))
    noise = max(np.quantile(steps, 0.68) / np.sqrt(6), doubt / 10)
    learnt = {"pace": np.median(paces), "pace_doubt": doubt, "noise": noise}
    learnt["floor"] = BETTER * np.quantile(np.concatenate(wears), 0.001)
    learnt["running_in"] = RUNNING_IN * np.median(lengths)
    table = structs.replace(table, **{name: float(each) for name, each in learnt.items()})
    return Limit(table, lengths, bool(np.median(ends - starts) > WORN * np.median(np.abs(starts))))


def _conditions(lives: Sequence[tuple[np.ndarray, np.ndarray]], sign: int) -> tuple[np.ndarray, np.ndarray]:
    """Each life's slow course is taken out first, or a setting that drifts would explain the wear."""
    settings = np.concatenate([values[:, :-1] for _, values in lives])
    courses = [np.vander(ages / ages[-1], 4) for ages, _ in lives]
    quick = np.concatenate(
        [
            values - course @ np.linalg.lstsq(course, values, rcond=None)[0]
            for course, (_, values) in zip(courses, lives, strict=True)
        ]
    )
    # A setting that hardly moves within a life shows nothing of its effect.
    moving, effects = quick[:, :-1].std(axis=0) > settings.std(axis=0) / 3 + 1e-9, np.zeros(settings.shape[1])
    effects[moving] = np.linalg.lstsq(quick[:, :-1][:, moving], quick[:, -1], rcond=None)[0]
    hardness = sign * settings @ effects
    return effects, settings[hardness >= np.quantile(hardness, HARDEST)].mean(axis=0)
