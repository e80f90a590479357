"""The network's last layer and its loss. A censored label means "at least this many cycles"."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ruld.core.spec import ModelSpec

BINS = 25
LABEL_BLUR = 0.5  # of a bin
SQUARED_ERROR_WEIGHT = 50.0


class DistributionHead(nn.Module):
    """A probability for each band of RUL below the cap, and one for the cap or more.

    One distribution gives the mean and the quantiles, and an exact likelihood for censored lives.
    """

    edges: Tensor
    centres: Tensor
    earlier: Tensor
    quantiles: Tensor

    def __init__(self, size: int, spec: ModelSpec) -> None:
        super().__init__()
        self.cap, self.width = spec.rul_cap, spec.rul_cap / BINS
        self.logits = nn.Linear(size, BINS + 1)
        edges = torch.linspace(0, self.cap, BINS + 1)
        for name, constant in {
            "edges": edges,
            "centres": (edges + self.width / 2).clamp(max=self.cap)[:, None],
            "earlier": torch.ones(BINS + 1, BINS).triu(1),
            "quantiles": torch.tensor([[0.05], [0.95]]),
        }.items():
            self.register_buffer(name, constant, persistent=False)

    def forward(self, summary: Tensor) -> Tensor:
        chances = self.logits(summary).softmax(dim=1)
        # A quantile is the width of the bands, or parts of bands, that lie below it.
        below = (self.quantiles - (chances @ self.earlier)[:, None]) / (chances[:, None, :BINS] + 1e-6)
        return torch.cat((chances @ self.centres, below.clamp(0, 1).sum(dim=2) * self.width), dim=1)

    def loss(self, summary: Tensor, remaining: Tensor, failed: Tensor) -> Tensor:
        log_chances = self.logits(summary).log_softmax(dim=1)
        chances = log_chances.exp()
        blurred = torch.special.ndtr((self.edges[1:] - remaining[:, None]) / (LABEL_BLUR * self.width))
        target = functional.pad(functional.pad(blurred, (1, 0)), (0, 1), value=1).diff(dim=1)
        error = ((chances @ self.centres)[:, 0] - remaining.clamp(max=self.cap)) / self.cap
        exact = SQUARED_ERROR_WEIGHT * error**2 - (target * log_chances).sum(dim=1)
        if failed.all():
            return exact.mean()
        outlasting = functional.pad(
            ((self.edges[1:] - remaining[:, None]) / self.width).clamp(0, 1), (0, 1), value=1
        )
        return torch.where(failed, exact, -((chances * outlasting).sum(dim=1) + 1e-8).log()).mean()


class PointHead(nn.Module):
    """The reference design: a RUL and a health class. Calibration alone supplies its interval."""

    def __init__(self, size: int, spec: ModelSpec) -> None:
        super().__init__()
        self.cap, self.degrading, self.critical = spec.rul_cap, spec.degrading_below, spec.critical_below
        self.rul, self.health = nn.Linear(size, 1), nn.Linear(size, 3)

    def forward(self, summary: Tensor) -> Tensor:
        return torch.cat([self.rul(summary) * self.cap] * 3, dim=1)

    def loss(self, summary: Tensor, remaining: Tensor, failed: Tensor) -> Tensor:
        label = remaining.clamp(max=self.cap) / self.cap
        error = (self.rul(summary)[:, 0] - label) * self.cap
        error = torch.where(failed, error, error.clamp(max=0))
        health = (remaining <= self.degrading).long() + (remaining <= self.critical)
        entropy = functional.cross_entropy(self.health(summary), health, reduction="none")
        return (0.5 * (2 - label) * error**2 + 0.5 * entropy * (failed | (health == 0))).mean()
