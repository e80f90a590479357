"""Classifies each cycle's operating condition and takes its effect out of the sensors."""

from dataclasses import dataclass

import numpy as np

from ruld.model.spec import RegimeTables

NO_REGIME = -1
FAR = 1e4  # deviations; keeps sentinel values finite in float32


@dataclass(frozen=True)
class Normalised:
    regime: np.ndarray  # (n,)
    settings: np.ndarray  # (n, K), zero where missing
    sensors: np.ndarray  # (n, S), NaN where missing and in rows with no regime


def classify(tables: RegimeTables, values: np.ndarray) -> np.ndarray:
    """The regime of each row of settings followed by sensors, or NO_REGIME."""
    count = len(tables.tolerances)
    settings, sensors = values[:, :count], values[:, count:]
    distance = np.zeros((len(values), len(tables.centroids)))
    for setting, centres, tolerance in zip(settings.T, tables.centroids.T, tables.tolerances, strict=True):
        squared = np.fmax(((setting[:, None] - centres) / tolerance) ** 2, 0)  # a missing one fits any
        distance += np.where(squared > 1, np.inf, squared)
    regime = distance.argmin(axis=1)
    regime[np.isinf(distance.min(axis=1))] = NO_REGIME

    # With a setting missing, several regimes may fit: the sensors then tell them apart.
    partial = np.flatnonzero(np.isnan(settings).any(axis=1) & (regime != NO_REGIME))
    if len(partial):
        misfit = np.nansum(
            np.log1p(np.abs(sensors[partial, None] - tables.means) / tables.deviations), axis=2
        )
        regime[partial] = np.where(np.isinf(distance[partial]), np.inf, misfit).argmin(axis=1)
    return regime


def normalise(tables: RegimeTables, values: np.ndarray) -> Normalised:
    count = len(tables.tolerances)
    regime = classify(tables, values)
    offsets = values[:, :count] - tables.centroids[regime]
    offsets[np.isnan(offsets) | (regime == NO_REGIME)[:, None]] = 0
    sensors = values[:, count : count + tables.means.shape[1]] - tables.means[regime]
    if tables.slopes.any():
        sensors -= np.einsum("nk,nks->ns", offsets, tables.slopes[regime])
    sensors /= tables.deviations[regime]
    sensors[regime == NO_REGIME] = np.nan
    return Normalised(
        regime,
        (offsets / tables.setting_deviations).astype(np.float32),
        sensors.clip(-FAR, FAR).astype(np.float32),
    )


def conditions(tables: RegimeTables, rows: Normalised) -> np.ndarray:
    """Each row's settings, on one scale for all regimes."""
    spread = np.hypot(tables.centroids.std(axis=0), tables.setting_deviations)
    centres = (tables.centroids - tables.centroids.mean(axis=0)) / spread
    return centres[rows.regime] + rows.settings * (tables.setting_deviations / spread)


def align(alignments: np.ndarray, regime: np.ndarray, sensors: np.ndarray) -> np.ndarray:
    """Multiply each complete row by its regime's matrix.

    The same wear moves the sensors differently in each regime. Left in, that would read as noise.
    """
    in_every_regime = sensors @ alignments.astype(sensors.dtype)
    return in_every_regime[regime, np.arange(len(sensors))]


def denormalise(tables: RegimeTables, rows: Normalised) -> np.ndarray:
    """The raw settings and sensors that `normalise` turns into `rows`."""
    offsets = rows.settings * tables.setting_deviations
    sensors = tables.means[rows.regime] + rows.sensors * tables.deviations[rows.regime]
    if tables.slopes.any():
        sensors += np.einsum("nk,nks->ns", offsets, tables.slopes[rows.regime])
    return np.hstack((tables.centroids[rows.regime] + offsets, sensors))
