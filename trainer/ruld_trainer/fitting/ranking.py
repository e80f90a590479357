"""Chooses the trends that the learners see, and makes their examples."""

from dataclasses import replace

import numpy as np
import torch

from ruld.model.context import context_columns
from ruld.model.spec import ModelSpec
from ruld_trainer.data.runs import FOLDS
from ruld_trainer.fitting.sampling import RowSample
from ruld_trainer.learners.examples import Examples
from ruld_trainer.learners.time_to_limit import limit_features
from ruld_trainer.learners.trees import grow_extra_trees
from ruld_trainer.networks.bands import Bands, knots_for
from ruld_trainer.networks.encoding import ROUNDING
from ruld_trainer.networks.trends import WearTrends, features
from ruld_trainer.survival import SurvivalCurve

MOST_FEATURES = 128
RANKING_TREES = 24
STEPS = 10  # of a feature's range, in judging whether it carries over


def telling_trends(
    spec: ModelSpec, sample: RowSample, survival: SurvivalCurve, seed: int
) -> tuple[WearTrends, np.ndarray]:
    """The trends that a forest finds most use for, and how much; or 0 where that does not carry over."""
    columns, failures = context_columns(spec), np.unique(sample.last[sample.failed])
    ends = sample.context[failures[sample.remaining[failures] <= np.median(sample.remaining[failures])]]
    wear = ends[:, columns["means"][: len(spec.sensors)]]
    candidates = features(
        spec, np.median(wear, axis=0), np.median(ends[:, columns["baseline"]] + wear, axis=0)
    )
    candidates = [*(always := limit_features(spec)), *candidates]
    knots = knots_for(spec.rul_cap)
    outcomes = sample.outcomes(knots, survival.risk(sample.age[:, None], knots))
    examples = examples_of(spec, WearTrends(spec, candidates), sample, outcomes)
    _, importances = grow_extra_trees(examples, examples.rul, RANKING_TREES, seed)
    kept = np.union1d(np.argsort(-importances, kind="stable")[:MOST_FEATURES], np.arange(len(always)))
    trends = WearTrends(spec, [candidates[at] for at in kept])
    carried = carrying_over(trends, replace(examples, features=examples.features[:, kept]), sample.fold)
    return trends, importances[kept] * carried


def carrying_over(trends: WearTrends, examples: Examples, fold: np.ndarray) -> np.ndarray:
    """Which trends say something of engines in another fold.

    The rest only tell one engine from another, which in a small fleet passes for knowing its life.
    Age and attributes are always kept, since they mostly matter together with something else.
    """
    fold = np.unique(fold, return_inverse=True)[1]
    rul, weight = examples.rul, examples.weight

    def error(step: np.ndarray) -> float:
        """Of the other folds' mean at each row's step, or at all steps where they have no row at that one."""
        cells = fold * STEPS + step
        sums = np.reshape(
            [np.bincount(cells, each, FOLDS * STEPS) for each in (rul * weight, weight)], (2, FOLDS, STEPS)
        )
        total, count = sums.sum(axis=1, keepdims=True) - sums
        usual = total.sum(axis=1, keepdims=True) / (count.sum(axis=1, keepdims=True) + 1e-12)
        return float(weight @ (rul - ((total + usual) / (count + 1)).ravel()[cells]) ** 2)

    edges = np.quantile(examples.features, np.arange(1, STEPS) / STEPS, axis=0) + ROUNDING
    errors = np.array(
        [error(np.searchsorted(*each)) for each in zip(edges.T, examples.features.T, strict=True)]
    )
    telling = (errors < (1 - ROUNDING) * error(np.zeros_like(fold))) | (errors == errors.min())
    return telling | [feature.sensor is None for feature in trends.features]


def examples_of(spec: ModelSpec, trends: WearTrends, sample: RowSample, outcomes: np.ndarray) -> Examples:
    bands = Bands(spec.rul_cap)
    expected_rul = bands.mean(torch.from_numpy(outcomes).float())[:, 0].numpy()
    expected_left = np.maximum((1 - outcomes) @ bands.widths.numpy(), sample.remaining)
    known = sample.failed | (sample.remaining >= spec.rul_cap)
    return Examples(
        torch.cat([trends(part) for part in torch.from_numpy(sample.context).split(2048)]).numpy(),
        sample.age,
        np.where(known, np.minimum(sample.remaining, spec.rul_cap), expected_rul),
        np.where(sample.failed, sample.remaining, expected_left),
        sample.weight,
    )
