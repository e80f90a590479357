"""A weighted sample of the recorded rows, on which the learners are fitted and compared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ruld.errors import UserError
from ruld.model.context import context_columns
from ruld.model.spec import ModelSpec
from ruld_trainer.data.runs import Run, prepared_groups

ROWS_A_FAILURE = 200
LEAST_EFFORT = 0.1
FEWEST_ROWS, MOST_ROWS = 5000, 20_000


@dataclass(frozen=True)
class RowSample:
    """In order of life and cycle. Each life's last usable row is among them."""

    runs: Sequence[Run]
    run: np.ndarray
    fold: np.ndarray
    later: np.ndarray
    context: np.ndarray
    remaining: np.ndarray  # at least, where not `failed`
    failed: np.ndarray
    weight: np.ndarray
    age: np.ndarray
    outlooks: Sequence[np.ndarray | None] = ()  # by life: a curve from its last reading, where one is known

    @classmethod
    def of(
        cls, spec: ModelSpec, runs: Sequence[Run], effort: float, random: np.random.Generator
    ) -> "RowSample":
        """Failures get at least half of the rows, however rare they are."""
        wanted = np.clip(ROWS_A_FAILURE * sum(run.failed for run in runs), FEWEST_ROWS, MOST_ROWS)
        wanted *= np.clip(effort, LEAST_EFFORT, 1)
        sizes = np.bincount([run.failed for run in runs], [len(run.cycles) for run in runs], 2)
        chances = np.minimum(1, np.maximum(wanted / 2, wanted - sizes[::-1]) / np.maximum(sizes, 1))
        parts, places = [], {run: at for at, run in enumerate(runs)}
        for group, rows, place, _, features in prepared_groups(spec, runs):
            usable = np.flatnonzero(place >= 0)
            chance = chances[rows.failed[usable].astype(int)]
            last = np.diff(rows.run[usable], append=-1) != 0
            drawn = last | (random.random(len(usable)) < chance)
            kept = usable[drawn]
            weight = rows.weight[kept] / np.where(last, 1, chance)[drawn]
            lives = places[group[0]] + rows.run[kept], rows.fold[kept], rows.later[kept]
            labels = rows.remaining[kept], rows.failed[kept], weight
            parts.append((*lives, features.context[place[kept]], *labels))
        if not parts:
            raise UserError("no reading has enough of the sensors to learn from: choose them with --sensors")
        run, fold, later, context, remaining, failed, weight = map(np.concatenate, zip(*parts, strict=True))
        age = context[:, context_columns(spec)["age"][0]] * spec.rul_cap
        return cls(runs, run, fold, later, context, remaining, failed, weight / weight.mean(), age)

    def foreseeing(self, outlooks: Sequence[np.ndarray | None]) -> "RowSample":
        return replace(self, outlooks=outlooks)

    @property
    def last(self) -> np.ndarray:
        """For each row, the last one of its life."""
        return np.searchsorted(self.run, self.run, side="right") - 1

    def outcomes(self, knots: np.ndarray, curves: np.ndarray) -> np.ndarray:
        """Each row's true curve, a step; or for a censored life, its last reading's outlook or curve.

        That reading says the most about a life, so it sharpens the labels of all earlier ones.
        """
        outcomes = (knots >= self.remaining[:, None]).astype(float)
        last = self.last
        for end in np.unique(last[~self.failed]):
            rows = slice(np.searchsorted(last, end), end + 1)
            ahead = knots - (self.remaining[rows, None] - self.remaining[end])
            outlook = self.outlooks[self.run[end]] if self.outlooks else None
            curve = curves[end] if outlook is None else outlook
            outlasted = min(float(np.interp(self.remaining[end], knots, curve)), 0.999)
            outcomes[rows] = (np.interp(ahead, knots, curve, left=0) - outlasted) / (1 - outlasted)
        return outcomes.clip(0, 1)


def recorded_inputs(
    spec: ModelSpec, runs: Sequence[Run], most: int, random: np.random.Generator
) -> dict[str, np.ndarray]:
    """The graph's inputs for about so many of the recorded rows, drawn at random."""
    chance, parts = most / sum(len(run.cycles) for run in runs), []
    for group in prepared_groups(spec, runs):
        usable = group.place[group.place >= 0]
        parts.append(group.features.inputs(random.permutation(usable)[: int(chance * len(usable)) + 1]))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
