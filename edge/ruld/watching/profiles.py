"""Learns one profile: of one machine, or of a fleet whose machines each have an offset of their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ruld.model.screening.limits import NO_LIMIT
from ruld.model.watcher.conditions import CALENDAR_TERMS, all_terms, fading_means, last_known, present_terms
from ruld.model.watcher.tables import Profile, TimeScale
from ruld.watching import regression
from ruld.watching.bounds import (
    FOLDS,
    Budget,
    Departures,
    fit_bounds,
    fit_peers,
    held_out,
    with_guessed_effects,
)
from ruld.watching.history import Record

MOST_FITTED = 20_000  # rows; more change no weight
CHUNK = 1 << 15  # rows; bounds memory
SENTINEL = 10  # widths of the usual range beyond it: a code for no value
WILD = 5  # times the residual that 1 in 100 passes
STUCK_MARGIN, FEWEST_REPEATS = 3, 10
STEADY_RUN, FEWEST_CHANGES, STUCK_IN_TRAINING = 10, 100, 2  # readings; changes; runs
FEWEST_STEPS = (0.5, 2.5)  # of its resolution that warn: in a sensor that keeps moving, and in a steady one
FAMILIARITY_RIDGE = 1e-5
SHORTEST_FOR_YEAR, SHORTEST_FOR_DAY = 0.8, 0.02  # years


@dataclass(frozen=True)
class Brief:
    """What is the same for all of a bundle's profiles."""

    settings: int  # how many
    scale: TimeScale
    budget: Budget
    resolution: np.ndarray  # (S,)


@dataclass(frozen=True)
class Fitted:
    profile: Profile
    offsets: np.ndarray  # (machines, S)
    baselines: np.ndarray  # (2, S) at the end of the last machine's history
    departures: Departures
    rows: np.ndarray  # those of the last machine that were learnt from


class Conditions:
    """One machine's terms, made for some rows at a time."""

    def __init__(self, standard: np.ndarray, times: np.ndarray, scale: TimeScale) -> None:
        self._standard = last_known(np.zeros((1, standard.shape[1])), standard[None])[:, 1:]
        self._lagged = fading_means(self._standard[:, :1], self._standard, scale.lags)[0]
        self._times = last_known(np.full((1, 1), np.nan), times[None, :, None])[0, 1:, 0]

    def terms(self, rows: np.ndarray) -> np.ndarray:
        return all_terms(present_terms(self._standard[0, rows]), self._lagged[rows], self._times[rows])


def fit_profile(records: Sequence[Record], brief: Brief) -> Fitted:
    """Each record's values are its settings, then its sensors."""
    settings, scale, budget, stride = brief.settings, brief.scale, brief.budget, _stride(records)
    lowest, highest = _credible_range(sample := _sample(records))

    def credible(values: np.ndarray, columns: slice) -> np.ndarray:
        values = values[:, columns]
        return np.where((values >= lowest[columns]) & (values <= highest[columns]), values, np.nan)

    of_settings, of_sensors = slice(settings), slice(settings, None)
    centres, scales = _standardisation(credible(sample, of_settings))
    conditions, rows = [], []
    for record in records:
        standard = (credible(record.values, of_settings) - centres) / scales
        conditions.append(Conditions(standard, record.times, scale))
        rows.append(np.flatnonzero(record.healthy & ~np.isnan(standard).any(axis=1)))
    folds = _folds([len(each) for each in rows])

    terms = np.concatenate([each.terms(at[::stride]) for each, at in zip(conditions, rows, strict=True)])
    sensors = np.concatenate(
        [credible(each.values[at[::stride]], of_sensors) for each, at in zip(records, rows, strict=True)]
    )
    lagged = len(scale.lags) * settings
    present = terms.shape[1] - lagged - CALENDAR_TERMS
    years = float(np.median([record.years for record in records]))
    counts = regression.TermCounts(
        settings, present, lagged, years > SHORTEST_FOR_DAY, years > SHORTEST_FOR_YEAR
    )
    fold_of_row = np.concatenate([each[::stride] for each in folds])
    weights = regression.fit(terms, sensors, fold_of_row, counts)
    if records[1:]:
        lengths = [len(at[::stride]) for at in rows]
        misses = np.split(sensors - terms @ weights[-1], np.cumsum(lengths)[:-1])
        levelled = sensors - np.repeat([_mean(each) for each in misses], lengths, axis=0)
        weights = regression.fit(terms, levelled, fold_of_row, counts)

    residuals = []
    for record, condition, at, fold in zip(records, conditions, rows, folds, strict=True):
        residuals.append(own := np.empty((len(at), sensors.shape[1]), np.float32))
        edges = np.union1d(np.flatnonzero(np.diff(fold)) + 1, np.r_[np.arange(0, len(at), CHUNK), len(at)])
        for start, stop in pairwise(edges):
            predicted = condition.terms(at[start:stop]) @ weights[fold[start]]
            own[start:stop] = credible(record.values[at[start:stop]], of_sensors) - predicted
    offsets = np.array([_mean(each[: scale.settling]) for each in residuals]) * bool(records[1:])
    for own, offset in zip(residuals, offsets, strict=True):
        own -= offset
    wild = WILD * np.quantile(
        np.abs(np.nan_to_num(np.concatenate([each[::stride] for each in residuals]))), 0.99, axis=0
    )
    for own in residuals:
        _drop_lone_spikes(own, wild)
    dropped = np.concatenate(
        [
            np.isnan(own[::stride]) & ~np.isnan(record.values[at[::stride], of_sensors])
            for own, record, at in zip(residuals, records, rows, strict=True)
        ]
    )

    departures = Departures.of(residuals, scale)
    repeats, steady = _most_repeats(records, rows, settings)
    steps = brief.resolution * np.where(~steady, *FEWEST_STEPS)
    peers = fit_peers(departures, steps)
    bounds = fit_bounds(departures, peers, scale, budget, years, steps)
    if settings:
        bounds = with_guessed_effects(bounds, years)
    profile = Profile(
        centres=centres,
        scales=scales,
        familiarity=_familiarity(terms[:, :present]),
        weights=weights[-1],
        peers=peers[-1],
        bounds=np.where(np.isnan(sensors).all(axis=0), NO_LIMIT, bounds),
        roughness=np.maximum(np.abs(held_out(departures.rough, peers)).mean(axis=0), bounds[2] / 50),
        watched=~np.isnan(sensors).all(axis=0) * 1.0,
        repeats=repeats,
        spikes=dropped.mean(axis=0),
    )
    latest = rows[-1][-int(scale.baselines[0]) :]
    misses = credible(records[-1].values[latest], of_sensors) - conditions[-1].terms(latest) @ weights[-1]
    misses = misses.clip(-wild, wild)
    baselines = np.array([_mean(misses[-scale.settling :]), _mean(misses)])
    return Fitted(profile, offsets, baselines, departures, rows[-1])


def credible_sample(records: Sequence[Record]) -> np.ndarray:
    """Some healthy rows, with NaN for each value that can only be a code."""
    lowest, highest = _credible_range(sample := _sample(records))
    return np.where((sample >= lowest) & (sample <= highest), sample, np.nan)


def _stride(records: Sequence[Record]) -> int:
    return -(-sum(int(record.healthy.sum()) for record in records) // MOST_FITTED)


def _sample(records: Sequence[Record]) -> np.ndarray:
    stride = _stride(records)
    return np.concatenate([record.values[np.flatnonzero(record.healthy)[::stride]] for record in records])


def _credible_range(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A column that seldom moves has no usual range, and all its values are credible."""
    known = np.where(np.isnan(values).all(axis=0), 0, values)
    low, high = np.nanquantile(known, (0.02, 0.98), axis=0)
    margin = np.where(high > low, SENTINEL * (high - low), NO_LIMIT)
    return low - margin, high + margin


def _standardisation(settings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A setting that never moved may move by about a hundredth before the condition is unfamiliar."""
    centres = _mean(settings)
    spreads = np.sqrt(_mean((settings - centres) ** 2))
    return centres, np.where(spreads > 1e-9 * np.abs(centres), spreads, np.abs(centres) / 3 + 1e-3)


def _mean(values: np.ndarray) -> np.ndarray:
    """Of what is known; zero where nothing is."""
    return np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)


def _folds(lengths: Sequence[int]) -> list[np.ndarray]:
    """Stretches of one machine's history, or else whole machines."""
    if len(lengths) == 1:
        return [np.arange(lengths[0]) * FOLDS // lengths[0]]
    return [np.full(length, machine % FOLDS) for machine, length in enumerate(lengths)]


def _drop_lone_spikes(residuals: np.ndarray, wild: np.ndarray) -> None:
    far = (residuals > wild) | (residuals < -wild)
    far[1:] &= ~far[:-1].copy()
    residuals[far] = np.nan


def _familiarity(terms: np.ndarray) -> np.ndarray:
    gram = terms.T @ terms / len(terms) + FAMILIARITY_RIDGE * np.eye(terms.shape[1])
    whitening = np.linalg.inv(np.linalg.cholesky(gram)).T
    return whitening / np.quantile(np.linalg.norm(terms @ whitening, axis=1), 0.99)


def resolution(sensors: np.ndarray) -> np.ndarray:
    """The smallest step between a sensor's values."""
    steps = np.diff(np.sort(sensors, axis=0), axis=0)
    smallest = np.where(steps > 0, steps, np.inf).min(axis=0, initial=np.inf)
    return np.where(np.isinf(smallest), np.abs(_mean(sensors)) / 100 + 1e-9, smallest)


def _most_repeats(
    records: Sequence[Record], rows: Sequence[np.ndarray], settings: int
) -> tuple[np.ndarray, np.ndarray]:
    """And whether each sensor mostly repeats itself. One that hardly ever changes is never stuck.

    Nor is a setting that mostly repeats itself, such as a set point.

    The few longest runs do not count, as the sensor may have been stuck in training too.
    """
    repeats, steady = [], []
    for column in range(records[0].values.shape[1]):
        series = [record.values[at, column] for record, at in zip(records, rows, strict=True)]
        known = [each[~np.isnan(each)] for each in series]
        runs = np.concatenate(
            [np.diff(np.flatnonzero(np.diff(each)), prepend=-1, append=len(each) - 1) for each in known]
        )
        steady.append(runs.mean() > STEADY_RUN or not runs.any())
        changes = len(runs) - len(records)
        usual = np.sort(runs)[-1 - min(changes // FEWEST_CHANGES, STUCK_IN_TRAINING)]
        repeats.append(
            NO_LIMIT
            if steady[-1] and (changes < FEWEST_CHANGES or column < settings)
            else STUCK_MARGIN * usual
        )
    return np.maximum(repeats, FEWEST_REPEATS), np.array(steady[settings:])
