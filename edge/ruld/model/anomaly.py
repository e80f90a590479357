"""How far an engine has moved from its own healthy state, and which sensor the others contradict.

Each sensor, less the effect of the operating condition, is compared with its mean early in the life. The
differences are compressed, so that no heavy tail sets the scale, and averaged over the last few readings.
The anomaly is their Mahalanobis length: a move that healthy engines often make counts for little.
"""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct
from msgspec.structs import force_setattr

from ruld.model.packing import Packing
from ruld.model.screening.filling import expected_where_unsound, residuals

CLEAR_WEAR = 3  # spreads
BASELINE_FIELDS = ("baseline_count", "baseline", "drift")


class AnomalyTables(Struct, frozen=True, eq=False):
    half_life: float  # readings
    baseline_readings: np.ndarray  # (S,)
    lowest_baseline: np.ndarray  # (S,) of healthy engines; one that is first seen past these is not healthy
    highest_baseline: np.ndarray  # (S,)
    units: np.ndarray  # (S,) in deviations: a larger difference counts by its logarithm
    spreads: np.ndarray  # (S,) of healthy engines' drifts
    whitening: np.ndarray  # (S, S) takes a drift to a vector whose length is the anomaly
    precision: np.ndarray  # (S, S) of drifts, worn ones included
    lag_spreads: np.ndarray  # (S,) of a drift around what the others predict for it
    lag_limits: np.ndarray  # (S,) in those spreads: past this a sensor denies the wear that the others show
    wear: np.ndarray  # (S,) 1 where wear raises it, -1 where it lowers it, 0 where it may do either

    def __post_init__(self) -> None:
        for name in self.__struct_fields__[1:]:
            force_setattr(self, name, getattr(self, name).astype(np.float32))


@dataclass(frozen=True)
class Departure:
    anomaly: np.ndarray  # (n,)
    drift: np.ndarray  # (n, S) compressed: see `in_deviations`
    contradicted: np.ndarray | None  # (n, S), or None where no sensor is


def memory_fields(sensors: int) -> list[tuple[str, type, tuple[int, ...]]]:
    return [*((name, np.float32, (sensors,)) for name in BASELINE_FIELDS), ("accepted", bool, ())]


def accept(memory: np.ndarray, slot: int) -> None:
    """The next readings make a new baseline, however far that lies from healthy engines'."""
    for name in BASELINE_FIELDS:
        memory[name][slot] = 0
    memory["accepted"][slot] = True


def follow(
    tables: AnomalyTables | None,
    packing: Packing,
    memory: np.ndarray,
    measured: np.ndarray,
    from_new: np.ndarray,
) -> Departure:
    """Add packed rows of screened sensors, which are NaN where they say nothing of the engine."""
    if tables is None:
        return Departure(np.full(len(measured), np.nan), measured, None)
    baseline = baselines(tables.baseline_readings, packing, memory, measured)
    if not from_new.all():
        healthy = np.minimum(np.maximum(baseline, tables.lowest_baseline), tables.highest_baseline)
        trusted = from_new | memory["accepted"][packing.slots[packing.life]]
        baseline = np.where(trusted[:, None], baseline, healthy)
    differences = np.arcsinh((measured - baseline) / tables.units)
    drift = faded(tables.half_life, tables.precision, packing, memory, differences)
    whitened = drift @ tables.whitening
    return Departure(np.sqrt(np.einsum("ns,ns->n", whitened, whitened)), drift, _contradicted(tables, drift))


def baselines(readings: np.ndarray, packing: Packing, memory: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """The mean of each sensor's first `readings` values, or of those so far."""
    if (memory["baseline_count"][packing.slots] >= readings).all():
        return memory["baseline"][packing.slots[packing.life]]
    known = ~np.isnan(measured)
    count = packing.scan(memory["baseline_count"], np.ones((len(known), 1), np.float32), known)[1]
    share = (known & (count <= readings)) / np.maximum(count, 1)
    return packing.scan(memory["baseline"], 1 - share, share * np.where(known, measured, 0))[1]


def faded(
    half_life: float, precision: np.ndarray, packing: Packing, memory: np.ndarray, differences: np.ndarray
) -> np.ndarray:
    """A sensor that says nothing is taken to follow the others. A row that says nothing changes nothing."""
    share = np.full((len(differences), 1), 1 - 0.5 ** (1 / half_life), np.float32)
    if (unknown := np.isnan(differences)).any():
        differences = expected_where_unsound(precision, differences, ~unknown)
        share[unknown.all(axis=1)] = 0
    return packing.scan(memory["drift"], 1 - share, share * differences)[1]


def in_deviations(tables: AnomalyTables, drift: np.ndarray) -> np.ndarray:
    return np.sinh(drift) * tables.units


def unusualness(tables: AnomalyTables, deviations: np.ndarray) -> np.ndarray:
    """Each sensor's drift over that of healthy engines."""
    return np.abs(np.arcsinh(deviations / tables.units)) / tables.spreads


def _contradicted(tables: AnomalyTables, drift: np.ndarray) -> np.ndarray | None:
    """One sensor that strays makes all the others seem to, by less. So it must explain most of the doubt."""
    lags = residuals(tables.precision, drift) / tables.lag_spreads
    sizes = np.abs(lags)
    if not (past := sizes > tables.lag_limits).any():
        return None
    expected = drift / tables.lag_spreads - lags
    wear = np.where(tables.wear, tables.wear, expected * (np.abs(expected) > CLEAR_WEAR))
    pull = drift @ tables.precision
    explained = pull**2 / tables.precision.diagonal()  # what the squared distance loses without each sensor
    excess = (pull * drift).sum(axis=1, keepdims=True) - drift.shape[1]
    alone = (explained == explained.max(axis=1, keepdims=True)) & (2 * explained > excess)
    return past & alone & (lags * wear < 0)
