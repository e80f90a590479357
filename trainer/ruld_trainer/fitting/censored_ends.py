"""What censored lives had left when their records end, as best the committee can tell so far.

Each time that such a life is shown, it is given an end drawn from that outlook, never before its last
reading. This is stochastic EM. The last reading says the most about a life, so it sharpens the labels of all
earlier ones, where a likelihood for each row alone could only push them up.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from ruld.model.features import FeatureStep
from ruld.model.spec import ModelSpec
from ruld_trainer.data.runs import Run, groups, prepare
from ruld_trainer.fitting.batches import Minibatch
from ruld_trainer.networks.bands import BANDS
from ruld_trainer.networks.teachers import Committee

REVISIONS = 10  # in the committee's training; until the first, it sees failures alone


class Outlooks:
    def __init__(self, spec: ModelSpec, runs: Sequence[Run]) -> None:
        self._cap = spec.rul_cap
        self._last: dict[Run, tuple[np.ndarray, int]] = {}  # the last usable reading's context and cycle
        self._chances: dict[Run, np.ndarray] = {}
        step = FeatureStep(spec)
        for group in groups(run for run in runs if not run.failed):
            rows, prepared = prepare(step, group)
            if prepared.features is not None:
                usable = np.flatnonzero(prepared.place >= 0)
                for row in usable[np.diff(rows.run[usable], append=-1) != 0]:
                    context = prepared.features.context[prepared.place[row]].copy()
                    self._last[group[rows.run[row]]] = context, int(rows.cycles[row])

    def revising(self, committee: Committee, stream: Iterable[Minibatch], steps: int) -> Iterator[Minibatch]:
        """The same stream. Each life is judged by the member that does not learn from it."""
        for step, batch in enumerate(stream, start=1):
            yield batch
            if self._last and step * REVISIONS % steps < REVISIONS:
                chances = committee.chances(
                    torch.from_numpy(np.stack([each for each, _ in self._last.values()]))
                )
                by_member = chances.cpu().numpy()
                self._chances = {run: by_member[run.fold, at] for at, run in enumerate(self._last)}

    def knows(self, run: Run) -> bool:
        return run.failed or run in self._chances

    def ended(self, run: Run, drawn: Run, random: np.random.Generator) -> Run:
        """`drawn` is `run`, or a life made from it."""
        if run.failed:
            return drawn
        chances = self._chances[run].cumsum()
        band = np.searchsorted(chances, random.uniform(0, chances[-1]))
        end = self._last[run][1] + round((band + random.random()) * self._cap / BANDS)
        beyond = max(0, end - run.end) * drawn.length / run.length
        return replace(drawn, end=drawn.end + round(beyond), failed=True)
