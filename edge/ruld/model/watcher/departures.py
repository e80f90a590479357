"""How far departures lie from their bounds. Sensors are the last axis, and alone or among peers the next."""

import numpy as np

from ruld.model.watcher.tables import AMONG_PEERS

# Of two sensors that move together, a rise in one looks like a fall in the other. The rise is likelier.
FALL_BLAME = 0.8


def both_ways(departures: np.ndarray, peers: np.ndarray) -> np.ndarray:
    """(machines, n, S) to (machines, n, 2, S)."""
    return np.stack((departures, departures @ peers), axis=-2)


def in_bounds(departures: np.ndarray, bounds: np.ndarray, harmless_falls: np.ndarray) -> np.ndarray:
    """One sensor that strays makes its peers seem to, so among peers only the largest counts."""
    shares = departures / bounds
    among_peers = shares[..., AMONG_PEERS, :]
    blame = np.maximum(among_peers, among_peers * (harmless_falls * (1 - FALL_BLAME) - 1))
    among_peers *= blame == blame.max(axis=-1, keepdims=True)
    return shares


def filled(departures: np.ndarray, peers: np.ndarray) -> np.ndarray:
    """(machines, n, S), with each NaN replaced by what the sensors that are there predict for it."""
    holes = np.isnan(departures)
    if not holes.any():
        return departures
    known = np.where(holes, 0, departures)
    machine, row = np.nonzero(holes.any(axis=2) & ~holes.all(axis=2))
    pull, counts = known @ peers, holes[machine, row].sum(axis=1)
    for count in np.unique(counts):
        of, at = machine[counts == count, None], row[counts == count, None]
        missing = np.nonzero(holes[of[:, 0], at[:, 0]])[1].reshape(-1, count)
        among = peers[of[..., None] % len(peers), missing[:, None, :], missing[:, :, None]]
        known[of, at, missing] = -np.linalg.solve(among, pull[of, at, missing][..., None])[..., 0]
    return known
