"""Estimates for lives, each by a model that was blind to its engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ruld.model.estimates import Evidence
from ruld.model.spec import ModelSpec
from ruld_trainer.data.runs import Run, is_held_out, prepared_groups
from ruld_trainer.fitting.trainer import FoldModel


@dataclass(frozen=True)
class HeldOut:
    """Usable rows, in order of life and cycle."""

    run: np.ndarray  # its place among those given
    outputs: np.ndarray  # the graph's, before calibration
    evidence: np.ndarray
    remaining: np.ndarray
    failed: np.ndarray
    weight: np.ndarray
    age: np.ndarray
    rivals: np.ndarray  # a column of RUL for each, where they were asked for

    @classmethod
    def of(
        cls,
        spec: ModelSpec,
        runs: Sequence[Run],
        fold_models: Mapping[int, FoldModel],
        most: int,
        with_rivals: bool = False,
    ) -> "HeldOut":
        """Each fold's model judges its fold. In all they judge about `most` rows, evenly spaced."""
        every = sum(len(run.cycles) for run in runs) // most + 1
        parts, places = [], {run: at for at, run in enumerate(runs)}
        for fold, model in fold_models.items():
            infers = [model.infer, *(model.rivals.values() if with_rivals else ())]
            unseen = [run for run in runs if is_held_out(run, fold)]
            for group, rows, place, evidence, features in prepared_groups(spec, unseen):
                used = np.flatnonzero((place >= 0) & rows.labelled)
                used = used[(np.searchsorted(rows.run, rows.run[used], "right") - 1 - used) % every == 0]
                if not len(used):
                    continue
                run = np.array([places[run] for run in group])[rows.run]
                age = rows.cycles - np.array([run.birth for run in group])[rows.run]
                labels = (evidence, rows.remaining, rows.failed, rows.weight, age)
                for piece in np.array_split(used, len(used) // 4096 + 1):
                    inputs = features.inputs(place[piece])
                    outputs, *rivals = (infer(inputs) for infer in infers)
                    by_rivals = np.hstack([outputs[:, :0], *rivals])
                    parts.append((run[piece], outputs, *(each[piece] for each in labels), by_rivals))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def where(self, kept: np.ndarray) -> "HeldOut":
        return HeldOut(*(column[kept] for column in vars(self).values()))

    def renumbered(self, places: np.ndarray) -> "HeldOut":
        return replace(self, run=places[self.run])

    def weighed(self, by_life: np.ndarray) -> "HeldOut":
        return replace(self, weight=self.weight * by_life[self.run])

    def of_kind(self, evidence: Evidence) -> "HeldOut":
        return self.where(self.evidence == evidence)

    def first(self, raised: np.ndarray) -> np.ndarray:
        """Each life's age when something was first raised, or NaN."""
        return np.fmin.reduceat(np.where(raised, self.age, np.nan), self.starts)

    @property
    def starts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.run, prepend=-1))

    def beside(self, other: "HeldOut", share: float) -> "HeldOut":
        """These rows and the other's, which weigh `share` of what these do."""
        both = (vars(replace(each, rivals=each.rivals[:, :0])).values() for each in (self, other))
        joined = HeldOut(*map(np.concatenate, zip(*both, strict=True)))
        if len(self.run) and len(other.run):
            joined.weight[len(self.run) :] *= share * self.weight.sum() / other.weight.sum()
        return joined
