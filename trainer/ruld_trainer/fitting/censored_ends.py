"""What censored lives had left when their records end, in a fleet whose wear shows before failure.

Under overhauls at a fixed age only the short-lived ever fail. The labels alone then leave open whether a slow
wearer fails at all, and a learner is free to call it sound to the end. This supplies what is missing: that a
slow wearer goes the same way, only slower. A forest tells from the sensors' levels, and from nothing that
depends on pace, what share of its life an engine has used. Age over that share is the length of the life.
"""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.metrics import roc_auc_score

from ruld.model.context import context_columns
from ruld.model.spec import ModelSpec
from ruld_trainer.data.runs import FOLDS, Run
from ruld_trainer.fitting.sampling import RowSample
from ruld_trainer.networks.bands import knots_for
from ruld_trainer.networks.trends import WearTrends
from ruld_trainer.survival import SurvivalCurve

SHOWS = 0.85  # the share of failures that look more worn at their end than a censored life at its own
TREES, MOST_ROWS = 20, 6000
ALIKE = 0.03  # of a life
LENGTHS = 600
LOG_STEP = 0.02


def outlooks(
    spec: ModelSpec,
    sample: RowSample,
    trends: WearTrends,
    survival: SurvivalCurve,
    spread: float,
) -> dict[Run, np.ndarray]:
    """For each censored life of known age, its curve from the last reading. `spread` is of log lengths."""
    ends = np.unique(sample.last)
    levels = [
        at for at, feature in enumerate(trends.features) if feature.sensor is not None and not feature.over
    ]
    known = sample.context[:, context_columns(spec)["age_known"][0]] > 0
    taught, wanted = np.flatnonzero(sample.failed & known), ends[~sample.failed[ends] & known[ends]]
    if not (levels and len(wanted) and len(np.unique(sample.fold[taught])) > 1):
        return {}
    state = trends(torch.from_numpy(sample.context))[:, levels].numpy()
    used = sample.age / np.maximum(sample.age + sample.remaining, 1)
    seeming = np.empty(len(used))
    for fold in range(FOLDS):
        seen = taught[sample.fold[taught] != fold][:: len(taught) // MOST_ROWS + 1]
        forest = ExtraTreesRegressor(TREES, min_samples_leaf=3, max_features=0.5, random_state=0)
        if (here := sample.fold == fold).any():
            seeming[here] = forest.fit(state[seen], used[seen]).predict(state[here])
    if roc_auc_score(sample.failed[ends], seeming[ends]) < SHOWS:
        return {}

    # Each share of life: how much rows that seemed as worn as this one were at it.
    shares = np.linspace(0, 1, 101)
    at_share = np.exp(-0.5 * ((used[taught, None] - shares) / 0.01) ** 2)
    at_share /= at_share.sum(axis=0) + 1
    log_ages = np.arange(0, np.log(8 * survival.oldest), LOG_STEP)
    outliving = gaussian_filter1d(survival.survival(np.exp(log_ages)), spread / LOG_STEP, mode="nearest")
    knots, found = knots_for(spec.rul_cap), {}
    for row in wanted:
        likelihood = (1 + ((seeming[taught] - seeming[row]) / ALIKE) ** 2 / 4) ** -3 @ at_share
        age = max(sample.age[row], 1)
        lengths = np.geomspace(age + sample.remaining[row], 8 * survival.oldest, LENGTHS)
        prior = -np.diff(np.interp(np.log(lengths), log_ages, outliving)) + 1e-12
        failed_by = np.append(0, np.cumsum(prior * np.interp(age / lengths[1:], shares, likelihood)))
        found[sample.runs[sample.run[row]]] = np.interp(age + knots, lengths, failed_by / failed_by[-1])
    return found
