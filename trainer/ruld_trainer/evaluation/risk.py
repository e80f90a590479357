"""How good the chances of failure are: Brier score, calibration and AUC, with censored lives.

A reading whose life was censored within the horizon has no outcome. Leaving it out would overstate the rate
of failure, so the others are weighted by the inverse chance of having been followed so far. That chance is
a Kaplan-Meier curve over age, to which each life belongs only from its first reading. Where hardly any life
was followed through the horizon, as before an overhaul at a fixed age, only failures can be seen: those
readings are left out whatever their outcome.
"""

from dataclasses import dataclass

import numpy as np

from ruld_trainer.survival import at_risk

LEAST_FOLLOWED = 0.05  # so no reading stands for more than 20
BINS = 10


@dataclass(frozen=True)
class RiskBin:
    at_least: float
    rows: int
    mean_risk: float
    failed_share: float


@dataclass(frozen=True)
class RiskScore:
    horizon: int
    rows: int  # whose outcome is known
    failed_share: float
    brier: float
    calibration_gap: float
    auc: float | None
    bins: list[RiskBin]


@dataclass(frozen=True, eq=False)
class RiskTruth:
    """For each reading, whether failure came within a horizon, and for how many readings it stands."""

    horizon: int
    failed: np.ndarray
    weight: np.ndarray  # 0 where it cannot be scored

    @classmethod
    def of(
        cls, life: np.ndarray, age: np.ndarray, remaining: np.ndarray, exact: np.ndarray, horizon: int
    ) -> "RiskTruth":
        """Rows run life after life. Where not `exact`, the life was censored after `remaining` cycles."""
        first = np.flatnonzero(np.diff(life, prepend=-1))
        ends = (age + remaining)[first]
        ages, lost = np.unique(ends[~exact[first]], return_counts=True)
        going_on = at_risk(ages, age[first], ends - 1, np.ones(len(first)))
        # In logarithms, so that the curve goes on for lives that join after all the others were lost.
        kept = np.append(0.0, np.cumsum(np.log(np.maximum(1 - lost / (going_on + lost), 1e-9))))

        def followed(cycles: np.ndarray | float) -> np.ndarray:
            return np.exp(kept[np.searchsorted(ages, age + cycles)] - kept[np.searchsorted(ages, age)])

        failed = exact & (remaining <= horizon)
        scored = (failed | (remaining >= horizon)) & (followed(horizon) >= LEAST_FOLLOWED)
        return cls(
            horizon, failed, scored / np.maximum(followed(np.minimum(remaining, horizon)), LEAST_FOLLOWED)
        )

    def score(self, risk: np.ndarray) -> RiskScore:
        return RiskScore(
            horizon=self.horizon,
            rows=int(np.count_nonzero(self.weight)),
            failed_share=float(np.average(self.failed, weights=self.weight)),
            brier=self.brier(risk),
            calibration_gap=self.calibration_gap(risk),
            auc=self.auc(risk),
            bins=self.bins(risk),
        )

    def brier(self, risk: np.ndarray) -> float:
        return float(np.average((risk - self.failed) ** 2, weights=self.weight))

    def bins(self, risk: np.ndarray) -> list[RiskBin]:
        """Ten bins of equal width, less the empty ones."""
        rows, weight, risks, failures = self._binned(risk)
        return [
            RiskBin(at / BINS, int(rows[at]), float(risks[at] / weight[at]), float(failures[at] / weight[at]))
            for at in np.flatnonzero(rows).tolist()
        ]

    def calibration_gap(self, risk: np.ndarray) -> float:
        """Between the risk and the share that failed in each bin, weighted by readings."""
        _, weight, risks, failures = self._binned(risk)
        return float(np.abs(risks - failures).sum() / weight.sum())

    def auc(self, risk: np.ndarray) -> float | None:
        """The chance that a reading before a failure has a higher risk than one that is not."""
        rank = np.unique(risk, return_inverse=True)[1]
        failing, lasting = (np.bincount(rank, self.weight * side) for side in (self.failed, ~self.failed))
        pairs = failing.sum() * lasting.sum()
        return float(failing @ (lasting.cumsum() - lasting / 2) / pairs) if pairs else None

    def _binned(self, risk: np.ndarray) -> list[np.ndarray]:
        index = np.minimum((risk * BINS + 1e-9).astype(int), BINS - 1)
        terms = (self.weight > 0, self.weight, self.weight * risk, self.weight * self.failed)
        return [np.bincount(index, term, BINS) for term in terms]
