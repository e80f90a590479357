"""Estimates for lives, each by a judge that was blind to its engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ruld.model.estimates import Evidence
from ruld.model.estimator import Infer
from ruld.model.features import FeatureStep
from ruld.model.spec import ModelSpec
from ruld_trainer.data.runs import Run, groups, prepare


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

    @classmethod
    def of(
        cls, spec: ModelSpec, runs: Sequence[Run], fold_models: Mapping[int, Infer], most: int
    ) -> "HeldOut":
        """Each fold's model judges its fold. In all they judge about `most` rows, evenly spaced."""
        every = sum(len(run.cycles) for run in runs) // most + 1
        step, parts, places = FeatureStep(spec), [], {run: at for at, run in enumerate(runs)}
        for fold, infer in fold_models.items():
            for group in groups([run for run in runs if run.fold == fold]):
                rows, prepared = prepare(step, group)
                used = np.flatnonzero((prepared.place >= 0) & rows.labelled)
                used = used[(np.searchsorted(rows.run, rows.run[used], "right") - 1 - used) % every == 0]
                if prepared.features is not None and len(used):
                    pieces = np.array_split(prepared.place[used], len(used) // 4096 + 1)
                    outputs = np.concatenate([infer(prepared.features.inputs(piece)) for piece in pieces])
                    run = np.array([places[run] for run in group])[rows.run]
                    age = rows.cycles - np.array([run.birth for run in group])[rows.run]
                    labels = (prepared.evidence, rows.remaining, rows.failed, rows.weight, age)
                    parts.append((run[used], outputs, *(each[used] for each in labels)))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def where(self, kept: np.ndarray) -> "HeldOut":
        return HeldOut(*(column[kept] for column in vars(self).values()))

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
        joined = HeldOut(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))
        if len(self.run) and len(other.run):
            joined.weight[len(self.run) :] *= share * self.weight.sum() / other.weight.sum()
        return joined
