"""The lives that a network is shown."""

from collections.abc import Iterator, Sequence

import numpy as np

from ruld.model.spec import ModelSpec
from ruld_trainer.augmentation.damage import damaged
from ruld_trainer.augmentation.synthesis import templates
from ruld_trainer.data.runs import Run

REDRAWN = 0.85  # of the lives; the rest are as recorded
PACE = 0.1
WIDEST_PACE = 0.35


def as_recorded(runs: Sequence[Run], random: np.random.Generator) -> Iterator[Run]:
    """Without end, as are the others."""
    while True:
        yield from (runs[at] for at in random.permutation(len(runs)))


def redrawn(
    spec: ModelSpec, runs: Sequence[Run], unseen: float, random: np.random.Generator
) -> Iterator[Run]:
    """`unseen` is the share of the fleet that outlives the oldest life on record, as under fixed overhauls.

    Only slower copies of the recorded lives can show what becomes of those, so the pace then varies more.
    """
    made, pace = templates(spec, runs), min(PACE + unseen, WIDEST_PACE)
    while True:
        for at in random.permutation(len(runs)):
            yield made[at].draw(pace, random) if random.random() < REDRAWN else runs[at]


def with_damage(spec: ModelSpec, lives: Iterator[Run], random: np.random.Generator) -> Iterator[Run]:
    for life in lives:
        yield from damaged(spec, life, random)
