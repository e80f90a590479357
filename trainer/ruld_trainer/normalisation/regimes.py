"""Finds the operating regimes, freezes their tables, and checks that nothing of them is left."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from ruld.model.regimes import NO_REGIME, classify, normalise
from ruld.model.spec import ConstantChannels, RegimeTables

MOST_REGIMES = 16
SAMPLE_ROWS = 1500
SEPARATED = 0.75  # silhouette; cutting one cloud in pieces scores about 0.6
RELEVANT_SHARE = 0.05  # of some sensor's variance; a setting that explains less is noise
USEFUL_SLOPE = 0.1  # of a sensor's variance within regimes
FEWEST_ROWS = 10
LEAKING_SHARE = 0.5  # of the sensors' variance, between conditions
HOPPING = 0.1  # of the cycles
MOST_HIDDEN = 4
MARKING = 0.1  # of the usual column's variance within a condition
TAIL = 0.001  # of the values at each end, where recording faults lie


def variance_shares(groups: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Between-group variance over total variance, for each column."""
    groups = np.unique(groups, return_inverse=True)[1]
    shares = np.zeros(columns.shape[1])
    for at, column in enumerate(columns.T):
        known = ~np.isnan(column)
        if known.any() and np.ptp(column[known]) > 0:
            centred = column[known] - column[known].mean(dtype=float)
            sums, counts = np.bincount(groups[known], centred), np.bincount(groups[known])
            shares[at] = (sums**2 / np.maximum(counts, 1)).sum() / (centred**2).sum()
    return shares


def trimmed(columns: np.ndarray) -> np.ndarray:
    """Values far outside the bulk of their column become NaN, so that a sentinel sets no scale."""
    if not columns.size:
        return columns
    seen = np.where(np.isnan(columns).all(axis=0), 0, columns)
    low, high = np.nanquantile(seen, (0.02, 0.98), axis=0)
    reach = np.where(high > low, 3 * (high - low), np.inf)
    return np.where((columns < low - reach) | (columns > high + reach), np.nan, columns)


def clusters(points: np.ndarray) -> np.ndarray | None:
    """A label for each row if the rows fall into well-separated clusters."""
    scaled = np.nan_to_num((points - np.nanmean(points, axis=0)) / np.nanstd(points, axis=0))
    sample = scaled[np.random.default_rng(0).permutation(len(scaled))[:SAMPLE_ROWS]]
    best, best_score = None, SEPARATED
    for count in range(2, min(MOST_REGIMES, len(np.unique(sample, axis=0)), len(sample) // FEWEST_ROWS) + 1):
        means = KMeans(count, n_init=2, random_state=0).fit(sample)
        if (score := silhouette_score(sample, means.labels_)) > best_score:
            best, best_score = means, score
    return None if best is None else best.predict(scaled)


def find_regimes(settings: np.ndarray, sensors: np.ndarray) -> np.ndarray:
    """A regime for each row. Settings that are noise, or that vary smoothly, make no regimes."""
    settings, sensors = trimmed(settings), trimmed(sensors)
    relevant = [at for at, setting in enumerate(settings.T) if _explains(setting, sensors)]
    # One smooth setting blurs the clusters of the others, so try without each in turn.
    for size in (len(relevant), len(relevant) - 1):
        for chosen in combinations(relevant, size) if size > 0 else ():
            complete = ~np.isnan(settings[:, chosen]).any(axis=1)
            if (found := clusters(settings[complete][:, chosen])) is not None:
                regimes = np.full(len(settings), NO_REGIME)
                regimes[complete] = found
                return regimes
    return np.zeros(len(settings), int)


def _explains(setting: np.ndarray, sensors: np.ndarray) -> bool:
    known = ~np.isnan(setting)
    bins = min(20, known.sum() // 100 + 2)
    edges = np.quantile(setting[known], np.linspace(0, 1, bins + 1))
    levels = np.searchsorted(edges, setting[known], "left") + np.searchsorted(edges, setting[known], "right")
    return variance_shares(levels, sensors[known]).max() > RELEVANT_SHARE


def fit_regimes(values: np.ndarray, setting_count: int, regimes: np.ndarray) -> RegimeTables:
    members = [values[regimes == each] for each in np.unique(regimes[regimes != NO_REGIME])]
    members = [trimmed(rows) for rows in members if len(rows) >= FEWEST_ROWS]
    overall = np.nanmean(np.concatenate(members), axis=0)
    members = [np.where(np.isnan(rows).all(axis=0), overall, rows) for rows in members]
    members.sort(key=lambda rows: np.nanmean(rows, axis=0).tolist())
    centres = np.array([np.nanmean(rows, axis=0) for rows in members])
    centred = [rows - centre for rows, centre in zip(members, centres, strict=True)]

    centroids = centres[:, :setting_count]
    strays = np.abs(np.concatenate(centred)[:, :setting_count])
    # The floor lets a setting be rounded, or be exactly constant in training.
    floor = 0.0025 * np.abs(centroids).max(axis=0) + 1e-9
    widest = np.nanquantile(strays, 1 - TAIL, axis=0) if setting_count else floor
    setting_deviations = np.maximum(np.sqrt(np.nanmean(strays**2, axis=0)), floor / 2)

    slopes = np.array([_slopes(np.nan_to_num(rows), setting_count) for rows in centred])
    left = [
        rows[:, setting_count:] - np.nan_to_num(rows[:, :setting_count]) @ slope
        for rows, slope in zip(centred, slopes, strict=True)
    ]
    deviations = np.array([np.nanstd(rows, axis=0) for rows in left])
    # A sensor that is constant within one regime borrows its scale from the others.
    largest = deviations.max(axis=0)
    deviations = np.where(deviations > 1e-6 * largest, deviations, np.where(largest > 0, largest, 1))
    return RegimeTables(
        centroids=centroids,
        tolerances=np.maximum(2.5 * widest, floor),
        setting_deviations=setting_deviations,
        means=centres[:, setting_count:],
        slopes=slopes,
        deviations=deviations,
        alignments=np.tile(np.eye(deviations.shape[1]), (len(members), 1, 1)),
    )


def constant_channels(
    tables: RegimeTables, values: np.ndarray, columns: Mapping[str, np.ndarray]
) -> ConstantChannels | None:
    """Those of the columns that have one value in each regime."""
    regime, found = classify(tables, values), {}
    for name, column in columns.items():
        seen = [np.unique(column[(regime == at) & np.isfinite(column)]) for at in range(len(tables.means))]
        if all(len(each) == 1 for each in seen):
            found[name] = np.concatenate(seen)
    return ConstantChannels(tuple(found), np.column_stack(list(found.values()))) if found else None


def _slopes(centred: np.ndarray, setting_count: int) -> np.ndarray:
    settings, sensors = centred[:, :setting_count], centred[:, setting_count:]
    scale = settings.std(axis=0)
    scale[scale < 1e-9] = np.inf
    slopes = np.linalg.lstsq(settings / scale, sensors, rcond=1e-3)[0] / scale[:, None]
    return slopes * ((settings @ slopes).var(axis=0) > USEFUL_SLOPE * sensors.var(axis=0))


def regime_shares(tables: RegimeTables, values: np.ndarray) -> tuple[float, float]:
    """The mean between-regime share of the sensors' variance, before and after normalising.

    Conditions that the tables know nothing of count too: they show as clusters in the normalised
    sensors between which the engines hop from cycle to cycle, as wear never does.
    """
    values = values[classify(tables, values) != NO_REGIME]
    rows = normalise(tables, values)
    raw, sensors = trimmed(values[:, len(tables.tolerances) :]), trimmed(rows.sensors)
    groups = rows.regime
    if (hidden := _hidden_conditions(sensors)) is not None:
        groups = groups * MOST_REGIMES + hidden
    return float(variance_shares(groups, raw).mean()), float(variance_shares(groups, sensors).mean())


def _hidden_conditions(sensors: np.ndarray) -> np.ndarray | None:
    varying = np.nan_to_num(sensors).std(axis=0) > 0
    hidden = clusters(sensors[:, varying]) if varying.sum() > 1 else None
    return hidden if hidden is not None and (np.diff(hidden) != 0).mean() > HOPPING else None


def hidden_settings(columns: np.ndarray) -> list[int]:
    """Where conditions that nobody named drown the wear: the columns that mark them most cleanly."""
    columns = trimmed(columns)
    if (hidden := _hidden_conditions(columns)) is None:
        return []
    shares = variance_shares(hidden, columns)
    cleanest = np.argsort(-shares, kind="stable")[: min(MOST_HIDDEN, len(shares) - 1)]
    marks = [int(at) for at in cleanest if 1 - shares[at] < MARKING * (1 - np.median(shares)) + 1e-9]
    # A condition comes and goes, and takes most columns with it. A counter only goes on.
    steps = np.diff(columns[:, cleanest[0]])
    drowning = min((steps > 0).mean(), (steps < 0).mean()) > HOPPING and shares.mean() > LEAKING_SHARE
    return sorted(marks or cleanest[:1].tolist()) if drowning else []
