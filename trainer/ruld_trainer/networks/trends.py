"""What the life context says of wear: levels, changes, ratios, slopes, and the time to a failure's level."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ruld.model.context import context_columns, context_size
from ruld.model.spec import ModelSpec

Terms = dict[int, float]  # a column of the context: its sign
SHORTEST_LAG = 0.3  # cycles; keeps a slope finite at the first reading
SLOWEST = 0.5  # deviations in a cap; at a slower pace, rounding would decide the time to a level
NEAR_ZERO = 20  # deviations; a sensor that reads further from zero changes by much the same share in all


@dataclass(frozen=True)
class Feature:
    """`change / (|over + offset| + floor)`; or with a `level`, the time at this pace to the `goal`."""

    sensor: int | None
    change: Terms
    over: Terms | None = None
    floor: float = 1
    level: Terms | None = None
    goal: float = 0
    offset: float = 0


def features(spec: ModelSpec, wear: np.ndarray, at_failure: np.ndarray) -> list[Feature]:
    """Every candidate. `wear` is each sensor's usual change from new to its level `at_failure`."""
    columns = {name: at.tolist() for name, at in context_columns(spec).items()}
    lags, floor = columns["lags"], SHORTEST_LAG / spec.rul_cap
    from_zero = (spec.regimes.means / spec.regimes.deviations).mean(axis=0)
    found = [Feature(None, {at: 1}) for part in ("age", "conditions", "attributes") for at in columns[part]]
    for sensor, baseline in enumerate(columns["baseline"]):
        means, way = columns["means"][sensor :: len(spec.sensors)], -1.0 if wear[sensor] < 0 else 1.0
        found += [Feature(sensor, {baseline: 1}), Feature(sensor, {means[0]: 1})]
        found += [Feature(sensor, {baseline: 1, mean: 1}) for mean in means[:3]]
        found += [Feature(sensor, {means[0]: 1}, {lags[-1]: 1}, 0.02)]
        # The share of the change that is recent, which rises as wear speeds up.
        found += [Feature(sensor, {means[0]: 1, means[-2]: -1}, {means[0]: 1}, 0.1)]
        if abs(usual := float(from_zero[sensor])) < NEAR_ZERO:
            found += [
                Feature(sensor, {means[0]: 1}, {baseline: 1}, 0.05, offset=usual),
                Feature(
                    sensor, {means[1]: 1, means[-2]: -1}, {baseline: 1, means[-2]: 1}, 0.05, offset=usual
                ),
            ]
        level, goal = {baseline: way, means[0]: way}, way * float(at_failure[sensor])
        for at in range(len(lags) - 1):
            slope = {means[at]: way, means[at + 1]: -way}, {lags[at + 1]: 1.0, lags[at]: -1.0}, floor
            found += [Feature(sensor, *slope), Feature(sensor, *slope, level, goal)]
    return sorted(found, key=lambda feature: feature.level is not None)


class WearTrends(nn.Module):
    changes: Tensor
    overs: Tensor
    offsets: Tensor
    floors: Tensor
    levels: Tensor
    goals: Tensor
    timed: Tensor

    def __init__(self, spec: ModelSpec, chosen: Sequence[Feature]) -> None:
        super().__init__()
        self.features = chosen
        for name, part in (("changes", "change"), ("overs", "over"), ("levels", "level")):
            matrix = torch.zeros(context_size(spec), len(chosen))
            for at, feature in enumerate(chosen):
                for column, sign in (getattr(feature, part) or {}).items():
                    matrix[column, at] = sign
            self.register_buffer(name, matrix)
        for name, part in (("floors", "floor"), ("goals", "goal"), ("offsets", "offset")):
            self.register_buffer(name, torch.tensor([float(getattr(feature, part)) for feature in chosen]))
        self.register_buffer("timed", torch.tensor([float(feature.level is not None) for feature in chosen]))

    def forward(self, context: Tensor) -> Tensor:
        """A time t, in caps, is given as t / (t + 1)."""
        change, over = context @ self.changes, (context @ self.overs + self.offsets).abs() + self.floors
        ratio, way_to_go = change / over, (self.goals - context @ self.levels).relu()
        time = way_to_go / (way_to_go + ratio.clamp(min=SLOWEST))
        return self.timed * time + (1 - self.timed) * ratio
