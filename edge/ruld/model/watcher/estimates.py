"""The watcher's findings as estimates, alone or beside a remaining life."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ruld.domain.levels import ON_ANOMALY
from ruld.model.estimates import NEAR_CAP, RISK_DIGITS, UNKNOWN, Estimates, blame, health_of, published
from ruld.model.extrapolation import risk_within
from ruld.model.flags import LIFE_FLAGS, FlagNames
from ruld.model.regimes import NO_REGIME
from ruld.model.spec import ModelSpec
from ruld.model.usage import days_left
from ruld.model.watcher.run import Findings


def watched_estimates(
    spec: ModelSpec,
    found: Findings,
    values: np.ndarray,
    flag_names: FlagNames,
    horizons: Sequence[int],
    expected: bool,
) -> Estimates:
    count, flags = len(values), len(LIFE_FLAGS)
    readings = values[:, len(spec.settings) : len(spec.settings + spec.sensors)]
    codes = np.zeros((count, flags + len(spec.inputs)), np.uint8)
    codes[:, LIFE_FLAGS.index("warming_up")] = found.settling
    codes[:, LIFE_FLAGS.index("unknown_regime")] = found.unfamiliar
    codes[:, flags : flags + len(spec.settings + spec.sensors)] = found.faults
    anomaly = found.anomaly.round(2)
    known = ~np.isnan(anomaly)
    return Estimates(
        rul=np.full(count, np.nan),
        low=np.full(count, np.nan),
        high=np.full(count, np.nan),
        capped=np.zeros(count, bool),
        health=np.where(known, np.digitize(anomaly, (ON_ANOMALY.warning, ON_ANOMALY.critical)), UNKNOWN),
        regime=np.where(found.unfamiliar, NO_REGIME, 0),
        flags=flag_names(codes),
        drift=(found.change * known[:, None] / spec.regimes.deviations.mean(axis=0)).astype(np.float32),
        young_distance=np.full(count, np.nan),
        risk=np.full((count, len(horizons)), np.nan),
        days=np.full((count, 3), np.nan),
        anomaly=anomaly,
        **blame(anomaly, found.suspect, readings, found.expected),
        expected=found.expected if expected else np.zeros((count, 0)),
    )


def beside_rul(forecast: Estimates, watched: Estimates) -> Estimates:
    """The forecast, with the watcher's anomaly. While that warns, it also says which sensors have moved."""
    warns = watched.anomaly >= ON_ANOMALY.warning
    return replace(
        forecast,
        drift=np.where(warns[:, None], watched.drift, forecast.drift),
        anomaly=watched.anomaly,
        suspect=watched.suspect,
        suspect_reads=watched.suspect_reads,
        suspect_expected=watched.suspect_expected,
        expected=watched.expected,
    )


def with_time_to_limit(
    spec: ModelSpec, watched: Estimates, left: np.ndarray, days_per_cycle: np.ndarray, horizons: Sequence[int]
) -> Estimates:
    """Health is the worse of what the two say. If one says nothing, the other's `normal` is not enough."""
    numbers = published(spec, *left.T)
    both = np.stack((health_of(spec, numbers[:, 0]), watched.health))
    worst = np.where(both == UNKNOWN, 0, both).max(axis=0)
    health = np.where((worst == 0) & (both == UNKNOWN).any(axis=0), UNKNOWN, worst)
    numbers[health == UNKNOWN] = np.nan
    risk = risk_within(np.where(np.isnan(numbers), np.nan, left), np.array(horizons))
    return replace(
        watched,
        rul=numbers[:, 0],
        low=numbers[:, 1],
        high=numbers[:, 2],
        capped=numbers[:, 0] >= NEAR_CAP * spec.rul_cap,
        health=health,
        risk=risk.round(RISK_DIGITS),
        days=days_left(numbers, days_per_cycle),
    )
