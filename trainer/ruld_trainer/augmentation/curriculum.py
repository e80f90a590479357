"""The lives that a network is shown."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ruld.model.spec import ModelSpec
from ruld_trainer.augmentation.damage import damaged
from ruld_trainer.augmentation.synthesis import templates
from ruld_trainer.data.runs import Run
from ruld_trainer.networks.bands import knots_for
from ruld_trainer.survival import SurvivalCurve

REDRAWN = 0.85  # of the lives; the rest are as recorded
PACE, WIDEST_PACE = 0.1, 0.3


def pace_for(survival: SurvivalCurve) -> float:
    """The spread of the log of a redrawn life's pace.

    It is wider where many outlive the record: only slower copies can show what becomes of those.
    """
    return min(PACE + survival.unseen, WIDEST_PACE)


def as_recorded(runs: Sequence[Run], random: np.random.Generator) -> Iterator[Run]:
    while True:
        yield from (runs[at] for at in random.permutation(len(runs)))


def curriculum(
    spec: ModelSpec,
    runs: Sequence[Run],
    outlooks: Mapping[Run, np.ndarray],
    pace: float,
    random: np.random.Generator,
) -> Iterator[Run]:
    """Lives without end, most redrawn and some damaged. One with an outlook is given an end drawn from it."""
    made, knots = dict(zip(runs, templates(spec, runs), strict=True)), knots_for(spec.rul_cap)
    for run in as_recorded(runs, random):
        drawn = made[run].draw(pace, random) if random.random() < REDRAWN else run
        if (curve := outlooks.get(run)) is not None:
            left = np.interp(random.random(), curve, knots) * drawn.length / run.length
            drawn = replace(drawn, end=max(drawn.end, int(drawn.cycles[-1] + np.ceil(left))), failed=True)
        yield from damaged(spec, drawn, random)
