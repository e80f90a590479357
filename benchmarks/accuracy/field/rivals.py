"""The usual methods, fitted for each machine. Each gets the best bound in hindsight."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import polars as pl
from scipy.signal import lfilter
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.accuracy.field.made_faults import Detector, alarms, years
from benchmarks.accuracy.field.sets import FieldSet, seconds

KEEP = 0.5 ** (1 / 8)  # a half-life of 8 readings
ALARMS_A_YEAR, TIME_IN_ALARM = 2, 0.02
EXPLAINED = 0.95
OWN_BOUNDS = "a bound for each machine"

# From settings (rows, K) and sensors (copies, rows, S) to each sensor's part in a score.
Parts = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _smoothed(values: np.ndarray) -> np.ndarray:
    return lfilter([1 - KEEP], [1, -KEEP], values, axis=-2)


def _regression(learner: Callable, settings: np.ndarray, sensors: np.ndarray) -> Parts:
    model = make_pipeline(StandardScaler(), MultiOutputRegressor(learner())).fit(settings, sensors)
    spreads = _smoothed(sensors - model.predict(settings)).std(axis=0)

    def largest(conditions: np.ndarray, copies: np.ndarray) -> np.ndarray:
        sizes = np.abs(_smoothed(copies - model.predict(conditions))) / spreads
        return sizes * (sizes == sizes.max(axis=-1, keepdims=True))

    return largest


def _pca(statistic: str, settings: np.ndarray, sensors: np.ndarray) -> Parts:
    scaler = StandardScaler().fit(both := np.hstack((settings, sensors)))
    pca = PCA(EXPLAINED).fit(scaler.transform(both))
    axes = pca.components_
    whitening = axes.T @ (axes / np.sqrt(pca.explained_variance_)[:, None])
    projection = whitening if statistic == "T2" else np.eye(both.shape[1]) - axes.T @ axes

    def contributions(conditions: np.ndarray, copies: np.ndarray) -> np.ndarray:
        values = np.concatenate((np.tile(conditions, (len(copies), 1, 1)), copies), axis=-1)
        parts = _smoothed((((values - scaler.mean_) / scaler.scale_) @ projection) ** 2)
        return np.roll(parts, -conditions.shape[1], axis=-1)

    return contributions


RIVALS: dict[str, Callable[[np.ndarray, np.ndarray], Parts]] = {
    "PCA T2": partial(_pca, "T2"),
    "PCA Q": partial(_pca, "Q"),
    "ridge": partial(_regression, Ridge),
    "boosted": partial(_regression, partial(HistGradientBoostingRegressor, random_state=0)),
}


def detectors(name: str, field: FieldSet) -> dict[str, Detector]:
    """With one bound for the whole set, and with one for each machine, which is harder to beat."""

    def arrays(table: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return table.select(field.settings).to_numpy(), table.select(field.sensors).to_numpy()

    fitted = {engine: RIVALS[name](*arrays(field.train.filter(engine=engine))) for engine in field.engines}
    untouched = {}
    for engine in field.engines:
        settings, sensors = arrays(test := field.test.filter(engine=engine))
        untouched[engine] = fitted[engine](settings, sensors[None])[0].sum(axis=-1), seconds(test)

    def detect(is_shared: bool, test: pl.DataFrame, copies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        engine = test["engine"][0]
        bound = bound_in_hindsight(list(untouched.values()) if is_shared else [untouched[engine]])
        parts = fitted[engine](arrays(test)[0], copies)
        return parts.sum(axis=-1) > bound, parts.argmax(axis=-1)

    return {name: partial(detect, True), f"{name}, {OWN_BOUNDS}": partial(detect, False)}


def bound_in_hindsight(machines: Sequence[tuple[np.ndarray, np.ndarray]]) -> float:
    """The lowest that keeps these scores, with their times, to the budget."""
    allowed = round(ALARMS_A_YEAR * sum(years(times) for _, times in machines))
    pooled = np.sort(np.concatenate([scores for scores, _ in machines])) * (1 + 1e-9)
    return next(
        bound
        for bound in pooled[-int(TIME_IN_ALARM * len(pooled)) - 1 :]
        if sum(alarms(scores > bound, times) for scores, times in machines) <= allowed
    )
