"""Small dense networks on the life context, each blind to one fold of the engines.

Every engine so gets estimates from a member that never saw it, which is what calibration needs. Their
mean is steadier than any one of them, and is what the exported network learns to give.
They train side by side in one batched product, on one stream.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from ruld.model.context import context_size
from ruld.model.spec import ModelSpec
from ruld_trainer.fitting.batches import Minibatch
from ruld_trainer.networks.bands import LOGITS, Bands
from ruld_trainer.networks.network import Network, Standardise
from ruld_trainer.networks.presets import Preset


class Committee(nn.Module):
    def __init__(self, spec: ModelSpec, preset: Preset, members: int, context: Tensor) -> None:
        super().__init__()
        self.standardise, self.bands = Standardise(context), Bands(spec.rul_cap)
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for before, after in pairwise((context_size(spec), *preset.dense, LOGITS)):
            self.weights.append(torch.empty(members, before, after).uniform_(-1, 1) * before**-0.5)
            self.biases.append(torch.zeros(members, 1, after))

    def forward(self, context: Tensor, members: slice = slice(None)) -> Tensor:
        """Logits, by member and row."""
        values = self.standardise(context).expand(len(self.biases[0][members]), -1, -1)
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = torch.baddbmm(
                bias[members], functional.silu(values) if depth else values, weight[members]
            )
        return values

    def loss(self, batch: Minibatch) -> Tensor:
        losses = self.bands.label_losses(self(batch.context), batch.remaining)
        members = torch.arange(len(losses), device=losses.device)
        return (losses * (batch.fold != members[:, None])).mean()

    def blind_to(self, fold: int, window: Tensor, context: Tensor) -> Tensor:
        """One member's rows of RUL and quantiles, as a network gives them."""
        return self.bands(self(context, slice(fold, fold + 1))[0])

    @torch.no_grad()
    def chances(self, context: Tensor) -> Tensor:
        """Of each band, by member and row."""
        return self(context.to(self.biases[0].device)).softmax(dim=2)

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
