"""Which columns are conditions, which are watched, and why the others are not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ruld.domain.channels import ChannelIndex, canonical
from ruld.errors import UserError
from ruld.model.watcher.conditions import present_terms
from ruld.watching.history import Record

MOST_CHANNELS = 256
SPARSEST = 0.2  # of a machine's readings
MOSTLY_MISSING = "mostly missing"
SAMPLE_ROWS = 5000
FEWEST_COUNTS, COUNTS_A_RESET = 20, 200  # steps up that show a column to be a counter
FEWEST_FOR_LEVELS = 100  # rows
MOST_LEVELS, LEVEL_GAP, LEVEL_NOISE = 16, 0.03, 1e-3  # of a column's range; of its variance
HOPPING = 0.1  # of the readings
MOST_HIDDEN = 4


@dataclass(frozen=True)
class Columns:
    settings: list[int]
    sensors: list[int]
    dropped: dict[str, str]  # column: why


def positions(channels: Sequence[str], names: Sequence[str], option: str) -> list[int]:
    index = ChannelIndex(channels)
    if unknown := [name for name in names if index.find(name) is None]:
        raise UserError(f"{option} names {unknown[0]!r}, which is none of {', '.join(channels)}")
    return list(dict.fromkeys(at for name in names if (at := index.find(name)) is not None))


def choose_columns(
    channels: Sequence[str], records: Sequence[Record], settings: Sequence[str] | None, named: Sequence[str]
) -> Columns:
    """With `settings` None they are looked for. A sensor that the user `named` is kept if it has values."""
    if len(channels) > MOST_CHANNELS:
        raise UserError(
            f"{len(channels)} columns are over the limit of {MOST_CHANNELS}: choose with --sensors"
        )
    kept = positions(channels, named, "--sensors")
    if settings is None:
        settings = [name for name in channels if canonical(name).startswith("setting_") and name not in named]
        settings = settings or None
    conditions = positions(channels, settings or (), "--settings")
    why = {}
    for at in range(len(channels)):
        columns = [record.values[record.healthy, at] for record in records]
        known = [column[np.isfinite(column)] for column in columns]
        shares = [len(values) / len(column) for values, column in zip(known, columns, strict=True)]
        steps = [np.diff(values) for values in known]
        if not any(shares) or (max(shares) < SPARSEST and at not in kept):
            why[at] = MOSTLY_MISSING
        elif at in conditions or at in kept:
            continue
        elif not any(each.any() for each in steps):
            why[at] = "constant"
        elif _counts(steps):
            why[at] = "a counter"
    conditions = [at for at in conditions if at not in why]
    sensors = [at for at in range(len(channels)) if at not in why and at not in conditions]
    if settings is None and len(sensors) > 1:
        sample = np.concatenate([record.values[record.healthy][:SAMPLE_ROWS, sensors] for record in records])
        conditions = [
            sensors[at] for at in _hidden_settings(sample[np.isfinite(sample).all(axis=1)][:SAMPLE_ROWS])
        ]
        sensors = [at for at in sensors if at not in conditions]
    if not sensors:
        reasons = "; ".join(f"{name}: {why.get(at, 'a setting')}" for at, name in enumerate(channels))
        raise UserError(f"no sensor carries signal ({reasons})")
    return Columns(conditions, sensors, {channels[at]: reason for at, reason in why.items()})


def _counts(machines: Sequence[np.ndarray]) -> bool:
    """Like running hours or starts, it keeps rising on the usual machine, and falls only when it is reset."""
    steps = np.concatenate(machines)
    usual_rises = np.median([np.count_nonzero(each > 0) for each in machines])
    rising = usual_rises >= FEWEST_COUNTS and (steps < 0).sum() <= (steps > 0).sum() / COUNTS_A_RESET
    return bool(rising or np.allclose(steps, steps[0], rtol=1e-4, atol=0))


def _hidden_settings(columns: np.ndarray) -> list[int]:
    """Those that hop cleanly between a few levels, and take most of the others with them."""
    if len(columns) < FEWEST_FOR_LEVELS:
        return []
    spreads, noises = columns.var(axis=0) + 1e-100, {}
    for at, column in enumerate(columns.T):
        ordered = np.sort(column)
        level = np.searchsorted(ordered[1:][np.diff(ordered) > LEVEL_GAP * np.ptp(column)], column, "right")
        if level.max() < MOST_LEVELS and (np.diff(level) != 0).mean() > HOPPING:
            left = _unexplained(np.eye(level.max() + 1)[level], columns) / spreads
            if left[at] < LEVEL_NOISE and np.median(left) < 0.5:
                noises[at] = left[at]
    chosen: list[int] = []
    standard = (columns - columns.mean(axis=0)) / np.sqrt(spreads)
    for at in sorted(noises, key=noises.__getitem__):
        if _unexplained(present_terms(standard[:, chosen]), standard[:, at]) > 10 * noises[at] + 1e-9:
            chosen.append(at)
    return sorted(chosen[: min(MOST_HIDDEN, len(spreads) - 1)])


def _unexplained(terms: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return (columns - terms @ np.linalg.lstsq(terms, columns, rcond=None)[0]).var(axis=0)
