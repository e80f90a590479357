"""The exported graph: the network, and the other learners that earned a share beside it.

The other learners know only lives as they were recorded. The network has also been shown late joins, false
counters and unrecorded overhauls, and says how likely it is that a history is one of those. Where that is
likely, or where it is gloomier than the others to a degree that training never saw, it answers alone. So a
worn engine cannot pass for a sound one on the word of its counter.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ruld.model.context import context_columns
from ruld.model.spec import ModelSpec
from ruld_trainer.networks.bands import Bands
from ruld_trainer.networks.trends import WearTrends


class Shares(NamedTuple):
    """Each set adds up to 1."""

    rul: Mapping[str, float]  # by learner, but for the network, which has the rest
    curve: Tensor  # (3, knots) of the network's curve, the age's, and the one that goes with the RUL
    believed_from: float  # the chance of being whole from which a history is believed
    most_optimism: float  # cycles that the others may add to the network's RUL before they are doubted


def belief(whole: Tensor, age_known: Tensor, believed_from: float) -> Tensor:
    """From 0 to 1, as the network's chance that the history is whole rises to `believed_from`."""
    return age_known * (1.5 * whole / believed_from - 0.5).clamp(0, 1)


class Blend(nn.Module):
    curve_shares: Tensor
    past_cap: Tensor
    by_age: nn.Module | None
    by_rul: nn.Module | None

    def __init__(
        self,
        spec: ModelSpec,
        network: nn.Module,
        trends: WearTrends,
        learners: Mapping[str, nn.Module],
        curves: tuple[nn.Module, nn.Module],
        shares: Shares,
    ) -> None:
        """`learners` give a column of RUL from trends and age; `curves` take the age, and the RUL."""
        super().__init__()
        self.bands, self.network, self.shares = Bands(spec.rul_cap), network, shares
        self.learners = nn.ModuleDict({name: learners[name] for name in shares.rul})
        self.trends = trends if shares.rul else nn.Identity()
        self.alone = not shares.rul and not shares.curve[1:].any()
        self.by_age, self.by_rul = (None, None) if self.alone else curves
        self.age_column = int(context_columns(spec)["age"][0])
        self.register_buffer("curve_shares", shares.curve)
        self.register_buffer("past_cap", (self.bands.knots > spec.rul_cap).float())

    def forward(self, window: Tensor, context: Tensor) -> Tensor:
        """The columns that `ruld.model.risk` names."""
        chances, whole = self.network(window, context)
        curve = self.bands.curve(chances)
        rul = self.bands.mean(curve)
        if self.alone:
            quantiles = moved = self.bands.quantiles(curve)
        else:
            rul, curve = self._with_the_others(rul, curve, whole, context)
            quantiles = self.bands.quantiles(curve)
            moved = quantiles * ((rul + 1) / (self.bands.mean(curve) + 1))
        return torch.cat((rul, moved[:, ::2], moved[:, 1:2], quantiles, curve), dim=1)

    def _with_the_others(
        self, rul: Tensor, curve: Tensor, whole: Tensor, context: Tensor
    ) -> tuple[Tensor, Tensor]:
        assert self.by_age and self.by_rul
        age, known = (context[:, at : at + 1] for at in (self.age_column, self.age_column + 1))
        age, believed = age * self.bands.cap, belief(whole, known, self.shares.believed_from)
        features, optimism = self.trends(context), torch.zeros_like(rul)
        for name, learner in self.learners.items():
            optimism = optimism + self.shares.rul[name] * (learner(features, age) - rul)
        believed = believed * (3 - 2 * optimism / self.shares.most_optimism).clamp(0, 1)
        rul = rul + believed * optimism
        shares, cap = self.curve_shares, self.bands.cap_knot
        mixed = shares[0] * curve + shares[1] * self.by_age(age) + shares[2] * self.by_rul(rul)
        # The shares change at the cap, and the curve must not fall there.
        mixed = torch.maximum(mixed, mixed[:, cap : cap + 1] * self.past_cap)
        return rul, curve + believed * (mixed - curve)
