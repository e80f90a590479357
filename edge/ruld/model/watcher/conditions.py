"""The terms from which a sensor's reading is predicted. Arrays are (machines, readings, columns)."""

from functools import cache

import numpy as np

from ruld.domain.readings import DAY

YEAR = 365.25 * DAY
MOST_PAIRED = 8  # settings; more have too many products to learn, and get only their squares
CALENDAR_TERMS = 4
LONGEST_RUN = 512  # readings; 2 to this power fits a float


def fading_means(start: np.ndarray, values: np.ndarray, half_lives: np.ndarray) -> np.ndarray:
    """(machines, readings, half-lives, columns), going on from `start`. No half-life may be under 1."""
    keep = 0.5 ** (1 / half_lives[:, None])
    if values.shape[1] == 1:
        return keep * start[:, None] + (1 - keep) * values[:, :, None]
    parts = []
    for at in range(0, values.shape[1], LONGEST_RUN):
        run = values[:, at : at + LONGEST_RUN, None]
        kept = keep ** np.arange(1, run.shape[1] + 1)[:, None, None]
        parts.append(kept * (start[:, None] + np.cumsum(run * ((1 - keep) / kept), axis=1)))
        start = parts[-1][:, -1]
    return np.concatenate(parts, axis=1) if parts[1:] else parts[0]


def last_known(start: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`start`, then the values with each NaN replaced by the value before it."""
    joined = np.concatenate((start[:, None], values), axis=1)
    if not (unknown := np.isnan(values)).any():
        return joined
    places = np.zeros(joined.shape, np.intp)
    places[:, 1:] = ~unknown * np.arange(1, joined.shape[1])[:, None]
    return np.take_along_axis(joined, np.maximum.accumulate(places, axis=1), axis=1)


def present_terms(settings: np.ndarray) -> np.ndarray:
    """A one, the standardised settings, and their products."""
    first, second = _pairs(settings.shape[-1])
    one = np.ones((*settings.shape[:-1], 1))
    return np.concatenate((one, settings, settings[..., first] * settings[..., second]), axis=-1)


def all_terms(present: np.ndarray, lagged: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The calendar stands in for weather that nobody measured. With no time, its terms are zero."""
    angles = times[..., None] * (2 * np.pi / np.array((DAY, YEAR)))
    calendar = np.stack((np.sin(angles), np.cos(angles)), axis=-1).reshape(*times.shape, CALENDAR_TERMS)
    calendar[np.isnan(times)] = 0
    return np.concatenate((present, lagged.reshape(*times.shape, -1), calendar), axis=-1)


@cache
def _pairs(count: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(count) if count <= MOST_PAIRED else np.diag_indices(count)
