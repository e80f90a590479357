"""A law of wear, as a second opinion on what a life has left.

The sensors go from a state when new to a state at failure along `course`, under white noise. A Gaussian
mixture over the length, the bend and the two states is fitted to whole lives. The posterior for any history
is then exact. It has far fewer parameters than a network, and so errs in other ways. It is too
slow for the graph, so it only teaches the exported network.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.mixture import GaussianMixture

from ruld.domain.lives import LATEST_START
from ruld.model.regimes import align
from ruld.model.spec import ModelSpec
from ruld_trainer.data.runs import FOLDS, Run
from ruld_trainer.networks.bands import knots_for
from ruld_trainer.normalisation.trends import LifeCourse, believable_rows

POWER = 1.5
LOG_BENDS = np.linspace(-1, 3, 81)
BEND_STEPS, BEND_REACH = 9, 3  # in the posterior; deviations
DIRECTIONS = 4
MOST_MODES = 3  # of failure
FEWEST_LIVES = 125
LAWFUL = 0.8  # of all lives, which must end in failure and be a smooth course under white noise
LONGEST = 2000  # cycles; the work for each row grows with its age
SPANNED = 0.95  # of the lives
UNITS = (0.1, 0.1)  # of the two logs; the states are in deviations of the noise
FLOOR = 0.005  # of each variance


def course(used: np.ndarray, log_bend: np.ndarray) -> np.ndarray:
    """The shares of the two states, on a last axis but one, at these shares of life."""
    bend = np.exp(log_bend)[..., None]
    worn = np.expm1(bend * used**POWER) / np.expm1(bend)
    return np.stack((1 - worn, worn), axis=-2)


def _sensors(spec: ModelSpec, run: Run) -> np.ndarray:
    """Aligned, with a row for each cycle from the first."""
    before_end, rows = believable_rows(spec, run)
    sensors, cycles = align(spec.regimes.alignments, rows.regime, rows.sensors), run.cycles[-1] - before_end
    return sensors[np.searchsorted(cycles, np.arange(1, run.cycles[-1] + 1)).clip(max=len(cycles) - 1)]


def _seen_new(run: Run) -> bool:
    return run.whole and run.birth == 0 and run.cycles[0] <= LATEST_START and not run.replacements


class WearLaw:
    def __init__(self, spec: ModelSpec, lives: Sequence[np.ndarray]) -> None:
        """Each life is its sensors, from the first cycle to the failure."""
        self._spec, self._knots = spec, knots_for(spec.rul_cap)
        steps = np.concatenate([np.diff(life, axis=0) for life in lives])
        noise = steps.T @ steps / (2 * len(steps)) + FLOOR**2 * np.eye(steps.shape[1])
        whitening = np.linalg.inv(np.linalg.cholesky(noise)).T
        bends, states = map(np.array, zip(*(_fit(life @ whitening) for life in lives), strict=True))
        points = np.concatenate(states)
        directions = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][:DIRECTIONS].T
        self._projection = whitening @ directions

        lengths = np.log([len(life) for life in lives])
        fitted = np.column_stack((lengths, bends, (states @ directions).reshape(len(lives), -1)))
        units = np.append(UNITS, np.ones(fitted.shape[1] - len(UNITS)))
        priors = [
            GaussianMixture(modes + 1, reg_covar=FLOOR, n_init=3, random_state=0).fit(fitted / units)
            for modes in range(MOST_MODES)
        ]
        prior = min(priors, key=lambda each: each.bic(fitted / units))
        self._modes = list(
            zip(
                prior.weights_, prior.means_ * units, prior.covariances_ * np.outer(units, units), strict=True
            )
        )
        self._bends = bends.mean() + bends.std() * np.linspace(-BEND_REACH, BEND_REACH, BEND_STEPS)

    def chances(self, lives: Sequence[Run], life: np.ndarray, age: np.ndarray) -> np.ndarray:
        """Of each band up to the last knot, for rows of these lives at these ages."""
        wear = {at: _sensors(self._spec, lives[at]) @ self._projection for at in np.unique(life)}
        edges, found = np.append(-0.5, self._knots + 0.5), np.empty((len(age), len(self._knots)))
        for now in np.unique(age):
            histories = np.stack([wear[at][:now] for at in life[age == now]])
            found[age == now] = self._density(histories, now + (edges[1:] + edges[:-1]) / 2) * np.diff(edges)
        return found / found.sum(axis=1, keepdims=True)

    def _density(self, histories: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Of each length, up to a factor, for histories of one age. The two states are integrated out."""
        count, age, size = histories.shape
        grid = np.stack(np.meshgrid(np.log(lengths), self._bends, indexing="ij"), axis=-1).reshape(-1, 2)
        shares = course(np.arange(1, age + 1) / np.exp(grid[:, :1]), grid[:, 1])
        seen = (shares.reshape(-1, age) @ histories.swapaxes(0, 1).reshape(age, -1)).reshape(
            -1, 2, count, size
        )
        seen = seen.swapaxes(1, 2).reshape(len(grid), count, -1)
        sharpness = np.kron(shares @ shares.swapaxes(1, 2), np.eye(size))
        logs = []
        for weight, mean, covariance in self._modes:
            apart, of_grid = grid - mean[:2], np.linalg.inv(covariance[:2, :2])
            states = mean[2:] + apart @ of_grid @ covariance[:2, 2:]
            of_states = np.linalg.inv(covariance)[2:, 2:]
            pull, precision = states @ of_states, sharpness + of_states
            misfit = (apart @ of_grid * apart).sum(axis=1) + (pull * states).sum(axis=1)
            volume = np.linalg.slogdet(precision)[1] + np.linalg.slogdet(covariance)[1]
            total = seen + pull[:, None]
            fit = np.einsum("gns,gns->ng", total @ np.linalg.inv(precision), total)
            logs.append(np.log(weight) - grid[:, 0] + (fit - misfit - volume) / 2)
        relative = np.exp(logs - np.max(logs, axis=(0, 2), keepdims=True))
        return relative.sum(axis=0).reshape(count, len(lengths), -1).sum(axis=2)


def _fit(life: np.ndarray) -> tuple[float, np.ndarray]:
    """The log of the bend, and the two states."""
    shares = course(np.arange(1, len(life) + 1) / len(life), LOG_BENDS)
    seen = shares @ life
    states = np.linalg.solve(shares @ shares.swapaxes(1, 2), seen)
    best = (states * seen).sum(axis=(1, 2)).argmax()
    return float(LOG_BENDS[best]), states[best]


class WearLaws:
    """One for each fold, fitted to the other folds."""

    def __init__(self, spec: ModelSpec, runs: Sequence[Run]) -> None:
        lives = {run: _sensors(spec, run) for run in runs}
        self._laws = [
            WearLaw(spec, [lives[run] for run in runs if run.fold != fold]) for fold in range(FOLDS)
        ]
        self._bands = len(knots_for(spec.rul_cap)) + 1

    @classmethod
    def of(cls, spec: ModelSpec, runs: Sequence[Run]) -> "WearLaws | None":
        """None unless the fleet is large, mostly fails, and wears smoothly, in lives that the bands span."""
        whole, ends = [run for run in runs if run.seen_failing and _seen_new(run)], [run.end for run in runs]
        spanned = max(ends) <= LONGEST and np.quantile(ends, SPANNED) <= knots_for(spec.rul_cap)[-1]
        if len(whole) < FEWEST_LIVES or not spanned:
            return None
        smooth = [run for run in whole if LifeCourse(spec, run).fits]
        outside_a_fold = len(smooth) - np.bincount([run.fold for run in smooth], minlength=1).max()
        if len(smooth) < LAWFUL * len(runs) or outside_a_fold < FEWEST_LIVES / 2:
            return None
        return cls(spec, smooth)

    def chances(self, lives: Sequence[Run], life: np.ndarray, age: np.ndarray) -> np.ndarray:
        """Each band's chance by the law that never saw the life; all zero unless it was seen from new."""
        folds = np.array([run.fold if _seen_new(run) else -1 for run in lives])[life]
        found = np.zeros((len(age), self._bands), np.float32)
        for fold, law in enumerate(self._laws):
            here = (folds == fold) & (age > 0)
            found[here, :-1] = law.chances(lives, life[here], age[here])
        return found
