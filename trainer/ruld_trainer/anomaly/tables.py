"""Fits the anomaly's tables to the healthy part of each life."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri, ndtri

from ruld.domain.lives import LATEST_START
from ruld.model import anomaly, screening
from ruld.model.anomaly import AnomalyTables
from ruld.model.regimes import normalise
from ruld.model.screening.filling import residuals
from ruld.model.screening.limits import NO_LIMIT
from ruld.model.spec import ModelSpec
from ruld_trainer.data.runs import Run, StackedRuns
from ruld_trainer.normalisation.limits.by_life import ByLife, absent_sensors_allowed, beyond_the_furthest
from ruld_trainer.normalisation.limits.fitting import WITNESSED

LONGEST_HALF_LIFE, HALF_LIFE_SHARE = 5.0, 0.05  # readings; of a life
LONGEST_BASELINE, BASELINE_SHARE = 30, 0.3
LINEAR_RANGE = 8  # times a healthy difference's upper quartile
FOLDS = 5
RIDGE = 0.02  # of each variance
NOISE_ALARMS = 1e-6  # of the readings, if they were nothing but noise
FALSE_LAGS = 0.005  # of the lives
FEWEST_WITNESSING = 10  # failures, to learn how the sensors wear together
LAG_MARGIN = 1.3
FALSE_ALARMS = 0.01  # of the given lives


@absent_sensors_allowed()
def fit_anomaly(spec: ModelSpec, runs: Sequence[Run]) -> AnomalyTables:
    """A life is healthy until it is `degrading`."""
    runs = [_before_replacements(run) for run in runs]
    rows, limits, count = StackedRuns.of(runs), spec.screen, len(spec.sensors)
    lives = ByLife(rows.run)
    halves = rows.remaining[lives.starts][lives.run] // 2
    healthy = rows.remaining >= np.minimum(spec.degrading_below, halves)
    readings = float(np.median([len(run.cycles) for run in runs]))
    half_life = float(np.clip(HALF_LIFE_SHARE * readings, 1, LONGEST_HALF_LIFE))
    steady = limits.repeats >= NO_LIMIT  # has no noise to average out
    early = np.where(steady, 1, np.clip(round(BASELINE_SHARE * readings), 1, LONGEST_BASELINE))

    measured, baselines = _measure(spec, rows, lives, early)
    differences = measured - baselines
    units = _units(np.abs(differences), healthy)
    differences = np.arcsinh(differences / units)
    drift = _drift(lives, half_life, _precision(np.nan_to_num(differences)), differences)
    precision = _precision(drift)
    drift = _drift(lives, half_life, precision, differences) if np.isnan(differences).any() else drift

    starts = lives.means(baselines, (healthy & ~np.isnan(measured).all(axis=1))[:, None])
    new = rows.cycles[lives.starts] <= LATEST_START
    starts = starts[new] if new.mean() > 0.5 else starts
    lags = residuals(precision, drift)
    lag_spreads = np.maximum(lags.std(axis=0), 1e-6)
    furthest = lives.most(np.abs(lags) / lag_spreads)
    witnessed = limits.witnessed & (lags.var(axis=0) < (1 - WITNESSED) * drift.var(axis=0))
    witnessed &= count > 2 and sum(run.failed for run in runs) >= FEWEST_WITNESSING
    distances, peaks = _held_out(drift[healthy], lives.run[healthy], RIDGE)
    of_noise = np.median(distances) * np.sqrt(chdtri(count, NOISE_ALARMS) / chdtri(count, 0.5))
    independent = count * len(distances) / (3 * half_life)  # a short history may understate the noise
    bound = max(_bound(peaks, FALSE_ALARMS), of_noise * (1 + 2 / np.sqrt(independent)))
    return AnomalyTables(
        half_life=half_life,
        baseline_readings=early,
        lowest_baseline=-_healthy_edge(-starts),
        highest_baseline=_healthy_edge(starts),
        units=units,
        spreads=np.sqrt(_covariance(drift[healthy]).diagonal()),
        whitening=_whitening(drift[healthy], RIDGE) / bound,
        precision=precision,
        lag_spreads=lag_spreads,
        lag_limits=np.where(
            witnessed, LAG_MARGIN * np.array([_bound(each, FALSE_LAGS) for each in furthest.T]), NO_LIMIT
        ),
        wear=limits.wears_up.astype(float) - limits.wears_down,
    )


def _before_replacements(run: Run) -> Run:
    first = min((cycle for _, cycle in run.replacements), default=np.inf)
    return run.rows(run.cycles < first) if run.cycles[0] < first <= run.cycles[-1] else run


def _measure(
    spec: ModelSpec, rows: StackedRuns, lives: ByLife, early: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The screened sensors and their baselines, as the gateway will find them."""
    count = len(spec.sensors)
    memory = np.zeros(len(lives.starts), [*screening.memory_fields(count), *anomaly.memory_fields(count)])
    gaps = np.nan_to_num(rows.cycles - lives.earlier(rows.cycles.astype(float)), nan=1)
    measured, baselines = np.empty((2, len(gaps), count), np.float32)
    for packing, at in lives.packed():
        values = rows.values[at].clip(-NO_LIMIT, NO_LIMIT)
        sensors, raw = normalise(spec.regimes, values).sensors, values[:, len(spec.settings) :]
        measured[at] = screening.screen(spec.screen, packing, memory, gaps[at], raw, sensors).measured
        baselines[at] = anomaly.baselines(early, packing, memory, measured[at])
    return measured, baselines


def _drift(lives: ByLife, half_life: float, precision: np.ndarray, differences: np.ndarray) -> np.ndarray:
    memory, drift = (
        np.zeros(len(lives.starts), anomaly.memory_fields(len(precision))),
        np.empty_like(differences),
    )
    for packing, at in lives.packed():
        drift[at] = anomaly.faded(half_life, precision, packing, memory, differences[at])
    return drift


def _units(sizes: np.ndarray, healthy: np.ndarray) -> np.ndarray:
    """A counter that seldom moves is measured by its smallest moves, be they only before failures."""
    moves = np.where(sizes > 0, sizes, np.nan)
    smallest, smallest_ever = (np.nanquantile(each, 0.1, axis=0) for each in (moves[healthy], moves))
    units = np.fmax(LINEAR_RANGE * np.nanquantile(sizes[healthy], 0.75, axis=0), smallest)
    return np.where(units > 0, units, np.nan_to_num(smallest_ever, nan=1))


def _covariance(drift: np.ndarray, shrinkage: float = RIDGE) -> np.ndarray:
    covariance = drift.T.astype(float) @ drift / max(len(drift), 1)
    return covariance + np.diag(
        (shrinkage + drift.shape[1] / max(len(drift), 1)) * covariance.diagonal() + 1e-5
    )


def _precision(drift: np.ndarray) -> np.ndarray:
    return np.linalg.inv(_covariance(drift))


def _whitening(drift: np.ndarray, shrinkage: float) -> np.ndarray:
    return np.linalg.cholesky(np.linalg.inv(_covariance(drift, shrinkage)))


def _held_out(drift: np.ndarray, run: np.ndarray, shrinkage: float) -> tuple[np.ndarray, np.ndarray]:
    """Distances as judged by other lives, and each life's largest. A lone life is cut into stretches."""
    if run[0] == run[-1]:
        run = np.arange(len(run)) * FOLDS // len(run)
    distances = np.zeros(len(run))
    for fold in np.unique(run % FOLDS):
        held = run % FOLDS == fold
        distances[held] = np.linalg.norm(drift[held] @ _whitening(drift[~held], shrinkage), axis=1)
    return distances, ByLife(run).most(distances)


def _bound(peaks: np.ndarray, passing: float) -> float:
    """What only that share of lives will pass. A sick life or two among them do not raise it."""
    peaks = np.maximum(peaks, 1)
    half, upper = np.log(np.quantile(peaks, (0.5, 0.8)))
    expected = np.exp(half + ndtri(1 - passing) / ndtri(0.8) * max(upper - half, 0.05)) * (1 + 1 / len(peaks))
    return float(max(expected, np.quantile(peaks, max(0, 1 - max(passing, 2 / len(peaks))))))


def _healthy_edge(starts: np.ndarray) -> np.ndarray:
    if len(starts) < FOLDS:
        return np.full(starts.shape[1], NO_LIMIT)
    edge = np.nanquantile(starts, 1 - FALSE_LAGS / starts.shape[1], axis=0) + beyond_the_furthest(starts) / 2
    return np.nan_to_num(edge, nan=NO_LIMIT)
