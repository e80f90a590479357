"""How sensors follow one another, and how far each may depart, from residuals on held-out stretches.

Noise has thin tails, and its bound follows from the normal distribution. What wanders for days has heavy
tails and is larger in later months than in any that training saw. Its bound is a power of the budget.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ruld.model.watcher.conditions import fading_means, last_known
from ruld.model.watcher.departures import both_ways
from ruld.model.watcher.tables import ALONE, TimeScale, View

FOLDS = 6
SHRINKAGES = (0.02, 0.1, 0.5, 3.0)  # of each variance
FAST_SHARE = 0.3  # the weight of the fast mean, beside the slow one, in how sensors follow one another
FINEST = 0.05  # of a sensor's step
MOST_VALUES = 600_000  # of each view, that quantiles are taken over; bounds memory
QUANTILE, ITS_DEVIATIONS = 0.99, 2.58

# These were fitted so that real machines keep to the budget in their next year. See the accuracy benchmark.
WANDER = 5.0  # deviations, for one check and one false alarm a year
CHECKS_POWER, BUDGET_POWER = 0.16, 0.25
FLEET_POWER = 0.09  # several machines show more of what can happen than one does
VIEW_MARGINS = np.array((1.5, 1.3, 1.0, 1.3, 2.0))
WAY_MARGINS = np.array((0.85, 1.0))[:, None]  # alone; and among peers, which has the heavier tails
SHORT_POWERS = np.array((0.3, 0.35, 0.4, 0.55, 0.6))  # by view: how bounds widen for under a year of history
SHORTEST = 1 / 180  # of a year; they widen no further

NOISE_MARGIN, LIKELIEST_NOISE = 1.15, 1e-6
SMALLEST_BOUND = 0.2  # deviations of one residual; a smaller change matters to nobody
SMALLEST_POWER, MOST_WIDENING = 0.5, 6  # as SHORT_POWERS; times
GUESSWORK = (14 / 365, 28 / 365)  # years: the conditions' effects are a guess, and no longer one
PEAK_MARGIN = 1.1
OUTSTANDING, UNUSUAL = 10, 2  # deviations: at a stretch's peak, and at its ends


@dataclass(frozen=True)
class Budget:
    false_alarms: float  # a machine-year
    readings_a_year: float


@dataclass(frozen=True)
class Departures:
    """Of some rows of each machine, evenly spread."""

    views: np.ndarray  # (n, View, S)
    rough: np.ndarray  # (n, S) the fast mean less the slow one
    steps: np.ndarray  # (n, S) from the residual before
    stride: int
    machines: int

    @classmethod
    def of(cls, residuals: Sequence[np.ndarray], scale: TimeScale) -> "Departures":
        stride = -(-sum(each.size for each in residuals) // MOST_VALUES)
        half_lives, parts = np.concatenate((scale.means, scale.baselines)), []
        for series in residuals:
            start, before, chunk = np.zeros((1, 4, series.shape[1])), series[:1] * 0, 256 * stride
            for at in range(0, len(series), chunk):
                rows = last_known(np.nan_to_num(before), series[None, at : at + chunk])[0]
                means = fading_means(start, rows[None, 1:], half_lives)
                start, before = means[:, -1], rows[-1:]
                fast, slow, recent, season = means[0, ::stride].transpose(1, 0, 2)
                now, step = rows[1::stride], np.diff(rows, axis=0)[::stride]
                each = (now - recent, fast - recent, slow - recent, slow - season, slow)
                parts.append((np.stack(each, axis=1), fast - slow, step))
        views, rough, steps = map(np.concatenate, zip(*parts, strict=True))
        return cls(views, rough, steps, stride, len(residuals))


def fit_peers(departures: Departures, steps: np.ndarray) -> np.ndarray:
    """(FOLDS + 1, S, S): without each stretch, and last from all.

    No sensor is trusted far below its resolution, or one step in it would move all that it predicts.
    """
    slow, fast = departures.views[:, View.SLOW], departures.views[:, View.FAST]
    parts = zip(np.array_split(slow, FOLDS), np.array_split(fast, FOLDS), strict=True)
    judged = np.array([(each.T @ each, other.T @ other) for each, other in parts])
    judged += np.diag((FINEST * steps) ** 2) * len(slow) / FOLDS
    sums = judged[:, 0] + FAST_SHARE * judged[:, 1]
    kept = np.concatenate((sums.sum(0) - sums, sums.sum(0)[None]))
    spreads = np.sqrt(kept[-1].diagonal()) + 1e-100

    def with_shrinkage(shrinkage: float) -> np.ndarray:
        precision = np.linalg.inv(kept / spreads / spreads[:, None] + shrinkage * np.eye(len(spreads)))
        return precision / precision.diagonal(axis1=1, axis2=2)[:, None] * (spreads / spreads[:, None])

    def error(peers: np.ndarray) -> float:
        return np.log((peers[:-1] * (judged[:, 0] @ peers[:-1])).sum(axis=(0, 1)) + 1e-200).sum()

    return min(map(with_shrinkage, SHRINKAGES), key=error)


def held_out(values: np.ndarray, peers: np.ndarray) -> np.ndarray:
    """(n, ..., S) to (n, ..., 2, S), each stretch by the peers that were learnt without it."""
    parts = zip(np.array_split(values, FOLDS), peers, strict=False)
    return np.concatenate([both_ways(part, each) for part, each in parts])


def fit_bounds(
    departures: Departures,
    peers: np.ndarray,
    scale: TimeScale,
    budget: Budget,
    years: float,
    steps: np.ndarray,
) -> np.ndarray:
    """`years` is the length of one machine's history, and `steps` each sensor's resolution."""
    sizes = np.abs(held_out(departures.views, peers))
    checks = 2 * sizes.shape[-1]
    half_lives = np.array((0, *scale.means, scale.slow, scale.slow))
    shares = 1 - 0.5 ** (1 / np.maximum(half_lives, 1e-9))

    row_noise = np.abs(held_out(departures.steps, peers)).mean(axis=0) * np.sqrt(np.pi) / 2
    noise = np.sqrt(shares / (2 - shares))[:, None, None] * row_noise
    noise[View.FIXED] *= 1.2  # its baseline is a mean of the same noise
    spreads = np.maximum(np.quantile(sizes, QUANTILE, axis=0) / ITS_DEVIATIONS, noise)
    wander = np.sqrt(spreads**2 - noise**2)

    looks = np.maximum(budget.readings_a_year * shares * checks * len(View), 1)
    chances = np.minimum(budget.false_alarms / 2 / looks, LIKELIEST_NOISE)
    of_noise = NOISE_MARGIN * np.array([-NormalDist().inv_cdf(chance) for chance in chances])[:, None, None]
    shortness = 1 / np.clip(np.nan_to_num(years, nan=1), SHORTEST, 1)
    margins = VIEW_MARGINS * shortness**SHORT_POWERS / departures.machines**FLEET_POWER
    of_wander = WANDER * checks**CHECKS_POWER / budget.false_alarms**BUDGET_POWER * margins
    bounds = np.hypot(of_noise * noise, of_wander[:, None, None] * WAY_MARGINS * wander)

    # Rare events, such as trips, show in no quantile. Training's own peaks must keep to the budget too.
    block = max(1, 2 * scale.slow // departures.stride)
    peaks = np.maximum.reduceat(sizes[:, View.FAST :], np.arange(0, len(sizes), block))
    allowed = budget.false_alarms / checks * block * departures.stride / budget.readings_a_year
    usual_peaks = np.quantile(peaks, max(1 - allowed, 0.5), axis=0, method="lower")
    bounds[View.FAST :] = np.maximum(bounds[View.FAST :], PEAK_MARGIN * usual_peaks)
    smallest = (
        SMALLEST_BOUND
        * min(shortness**SMALLEST_POWER, MOST_WIDENING)
        * departures.views[:, View.SUDDEN].std(axis=0)
    )
    bounds = np.maximum(bounds, VIEW_MARGINS[:, None, None] * np.maximum(smallest, steps))
    bounds[View.SUDDEN] = np.maximum(bounds[View.SUDDEN], bounds[View.FAST])
    return bounds


def with_guessed_effects(bounds: np.ndarray, years: float) -> np.ndarray:
    """A few weeks show little of what the conditions do, and sensors follow one another in those errors."""
    doubt = np.interp(np.nan_to_num(years, nan=1), GUESSWORK, (1, 0))
    return np.maximum(bounds, doubt * bounds[:, ALONE, None]) * (1 + doubt)


def outstanding(departures: Departures) -> list[tuple[int, int]]:
    """The starts and ends of stretches in which a sensor lies far beyond what it does most of the time."""
    slow = departures.views[:, View.FIXED]
    sizes = np.abs(slow - np.median(slow, axis=0))
    least = departures.views[:, View.SUDDEN].std(axis=0) * SMALLEST_BOUND + 1e-100
    sizes /= np.maximum(np.quantile(sizes, 0.68, axis=0), least)
    stretches = []
    for size in sizes.T[sizes.max(axis=0) > OUTSTANDING]:
        edges = np.flatnonzero(np.diff(size > UNUSUAL, prepend=False, append=False)).reshape(-1, 2)
        stretches += [(start, end) for start, end in edges.tolist() if size[start:end].max() > OUTSTANDING]
    return [(start * departures.stride, end * departures.stride) for start, end in stretches]
