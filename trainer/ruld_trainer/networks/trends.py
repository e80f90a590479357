"""What the life context says of wear: levels, changes, slopes, and the time to the level of failure.

Only sums of two terms, products and quotients are used. Those are rounded alike at every batch size, so a
tree that compares them with its thresholds takes the same branch however readings are batched.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ruld.model.context import context_columns, context_size
from ruld.model.spec import ModelSpec

Terms = dict[int, float]  # a column of the context: its sign
SHORTEST_LAG = 0.3  # cycles; keeps a slope finite at the first reading
TINY = 1e-6


@dataclass(frozen=True)
class Figure:
    """`change / (lag + floor)`; or with a `level`, the time in which that pace takes it to the `goal`."""

    sensor: int | None
    change: Terms
    lag: Terms | None = None
    floor: float = 1
    level: Terms | None = None
    goal: float = 0


def figures(spec: ModelSpec, wear: np.ndarray, at_failure: np.ndarray) -> list[Figure]:
    """Every candidate. `wear` is each sensor's usual change from new to its level `at_failure`."""
    columns = {name: at.tolist() for name, at in context_columns(spec).items()}
    lags, floor = columns["lags"], SHORTEST_LAG / spec.rul_cap
    found = [Figure(None, {at: 1}) for part in ("age", "conditions", "attributes") for at in columns[part]]
    for sensor, baseline in enumerate(columns["baseline"]):
        means, way = columns["means"][sensor :: len(spec.sensors)], -1.0 if wear[sensor] < 0 else 1.0
        found += [Figure(sensor, {baseline: 1}), Figure(sensor, {means[0]: 1})]
        found += [Figure(sensor, {baseline: 1, mean: 1}) for mean in means[:3]]
        found += [Figure(sensor, {means[0]: 1}, {lags[-1]: 1}, 0.02)]
        level, goal = {baseline: way, means[0]: way}, way * float(at_failure[sensor])
        for at in range(len(lags) - 1):
            slope = {means[at]: way, means[at + 1]: -way}, {lags[at + 1]: 1.0, lags[at]: -1.0}, floor
            found += [Figure(sensor, *slope), Figure(sensor, *slope, level, goal)]
    return sorted(found, key=lambda figure: figure.level is not None)


class WearTrends(nn.Module):
    changes: Tensor
    lags: Tensor
    floors: Tensor
    levels: Tensor
    goals: Tensor
    timed: Tensor

    def __init__(self, spec: ModelSpec, chosen: Sequence[Figure]) -> None:
        super().__init__()
        self.figures = chosen
        for name, part in (("changes", "change"), ("lags", "lag"), ("levels", "level")):
            matrix = torch.zeros(context_size(spec), len(chosen))
            for at, figure in enumerate(chosen):
                for column, sign in (getattr(figure, part) or {}).items():
                    matrix[column, at] = sign
            self.register_buffer(name, matrix)
        self.register_buffer("floors", torch.tensor([float(figure.floor) for figure in chosen]))
        self.register_buffer("goals", torch.tensor([float(figure.goal) for figure in chosen]))
        self.register_buffer("timed", torch.tensor([float(figure.level is not None) for figure in chosen]))

    def forward(self, context: Tensor) -> Tensor:
        """A time t, in caps, is given as t / (t + 1)."""
        change, lag = context @ self.changes, (context @ self.lags).relu() + self.floors
        way_to_go = (self.goals - context @ self.levels).relu() * lag
        time = way_to_go / (way_to_go + change.clamp(min=TINY))
        return self.timed * time + (1 - self.timed) * (change / lag)
