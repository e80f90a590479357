"""The time to a limit, learnt from the first 75% of some lives and scored over the last 40% of others."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.accuracy import equipment
from benchmarks.accuracy.workshop import Workshop
from ruld.api import load_model

LIMITS = {"filters": ("Differenzdruck", ">=", 600), "cells": ("capacity", "<=", 2.8)}
LEARNT_SHARE, SCORED_SHARE = 0.75, 0.4
SHARE = pl.col("cycle") / pl.col("cycle").max().over("engine")
TRUTH = pl.col("cycle").max().over("engine") - pl.col("cycle")


def against_rivals(data: Path, name: str, workshop: Workshop) -> dict[str, Any]:
    """The rivals' answers are cut off at the bundle's cap, as its own are. The truth is not."""
    sensor, comparison, limit = LIMITS[name]
    train, test = equipment.hold_out(equipment.plain_table(data, name), 0)
    file = workshop.table(label := f"limit-{name}", train.filter(SHARE.le(LEARNT_SHARE)).drop("outcome"))
    workshop.train(label, ["ruld", "train", file, "--fails-at", f"{sensor} {comparison} {limit}"])
    bundle, test = workshop.bundle(label), test.filter(outcome="failed").drop("outcome")
    found = test.join(load_model(bundle.path).predict(test), on=["engine", "cycle"], maintain_order="left")
    scored, truth = (found.select(each).to_numpy()[:, 0] for each in (SHARE.gt(1 - SCORED_SHARE), TRUTH))

    def rmse(answers: np.ndarray) -> float:
        answers = np.nan_to_num(answers, nan=bundle.spec.rul_cap).clip(0, bundle.spec.rul_cap)
        return float(np.sqrt(np.mean((answers - truth)[scored] ** 2)))

    def rival(scale: Any) -> float:
        lives = [life[sensor].to_numpy().clip(limit / 1000) for life in found.partition_by("engine")]
        return rmse(np.concatenate([straight_line(scale(life), scale(limit)) for life in lives]))

    low, high = found["rul_low"].to_numpy(), found["rul_high"].to_numpy()
    return {
        "limit": name,
        "rmse": {
            "ruld": rmse(found["rul"].to_numpy()),
            "line": rival(np.asarray),
            "exponential": rival(np.log),
        },
        "coverage": float(((low <= truth) & (truth <= high))[scored].mean()),
    }


def straight_line(values: np.ndarray, limit: float) -> np.ndarray:
    """For each reading, the cycles until the line through all readings so far meets the limit."""
    cycles = np.arange(1.0, len(values) + 1)
    centre, mean = (cycles + 1) / 2, np.cumsum(values) / cycles
    slope = (np.cumsum(cycles * values) / cycles - centre * mean) / ((cycles**2 - 1) / 12).clip(1e-9)
    approaches = slope * (limit - values[0]) > 0
    return np.where(approaches, (limit - mean) / np.where(approaches, slope, 1) + centre - cycles, np.inf)
