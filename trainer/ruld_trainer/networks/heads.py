"""The network's last layer and its loss."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ruld.model.spec import ModelSpec
from ruld_trainer.networks.bands import Bands

WHOLENESS_SHARE = 0.3  # of the loss


class Minibatch(NamedTuple):
    window: Tensor
    context: Tensor
    remaining: Tensor
    failed: Tensor
    whole: Tensor  # a column: 0 where a life's start was cut off, or its counter falsified
    weight: Tensor
    held_out: Tensor  # a column for each fold, then one for the later lives
    foreseen: Tensor  # each band's chance by a law of wear: zeros where it has no say, or no columns

    def to(self, device: torch.device) -> "Minibatch":
        return Minibatch(*(part.to(device) for part in self))


class Prediction(NamedTuple):
    chances: Tensor  # of each band
    whole: Tensor  # a column: the chance that the history and the counter are what they seem

    def misfit(self, bands: Bands, logits: Tensor, weights: Tensor) -> Tensor:
        """The loss of logits that should give this opinion."""
        doubt = functional.softplus(logits[..., :1]) - self.whole * logits[..., :1]
        return (
            bands.loss(logits[..., 1:], self.chances, weights)
            + WHOLENESS_SHARE * (doubt[..., 0] * weights).mean()
        )


def prediction(logits: Tensor) -> Prediction:
    return Prediction(logits[..., 1:].softmax(dim=-1), logits[..., :1].sigmoid())


class DistributionHead(nn.Module):
    def __init__(self, size: int, spec: ModelSpec) -> None:
        super().__init__()
        self.bands = Bands(spec.rul_cap)
        self.logits = nn.Linear(size, 1 + self.bands.count)

    def forward(self, summary: Tensor) -> Prediction:
        return prediction(self.logits(summary))

    @torch.no_grad()
    def start_from(self, curve: Tensor) -> None:
        """Bands that no life was followed into get no gradient, so they keep this curve's proportions."""
        chances = curve.diff(prepend=torch.zeros(1), append=torch.ones(1))
        self.logits.bias[1:] = chances.clamp(min=1e-4).log()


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
        losses = 0.5 * (2 - label) * error**2 + 0.5 * entropy * (failed | (health == 0))
        return (losses * batch.weight).mean()
