"""Kernel ridge regression on the ranks of the telling trends: smooth where trees are steps."""

import numpy as np
import torch
from torch import Tensor, nn

from ruld_trainer.learners.examples import Examples, most_telling
from ruld_trainer.networks.encoding import Bins

MOST_FEATURES = 64
LANDMARKS = 400
REACH = 4.0  # deviations
SOFTENING = 0.05  # rounds the kernel's peak, where float32 could not follow it
RIDGE = 3e-5  # for each row
PAST_THE_CAP = 1.3  # labels go on a little, so that the bend at the cap need not be learnt


class KernelRidge(nn.Module):
    columns: Tensor
    means: Tensor
    gains: Tensor
    landmarks: Tensor
    weights: Tensor

    def __init__(self, examples: Examples, importances: np.ndarray, cap: float, seed: int) -> None:
        super().__init__()
        chosen = most_telling(importances, MOST_FEATURES)
        features = torch.from_numpy(examples.features[:, chosen])
        self.cap, self.bins = cap, Bins(features)
        ranks = self.bins(features).sum(dim=2)
        shares = torch.tensor(importances[chosen], dtype=torch.float32)
        self.register_buffer("columns", torch.from_numpy(chosen))
        self.register_buffer("means", ranks.mean(dim=0))
        self.register_buffer("gains", (shares / shares.sum()).sqrt() / ranks.std(dim=0).clamp(min=1))
        points = (ranks - self.means) * self.gains
        marks = np.random.default_rng(seed).permutation(len(points))[:LANDMARKS]
        self.register_buffer("landmarks", points[marks].T.contiguous())

        likeness = self._likeness(points).double()
        label = np.minimum(examples.remaining, PAST_THE_CAP * cap)
        label = np.where(examples.rul < cap, examples.rul, label).astype(float)
        self.start = float(np.average(label, weights=examples.weight))
        weighed = likeness.T * torch.from_numpy(examples.weight / examples.weight.mean())
        ridge = RIDGE * len(points) * (likeness[marks] + 0.01 * torch.eye(len(marks)))
        weights = torch.linalg.solve(
            weighed @ likeness + ridge, weighed @ torch.from_numpy(label - self.start)
        )
        self.register_buffer("weights", weights.float()[:, None])

    def _likeness(self, points: Tensor) -> Tensor:
        squared = (points * points).sum(dim=1, keepdim=True) - 2 * points @ self.landmarks
        squared = squared + ((self.landmarks * self.landmarks).sum(dim=0) + SOFTENING)
        return (squared.sqrt() * (-1 / REACH)).exp()

    def forward(self, features: Tensor, age: Tensor) -> Tensor:
        points = (self.bins(features[:, self.columns]).sum(dim=2) - self.means) * self.gains
        return (self.start + self._likeness(points) @ self.weights).clamp(0, self.cap)
