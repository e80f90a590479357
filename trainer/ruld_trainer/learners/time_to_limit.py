"""What the extrapolation of one sensor to its limit says, less the bias that it showed in training."""

import numpy as np
from torch import Tensor, nn

from ruld.model.context import context_columns
from ruld.model.spec import ModelSpec
from ruld_trainer.learners.examples import Examples
from ruld_trainer.networks.trends import Feature, WearTrends

FACTORS = np.geomspace(0.4, 2.5, 25)


def limit_features(spec: ModelSpec) -> list[Feature]:
    """None, for a bundle without a limit."""
    return [Feature(None, {at: 1}) for at in context_columns(spec)["limit"].tolist()]


class TimeToLimit(nn.Module):
    def __init__(self, spec: ModelSpec, trends: WearTrends, examples: Examples) -> None:
        super().__init__()
        self.cap, self.column = spec.rul_cap, list(trends.features).index(limit_features(spec)[0])
        answers = np.minimum(FACTORS[:, None] * examples.features[:, self.column], 1) * self.cap
        self.factor = float(FACTORS[((answers - examples.rul) ** 2 @ examples.weight).argmin()])

    def forward(self, features: Tensor, age: Tensor) -> Tensor:
        return (features[:, self.column : self.column + 1] * self.factor).clamp(max=1) * self.cap
