"""A few small networks that learn only the mean, and only from lives as they were recorded.

With no damage to allow for and no distribution to give, they can follow a clean signal most closely.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ruld_trainer.learners.examples import Examples, most_telling
from ruld_trainer.networks.encoding import Bins, Squash

BINNED, PLAIN = 16, 64  # features
WIDTH = 64
STEPS, BATCH, LEARNING_RATE, WEIGHT_DECAY = 900, 128, 5e-3, 0.1
PASSES = 40  # over the rows, at most
NOISES = (0.15, 0.3, 0.5)  # in the inputs: a member for each
BEND = 8  # how sharply the estimate levels off at the cap


class Regressor(nn.Module):
    columns: Tensor
    gains: Tensor

    def __init__(self, examples: Examples, importances: np.ndarray, cap: float) -> None:
        super().__init__()
        chosen = most_telling(importances, PLAIN)
        features = torch.from_numpy(examples.features[:, chosen])
        self.cap, self.bins, self.squash = cap, Bins(features[:, :BINNED]), Squash(features)
        loudness = torch.tensor((importances[chosen] / importances.max()) ** 0.25).float()
        self.register_buffer("columns", torch.from_numpy(chosen))
        self.register_buffer("gains", loudness / self.squash(features).std(dim=0).clamp(min=0.15))
        inputs = self._encoded(features)
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for before, after in pairwise((inputs.shape[1], WIDTH, WIDTH, 1)):
            self.weights.append(torch.empty(len(NOISES), before, after).uniform_(-1, 1) * before**-0.5)
            self.biases.append(torch.zeros(len(NOISES), 1, after))
        self._learn(inputs, examples, min(STEPS, PASSES * len(inputs) // BATCH + 1))
        self.requires_grad_(False)

    def _learn(self, inputs: Tensor, examples: Examples, steps: int) -> None:
        label = torch.tensor(examples.rul / self.cap).float()[:, None]
        weight = torch.tensor(examples.weight / examples.weight.mean()).float()[:, None]
        noise = torch.tensor(NOISES)[:, None, None]
        optimiser = torch.optim.AdamW(self.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
        for step, rows in enumerate(torch.randint(len(inputs), (steps, BATCH))):
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * min((step + 1) / 20, 1 - step / steps)
            jolted = inputs[rows] + 2 * noise * (torch.rand(BATCH, 1) * torch.randn(BATCH, inputs.shape[1]))
            (weight[rows] * (self._shares_of_cap(jolted) - label[rows]) ** 2).mean().backward()
            optimiser.step()
            optimiser.zero_grad()

    def _encoded(self, features: Tensor) -> Tensor:
        return torch.cat(
            (self.bins(features[:, :BINNED]).flatten(1) - 0.5, self.squash(features) * self.gains), 1
        )

    def _shares_of_cap(self, values: Tensor) -> Tensor:
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = (functional.silu(values) if depth else values) @ weight + bias
        return 1 - functional.softplus(values * BEND) / BEND

    def forward(self, features: Tensor, age: Tensor) -> Tensor:
        return self.cap * self._shares_of_cap(self._encoded(features[:, self.columns])).mean(dim=0).clamp(
            min=0
        )
