"""What sound sensors did in training. Values are in deviations, and S is the number of sensors."""

import numpy as np
from msgspec import Struct, field
from msgspec.structs import force_setattr

NO_LIMIT = 1e30  # a limit that nothing reaches; JSON has no infinity


def _absent() -> np.ndarray:
    return np.zeros(0)


class ScreenLimits(Struct, frozen=True, eq=False):
    lowest: np.ndarray  # (S,) the range that the network has seen
    highest: np.ndarray  # (S,)
    steps: np.ndarray  # (S,) the largest ordinary move from the recent level
    repeats: np.ndarray  # (S,) the most credible repeats of one raw value
    precision: np.ndarray  # (S, S) inverse covariance: how the sensors predict one another
    residuals: np.ndarray  # (S,) how far a sensor may lie from what the others predict
    most_disagreeing: int  # sensors past their residual limit in one credible reading
    young_means: np.ndarray  # (S,) of new engines' baselines
    young_deviations: np.ndarray  # (S,)
    # Bundles of format 1 lack the rest.
    floor: np.ndarray = field(default_factory=_absent)  # (S,) the range that an unseen engine may reach
    ceiling: np.ndarray = field(default_factory=_absent)  # (S,)
    jitter: np.ndarray = field(default_factory=_absent)  # (S,) in raw units: a smaller change is a repeat
    spiky: np.ndarray = field(default_factory=_absent)  # (S,) bool: lone spikes are usual, and say nothing
    leaping: np.ndarray = field(default_factory=_absent)  # (S,) bool: leaps are how it shows wear
    wears_down: np.ndarray = field(default_factory=_absent)  # (S,) bool: wear may lower it
    wears_up: np.ndarray = field(default_factory=_absent)  # (S,) bool
    witnessed: np.ndarray = field(default_factory=_absent)  # (S,) bool: wear in it shows in others too
    looped: float = NO_LIMIT  # the most credible readings in a row that repeat earlier ones
    needed: float = 0.5  # the share of sensors that must be sound for an estimate

    def __post_init__(self) -> None:
        nothing = np.zeros(len(self.steps), bool)
        rises = self.highest - self.young_means > self.young_means - self.lowest
        numbers = {"floor": self.lowest, "ceiling": self.highest, "jitter": nothing}
        numbers |= dict.fromkeys(("lowest", "highest", "steps", "repeats", "precision", "residuals"), nothing)
        truths = {"spiky": nothing, "leaping": nothing, "witnessed": ~nothing}
        truths |= {"wears_down": ~rises, "wears_up": rises}
        for kind, defaults in ((np.float32, numbers), (bool, truths)):
            for name, default in defaults.items():
                given = getattr(self, name)
                force_setattr(self, name, (given if given.size else default).astype(kind))


def within_range(limits: ScreenLimits, sensors: np.ndarray) -> np.ndarray:
    return (sensors >= limits.lowest) & (sensors <= limits.highest)
