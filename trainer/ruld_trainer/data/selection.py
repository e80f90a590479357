"""Chooses the columns to learn from, and refuses one that gives away the label."""

from dataclasses import dataclass, replace

import numpy as np

from ruld.domain.channels import NASA_SENSORS, ChannelIndex, canonical, is_turbofan
from ruld.model.regimes import NO_REGIME
from ruld.errors import UserError
from ruld_trainer.config import TrainingSettings
from ruld_trainer.normalisation.regimes import find_regimes, trimmed, variance_shares
from ruld_trainer.data.runs import StackedRuns, Run

# The sensors of the published results. The other seven are constant in a regime, or take a few values.
CMAPSS_SENSORS = {NASA_SENSORS[number - 1] for number in (2, 3, 4, 7, 8, 9, 11, 12, 13, 14, 15, 17, 20, 21)}
MOST_CHANNELS = 256
SPARSEST = 0.5  # of the rows; a reading needs half its sensors, so rarer ones would cost estimates
MOSTLY = 0.5  # of the rows in a regime, with one value
TELLING = 0.2  # of a sensor's variance, explained by the cycles left
NOISELESS = 0.9995  # of a column's variance; no measurement follows the label so closely
PROPORTIONAL = 0.995  # correlation
BINS = 200


@dataclass(frozen=True)
class Selection:
    settings: tuple[str, ...]
    sensors: tuple[str, ...]
    dropped: dict[str, str]  # column: why
    runs: list[Run]  # over the settings, then the sensors
    regimes: np.ndarray  # of each row


def select(channels: tuple[str, ...], runs: list[Run], chosen: TrainingSettings) -> Selection:
    trusted = _positions(channels, chosen.trust, "--trust")
    if chosen.settings is None:
        settings = [at for at, name in enumerate(channels) if canonical(name).startswith("setting_")]
        settings = [at for at in settings if at not in _positions(channels, chosen.sensors, "--sensors")]
    else:
        settings = _positions(channels, chosen.settings, "--settings")
    why: dict[int, str] = {}
    if is_turbofan(channels) and not chosen.sensors:
        unused = [at for at, name in enumerate(channels) if canonical(name) not in CMAPSS_SENSORS]
        why |= {at: "dead or nearly so in C-MAPSS" for at in unused if at not in settings}
    if len(channels) - len(why) > MOST_CHANNELS:
        raise UserError(
            f"{len(channels)} columns are over the limit of {MOST_CHANNELS}: choose with --sensors"
        )

    rows = StackedRuns.of(runs)
    lengths = np.array([run.length for run in runs])[rows.run]
    for at, column in enumerate(rows.values.T):
        if at in why:
            continue
        if at not in trusted and (leak := _leak(column, rows, lengths)):
            raise UserError(
                f"the column {channels[at]!r} gives away the label: it follows {leak}, which nobody knows of "
                "an engine in service. Leave it out with --ignore, or if it is truly measured, pass --trust"
            )
        if np.isnan(column).mean() > SPARSEST:
            why[at] = "mostly missing"
        elif at not in settings and (reason := _no_measurement(column, rows)):
            why[at] = reason

    settings = [at for at in settings if at not in why]
    sensors = [at for at in range(len(channels)) if at not in why and at not in settings]
    regimes = find_regimes(rows.values[:, settings], rows.values[:, sensors])
    why |= {at: reason for at in sensors if (reason := _dead(rows.values[:, at], regimes, rows))}
    if not (sensors := [at for at in sensors if at not in why]):
        reasons = "; ".join(f"{channels[at]}: {reason}" for at, reason in why.items())
        raise UserError(f"no sensor carries signal ({reasons})")
    return Selection(
        tuple(channels[at] for at in settings),
        tuple(channels[at] for at in sensors),
        {channels[at]: why[at] for at in sorted(why)},
        [replace(run, values=run.values[:, settings + sensors]) for run in runs],
        regimes,
    )


def _positions(channels: tuple[str, ...], names: tuple[str, ...], option: str) -> list[int]:
    index = ChannelIndex(channels)
    if unknown := [name for name in names if index.find(name) is None]:
        raise UserError(f"{option} names {unknown[0]!r}, which is none of {', '.join(channels)}")
    return [at for name in dict.fromkeys(names) if (at := index.find(name)) is not None]


def _leak(column: np.ndarray, rows: StackedRuns, lengths: np.ndarray) -> str | None:
    known = rows.failed & ~np.isnan(column)
    column, remaining, lengths = column[known], rows.remaining[known], lengths[known]
    if len(column) < 2 or _correlation(column, rows.cycles[known]) > NOISELESS:
        return None
    if _correlation(column, remaining) > PROPORTIONAL or _share(remaining, column) > NOISELESS:
        return "the cycles left"
    if _share(BINS * remaining // lengths, column) > NOISELESS:
        return "the share of its life that is left"
    if _share(rows.run[known], column) > NOISELESS and _correlation(column, lengths) > PROPORTIONAL:
        return "the length of the life"
    return None


def _no_measurement(column: np.ndarray, rows: StackedRuns) -> str | None:
    known = ~np.isnan(column)
    column, cycles = column[known], rows.cycles[known]
    within_life = np.diff(rows.run[known]) == 0
    rates = np.diff(column)[within_life] / np.diff(cycles)[within_life]
    if not rates.any():
        return "constant within each life" if np.ptp(column) else "constant"
    if np.allclose(rates, rates[0], rtol=1e-4, atol=0) or _correlation(column, cycles) > NOISELESS:
        return "a counter"
    return None


def _dead(column: np.ndarray, regimes: np.ndarray, rows: StackedRuns) -> str | None:
    """One that seldom moves is kept if it moves near failure, as a count of debris does."""
    column = column.copy()
    commonest = 0
    for regime in np.unique(regimes[regimes != NO_REGIME]):
        here = (regimes == regime) & ~np.isnan(column)
        if here.any():
            values, counts = np.unique(column[here], return_counts=True)
            commonest += counts.max()
            column[here] -= values[counts.argmax()]
    known = (regimes != NO_REGIME) & ~np.isnan(column)
    if commonest <= MOSTLY * known.sum():
        return None
    known &= rows.failed
    nearness = np.log2(rows.remaining[known] + 1).astype(int)
    return None if _share(nearness, trimmed(column[known, None])[:, 0]) > TELLING else "dead or nearly so"


def _share(groups: np.ndarray, column: np.ndarray) -> float:
    return float(variance_shares(groups, column[:, None])[0])


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return abs(float(np.corrcoef(first, second)[0, 1])) if np.ptp(first) and np.ptp(second) else 0.0
