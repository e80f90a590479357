"""RUL as a distribution: a chance for each band below the cap, and one for the cap or more.

One distribution gives the mean and the quantiles, and an end to draw for a censored life.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

BANDS = 25
LOGITS = BANDS + 1
LABEL_BLUR = 0.5  # of a band
SQUARED_ERROR_WEIGHT = 50.0


class Bands(nn.Module):
    edges: Tensor
    centres: Tensor
    earlier: Tensor
    quantiles: Tensor

    def __init__(self, cap: float) -> None:
        super().__init__()
        self.cap, self.width = cap, cap / BANDS
        edges = torch.linspace(0, cap, LOGITS)
        for name, constant in {
            "edges": edges,
            "centres": (edges + self.width / 2).clamp(max=cap)[:, None],
            "earlier": torch.ones(LOGITS, BANDS).triu(1),
            "quantiles": torch.tensor([[0.05], [0.95]]),
        }.items():
            self.register_buffer(name, constant, persistent=False)

    def forward(self, logits: Tensor) -> Tensor:
        """Rows of RUL and its 5% and 95% quantiles, in cycles."""
        chances = logits.softmax(dim=1)
        # A quantile is the width of the bands, or parts of bands, that lie below it.
        below = (self.quantiles - (chances @ self.earlier)[:, None]) / (chances[:, None, :BANDS] + 1e-6)
        return torch.cat((chances @ self.centres, below.clamp(0, 1).sum(dim=2) * self.width), dim=1)

    def label_losses(self, logits: Tensor, remaining: Tensor) -> Tensor:
        ahead = (self.edges[1:] - remaining[:, None]) / self.width
        blurred = torch.special.ndtr(ahead / LABEL_BLUR)
        target = functional.pad(functional.pad(blurred, (1, 0)), (0, 1), value=1).diff(dim=1)
        return self._misfit(logits.log_softmax(dim=-1), target, remaining.clamp(max=self.cap))

    def imitation_losses(self, logits: Tensor, target: Tensor) -> Tensor:
        return self._misfit(logits.log_softmax(dim=-1), target, (target @ self.centres)[:, 0])

    def _misfit(self, log_chances: Tensor, target: Tensor, mean: Tensor) -> Tensor:
        error = ((log_chances.exp() @ self.centres)[..., 0] - mean) / self.cap
        return SQUARED_ERROR_WEIGHT * error**2 - (target * log_chances).sum(dim=-1)
