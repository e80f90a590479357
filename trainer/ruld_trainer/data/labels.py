"""What is known of each life's end, and the cap and health bounds that fit the lives."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from ruld.domain.channels import is_turbofan
from ruld.domain.lives import LATEST_START, Origin
from ruld.model.features import counter_is_age
from ruld.model.scale import CAP_SHARE, CRITICAL_SHARE, DEGRADING_SHARE, SHORTEST_CAP, refuse_disorder
from ruld.tables import History
from ruld.training.health import refuse_unknown_outcomes
from ruld.training.settings import TrainingSettings
from ruld_trainer.data.runs import Run, with_later
from ruld_trainer.data.survival import smoothed_survival

log = logging.getLogger(__name__)

JOINING = 0.05  # of the lives
LATEST_JOIN = 3  # times the longest record
CMAPSS_CAP = 125.0  # the cap of the published results


@dataclass(frozen=True)
class Scale:
    rul_cap: float
    degrading_below: float
    critical_below: float


def labelled(history: History) -> list[Run]:
    """Readings past a failure are left out. No life is guessed to have failed."""
    refuse_unknown_outcomes(history)
    runs, starts = [], []
    for life in history.lives:
        end = int(life.cycles[-1]) if life.failure_cycle is None else life.failure_cycle
        known = life.failure_cycle is not None
        run = Run(
            (life.source, life.engine), life.cycles, life.values, end, known, life.origin, life.replacements
        )
        if life.cycles[0] <= end:
            runs.append(replace(run.rows(life.cycles <= end), overhauled=life.outcome == "preventive"))
            starts.append(np.nan if life.stated_times is None else np.fmin.reduce(life.stated_times))
    return with_later(runs, np.array(starts))


def with_births(runs: list[Run]) -> tuple[list[Run], int]:
    """The runs with their ages, and the latest cycle at which a first reading's counter is taken for its age.

    That needs a fleet with late joins, whose counters are not far past the length of any life.
    """
    starts, renewed = np.array([(run.cycles[0], run.origin is Origin.EVENT) for run in runs]).T
    late = starts[(starts > LATEST_START) & (renewed == 0)]
    joins = len(late) > JOINING * len(runs) and np.median(late) < LATEST_JOIN * max(
        run.length for run in runs
    )
    latest = 2 * max(run.end for run in runs) if joins else 0
    births = np.where(counter_is_age(latest, starts, renewed == 1), 0, starts - 1)
    return [replace(run, birth=int(birth)) for run, birth in zip(runs, births, strict=True)], latest


def choose_scale(runs: list[Run], channels: tuple[str, ...], settings: TrainingSettings) -> Scale:
    survival = smoothed_survival(runs)
    usual_life = min(survival.age_when_failed(0.5), survival.oldest)
    suggested = max(SHORTEST_CAP, float(f"{CAP_SHARE * usual_life:.2g}"))
    like_cmapss = is_turbofan(channels) and CMAPSS_CAP / 2 < suggested < CMAPSS_CAP * 2
    cap = settings.rul_cap or (CMAPSS_CAP if like_cmapss else suggested)
    degrading = settings.degrading_below or float(round(DEGRADING_SHARE * cap))
    critical = settings.critical_below or float(round(CRITICAL_SHARE * cap))
    refuse_disorder(cap, degrading, critical)
    if cap > (longest := max(run.last_age for run in runs)):
        log.warning("the cap of %g cycles is past the longest life, of %d; try %g", cap, longest, suggested)
    return Scale(cap, degrading, critical)
