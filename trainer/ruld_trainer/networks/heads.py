"""The network's last layer and its loss."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ruld.model.spec import ModelSpec
from ruld_trainer.fitting.batches import Minibatch
from ruld_trainer.networks.bands import LOGITS, Bands


class DistributionHead(nn.Module):
    def __init__(self, size: int, spec: ModelSpec) -> None:
        super().__init__()
        self.logits, self.bands = nn.Linear(size, LOGITS), Bands(spec.rul_cap)

    def forward(self, summary: Tensor) -> Tensor:
        return self.bands(self.logits(summary))

    def loss(self, summary: Tensor, batch: Minibatch) -> Tensor:
        return self.bands.label_losses(self.logits(summary), batch.remaining).mean()


class PointHead(nn.Module):
    """The reference design: a RUL and a health class. Calibration alone supplies its interval."""

    def __init__(self, size: int, spec: ModelSpec) -> None:
        super().__init__()
        self.cap, self.degrading, self.critical = spec.rul_cap, spec.degrading_below, spec.critical_below
        self.rul, self.health = nn.Linear(size, 1), nn.Linear(size, 3)

    def forward(self, summary: Tensor) -> Tensor:
        return torch.cat([self.rul(summary) * self.cap] * 3, dim=1)

    def loss(self, summary: Tensor, batch: Minibatch) -> Tensor:
        """Where a life has not failed, its label means "at least this many cycles"."""
        remaining, failed = batch.remaining, batch.failed
        label = remaining.clamp(max=self.cap) / self.cap
        error = (self.rul(summary)[:, 0] - label) * self.cap
        error = torch.where(failed, error, error.clamp(max=0))
        health = (remaining <= self.degrading).long() + (remaining <= self.critical)
        entropy = functional.cross_entropy(self.health(summary), health, reduction="none")
        return (0.5 * (2 - label) * error**2 + 0.5 * entropy * (failed | (health == 0))).mean()
