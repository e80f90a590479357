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


class Curriculum:
    """Endless streams of lives, some damaged. A life with an outlook is given an end drawn from it."""

    def __init__(
        self,
        spec: ModelSpec,
        runs: Sequence[Run],
        outlooks: Mapping[Run, np.ndarray],
        random: np.random.Generator,
    ) -> None:
        self._spec, self._runs, self._outlooks, self._random = spec, runs, outlooks, random
        self._knots = knots_for(spec.rul_cap)

    def plain(self) -> Iterator[Run]:
        for run in as_recorded(self._runs, self._random):
            yield from self._shown(run, run)

    def redrawn(self, pace: float) -> Iterator[Run]:
        made = dict(zip(self._runs, templates(self._spec, self._runs), strict=True))
        for run in as_recorded(self._runs, self._random):
            anew = self._random.random() < REDRAWN
            yield from self._shown(run, made[run].draw(pace, self._random) if anew else run)

    def _shown(self, run: Run, drawn: Run) -> list[Run]:
        if (curve := self._outlooks.get(run)) is not None:
            left = np.interp(self._random.random(), curve, self._knots) * drawn.length / run.length
            drawn = replace(drawn, end=max(drawn.end, int(drawn.cycles[-1] + np.ceil(left))), failed=True)
        return damaged(self._spec, drawn, self._random)
