"""Which of a history's readings may be learnt from as healthy."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ruld.domain.readings import DAY
from ruld.errors import UserError
from ruld.tables import History, Life
from ruld.watching.history import Readings

Period = tuple[str | None, float, float]  # an engine, or None for all; the start and end in seconds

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


def within(history: History, start: float, end: float) -> History:
    """The readings of those times. A life that is cut short has not failed yet."""
    lives = []
    for life in history.lives:
        kept = (_times(life, "--from and --until") >= start) & (_times(life, "--from and --until") <= end)
        if kept.any():
            cut = {name: value[kept] for name, value in vars(life).items() if isinstance(value, np.ndarray)}
            ending = {} if kept[-1] else {"outcome": "running", "failure_cycle": None}
            lives.append(replace(life, **cut, **ending))  # type: ignore[arg-type]
    if not lives:
        raise UserError("no reading lies between --from and --until")
    return replace(history, lives=lives)


def _healthy_readings(lives: Sequence[Life], unhealthy: Sequence[Period]) -> list[Readings]:
    """One machine's lives, less the unhealthy periods and the run-up to each failure.

    The run-up is 60 days, and reaches back into earlier lives. Where all lives are short or undated, it is
    the second half of the one that failed.
    """
    periods = [(start, end) for engine, start, end in unhealthy if engine in (None, lives[0].engine)]
    is_long = runs_for_months(lives)
    masks = []
    for life in lives:
        masks.append(healthy := np.ones(len(life.cycles), bool))
        if life.failure_cycle is None:
            continue
        healthy &= life.cycles <= life.failure_cycle
        if is_long and life.times is not None and healthy.any() and (end := life.times[healthy][-1]) > 0:
            periods.append((end - RUN_UP, end))
        else:
            healthy &= 2 * life.cycles <= life.cycles[0] + life.failure_cycle
    for life, healthy in zip(lives, masks, strict=True):
        for start, end in periods:
            times = _times(life, "--unhealthy")
            healthy &= ~((times >= start) & (times <= end))
    return [
        Readings(life.cycles, life.values, life.stated_times, healthy)
        for life, healthy in zip(lives, masks, strict=True)
    ]


def _times(life: Life, option: str) -> np.ndarray:
    if life.times is None:
        raise UserError(
            f"{option} needs times, and {life.source} has none. Name their column with --time-column"
        )
    return life.times
