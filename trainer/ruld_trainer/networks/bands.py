"""Remaining life as a distribution: a chance for each band between two knots, and one for beyond the last.

A *curve* is the chance of having failed by each knot. The first knot is 0, and one of them is the cap.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

BAND = 0.04  # of the cap, as are the knots
NEAR = (0, 0.01, 0.02, 0.04, 0.06, *BAND * np.arange(2, 25))
FAR = (1.06, 1.14, 1.25, 1.4, 1.6, 1.85, 2.2, 2.7, 3.3, 4.0)
TAIL = 0.05
FLATTEST = 0.02  # the least rise of a curve over a band; on a flat one, rounding would decide a quantile
LABEL_BLUR = 0.5  # of a band
SQUARED_ERROR_SHARE = 1.0
SMALLEST_ERROR = 0.005  # squared, in caps; below it the loss stops caring more for the mean


def knots_for(cap: float) -> np.ndarray:
    whole = (np.array((*NEAR, *FAR)) * cap).round()
    return np.union1d(whole[np.abs(whole - cap) >= 1], [cap])


def unused_tail(failed_by_cap: Tensor) -> Tensor:
    """From 0 to 1. An interval that reaches the cap cannot miss above, so its low end may take both tails."""
    return ((1 - TAIL - failed_by_cap) / TAIL).clamp(0, 1)


class Bands(nn.Module):
    knots: Tensor
    widths: Tensor
    lost: Tensor
    summing: Tensor
    levels: Tensor
    low_end: Tensor

    def __init__(self, cap: float) -> None:
        super().__init__()
        knots = torch.tensor(knots_for(cap), dtype=torch.float32)
        self.cap, self.count, self.cap_knot = cap, len(knots) + 1, int((knots < cap).sum())
        widths = knots.diff(prepend=torch.tensor([-1.0]))
        # Cycles are whole, so a band's mean lies half a cycle past its middle.
        short_of_cap = (cap - (knots - (widths - 1) / 2)) * (knots <= cap)
        for name, constant in {
            "knots": knots,
            "widths": widths,
            "lost": -short_of_cap.diff(append=torch.zeros(1))[:, None],
            "summing": torch.ones(self.count, len(knots)).triu(),
            "levels": torch.tensor([[TAIL], [0.5], [1 - TAIL]]),
            "low_end": torch.tensor([[TAIL], [0], [0]]),
        }.items():
            self.register_buffer(name, constant, persistent=False)

    def curve(self, chances: Tensor) -> Tensor:
        return chances @ self.summing

    def mean(self, curve: Tensor) -> Tensor:
        """A column of capped remaining life."""
        return self.cap - curve @ self.lost

    def quantiles(self, curve: Tensor) -> Tensor:
        """Columns for the low end, the median and the high end: the width of the bands below each."""
        levels = self.levels + self.low_end * unused_tail(curve[:, self.cap_knot : self.cap_knot + 1, None])
        before, after = curve[:, None, :-1], curve[:, None, 1:]
        below = (0.5 + (levels - (before + after) / 2) / (after - before).clamp(min=FLATTEST)).clamp(0, 1)
        return (below * self.widths[1:]).sum(dim=2)

    @torch.no_grad()
    def targets(self, logits: Tensor, remaining: Tensor, failed: Tensor) -> Tensor:
        """The chances that labels call for. A censored one only rules out the bands that it outlasted."""
        ahead = self.knots - remaining[:, None]
        width = self.widths[torch.bucketize(remaining, self.knots[:-1])][:, None]
        blurred = torch.special.ndtr((ahead + 0.5) / (LABEL_BLUR * (width - 1) + 0.1))
        exact = functional.pad(functional.pad(blurred, (1, 0)), (0, 1), value=1).diff(dim=1)
        if failed.all():
            return exact
        still_possible = functional.pad((ahead / self.widths).clamp(1e-30, 1), (0, 1), value=1)
        return torch.where(failed[:, None], exact, (logits + still_possible.log()).softmax(dim=-1))

    def loss(self, logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """Cross-entropy, and the error of the mean on a scale that suits easy and hard fleets alike."""
        log_chances = logits.log_softmax(dim=-1)
        error = ((log_chances.exp() - targets) @ (self.summing @ self.lost))[..., 0] / self.cap
        entropy = -((targets * log_chances).sum(dim=-1) * weights).mean(dim=-1)
        squared = (error**2 * weights).mean(dim=-1)
        return (entropy + SQUARED_ERROR_SHARE * (squared + SMALLEST_ERROR).log()).mean()
