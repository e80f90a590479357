"""ruld and its rivals on one split of a plain table."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.accuracy import datasets, equipment, rivals
from benchmarks.accuracy.rounding import otherwise_rounded
from benchmarks.accuracy.truth import Truth
from benchmarks.accuracy.workshop import Workshop
from ruld.alerts.policy import levels_along
from ruld.model.backends.cpu import CpuBackend
from ruld.model.bundle import Bundle
from ruld.model.estimator import Infer, estimator_for
from ruld.tables import Layout, estimate_lives, read_history
from ruld_trainer.evaluation.planning import CRITICAL

Scores = dict[str, Any]


def _rival_errors(split: equipment.Split, workshop: Workshop) -> Scores:
    return {name: workshop.kept(f"{split.name}.{name}", rivals.rmse, name, split) for name in rivals.RIVALS}


def rival_scores(data: Path, name: str, number: int, workshop: Workshop) -> Scores:
    """Their risks and intervals, which take longer than ruld's training and which no target needs."""
    split = equipment.split(data, name, number)
    scores = {"split": split.name, "risk": {each: rivals.risks(each, split) for each in rivals.RIVALS}}
    if name == "drives":
        return scores | {"smart_197": rivals.pending_sectors(split)}
    rmse = _rival_errors(split, workshop)
    return scores | {"conformal": rivals.conformal(min(rmse, key=rmse.get), split)}


def bundle_scores(split: equipment.Split, bundle: Bundle) -> Scores:
    """An unknown estimate is scored as age's, and its interval covers nothing."""
    truth, age = Truth(split.test, split.cap), rivals.age_curve(split.train)
    found = _estimates(split, bundle, CpuBackend(bundle).infer)
    numbers = (
        each["rul", "low", "high"].to_numpy()
        for each in (found, _estimates(split, bundle, otherwise_rounded(bundle)))
    )
    moved = np.nan_to_num(np.abs(np.subtract(*numbers))).max(axis=1)
    rul = found["rul"].to_numpy()
    risks = {horizon: found[str(horizon)].to_numpy() for horizon in split.horizons}
    return {
        "rmse": truth.rmse(np.where(np.isnan(rul), age.mean(truth.age, split.cap), rul)),
        **truth.interval(found["low"].to_numpy(), found["high"].to_numpy()),
        "moved_by_rounding": float((moved.round(3) > 0.1).mean()),
        "unknown": float(np.isnan(rul).mean()),
        "risk": [
            truth.risk(np.where(np.isnan(risk), age.risk(truth.age, horizon), risk), horizon)
            for horizon, risk in risks.items()
        ],
        "critical": truth.ever(found["level"].to_numpy() == CRITICAL),
    }


def _estimates(split: equipment.Split, bundle: Bundle, infer: Infer) -> pl.DataFrame:
    """A row for each of the test table's."""
    lives = read_history(split.test, Layout(), bundle.spec).lives
    horizons = sorted({*split.horizons, bundle.spec.alerts.horizon or 1})
    found = estimate_lives(lives, estimator_for(bundle, infer, horizons))
    life = np.repeat(np.arange(len(lives)), [len(each.cycles) for each in lives])
    columns = {
        "engine": pl.Series([each.engine for each in lives]).gather(life),
        "cycle": np.concatenate([each.counters for each in lives]),
        "rul": found.rul,
        "low": found.low,
        "high": found.high,
        "level": levels_along(bundle.spec.alerts, found, horizons, life),
        **dict(zip(map(str, horizons), found.risk.T, strict=True)),
    }
    keys = ["engine", "cycle"]
    return split.test[keys].join(pl.DataFrame(columns), keys, "left", validate="1:1", maintain_order="left")


def train_on(name: str, table: pl.DataFrame, cap: float, workshop: Workshop) -> Scores:
    """ruld is told the cap, so that its errors compare with the rivals', and nothing else."""
    cost = workshop.train(name, ["ruld", "train", workshop.table(name, table), "--rul-cap", cap])
    validation = workshop.bundle(name).manifest.training["validation"]
    return cost | {
        "rows": len(table),
        "rmse": validation["rmse"],
        "decision": validation["verdict"]["decision"],
    }


def trained_scores(split: equipment.Split, workshop: Workshop) -> Scores:
    training = train_on(split.name, split.train, split.cap, workshop)
    return {"training": training, "ruld": bundle_scores(split, workshop.bundle(split.name))}


def against_rivals(data: Path, name: str, number: int, workshop: Workshop) -> Scores:
    split = equipment.split(data, name, number)
    return trained_scores(split, workshop) | {
        "rmse": None if name == "drives" else _rival_errors(split, workshop),
        "split": split.name,
        "set": name,
        "cap": split.cap,
        "units": split.train["engine"].n_unique() + split.test["engine"].n_unique(),
    }


def tenth_of_the_drives(data: Path, workshop: Workshop) -> Scores:
    split = equipment.split(data, "drives", 0)
    tenth = datasets.drawn(split.train, split.train["engine"].n_unique() // 10, seed=0)
    return train_on("drives-tenth", tenth, split.cap, workshop)
