"""Puts values of any scale and any tail into a form that networks and kernels can learn from."""

import numpy as np
import torch
from torch import Tensor, nn

from ruld.model.context import context_columns, context_size
from ruld.model.spec import ModelSpec
from ruld_trainer.networks.trends import WearTrends

ROUNDING = 1e-5  # deviations; a smaller difference is float32's
BULK = 0.9  # of the values, which stay nearly linear
EVEN_SHARE = 0.15  # of each bin's edge; keeps bins open where most values are the same
BINS = 8
BINNED_FEATURES = 8
MOST_SENSORS = 24
TELLING = 0.01  # of the importance of all trends


class Squash(nn.Module):
    """Linear in the bulk and logarithmic in the tails. For a counter at zero, one count is a large step."""

    centres: Tensor
    scales: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        centres = sample.median(dim=0).values
        self.register_buffer("centres", centres)
        self.register_buffer("scales", torch.tensor([_scale(each) for each in (sample - centres).abs().T]))

    def forward(self, values: Tensor) -> Tensor:
        scaled = (values - self.centres) / self.scales
        return scaled.sign() * (scaled.abs() + 1).log()


def _scale(distances: Tensor) -> float:
    moved = distances[distances > ROUNDING]
    if len(moved) > len(distances) / 2:
        return 3 * float(distances.quantile(BULK))
    return float(moved.median()) if len(moved) else 1.0


class Bins(nn.Module):
    """Each value as how far it has come through each of its quantile bins: (n, columns, BINS)."""

    starts: Tensor
    widths: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        self.squash = Squash(sample)
        edges = self.squash(sample).quantile(torch.linspace(0.002, 0.998, BINS + 1), dim=0).T
        even = torch.lerp(edges[:, :1], edges[:, -1:] + 0.01, torch.linspace(0, 1, BINS + 1))
        edges = edges.lerp(even, EVEN_SHARE)
        self.register_buffer("starts", edges[:, :-1].clone())
        self.register_buffer("widths", edges.diff(dim=1))

    def forward(self, values: Tensor) -> Tensor:
        return ((self.squash(values)[..., None] - self.starts) / self.widths).clamp(0, 1)


class Encoder(nn.Module):
    """The life context as the dense layers see it: the telling sensors louder, and the best trends binned."""

    columns: Tensor
    gains: Tensor

    def __init__(self, spec: ModelSpec, trends: WearTrends, importances: np.ndarray, sample: Tensor) -> None:
        super().__init__()
        best = np.argsort(-importances, kind="stable")[:BINNED_FEATURES]
        self.trends = WearTrends(spec, [trends.features[at] for at in best])
        self.bins = Bins(self.trends(sample))
        loudness = torch.tensor(_loudness(spec, trends, importances), dtype=torch.float32)
        self.hears_all = len(spec.sensors) <= MOST_SENSORS  # and so needs no gather
        self.register_buffer("columns", (loudness + self.hears_all).nonzero()[:, 0])
        heard = sample[:, self.columns]
        self.squash = Squash(heard)
        self.register_buffer("gains", loudness[self.columns] / self.squash(heard).std(dim=0).clamp(min=0.15))
        self.size = len(self.columns) + len(best) * BINS

    def forward(self, context: Tensor) -> Tensor:
        heard = context if self.hears_all else context[:, self.columns]
        binned = self.bins(self.trends(context)).flatten(1) - 0.5
        return torch.cat((self.squash(heard) * self.gains, binned), dim=1)


def _loudness(spec: ModelSpec, trends: WearTrends, importances: np.ndarray) -> np.ndarray:
    by_sensor = np.full(len(spec.sensors), 1e-3 * importances.max() + 1e-12)
    for feature, importance in zip(trends.features, importances, strict=True):
        if feature.sensor is not None:
            by_sensor[feature.sensor] += importance
    by_sensor[np.argsort(-by_sensor, kind="stable")[MOST_SENSORS:]] = 0
    loudness, columns = np.ones(context_size(spec)), context_columns(spec)
    for part in ("baseline", "means", "filled_in"):
        loudness[columns[part]] = np.resize((by_sensor / by_sensor.max()) ** 0.25, len(columns[part]))
    # Where conditions come at random, their mean only tells one life from another.
    telling = {
        column
        for at in np.flatnonzero(importances > TELLING).tolist()
        for column in trends.features[at].change
    }
    loudness[[column for column in columns["conditions"] if column not in telling]] = 0
    return loudness
