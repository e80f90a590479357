"""Lives as the trainer sees them: labelled, and split by engine."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from ruld.domain.lives import Origin
from ruld.model.context import Features
from ruld.model.features import FeatureStep
from ruld.model.spec import ModelSpec

FOLDS = 5
LATER = FOLDS  # as if one more fold: the lives that began last, where there are times
LATER_SHARE = 1 / 3  # of the failures
FEWEST_EARLIER, FEWEST_LATER = 3, 2  # failures
GROUP_ROWS = 60_000
FEWEST_KEPT = 50  # lives of each outcome, however long


class InFolds(Protocol):
    """One life, or many rows."""

    @property
    def fold(self) -> Any: ...

    @property
    def later(self) -> Any: ...


@dataclass(frozen=True, eq=False)
class Run:
    """One life. It fails at cycle `end`, or if not `failed` is only known to have lasted that long."""

    engine: tuple[str, str]  # source and id: the unit of every split
    cycles: np.ndarray
    values: np.ndarray
    end: int
    failed: bool
    origin: Origin = Origin.FIRST_SEEN
    replacements: Sequence[tuple[str, int]] = ()
    fold: int = 0
    prelude: int = 0  # readings at the start that are history only: the labels are not theirs
    overhauled: bool = False
    attributes: np.ndarray = field(default_factory=lambda: np.zeros(0))
    birth: int = 0  # the cycle at which its age was 0
    weight: float = 1  # the lives that it stands for
    whole: bool = True  # false once its start is cut off or its counter falsified, on purpose
    later: bool = False  # it is among those that began last

    @property
    def entry(self) -> int:
        """Its age at the first reading."""
        return int(self.cycles[0]) - self.birth

    @property
    def last_age(self) -> int:
        return self.end - self.birth

    @property
    def remaining(self) -> np.ndarray:
        return np.maximum(self.end - self.cycles, 0)

    @property
    def length(self) -> int:
        return self.end - int(self.cycles[0]) + 1

    @property
    def seen_failing(self) -> bool:
        """Read to its failure, and not only known to fail later. The last cycles are often not logged."""
        return self.failed and self.end - int(self.cycles[-1]) <= max(1, self.length // 20)

    def rows(self, kept: np.ndarray | slice) -> "Run":
        return replace(self, cycles=self.cycles[kept], values=self.values[kept])


@dataclass(frozen=True)
class StackedRuns:
    """Many runs, end to end."""

    run: np.ndarray
    cycles: np.ndarray
    values: np.ndarray
    remaining: np.ndarray
    failed: np.ndarray
    fold: np.ndarray
    later: np.ndarray
    labelled: np.ndarray
    weight: np.ndarray
    whole: np.ndarray

    @classmethod
    def of(cls, runs: Sequence[Run]) -> "StackedRuns":
        run = np.repeat(np.arange(len(runs)), [len(each.cycles) for each in runs])
        return cls(
            run,
            np.concatenate([each.cycles for each in runs]),
            np.concatenate([each.values for each in runs]),
            np.concatenate([each.remaining for each in runs]),
            np.array([each.failed for each in runs])[run],
            np.array([each.fold for each in runs])[run],
            np.array([each.later for each in runs])[run],
            np.concatenate([np.arange(len(each.cycles)) >= each.prelude for each in runs]),
            np.array([each.weight for each in runs], float)[run],
            np.array([each.whole for each in runs])[run],
        )


class PreparedGroup(NamedTuple):
    runs: list[Run]
    rows: StackedRuns
    place: np.ndarray  # of each row in `features`, or -1 where it is not usable
    evidence: np.ndarray
    features: Features


def prepared_groups(spec: ModelSpec, runs: Iterable[Run]) -> Iterator[PreparedGroup]:
    """Whole runs, put through the daemon's feature step. A group with no usable row is left out."""
    step = FeatureStep(spec)
    for group in _groups(runs):
        rows, slots = StackedRuns.of(group), [step.open(run.origin, run.replacements) for run in group]
        values = np.hstack((rows.values, np.array([run.attributes for run in group])[rows.run]))
        prepared = step.prepare(np.array(slots)[rows.run], rows.cycles, values)
        for slot in slots:
            step.close(slot)
        if prepared.features is not None:
            yield PreparedGroup(group, rows, prepared.place, prepared.evidence, prepared.features)


def in_folds(runs: Sequence[Run], count: int, seed: int) -> list[Run]:
    """An engine's lives stay together, unless too few engines failed to fill the folds.

    Failures and sources spread evenly.
    """
    by_engine = not 0 < len({run.engine for run in runs if run.seen_failing}) < count
    units = [(*run.engine, 0 if by_engine else at) for at, run in enumerate(runs)]
    failed = {unit for unit, run in zip(units, runs, strict=True) if run.seen_failing}
    distinct = sorted(set(units))
    shuffled = [distinct[at] for at in np.random.default_rng(seed).permutation(len(distinct))]
    shuffled.sort(key=lambda unit: (unit not in failed, unit[0]))
    fold_of = {unit: at % count for at, unit in enumerate(shuffled)}
    return [replace(run, fold=fold_of[unit]) for unit, run in zip(units, runs, strict=True)]


def machine_numbers(runs: Sequence[Run]) -> np.ndarray:
    """A machine's lives share its site, its load and its sensors, so they count as one in every bound."""
    return np.unique([":".join(run.engine) for run in runs], return_inverse=True)[1]


def with_later(runs: Sequence[Run], starts: np.ndarray) -> list[Run]:
    """Marks the lives that began last. `starts` are their times, or NaN.

    Lives are parted by their start: to part them by their end would leave only short ones to learn from.
    """
    of_failures = starts[[run.seen_failing for run in runs]]
    if np.isnan(starts).any() or not len(of_failures):
        return list(runs)
    cut = np.quantile(of_failures, 1 - LATER_SHARE)
    if (of_failures > cut).sum() < FEWEST_LATER or (of_failures <= cut).sum() < FEWEST_EARLIER:
        return list(runs)
    return [replace(run, later=bool(start > cut)) for run, start in zip(runs, starts, strict=True)]


def folds_of(runs: Sequence[Run]) -> range:
    return range(FOLDS + any(run.later for run in runs))


def is_held_out(lives: InFolds, fold: int | None) -> Any:
    """Nothing is held out of the model whose fold is None."""
    return lives.later if fold == LATER else lives.fold == fold


def thinned(runs: Sequence[Run], rows: int, random: np.random.Generator) -> list[Run]:
    """Lives of about so many rows in all, weighted to stand for the rest. Rare failures are all kept."""
    kinds = [[run for run in runs if run.failed == failed] for failed in (True, False)]
    sizes = [sum(len(run.cycles) for run in kind) for kind in kinds]
    kept = []
    for kind, size, other in zip(kinds, sizes, sizes[::-1], strict=True):
        count = min(
            len(kind), max(FEWEST_KEPT, round(len(kind) * max(rows / 2, rows - other) / max(size, 1)))
        )
        chosen = np.sort(random.permutation(len(kind))[:count])
        kept += [replace(kind[at], weight=kind[at].weight * len(kind) / count) for at in chosen]
    return kept


def _groups(runs: Iterable[Run]) -> Iterator[list[Run]]:
    """Runs in lists of about GROUP_ROWS rows, which bounds memory whatever the size of the history."""
    group, rows = [], 0
    for run in runs:
        group.append(run)
        if (rows := rows + len(run.cycles)) >= GROUP_ROWS:
            yield group
            group, rows = [], 0
    if group:
        yield group
