"""What an engineer would try first: age alone, and scikit-learn's trees on hand-made features."""

from itertools import pairwise

import numpy as np
import polars as pl
from sklearn import ensemble

from benchmarks.accuracy.equipment import FOLDS, KEYS, Split, hold_out, units
from benchmarks.accuracy.truth import Truth
from ruld_trainer.evaluation.baseline import COVERAGE
from ruld_trainer.survival import SurvivalCurve

RIVALS = ("age", "boosted", "extra")
HALF_LIVES = (2, 10, 50)
BOOSTED = {"max_iter": 200, "random_state": 0}
EXTRA = {"n_estimators": 100, "min_samples_leaf": 2, "max_features": 1 / 3, "random_state": 0}
EXTRA_ROWS = 20_000
BOOSTED_ROWS = 200_000


def features(table: pl.DataFrame) -> np.ndarray:
    """Age, each value, its fading means, their differences, and its change since new."""
    table = table.with_columns(pl.col(pl.String).exclude(KEYS).hash() % 2**16)
    value = pl.exclude(KEYS)
    table = table.with_columns(value.cast(float).replace([np.inf, -np.inf], None).fill_nan(None))
    table = table.with_columns(value.forward_fill().over("engine").fill_null(0))
    values, first, *means = (
        table.select(each.over("engine")).to_numpy()
        for each in (value, value.first(), *(value.ewm_mean(half_life=half) for half in HALF_LIVES))
    )
    parts = [table.select("cycle").to_numpy(), values, *means, values - first]
    return np.hstack([*parts, *(fast - slow for fast, slow in pairwise(means))], dtype=np.float32)


def age_curve(table: pl.DataFrame) -> SurvivalCurve:
    each = units(table)
    failed, ends = each["failed"].to_numpy(), each["end"].to_numpy()
    return SurvivalCurve.of(ends[failed], ends[~failed], each["entry"].to_numpy())


def rul(rival: str, train: pl.DataFrame, test: pl.DataFrame, cap: float) -> np.ndarray:
    """Trees learn from each row whose capped label is known, which includes a censored life's early ones."""
    if rival == "age":
        return age_curve(train).mean(test["cycle"].to_numpy(), cap)
    truth = Truth(train, cap)
    rows = np.flatnonzero(truth.failed | (truth.remaining >= cap))
    if rival == "extra":
        rows = np.random.default_rng(0).permutation(rows)[:EXTRA_ROWS]
    trees = (
        ensemble.ExtraTreesRegressor(**EXTRA)
        if rival == "extra"
        else ensemble.HistGradientBoostingRegressor(**BOOSTED)
    )
    return trees.fit(features(train)[rows], truth.label[rows]).predict(features(test)).clip(0, cap)


def rmse(rival: str, split: Split) -> float:
    return Truth(split.test, split.cap).rmse(rul(rival, split.train, split.test, split.cap))


def conformal(rival: str, split: Split) -> dict[str, float]:
    """The estimate, give or take the 90th percentile of its errors on training units that it had not seen."""
    folds = [hold_out(split.train, fold) for fold in range(FOLDS)]
    errors = [Truth(held, split.cap).errors(rul(rival, rest, held, split.cap)) for rest, held in folds]
    margin = np.quantile(np.abs(np.concatenate(errors)), COVERAGE)
    middle = rul(rival, split.train, split.test, split.cap)
    low, high = np.clip([middle - margin, middle + margin], 0, split.cap)
    return Truth(split.test, split.cap).interval(low, high)


def risks(rival: str, split: Split) -> list[dict[str, float | None]]:
    """For each horizon."""
    truth = Truth(split.test, split.cap)
    if rival == "age":
        curve = age_curve(split.train)
        chances = [curve.risk(truth.age, horizon) for horizon in split.horizons]
    else:
        chances = _classified(rival, split)
    return [truth.risk(risk, horizon) for risk, horizon in zip(chances, split.horizons, strict=True)]


def _classified(rival: str, split: Split) -> list[np.ndarray]:
    """Classifiers learn from the rows whose outcome is known."""
    past, seen, unseen = Truth(split.train, split.cap), features(split.train), features(split.test)
    failing = past.failed[:, None] & (past.remaining[:, None] <= split.horizons)
    known = past.failed | (past.remaining >= max(split.horizons))
    rows, weights = _sample(known, failing[:, -1], EXTRA_ROWS if rival == "extra" else BOOSTED_ROWS)
    if rival == "extra":  # for outcomes of 0 and 1 this is the classifier, for all horizons in one fit
        trees = ensemble.ExtraTreesRegressor(**EXTRA)
        trees.fit(seen[rows], failing[rows].squeeze(), weights)
        return list(trees.predict(unseen).reshape(len(unseen), -1).T)
    # With no penalty, a leaf of a few rare failures gets a certainty that ruins the Brier score.
    trees = ensemble.HistGradientBoostingClassifier(**BOOSTED, l2_regularization=10)
    return [trees.fit(seen[rows], each[rows], weights).predict_proba(unseen)[:, 1] for each in failing.T]


def _sample(known: np.ndarray, failing: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to half the rows from each side, so that rare failures are all kept; and each row's weight."""
    sides = [np.flatnonzero(known & side) for side in (failing, ~failing)]
    drawn = [np.random.default_rng(0).permutation(side)[: most // 2] for side in sides]
    weights = [
        np.full(len(rows), len(side) / max(len(rows), 1)) for side, rows in zip(sides, drawn, strict=True)
    ]
    return np.concatenate(drawn), np.concatenate(weights)


def pending_sectors(split: Split) -> dict[str, float | None]:
    """The rule that operators of disk drives use: smart_197 > 0."""
    return Truth(split.test, split.cap).ever(split.test["smart_197"].to_numpy() > 0)
