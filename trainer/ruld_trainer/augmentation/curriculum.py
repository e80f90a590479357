"""The lives that the network is shown."""

from collections.abc import Container, Iterator, Sequence

import numpy as np

from ruld.model.spec import ModelSpec
from ruld_trainer.augmentation.damage import damaged
from ruld_trainer.augmentation.synthesis import templates
from ruld_trainer.data.runs import Run
from ruld_trainer.fitting.censored_ends import Outlooks

SYNTHETIC = 0.85  # of the lives; the rest are as recorded


class Curriculum:
    def __init__(self, spec: ModelSpec, runs: Sequence[Run], augment: bool) -> None:
        self._spec, self.runs = spec, runs
        self._templates = templates(spec, runs) if augment else None

    def lives(self, folds: Container[int], random: np.random.Generator, outlooks: Outlooks) -> Iterator[Run]:
        """Without end."""
        taught = [at for at, run in enumerate(self.runs) if run.fold in folds]
        while True:
            for at in random.permutation(taught):
                run = self.runs[at]
                if self._templates is None:
                    yield run
                elif outlooks.knows(run):
                    drawn = self._templates[at].draw(random) if random.random() < SYNTHETIC else run
                    yield from damaged(self._spec, outlooks.ended(run, drawn, random), random)
