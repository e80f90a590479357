"""New lives from old: wear like a recorded life's, at another pace and under fresh noise.

A few hundred lives are soon learnt by heart, noise and all. Redrawing the noise leaves only the wear, and
blending each life with a similar one fills the space between them.

Where lives are too few or too irregular to blend, each sensor is instead moved by as much as lives differ in
it at failure. A sensor that only tells one engine from another is then of no use for learning them by heart.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.stats import median_abs_deviation

from ruld.model.regimes import Normalised, align, denormalise
from ruld.model.spec import ModelSpec
from ruld_trainer.data.runs import Run
from ruld_trainer.normalisation.trends import LifeCourse

NOISE_REACH = 0.25  # of the cap: how far away a reading's noise may come from
BLEND = 0.5  # the most that a peer contributes
SHIFT = 0.25  # of the difference between two peers when new
MOST_PEERS = 10
PEER_SHARE = 0.15  # of the candidates, so that failure modes stay apart in a small fleet
MOST_CANDIDATES = 300
LAST_READINGS = 8
FEWEST_TO_STRETCH = 6  # readings


class Template:
    def __init__(self, spec: ModelSpec, run: Run, unalignments: np.ndarray) -> None:
        self._spec, self._unalignments = spec, unalignments
        self.run, self.trend = run, LifeCourse(spec, run)
        self.peers = [self.trend]
        self.blur: np.ndarray | None = None  # for each sensor

    def draw(self, pace: float, random: np.random.Generator) -> Run:
        """`pace` is the standard deviation of the log of the stretch."""
        spec, run, trend = self._spec, self.run, self.trend
        if len(trend.noise) < FEWEST_TO_STRETCH or run.replacements:
            return run
        peer, share = self.peers[random.integers(len(self.peers))], random.uniform(0, BLEND)
        stretch = np.exp(pace * random.standard_normal()) * (peer.span / trend.span) ** share
        # The life's own spacing is kept, for loggers that skip cycles.
        last = len(trend.spacing)
        since_start = np.append(0, np.resize(trend.spacing, round(last * stretch)).cumsum())
        progress = since_start / since_start[-1]

        # What the trend leaves is not always noise: a step or a slow swing must stay where it is.
        reach = min(NOISE_REACH * spec.rul_cap, last) if trend.fits else 1.0
        donors = np.linspace(0, last, len(progress)) + random.uniform(-reach, reach, len(progress))
        donors = (last - np.abs(last - np.abs(donors))).round().astype(int)  # reflected at both ends
        own, other = trend.at(progress), peer.at(progress)
        shift = SHIFT * random.standard_normal() * (other[0] - own[0])
        sensors = own + share * (other - own) + shift + trend.noise[donors]
        if self.blur is not None:
            offset, drift = self.blur * random.standard_normal((2, len(self.blur)))
            sensors += offset + drift * progress[:, None]

        regime = trend.rows.regime[donors]
        rows = Normalised(regime, trend.rows.settings[donors], align(self._unalignments, regime, sensors))
        cycles = run.cycles[0] + since_start
        end = int(cycles[-1]) + round((run.end - run.cycles[-1]) * stretch)
        return replace(run, cycles=cycles, values=denormalise(spec.regimes, rows), end=end)


def templates(spec: ModelSpec, runs: Sequence[Run]) -> list[Template]:
    """Peers wore out in the same way. They come from one fold, so that nothing leaks between folds."""
    unalignments = np.linalg.inv(spec.regimes.alignments)
    made = [Template(spec, run, unalignments) for run in runs]
    smooth = [each for each in made if each.run.seen_failing and each.trend.fits]
    for part in {(run.fold, run.later) for run in runs}:
        whole = [each for each in smooth if (each.run.fold, each.run.later) == part]
        wear = np.array([np.diff(each.trend.at(np.array((0, 1))), axis=0)[0] for each in whole])
        count = min(MOST_PEERS, round(PEER_SHARE * len(whole)))
        for each, own in zip(whole, wear, strict=True):
            nearest = np.argsort(((wear[:MOST_CANDIDATES] - own) ** 2).sum(axis=1))[1 : count + 1]
            each.peers = [whole[at].trend for at in nearest] or each.peers
    failures = [each for each in made if each.run.seen_failing]
    if 2 * sum(each.peers[0] is each.trend for each in failures) > len(failures):
        blur = _spread_at_failure(failures)
        for each in made:
            each.blur = blur
    return made


def _spread_at_failure(failures: Sequence[Template]) -> np.ndarray:
    ends = [
        np.median(each.trend.rows.sensors[-LAST_READINGS:], axis=0)
        for each in failures
        if len(each.trend.noise)
    ]
    return median_abs_deviation(ends, axis=0, scale="normal")
