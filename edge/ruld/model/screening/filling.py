"""What sensors say of one another, by a Gaussian's inverse covariance."""

import numpy as np

from ruld.model.screening.limits import ScreenLimits


def residuals(precision: np.ndarray, sensors: np.ndarray) -> np.ndarray:
    """Each sensor less what the others predict for it."""
    return sensors @ (precision / precision.diagonal())


def fill_in(limits: ScreenLimits, sensors: np.ndarray, sound: np.ndarray) -> np.ndarray:
    return expected_where_unsound(limits.precision, sensors, sound)


def expected_where_unsound(precision: np.ndarray, sensors: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """Replace each unsound value by its expectation given the row's sound ones."""
    filled = np.where(sound, sensors, 0).astype(np.float32)
    unsound_counts = (~sound).sum(axis=1)
    for count in np.flatnonzero(np.bincount(unsound_counts)[1 : sound.shape[1]]) + 1:
        rows = np.flatnonzero(unsound_counts == count)
        holes = np.nonzero(~sound[rows])[1].reshape(-1, count)
        pull = np.take_along_axis(filled[rows] @ precision, holes, axis=1)
        among_holes = precision[holes[:, :, None], holes[:, None, :]]
        filled[rows[:, None], holes] = -np.linalg.solve(among_holes, pull[..., None])[..., 0]
    return filled
