"""What age alone says."""

import numpy as np
from torch import Tensor, nn

from ruld_trainer.networks.lookup import Lookup
from ruld_trainer.survival import SurvivalCurve

MEAN_STEPS = 1024
CURVE_STEPS = 128
PAST_THE_OLDEST = 1.5


def _ages(survival: SurvivalCurve, steps: int) -> np.ndarray:
    end = round(PAST_THE_OLDEST * survival.oldest)
    return np.linspace(0, end, min(end, steps) + 1)


class AgeAlone(nn.Module):
    def __init__(self, survival: SurvivalCurve, cap: float) -> None:
        super().__init__()
        ages = _ages(survival, MEAN_STEPS)
        self.means = Lookup(ages[-1], survival.mean(ages, cap)[:, None])

    def forward(self, features: Tensor, age: Tensor) -> Tensor:
        return self.means(age)


def curves_by_age(survival: SurvivalCurve, knots: np.ndarray) -> Lookup:
    ages = _ages(survival, CURVE_STEPS)
    return Lookup(ages[-1], survival.risk(ages[:, None], knots))
