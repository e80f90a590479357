"""Checks that columns hold what their names say.

A column that fits nothing is a broken sensor or another machine: the estimates are flagged, and a
warning says why. Columns that fit one another's names are a broken header, and the file is refused.
"""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from ruld.core.channels import NASA_CHANNELS
from ruld.core.spec import ModelSpec
from ruld.errors import UserError
from ruld.tables.rows import Rows
from ruld.tables.table import listed, quoted

log = logging.getLogger(__name__)

Ranges = Mapping[str, np.ndarray]  # for each channel, rows of lowest and highest
MEND_HEADER = "Correct the header, or pass --rename OLD=NEW for each column"
DEVIATIONS = 12  # real wear reaches about ten
FITTING_SHARE = 0.8
EXPLAINED_SHARE = 2 / 3  # of the channels, by their own name or by a move; less may be chance

# What each column spans in NASA's training files, with a margin.
_NASA_SPANS = (
    *((-0.1, 42.1), (-0.01, 0.85), (59, 101), (444, 520), (530, 650), (1230, 1630), (1010, 1455)),
    *((3.8, 14.7), (5.6, 21.7), (134, 575), (1910, 2395), (7950, 9300), (0.9, 1.35), (35.5, 49)),
    *((126, 542), (2020, 2395), (7800, 8350), (8.1, 11.2), (0.015, 0.035), (298, 404), (1910, 2390)),
    *((84, 101), (10, 40.5), (6, 24.3)),
)
NASA_RANGES: Ranges = {name: np.array([span]) for name, span in zip(NASA_CHANNELS, _NASA_SPANS, strict=True)}


def trained_ranges(spec: ModelSpec) -> Ranges:
    """One range for each regime."""
    tables = spec.regimes
    spread = DEVIATIONS * tables.deviations + np.einsum("k,rks->rs", tables.tolerances, np.abs(tables.slopes))
    lowest = np.hstack((tables.centroids - tables.tolerances, tables.means - spread))
    highest = np.hstack((tables.centroids + tables.tolerances, tables.means + spread))
    return dict(zip(spec.channels, np.stack((lowest.T, highest.T), axis=2), strict=True))


def refuse_misplaced(rows: Rows, named: Mapping[str, int], ranges: Ranges, remedy: str) -> None:
    """`named` gives the column that each channel is read from."""
    sample = {at: kept for at, values in rows.sample.items() if len(kept := _thinned(values))}
    sound = {name for name, at in named.items() if at in sample and _fits(sample[at], ranges[name])}
    astray = {name: at for name, at in named.items() if at in sample and name not in sound}
    if len(astray) < 2:
        return
    spare = [at for at in sample if at not in {named[name] for name in sound}]
    holders = {name: [at for at in spare if _fits(sample[at], ranges[name])] for name in astray}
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


def warn_of_misfits(rows: Rows, named: Mapping[str, int], ranges: Ranges) -> None:
    source, names = rows.table.source, rows.table.names
    if absent := [name for name in ranges if name not in named]:
        log.warning("%s has no column for %s, which the model reads", source, listed(absent, 30))
    samples = {name: _thinned(rows.sample[at]) for name, at in named.items()}
    odd = [name for name, values in samples.items() if len(values) and not _fits(values, ranges[name])]
    if odd:
        log.warning(
            "%s: many values of %s lie far from the training data. Check names, units and sensors",
            source,
            listed([names[named[name]] for name in odd], 30),
        )


def _thinned(values: np.ndarray) -> np.ndarray:
    values = values[np.isfinite(values)]
    return values[:: len(values) // 500 + 1]


def _fits(values: np.ndarray, spans: np.ndarray) -> bool:
    inside = (values[:, None] >= spans[:, 0]) & (values[:, None] <= spans[:, 1])
    return inside.any(axis=1).mean() >= FITTING_SHARE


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
