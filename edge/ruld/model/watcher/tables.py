"""What training freezes for the watcher. Shapes use K for settings, S for sensors and F for terms.

A sensor's *residual* is its reading less what the conditions predict. Its *departure* is a mean of recent
residuals less a baseline. Each departure is judged twice: alone, and less what the other sensors predict.
All of these are in the sensor's own units.
"""

from enum import IntEnum

import numpy as np
from msgspec import Struct


class View(IntEnum):
    """Which mean of the residuals is compared with which baseline."""

    SUDDEN = 0  # one reading, with the recent baseline
    FAST = 1  # the fast mean, with the recent baseline
    SLOW = 2  # the slow mean, with the recent baseline
    SEASON = 3  # the slow mean, with the season's baseline
    FIXED = 4  # the slow mean, with the normal that was learnt


ALONE, AMONG_PEERS = 0, 1
FALL_WEIGHT = 0.5  # a sensor whose fall is harmless must fall twice as far to warn


class TimeScale(Struct, frozen=True):
    """Half-lives and periods in readings, all in proportion to the slow mean's half-life."""

    slow: int
    hold: int  # periods for which an episode outlasts its last sign

    @property
    def means(self) -> np.ndarray:
        """The fast and the slow mean's."""
        return np.array((max(self.slow / 4, 1), self.slow))

    @property
    def baselines(self) -> np.ndarray:
        """The recent and the season's baseline's."""
        return self.slow * np.array((16.0, 48.0))

    @property
    def lags(self) -> np.ndarray:
        """Of the conditions' means: a part goes on warming after its load has risen."""
        return np.unique(np.maximum(self.slow / np.array((256, 32, 8, 2)), 1))

    @property
    def period(self) -> int:
        """Baselines move only between periods, so that a period's readings can be worked on together."""
        return max(self.slow // 2, 4)

    @property
    def settling(self) -> int:
        """The readings whose mean becomes the normal of a new machine, or of an accepted one."""
        return 6 * self.slow


class Profile(Struct, frozen=True, eq=False):
    """How one machine, or the fleet's usual one, reads when it is healthy."""

    centres: np.ndarray  # (K,)
    scales: np.ndarray  # (K,)
    familiarity: np.ndarray  # takes the present conditions' terms to a vector, of length 1 at training's edge
    weights: np.ndarray  # (F, S)
    peers: np.ndarray  # (S, S) takes departures to each one less what the others predict for it
    bounds: np.ndarray  # (View, 2, S) the departures at which a warning begins
    roughness: np.ndarray  # (2, S) the usual distance between the fast and the slow mean
    watched: np.ndarray  # (S,) 1 for each sensor that training saw, else 0
    repeats: np.ndarray  # (K + S,) the most credible repeats of one value
    spikes: np.ndarray  # (S,) the share of training's values that were lone and wild


class Machine(Struct, frozen=True, eq=False):
    profile: Profile
    learnt_until: float | None  # the time of the last reading that training took as healthy
    baselines: np.ndarray  # (2, S) the recent and the season's, at that time


class WatchTables(Struct, frozen=True, eq=False):
    scale: TimeScale
    fleet: Profile  # for each machine that has none of its own
    machines: dict[str, Machine]
    harmless_falls: np.ndarray  # (S,) 1 where only a rise is a lasting fault, else 0
    usual_offsets: np.ndarray  # (2, S) the range of healthy machines' normals, around the fleet's profile

    @property
    def fall_weights(self) -> np.ndarray:
        return 1 + (FALL_WEIGHT - 1) * self.harmless_falls
