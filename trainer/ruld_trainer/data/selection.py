"""Chooses the columns to learn from."""

from collections.abc import Container
from dataclasses import dataclass, replace

import numpy as np

from ruld.domain.channels import NASA_SENSORS, ChannelIndex, canonical, is_turbofan
from ruld.errors import UserError
from ruld.model.regimes import NO_REGIME
from ruld.training.settings import TrainingSettings
from ruld_trainer.data.labels import with_births
from ruld_trainer.data.runs import Run, StackedRuns
from ruld_trainer.normalisation.regimes import find_regimes, hidden_settings

# The sensors of the published results. The other seven are constant in a regime, or take a few values.
CMAPSS_SENSORS = {NASA_SENSORS[number - 1] for number in (2, 3, 4, 7, 8, 9, 11, 12, 13, 14, 15, 17, 20, 21)}
MOST_CHANNELS = 256
SPARSEST = 0.5  # of the rows; a reading needs half its sensors, so rarer ones would cost estimates
COMPUTED = 0.99999  # correlation; the cleanest measurement follows the counter less closely


@dataclass(frozen=True)
class ChosenColumns:
    settings: tuple[str, ...]
    sensors: tuple[str, ...]
    attributes: tuple[str, ...]
    dropped: dict[str, str]  # column: why
    runs: list[Run]  # whose values are the settings, then the sensors
    regimes: np.ndarray  # of each row
    spare: dict[str, np.ndarray]  # the rows of each dropped column of numbers
    latest_join: int
    texts: Container[float]  # the attributes' values that stand for text


def select(
    channels: tuple[str, ...], runs: list[Run], chosen: TrainingSettings, texts: Container[float] = ()
) -> ChosenColumns:
    runs, latest_join = with_births(runs)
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

    rows, attributes = StackedRuns.of(runs), []
    named = _positions(channels, chosen.attributes, "--attributes")
    for at, column in enumerate(rows.values.T):
        if at in why:
            continue
        if np.isnan(column).all() or (at not in named and np.isnan(column).mean() > SPARSEST):
            why[at] = "mostly missing"
        elif at in settings:
            continue
        elif np.nanmin(column) == np.nanmax(column):
            why[at] = "constant"
        elif at in named or _fixed_for_a_life(column, rows):
            attributes.append(at)
        elif _counts(column, rows):
            why[at] = "a counter"

    settings = [at for at in settings if at not in why and at not in attributes]
    sensors = [at for at in range(len(channels)) if at not in {*why, *settings, *attributes}]
    if sensors and chosen.settings is None and not settings:
        settings = [sensors[at] for at in hidden_settings(rows.values[:, sensors])]
        sensors = [at for at in sensors if at not in settings]
    regimes = find_regimes(rows.values[:, settings], rows.values[:, sensors])
    why |= {at: "constant in each regime" for at in sensors if _dead(rows.values[:, at], regimes)}
    if not (sensors := [at for at in sensors if at not in why]):
        reasons = "; ".join(f"{channels[at]}: {why.get(at, 'no sensor')}" for at in range(len(channels)))
        raise UserError(f"no sensor carries signal ({reasons})")
    return ChosenColumns(
        settings=tuple(channels[at] for at in settings),
        sensors=tuple(channels[at] for at in sensors),
        attributes=tuple(channels[at] for at in attributes),
        dropped={channels[at]: why[at] for at in sorted(why)},
        runs=[
            replace(
                run, values=run.values[:, settings + sensors], attributes=_first(run.values[:, attributes])
            )
            for run in runs
        ],
        regimes=regimes,
        spare={channels[at]: rows.values[:, at] for at in sorted(why) if at not in named},
        latest_join=latest_join,
        texts=texts,
    )


def _first(columns: np.ndarray) -> np.ndarray:
    return columns[np.isnan(columns).argmin(axis=0), np.arange(columns.shape[1])]


def _positions(channels: tuple[str, ...], names: tuple[str, ...], option: str) -> list[int]:
    index = ChannelIndex(channels)
    if unknown := [name for name in names if index.find(name) is None]:
        raise UserError(f"{option} names {unknown[0]!r}, which is none of {', '.join(channels)}")
    return [at for name in dict.fromkeys(names) if (at := index.find(name)) is not None]


def _steps(column: np.ndarray, rows: StackedRuns) -> np.ndarray:
    """The change for each cycle, within lives."""
    known = ~np.isnan(column)
    within_life = np.diff(rows.run[known]) == 0
    return np.diff(column[known])[within_life] / np.diff(rows.cycles[known])[within_life]


def _fixed_for_a_life(column: np.ndarray, rows: StackedRuns) -> bool:
    return not _steps(column, rows).any()


def _counts(column: np.ndarray, rows: StackedRuns) -> bool:
    rates, known = _steps(column, rows), ~np.isnan(column)
    return (
        np.allclose(rates, rates[0], rtol=1e-4, atol=0)
        or _correlation(column[known], rows.cycles[known]) > COMPUTED
    )


def _dead(column: np.ndarray, regimes: np.ndarray) -> bool:
    """One that seldom moves is kept: a count of debris or of bad sectors says much when it does."""
    known = ~np.isnan(column) & (regimes != NO_REGIME)
    return not any(np.ptp(column[known & (regimes == each)]) for each in np.unique(regimes[known]))


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return abs(float(np.corrcoef(first, second)[0, 1])) if np.ptp(first) and np.ptp(second) else 0.0
