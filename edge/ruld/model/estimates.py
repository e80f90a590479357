"""Estimates, and how the network's three numbers become one."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from itertools import chain
from typing import Any

import numpy as np

from ruld.model.spec import ModelSpec

HEALTH = ("normal", "degrading", "critical", "unknown")
CRITICAL, UNKNOWN = HEALTH.index("critical"), HEALTH.index("unknown")
NAMED_FROM = 0.5  # a smaller anomaly is noise, and no sensor is blamed for it
RISK_DIGITS = 4
NEAR_CAP = 0.96  # a mean over capped outcomes comes near the cap and never reaches it


class Evidence(IntEnum):
    """What an estimate rests on. Intervals are calibrated apart for each."""

    SOUND = 0
    DAMAGED = 1
    SHORT = 2


@dataclass(frozen=True)
class Estimates:
    """One entry for each row. The three numbers are NaN where health is unknown."""

    rul: np.ndarray
    low: np.ndarray
    high: np.ndarray
    capped: np.ndarray
    health: np.ndarray  # index into HEALTH
    regime: np.ndarray  # -1 for none
    flags: list[tuple[str, ...]]
    drift: np.ndarray  # (n, S) recent level less the level when new, in deviations
    young_distance: np.ndarray  # of a young engine's baseline from those in training, else NaN
    risk: np.ndarray  # (n, horizons) the chance of failure within each; NaN where it is not known
    days: np.ndarray  # (n, 3) days left, low and high; NaN where they are not known
    anomaly: np.ndarray  # NaN where it is not known
    suspect: np.ndarray  # the index of the sensor that best explains the anomaly; -1 below NAMED_FROM
    suspect_reads: np.ndarray  # in that sensor's own units; NaN with no suspect
    suspect_expected: np.ndarray
    expected: np.ndarray  # (n, S) in each sensor's own units, if it was asked for; else (n, 0)

    def __len__(self) -> int:
        return len(self.rul)

    def take(self, rows: np.ndarray) -> "Estimates":
        arrays = {name: each[rows] for name, each in vars(self).items() if name != "flags"}
        return Estimates(flags=[self.flags[row] for row in rows.tolist()], **arrays)

    @classmethod
    def join(cls, parts: Sequence["Estimates"]) -> "Estimates":
        if len(parts) == 1:
            return parts[0]
        names = [field.name for field in fields(cls) if field.name != "flags"]
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return cls(flags=list(chain.from_iterable(part.flags for part in parts)), **arrays)


def blame(
    anomaly: np.ndarray, suspect: np.ndarray, readings: np.ndarray, expected: np.ndarray
) -> dict[str, Any]:
    """The fields that name each row's suspect."""
    named, rows = anomaly >= NAMED_FROM, np.arange(len(anomaly))
    return {
        "suspect": np.where(named, suspect, -1),
        "suspect_reads": _significant(np.where(named, readings[rows, suspect], np.nan)),
        "suspect_expected": _significant(np.where(named, expected[rows, suspect], np.nan)),
    }


def _significant(values: np.ndarray) -> np.ndarray:
    """To as many digits as any sensor has, so that the last ones do not depend on the batch or the file."""
    known = np.flatnonzero(~np.isnan(values))
    values[known] = [float(f"{value:.6g}") for value in values[known].tolist()]
    return values


def bounds(spec: ModelSpec, outputs: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """The graph's RUL, low and high, with the margins that calibration found. They may lie past the cap."""
    numbers = outputs[:, :3].T.astype(np.float64)
    rul, low, high = numbers
    table = spec.intervals
    for kind in np.flatnonzero(np.bincount(evidence)):
        rows = evidence == kind
        low[rows] -= np.interp(rul[rows], table.knots, table.below[kind])
        high[rows] += np.interp(rul[rows], table.knots, table.above[kind])
    return numbers


def published(spec: ModelSpec, rul: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Rows of RUL, low and high: ordered, within the cap, and rounded."""
    low = np.where(low < 1, 0, low)  # cycles are whole, so this much already allows for the last one
    ordered = np.stack((rul, np.minimum(low, rul), np.maximum(high, rul)), axis=1)
    return ordered.clip(0, spec.rul_cap).round(1)


def calibrated(spec: ModelSpec, outputs: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    return published(spec, *bounds(spec, outputs, evidence))


def health_of(spec: ModelSpec, rul: np.ndarray, alerting_risk: np.ndarray | None = None) -> np.ndarray:
    """Rare and sudden failures hardly move the mean. Their bundles alert on a risk, and health follows it."""
    health = (rul <= spec.degrading_below).astype(np.uint8) + (rul <= spec.critical_below)
    if alerting_risk is not None:
        by_risk = (alerting_risk >= spec.alerts.warning).astype(np.uint8) + (
            alerting_risk >= spec.alerts.critical
        )
        health = np.maximum(health, by_risk)
    health[np.isnan(rul)] = UNKNOWN
    return health
