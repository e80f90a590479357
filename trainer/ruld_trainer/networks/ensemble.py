"""Small dense networks on the life context, each blind to one fold of the engines.

Every engine so gets estimates from a member that never saw it, which is what the stacking between learners
and calibration need. Their mean is steadier than any one of them, and is what the exported network learns
to give. They train side by side in one batched product, on one stream.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from ruld_trainer.data.runs import FOLDS
from ruld_trainer.networks.encoding import Encoder
from ruld_trainer.networks.heads import DistributionHead, Minibatch, Prediction, prediction
from ruld_trainer.networks.network import Network

SMALLEST_CHANCE = 1e-3  # keeps the ratio of two tiny chances near 1


class FoldEnsemble(nn.Module):
    def __init__(
        self, encoder: Encoder, head: DistributionHead, dense: Sequence[int], members: int, noise: float
    ) -> None:
        """Each member's last layer starts as `head`'s. `noise` jolts the inputs in training."""
        super().__init__()
        self.encoder, self.bands, self.noise = encoder, head.bands, noise
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for before, after in pairwise((encoder.size, *dense, head.logits.out_features)):
            self.weights.append(torch.empty(members, before, after).uniform_(-1, 1) * before**-0.5)
            self.biases.append(torch.zeros(members, 1, after))
        self.biases[-1].data += head.logits.bias.data

    @torch.no_grad()
    def forward(self, context: Tensor, fold: int | None = None) -> Prediction:
        """That of the member which is blind to the fold, or else the mean of all five."""
        members = slice(FOLDS) if fold is None else slice(fold, fold + 1)
        return Prediction(
            *(each.mean(dim=0) for each in prediction(self._logits(self.encoder(context), members)))
        )

    def _logits(self, encoded: Tensor, members: slice = slice(None)) -> Tensor:
        """By member and row."""
        values = encoded.expand(len(self.biases[0][members]), -1, -1)
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = torch.baddbmm(
                bias[members], functional.silu(values) if depth else values, weight[members]
            )
        return values

    def loss(self, batch: Minibatch) -> Tensor:
        encoded = self.encoder(batch.context)
        logits = self._logits(
            encoded + 2 * self.noise * torch.rand_like(encoded[:, :1]) * torch.randn_like(encoded)
        )
        targets = Prediction(self.bands.targets(logits[..., 1:], batch.remaining, batch.failed), batch.whole)
        return targets.misfit(self.bands, logits, batch.weight * ~batch.held_out.T[: len(logits)])

    @torch.no_grad()
    def hand_over(self, network: Network) -> None:
        """Start the network's dense layers as the first member, with the window not yet heard."""
        layers = [
            layer for layer in (*network.dense, *network.head.children()) if isinstance(layer, nn.Linear)
        ]
        for layer, weight, bias in zip(layers, self.weights, self.biases, strict=True):
            layer.weight.zero_()
            layer.weight[:, -weight.shape[1] :] = weight[0].T
            layer.bias.copy_(bias[0, 0])


class StandIn(nn.Module):
    """Answers for the exported network on one fold's engines, which that network has seen.

    It is the member that never saw them, moved as far as the exported network lies from its teacher. So a
    poor imitation shows in the verdict and widens the intervals.
    """

    def __init__(self, ensemble: FoldEnsemble, exported: Network, fold: int) -> None:
        super().__init__()
        self.ensemble, self.exported, self.fold = ensemble, exported, fold

    def forward(self, window: Tensor, context: Tensor) -> Prediction:
        member, teacher = self.ensemble(context, self.fold), self.ensemble(context)
        imitated = self.exported(window, context).chances
        chances = (member.chances + SMALLEST_CHANCE) * (imitated + SMALLEST_CHANCE)
        chances = (chances / (teacher.chances + SMALLEST_CHANCE) - SMALLEST_CHANCE).clamp(min=1e-12)
        return Prediction(chances / chances.sum(dim=1, keepdim=True), member.whole)
