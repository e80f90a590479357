"""Which of a history's readings may be learnt from as healthy."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ruld.domain.readings import DAY
from ruld.errors import UserError
from ruld.tables import History, Life, read_moment, read_periods
from ruld.training.settings import TrainingSettings
from ruld.watching.history import Readings

Period = tuple[str, float, float]  # an engine, and the start and end in seconds

RUN_UP = 60 * DAY
FEWEST_FAILURES = 5  # for remaining life


def has_failed(life: Life) -> bool:
    """Read to its failure, and not only known to fail later. The last cycles are often not logged."""
    if life.failure_cycle is None or life.failure_cycle < life.cycles[0]:
        return False
    return life.failure_cycle - life.cycles[-1] <= max(1, (life.failure_cycle - life.cycles[0] + 1) // 20)


def refuse_unknown_outcomes(history: History) -> None:
    """No life is guessed to have failed, or to have stayed healthy."""
    for life in history.lives:
        if life.outcome is None and life.failure_cycle is None:
            raise UserError(
                f"{life.source} does not say whether engine {life.engine} failed. Add a column `outcome` "
                "(failed, preventive or running); or pass --failures FILE, --fails-at CONDITION, "
                "--outcome-column, --rul-column or --life-column; or keep NASA's file name "
                "(train_FD001.txt); or pass --all-failed or --none-failed if that is true of every life"
            )


def machines(history: History, unhealthy: Sequence[Period]) -> dict[str, list[Readings]]:
    """Files that use one id for different machines keep them apart, and none of those gets the bare id."""
    lives: dict[tuple[str, str], list[Life]] = defaultdict(list)
    for life in history.lives:
        lives[life.engine, life.source].append(life)
    uses = Counter(engine for engine, _ in lives)
    return {
        engine if uses[engine] == 1 else f"{engine} of {source}": _healthy_readings(own, unhealthy)
        for (engine, source), own in lives.items()
    }


def runs_for_months(lives: Sequence[Life]) -> bool:
    dated = [life.times[~np.isnan(life.times)] for life in lives if life.times is not None]
    return any(len(times) and np.ptp(times) > 2 * RUN_UP for times in dated)


def unhealthy_periods(
    history: History, settings: TrainingSettings, others: Sequence[str] = ()
) -> list[Period]:
    """Those that the user lists, and the run-up to each failure, even to one that comes after --until."""
    if not settings.unhealthy:
        return run_ups(history)
    own = history.by_engine()
    listed = read_periods(settings.unhealthy, settings.layout(), [*dict.fromkeys((*own, *others))])
    periods = [period for period in listed if period[0] in own]
    for engine, _, _ in periods:
        _times(own[engine][0], "--unhealthy")
    return periods + run_ups(history)


def run_ups(history: History) -> list[Period]:
    if not runs_for_months(history.lives):
        return []
    ends = ((life.engine, _failure_time(life)) for life in history.lives)
    return [(engine, end - RUN_UP, end) for engine, end in ends if end is not None]


def within(history: History, settings: TrainingSettings) -> History:
    """The readings from --from up to --until. A life that is cut short has not failed yet."""
    if not (settings.since or settings.until):
        return history
    start = read_moment(settings.since, settings.layout()) if settings.since else -np.inf
    end = read_moment(settings.until, settings.layout()) if settings.until else np.inf
    lives = []
    for life in history.lives:
        times = _times(life, "--from or --until")
        if (kept := (times >= start) & (times < end)).any():
            cut: dict[str, Any] = {
                name: value[kept] for name, value in vars(life).items() if isinstance(value, np.ndarray)
            }
            if (times >= end).any() and not (life.failure_cycle or np.inf) <= cut["cycles"][-1]:
                cut |= {"outcome": "running", "failure_cycle": None}
            lives.append(replace(life, **cut))
    if not lives:
        raise UserError("no reading lies between --from and --until")
    return replace(history, lives=lives)


def _failure_time(life: Life) -> float | None:
    if life.failure_cycle is None or life.times is None:
        return None
    times = life.times[(life.cycles <= life.failure_cycle) & ~np.isnan(life.times)]
    return float(times[-1]) if len(times) else None


def _healthy_readings(lives: Sequence[Life], unhealthy: Sequence[Period]) -> list[Readings]:
    """One machine's lives. Where they are short or undated, the run-up is the second half of a failed one."""
    periods = [(start, end) for engine, start, end in unhealthy if engine == lives[0].engine]
    is_long, readings = runs_for_months(lives), []
    for life in lives:
        healthy = np.ones(len(life.cycles), bool)
        if (failure := life.failure_cycle) is not None:
            is_dated = is_long and _failure_time(life) is not None
            healthy &= life.cycles <= (failure if is_dated else (life.cycles[0] + failure) / 2)
        if life.times is not None:
            for start, end in periods:
                healthy &= ~((life.times >= start) & (life.times <= end))
        readings.append(Readings(life.cycles, life.values, life.stated_times, healthy, life.times))
    return readings


def _times(life: Life, option: str) -> np.ndarray:
    if life.times is None:
        raise UserError(
            f"{option} needs times, and {life.source} has none. Name their column with --time-column"
        )
    return life.times
