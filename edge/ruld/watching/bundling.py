"""A bundle that only watches. It has the files of any other, so that every back end loads and checks it."""

from collections.abc import Sequence

import numpy as np
from msgspec import structs

from ruld.domain.levels import ON_ANOMALY, AlertPolicy
from ruld.model.bundle import TestVectors
from ruld.model.scale import (
    CAP_SHARE,
    CRITICAL_SHARE,
    DEGRADING_SHARE,
    SHORTEST_CAP,
    refuse_disorder,
    usual_horizons,
)
from ruld.model.screening import ScreenLimits
from ruld.model.screening.limits import NO_LIMIT
from ruld.model.spec import FeatureSpec, IntervalTable, ModelSpec, RegimeTables, RiskTable, TypicalLife
from ruld.model.watcher.tables import Profile, WatchTables
from ruld.watching.limit import Limit

NO_WEIGHTS = (8).to_bytes(8, "little") + b"{}      "  # an empty safetensors file
VECTORS = TestVectors(
    {"context": np.arange(-3, 9, dtype=np.float32).reshape(4, 3)},
    np.arange(-3, 9, dtype=np.float32).reshape(4, 3).clip(0),
)
SETTING_DEVIATIONS = 12  # from its mean, within which a column is plausibly this setting
LIMIT_DEGRADING_SHARE, LIMIT_CRITICAL_SHARE = 0.4, 0.16  # of the usual life's cap


def watching_spec(
    settings: Sequence[str], sensors: Sequence[str], tables: WatchTables, sample: np.ndarray, life: float
) -> ModelSpec:
    """One regime, around the most usual reading, gives each channel's range and what a simulation imitates.

    The cap is only a time scale, for judging warnings.
    """
    means, deviations = np.nanmean(sample, axis=0), np.nanstd(sample, axis=0)
    deviations = np.where(deviations > 0, deviations, np.abs(means) / 100 + 1e-9)
    usual = sample[np.nan_to_num(np.abs(sample - means) / deviations, nan=10).sum(axis=1).argmin()]
    means = np.where(np.isnan(usual), means, usual)
    count, zeros = len(settings), np.zeros(len(sensors))
    regimes = RegimeTables(
        centroids=means[None, :count],
        tolerances=SETTING_DEVIATIONS * deviations[:count],
        setting_deviations=deviations[:count] / 1e6,  # simulated sensors would not follow them
        means=means[None, count:],
        slopes=np.zeros((1, count, len(sensors))),
        deviations=deviations[None, count:],
        alignments=np.eye(len(sensors))[None],
    )
    noise = np.minimum(tables.fleet.roughness.min(axis=0) / deviations[count:], 1)
    cap = max(SHORTEST_CAP, float(round(CAP_SHARE * life)))
    return ModelSpec(
        settings=tuple(settings),
        sensors=tuple(sensors),
        rul_cap=cap,
        degrading_below=DEGRADING_SHARE * cap,
        critical_below=CRITICAL_SHARE * cap,
        regimes=regimes,
        screen=ScreenLimits(zeros, zeros, zeros, zeros, np.eye(len(sensors)), zeros, 0, zeros, zeros + 1),
        typical=TypicalLife(round(life), np.zeros((2, len(sensors))), noise),
        features=FeatureSpec(window=1, baseline_cycles=1, half_lives=()),
        intervals=IntervalTable(*np.zeros((3, 0))),
        alerts=ON_ANOMALY,
        gives_rul=False,
        watch=tables,
    )


def with_limit(
    spec: ModelSpec,
    limit: Limit,
    cap: float | None,
    degrading: float | None,
    critical: float | None,
    horizons: Sequence[int],
) -> ModelSpec:
    """Its remaining life is the time to the limit. What the user gave no value for fits the lives."""
    usual = CAP_SHARE * float(np.median(limit.lengths))
    cap = cap or max(SHORTEST_CAP, float(f"{CAP_SHARE * limit.lengths.max():.2g}"))
    usual = min(max(usual, SHORTEST_CAP), cap)
    degrading = degrading or float(round(LIMIT_DEGRADING_SHARE * usual))
    critical = critical or float(round(LIMIT_CRITICAL_SHARE * usual))
    refuse_disorder(cap, degrading, critical)
    if spec.watch and limit.is_wearing:
        spec = structs.replace(spec, watch=_unbounded(spec.watch, limit.table.channel - len(spec.settings)))
    return structs.replace(
        spec,
        rul_cap=cap,
        degrading_below=degrading,
        critical_below=critical,
        alerts=AlertPolicy("rul", degrading, critical, hysteresis=degrading),
        risk=RiskTable(tuple(sorted(set(horizons))) or usual_horizons(usual), np.zeros(0)),
        gives_rul=True,
        limit=limit.table,
    )


def _unbounded(tables: WatchTables, sensor: int) -> WatchTables:
    """Wear that is expected is no anomaly."""

    def without(profile: Profile) -> Profile:
        is_it = np.arange(len(profile.watched)) == sensor
        return structs.replace(profile, bounds=np.where(is_it, NO_LIMIT, profile.bounds))

    machines = {
        engine: structs.replace(each, profile=without(each.profile))
        for engine, each in tables.machines.items()
    }
    return structs.replace(tables, fleet=without(tables.fleet), machines=machines)


def empty_graph() -> bytes:
    """An ONNX graph of one Relu, which nothing asks. A gateway has no `onnx` package to write it with."""

    def field(number: int, *parts: bytes) -> bytes:
        content = b"".join(parts)  # under 128 bytes, so that its length is one byte
        return bytes((number << 3 | 2, len(content))) + content

    def integer(number: int, value: int) -> bytes:
        return bytes((number << 3, value))

    shape = field(2, field(1, field(2, b"batch")), field(1, integer(1, 3)))
    floats = field(2, field(1, integer(1, 1), shape))
    node = field(1, field(1, b"context"), field(2, b"rul"), field(4, b"Relu"))
    inputs, outputs = field(11, field(1, b"context"), floats), field(12, field(1, b"rul"), floats)
    ir_version, opset = integer(1, 8), field(8, integer(2, 17))
    return ir_version + field(7, node, field(2, b"watch"), inputs, outputs) + opset
