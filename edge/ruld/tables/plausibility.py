"""Checks that columns hold what their names say.

A column that fits nothing is a broken sensor or another machine: the estimates are flagged, and a
warning says why. Columns that fit one another's names are a broken header, and the file is refused.
"""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from ruld.domain.channels import NASA_CHANNELS
from ruld.errors import UserError
from ruld.model.spec import ModelSpec
from ruld.tables.nasa import fits, start_of_nasa_values
from ruld.tables.rows import Rows
from ruld.tables.table import listed, quoted

log = logging.getLogger(__name__)

Ranges = Mapping[str, np.ndarray]  # for each channel, rows of lowest and highest
MEND_HEADER = "Correct the header, or pass --rename OLD=NEW for each column"
DEVIATIONS = 12  # real wear reaches about ten
EXPLAINED_SHARE = 2 / 3  # of the channels, by their own name or by a move; less may be chance


def trained_ranges(spec: ModelSpec) -> Ranges:
    """One range for each regime."""
    tables = spec.regimes
    spread = DEVIATIONS * tables.deviations + np.einsum("k,rks->rs", tables.tolerances, np.abs(tables.slopes))
    lowest = np.hstack((tables.centroids - tables.tolerances, tables.means - spread))
    highest = np.hstack((tables.centroids + tables.tolerances, tables.means + spread))
    return dict(zip(spec.settings + spec.sensors, np.stack((lowest.T, highest.T), axis=2), strict=True))


def refuse_misplaced(rows: Rows, named: Mapping[str, int], ranges: Ranges, remedy: str) -> None:
    """`named` gives the column that each channel is read from."""
    sample = {at: kept for at, values in rows.sample.items() if len(kept := _thinned(values))}
    sound = {name for name, at in named.items() if at in sample and fits(sample[at], ranges[name])}
    astray = {name: at for name, at in named.items() if at in sample and name not in sound}
    if not astray:
        return
    spare = [at for at in sample if at not in {named[name] for name in sound}]
    holders = {name: [at for at in spare if fits(sample[at], ranges[name])] for name in astray}
    needed = EXPLAINED_SHARE * (len(sound) + len(astray)) - len(sound)

    def shown(moves: Mapping[str, int]) -> str:
        names = rows.table.names
        return "; ".join(
            f"{quoted(names[at])} holds the values of {quoted(name)}" for name, at in list(moves.items())[:3]
        )

    shifts = Counter(at - astray[name] for name in astray for at in holders[name])
    for shift, count in shifts.most_common(1):
        if count >= max(3, needed, len(astray) / 2):
            moves = {name: at + shift for name, at in astray.items() if at + shift in holders[name]}
            raise UserError(
                f"{rows.table.source}: the columns are shifted by {abs(shift)} from their names "
                f"({shown(moves)}). {remedy}"
            )
    swaps = _swaps(astray, holders)
    if len(swaps) >= max(2, needed):
        raise UserError(f"{rows.table.source}: columns are swapped ({shown(swaps)}). {remedy}")
    if (start := start_of_nasa_values(list(sample.values()))) is not None:
        placed = dict(zip(NASA_CHANNELS, list(sample)[start:], strict=False))
        if moves := {name: placed[name] for name, at in astray.items() if placed.get(name, at) != at}:
            raise UserError(
                f"{rows.table.source}: the values are in NASA's order, and the names are not "
                f"({shown(moves)}). {remedy}"
            )


def warn_of_misfits(rows: Rows, named: Mapping[str, int], ranges: Ranges, expected: str) -> None:
    """`expected` says what the ranges are of."""
    source, names = rows.table.source, rows.table.names
    samples = {name: _thinned(rows.sample[at]) for name, at in named.items()}
    odd = [name for name, values in samples.items() if len(values) and not fits(values, ranges[name])]
    if odd:
        log.warning(
            "%s: many values of %s lie far from %s. Check names, units and sensors",
            source,
            listed([names[named[name]] for name in odd], 30),
            expected,
        )


def _thinned(values: np.ndarray) -> np.ndarray:
    values = values[np.isfinite(values)]
    return values[:: len(values) // 500 + 1]


def _swaps(astray: Mapping[str, int], holders: Mapping[str, Sequence[int]]) -> dict[str, int]:
    """Channels that hold one another's values."""
    group = dict(astray)
    while True:
        moves = {name: [at for at in holders[name] if at in group.values()] for name in group}
        giving = {at for columns in moves.values() for at in columns}
        kept = {name: at for name, at in group.items() if moves[name] and at in giving}
        if kept == group:
            return {name: columns[0] for name, columns in moves.items()}
        group = kept
