"""What is true of each row of a plain table, and how anyone's estimates for it are scored."""

import numpy as np
import polars as pl

from ruld.alerts.scoring import interval_held
from ruld_trainer.evaluation.risk import RiskTruth


class Truth:
    def __init__(self, table: pl.DataFrame, cap: float) -> None:
        self.life = table["engine"].rle_id().to_numpy().astype(int)
        self.age = table["cycle"].to_numpy()
        self.remaining = table.select(pl.col("cycle").max().over("engine")).to_series().to_numpy() - self.age
        self.failed = (table["outcome"] == "failed").to_numpy()
        self.cap = cap
        self.label = np.minimum(self.remaining, cap)

    def errors(self, rul: np.ndarray) -> np.ndarray:
        """Over every cycle of the failed lives."""
        return (rul - self.label)[self.failed]

    def rmse(self, rul: np.ndarray) -> float:
        return float(np.sqrt(np.mean(self.errors(rul) ** 2)))

    def interval(self, low: np.ndarray, high: np.ndarray) -> dict[str, float]:
        """An unknown interval covers nothing."""
        held = interval_held(low, high, self.remaining, self.cap)
        width = np.nanmean((high - low)[self.failed])
        return {"coverage": float(held[self.failed].mean()), "width": float(width)}

    def outcomes(self, horizon: int) -> RiskTruth:
        return RiskTruth.of(self.life, self.age, self.remaining, self.failed, horizon)

    def risk(self, risk: np.ndarray, horizon: int) -> dict[str, float | None]:
        outcomes = self.outcomes(horizon)
        return {
            "brier": outcomes.brier(risk),
            "gap": outcomes.calibration_gap(risk),
            "auc": outcomes.auc(risk),
        }

    def ever(self, raised: np.ndarray) -> dict[str, float | None]:
        """The shares of failed units, and of the others, for which something was raised at some time."""
        ever, failed = (np.bincount(self.life, rows) > 0 for rows in (raised, self.failed))
        sides = {"failures": ever[failed], "survivors": ever[~failed]}
        return {name: float(side.mean()) if len(side) else None for name, side in sides.items()}
