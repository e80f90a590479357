"""Whether a bundle was trained on the lives that are to judge it."""

from collections import Counter

import numpy as np

from ruld.model.spec import ModelSpec
from ruld.tables import History
from ruld.training.provenance import fingerprints
from ruld_trainer.evaluation.timeline import first_ages

TELLING_LIVES = 50  # so many lengths do not all match those of the training lives by chance


def lives_seen(history: History, spec: ModelSpec) -> int:
    """Lengths tell where fingerprints cannot: engines may have been renamed, and older bundles have none."""
    known, lives = set(spec.trained_lives), history.lives
    ages = Counter(
        life.failure_cycle - int(life.cycles[0]) + first
        for life, first in zip(lives, first_ages(lives, spec).tolist(), strict=True)
        if life.failure_cycle is not None
    )
    trained = Counter(spec.failure_ages)
    same_lengths = ages.total() >= np.clip(trained.total(), 1, TELLING_LIVES) and ages <= trained
    same_ends = sum(each in known for each in fingerprints(history, spec.sensors))
    return max(same_ends, ages.total() if same_lengths else 0)
