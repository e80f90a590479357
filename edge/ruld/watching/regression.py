"""Predicts each sensor from the conditions, with the terms and ridge that do best on held-out stretches."""

from dataclasses import dataclass
from itertools import product

import numpy as np

RIDGES = (1e-7, 3e-3, 3e-2, 0.3)
WILD = 8  # deviations of a residual
SEASONAL_GAIN, GAIN = 0.75, 0.98  # what more terms must leave of the error


@dataclass(frozen=True)
class TermCounts:
    """The terms are a one, the settings, their products, their lags, and two each for the day and year."""

    settings: int
    present: int
    lagged: int
    daily: bool  # whether the history is long enough to learn these from
    yearly: bool

    def choices(self) -> list[tuple[np.ndarray, float]]:
        """Sets of terms, the simplest first, each with the gain that it must show."""
        linear, products = np.arange(1 + self.settings), np.arange(1 + self.settings, self.present)
        calendar = self.present + self.lagged
        lags = np.arange(self.present, calendar + 2 * self.daily)
        plain = [linear, np.r_[linear, products], np.r_[linear, lags], np.r_[linear, products, lags]]
        plain = list({tuple(each): each for each in plain}.values())
        seasonal = [np.r_[each, calendar + 2, calendar + 3] for each in plain if self.yearly]
        return [*((each, GAIN) for each in plain), *((each, SEASONAL_GAIN) for each in seasonal)]


def fit(terms: np.ndarray, sensors: np.ndarray, folds: np.ndarray, counts: TermCounts) -> np.ndarray:
    """(folds + 1, F, S): the weights learnt without each fold, and last those learnt from all."""
    centres = np.array(
        [np.median(each[~np.isnan(each)]) if not np.isnan(each).all() else 0 for each in sensors.T]
    )
    sensors = sensors - centres
    first = _chosen(terms, sensors, folds, counts)[-1]
    misses = np.abs(sensors - terms @ first)
    usual = np.quantile(np.nan_to_num(misses), 0.9, axis=0) / 1.645
    weights = _chosen(terms, np.where((misses > WILD * usual) & (usual > 0), np.nan, sensors), folds, counts)
    weights[:, 0] += centres
    return weights


def _chosen(terms: np.ndarray, sensors: np.ndarray, folds: np.ndarray, counts: TermCounts) -> np.ndarray:
    grams, moments, squares = _sums(terms, sensors, folds)
    kept_grams, kept_moments = (
        np.concatenate((each.sum(0) - each, each.sum(0)[None])) for each in (grams, moments)
    )
    best, to_beat = np.zeros_like(kept_moments), np.full(sensors.shape[1], np.inf)
    best_gain = np.ones_like(to_beat)
    for (chosen, gain), ridge in product(counts.choices(), reversed(RIDGES)):
        gram = kept_grams[:, :, chosen[:, None], chosen]
        penalty = np.diag(np.where(chosen > 0, ridge, 1e-12)) * np.maximum(gram[..., :1, :1], 1)
        weights = np.zeros_like(best)
        weights[..., chosen] = np.linalg.solve(gram + penalty, kept_moments[..., chosen, None])[..., 0]
        held = weights[:-1]
        errors = squares + (held * ((grams @ held[..., None])[..., 0] - 2 * moments)).sum(axis=(0, 2))
        better = errors < to_beat * np.where(best_gain == gain, GAIN, gain)
        best[:, better], to_beat[better], best_gain[better] = weights[:, better], errors[better], gain
    return best.transpose(0, 2, 1)


def _sums(terms: np.ndarray, sensors: np.ndarray, folds: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each fold and sensor, over the rows in which that sensor is there."""
    missing, sensors = np.isnan(sensors), np.nan_to_num(sensors)
    grams, moments = [], []
    for fold in range(folds.max() + 1):
        own = folds == fold
        rows = terms[own]
        whole = rows.T @ rows
        grams.append([whole - rows[absent].T @ rows[absent] for absent in missing[own].T])
        moments.append(sensors[own].T @ rows)
    return np.array(grams), np.array(moments), (sensors**2).sum(axis=0)
