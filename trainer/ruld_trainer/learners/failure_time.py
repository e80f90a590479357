"""Age, on a clock that runs at each engine's own pace. Its attributes and first readings tell the pace.

This is an accelerated failure time model. It learns from one row of each life, so a few lives suffice.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ruld.model.context import context_columns
from ruld.model.spec import ModelSpec
from ruld_trainer.data.runs import Run
from ruld_trainer.data.survival import smoothed_survival
from ruld_trainer.learners.age import PAST_THE_OLDEST
from ruld_trainer.learners.examples import Examples
from ruld_trainer.networks.lookup import Lookup
from ruld_trainer.networks.trends import WearTrends

RIDGES = (1, 3, 10, 100)
BASELINE_GAINS = (0, 0.1, 0.3)  # beside an attribute's: baselines are many, and mostly chance
FURTHEST = 3  # deviations from the fleet's mean
CLOCK = 1000  # ticks in a usual life
AGE_STEPS, PACE_STEPS = 512, 9


class FixedFeatures(NamedTuple):
    """Masks of the features that stay as they are for a whole life."""

    attributes: np.ndarray
    baselines: np.ndarray

    @classmethod
    def of(cls, spec: ModelSpec, trends: WearTrends) -> "FixedFeatures":
        columns = context_columns(spec)
        parts = np.append(columns["attributes"], columns["conditions"]), columns["baseline"]
        return cls(
            *(np.array([feature.change.keys() <= set(part) for feature in trends.features]) for part in parts)
        )


class AcceleratedFailureTime(nn.Module):
    centres: Tensor
    reaches: Tensor
    weights: Tensor
    levels: Tensor

    def __init__(self, ends: Examples, runs: Sequence[Run], fixed: FixedFeatures, cap: float) -> None:
        """`ends` holds the last row of each of the `runs`."""
        super().__init__()
        centres, deviations = ends.features.mean(axis=0), ends.features.std(axis=0) + 1e-3
        lengths = ends.log_lengths
        weights, stretches = _regress((ends.features - centres) / deviations, lengths - lengths.mean(), fixed)
        self.furthest = float(np.abs(stretches).max()) + 0.01
        levels = np.linspace(-self.furthest, self.furthest, PACE_STEPS)
        self.step = float(levels[1] - levels[0])

        ticks = CLOCK / np.exp(lengths.mean())
        survival = smoothed_survival(runs, ticks / np.exp(stretches))
        end = PAST_THE_OLDEST * survival.oldest / ticks
        paces, lived = ticks / np.exp(levels), np.linspace(0, end, AGE_STEPS + 1)[:, None] * ticks
        left = survival.mean(lived, cap * paces, paces / 2) / paces
        self.means = Lookup(end, left.clip(0, cap))
        for name, constant in {
            "centres": centres,
            "reaches": FURTHEST * deviations,
            "weights": (weights / deviations)[:, None],
            "levels": levels,
        }.items():
            self.register_buffer(name, torch.tensor(constant, dtype=torch.float32))

    def forward(self, features: Tensor, age: Tensor) -> Tensor:
        apart = torch.minimum(torch.maximum(features - self.centres, -self.reaches), self.reaches)
        stretch = (apart @ self.weights).clamp(-self.furthest, self.furthest)
        nearness = (1 - (stretch - self.levels).abs() / self.step).relu()
        return (self.means(age / stretch.exp()) * nearness).sum(dim=1, keepdim=True)


def _regress(
    features: np.ndarray, lengths: np.ndarray, fixed: FixedFeatures
) -> tuple[np.ndarray, np.ndarray]:
    """The weights that best foretell each life's log length from the other lives, and what they foretell."""
    count, size = features.shape
    choices = [(np.zeros(size), -lengths / max(count - 1, 1))]
    for gain, ridge in product(BASELINE_GAINS, RIDGES):
        gains = fixed.attributes + gain * fixed.baselines
        scaled = features * gains
        solver = np.linalg.solve(scaled.T @ scaled + ridge * np.eye(size), scaled.T)
        weights, leverage = solver @ lengths, (scaled * solver.T).sum(axis=1) + 1 / (count + 1e-6)
        choices.append((weights * gains, lengths - (lengths - scaled @ weights) / (1 - leverage)))
    weights, foretold = min(choices, key=lambda choice: float(((choice[1] - lengths) ** 2).sum()))
    return weights, foretold * weights.any()
