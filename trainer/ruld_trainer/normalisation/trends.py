"""The smooth course of wear in a life, and how each regime shows it."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from ruld.model.regimes import NO_REGIME, Normalised, align, normalise
from ruld.model.screening import fill_in, within_range
from ruld.model.spec import ModelSpec, TypicalLife
from ruld_trainer.data.runs import Run

WEAR_TIMES = (0.12, 0.35, 1.0)  # of the cap: the e-folding times that a trend is made of
FEWEST_ROWS = 30
WEAR_DIRECTION = 0.004  # of the trends' variance; a direction with less is noise in the fit
ALIGNING_ROUNDS = 4
ALIGNING_LIVES = 1000
WHITE = 1.12
TYPICAL_LIVES = 300
COURSE_POINTS = 25
ALIKE = 0.2  # of the failures


def basis(spec: ModelSpec, before_end: np.ndarray) -> np.ndarray:
    return np.exp(-before_end[:, None] / (spec.rul_cap * np.array((np.inf, *WEAR_TIMES))))


def believable_rows(spec: ModelSpec, run: Run) -> tuple[np.ndarray, Normalised]:
    """Cycles before the last reading, and the normalised rows, with absurd values filled in."""
    rows = normalise(spec.regimes, run.values)
    sound = within_range(spec.screen, rows.sensors)
    kept = (rows.regime != NO_REGIME) & sound.any(axis=1)
    sensors = fill_in(spec.screen, rows.sensors[kept], sound[kept])
    return run.cycles[-1] - run.cycles[kept], Normalised(rows.regime[kept], rows.settings[kept], sensors)


class LifeCourse:
    """A life's aligned sensors, taken apart into a smooth course and the noise around it."""

    def __init__(self, spec: ModelSpec, run: Run) -> None:
        before_end, self.rows = believable_rows(spec, run)
        self._spec, self.spacing, self.span = spec, -np.diff(before_end), int(before_end.max(initial=1))
        sensors = align(spec.regimes.alignments, self.rows.regime, self.rows.sensors)
        terms = basis(spec, before_end)
        self._weights = np.linalg.lstsq(terms, sensors, rcond=None)[0]
        self.noise = (sensors - terms @ self._weights).astype(np.float32)
        # White noise has half the variance of its steps. More means that the course missed something.
        self.fits = len(sensors) >= FEWEST_ROWS and (
            self.noise.var(axis=0).sum() < WHITE * np.diff(self.noise, axis=0).var(axis=0).sum() / 2
        )

    def at(self, progress: np.ndarray) -> np.ndarray:
        """The course, from 0 at the first reading to 1 at the last."""
        return basis(self._spec, (1 - progress) * self.span) @ self._weights


def typical_life(spec: ModelSpec, runs: Sequence[Run]) -> TypicalLife:
    """The mean of the commonest kind of failure: that of all would blend modes into an unreal one."""
    failures = [run for run in runs if run.seen_failing] or runs
    trends = [LifeCourse(spec, run) for run in failures[:: len(failures) // TYPICAL_LIVES + 1]]
    courses = np.array([trend.at(np.linspace(0, 1, COURSE_POINTS)) for trend in trends])
    distances = np.linalg.norm(courses[:, None, -1] - courses[None, :, -1], axis=2)
    distance = distances[:, np.quantile(distances, ALIKE, axis=0).argmin()]
    alike = np.flatnonzero(distance <= np.quantile(distance, ALIKE))
    return TypicalLife(
        length=round(np.mean([trends[at].span for at in alike])) + 1,
        course=courses[alike].mean(axis=0).round(3),
        noise=np.concatenate([trends[at].noise for at in alike]).std(axis=0, dtype=float).round(3),
    )


def with_alignments(spec: ModelSpec, runs: Sequence[Run]) -> ModelSpec:
    """Fit the matrices that make wear look the same in every regime.

    Wear has few directions. Each regime's response to them is regressed on the lives' trends, and a
    reading's own wear, as best it tells, is moved from that response to the average one. Better aligned
    readings give better trends, so it goes round a few times.
    """
    lives = [believable_rows(spec, run) for run in runs[:: len(runs) // ALIGNING_LIVES + 1]]
    # Only a life that visits several regimes shows one wear in more than one.
    lives = [life for life in lives if len(life[0]) >= FEWEST_ROWS and np.ptp(life[1].regime) > 0]
    if not lives:
        return spec
    regime = np.concatenate([rows.regime for _, rows in lives])
    sensors = np.concatenate([rows.sensors for _, rows in lives])
    smoothers = [np.linalg.qr(basis(spec, before_end))[0] for before_end, _ in lives]
    alignments = spec.regimes.alignments.copy()
    for _ in range(ALIGNING_ROUNDS):
        aligned = (align(alignments, rows.regime, rows.sensors) for _, rows in lives)
        trends = np.concatenate([q @ (q.T @ life) for q, life in zip(smoothers, aligned, strict=True)])
        variances, directions = np.linalg.eigh(trends.T @ trends / len(trends))
        strong = variances > WEAR_DIRECTION * variances.sum()
        wear = trends @ directions[:, strong] / np.sqrt(variances[strong])
        average = np.linalg.lstsq(wear, sensors, rcond=None)[0]
        for each in np.flatnonzero(np.bincount(regime) >= 10 * FEWEST_ROWS):
            here = regime == each
            response = np.linalg.lstsq(wear[here], sensors[here], rcond=None)[0]
            weighed = response / ((sensors[here] - wear[here] @ response).var(axis=0) + 1e-3)
            to_wear = np.linalg.solve(weighed @ response.T + np.eye(len(response)), weighed).T
            alignments[each] = np.eye(sensors.shape[1]) + to_wear @ (average - response)
    return replace(spec, regimes=replace(spec.regimes, alignments=alignments))
