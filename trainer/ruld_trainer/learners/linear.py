"""Ridge regression for the log of the remaining life. Unlike trees, it carries on past what it has seen."""

import numpy as np
import torch
from sklearn.linear_model import Ridge
from torch import Tensor, nn

from ruld_trainer.learners.examples import Examples
from ruld_trainer.networks.encoding import Squash

RIDGE = 2e-4  # for each row
OFFSET, FAR = 0.25, 1.6  # caps: the log's distance from zero, and where labels stop


class LogLinear(nn.Module):
    weights: Tensor

    def __init__(self, examples: Examples, importances: np.ndarray, cap: float) -> None:
        super().__init__()
        features = torch.from_numpy(examples.features)
        self.cap, self.squash = cap, Squash(features)
        squashed = self.squash(features).double().numpy()
        gains = np.sqrt(importances / (importances.sum() + 1e-12)) / squashed.std(axis=0).clip(0.15)
        label = np.log(np.minimum(examples.remaining / cap, FAR) + OFFSET)
        fitted = Ridge(RIDGE * examples.weight.sum()).fit(squashed * gains, label, examples.weight)
        self.start = float(fitted.intercept_)
        self.register_buffer("weights", torch.from_numpy(fitted.coef_ * gains).float()[:, None])

    def forward(self, features: Tensor, age: Tensor) -> Tensor:
        log_left = (self.start + self.squash(features) @ self.weights).clamp(max=1)
        return self.cap * (log_left.exp() - OFFSET).clamp(0, 1)
