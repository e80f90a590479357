"""Checks that columns hold what their names say.

A column that fits nothing is a broken sensor or another machine: the estimates are flagged, and a
warning says why. Columns that fit one another's names are a broken header, and the file is refused.
"""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from ruld.domain.channels import NASA_CHANNELS, NASA_SETTINGS, is_turbofan
from ruld.model.spec import ModelSpec
from ruld.tables.schema.column import Column
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.nasa import FEWEST_NASA_NAMES, NASA_RANGES, fits, some_values, start_of_nasa_values
from ruld.tables.schema.roles import Role
from ruld.tables.table import listed, option, quoted

MEND_HEADER = "Correct the header, or pass --rename OLD=NEW for each column"
DEVIATIONS = 12  # real wear reaches about ten
EXPLAINED_SHARE = 2 / 3  # of the channels, by their own name or by a move; less may be chance
FEWEST_ENGINES = 20  # among fewer, ids may count up by chance
COUNTING_SHARE = 0.9  # of the steps from row to row

Ranges = Mapping[str, np.ndarray]  # for each channel, rows of lowest and highest


def check_against_bundle(frame: Frame, found: Mapping[str, Column], spec: ModelSpec) -> None:
    tables = spec.regimes
    spread = DEVIATIONS * tables.deviations + np.einsum("k,rks->rs", tables.tolerances, np.abs(tables.slopes))
    lowest = np.hstack((tables.centroids - tables.tolerances, tables.means - spread))
    highest = np.hstack((tables.centroids + tables.tolerances, tables.means + spread))
    ranges = dict(zip(spec.settings + spec.sensors, np.stack((lowest.T, highest.T), axis=2), strict=True))
    astray = _astray(frame, {name: found[name] for name in ranges if name in found}, ranges, MEND_HEADER)
    if not frame.request.is_recording and found.keys().isdisjoint(spec.sensors):
        spare = [each.name for each in frame.having(Role.SPARE)]
        example = f", like {option('--rename', f'{spare[0]}={spec.sensors[0]}')}" if spare else ""
        raise frame.refusal(
            f"there is none of the sensors that the model reads ({listed(spec.sensors)}), only "
            f"{listed(frame.names, 12)}. Name the right bundle with --model, "
            f"or give the columns its names{example}"
        )
    if absent := [name for name in spec.channels if name not in found]:
        frame.warn(
            f"no column is {listed(absent, 30)}, which the model reads. If one is, pass --rename OLD=NEW"
        )
    if astray:
        frame.warn(
            f"many values of {listed(astray, 30)} lie far from the training data. Check names and units"
        )


def check_against_nasa(frame: Frame, nasa: Mapping[str, Column]) -> None:
    if len(nasa) < FEWEST_NASA_NAMES:
        return
    remedy = f"{MEND_HEADER}. To train on them as they are, name the settings with --settings"
    astray = _astray(frame, nasa, NASA_RANGES, remedy)
    columns = frame.having(Role.CHANNEL)
    has_settings = frame.request.is_recording or not nasa.keys().isdisjoint(NASA_SETTINGS)
    if not has_settings and (start := start_of_nasa_values([*map(some_values, columns)])) is not None:
        names = [each.name for each in columns[start : start + len(NASA_SETTINGS)]]
        renames = (option("--rename", f"{old}={new}") for old, new in zip(names, NASA_SETTINGS, strict=True))
        raise frame.refusal(
            f"{listed(names)} hold C-MAPSS's operating settings, and would be taken for sensors. "
            f"Pass {option('--settings', *names)}, or {' '.join(renames)}"
        )
    if astray and is_turbofan(nasa):
        frame.warn(f"many values of {listed(astray, 30)} lie far from C-MAPSS's. Check names and units")


def refuse_false_keys(frame: Frame, cycles: np.ndarray) -> None:
    """Either mistake would otherwise read as a large fleet of young engines."""
    engines, engine, cycle = frame.engines, frame.name(Role.ENGINE), frame.name(Role.CYCLE)
    is_guessed = engine and cycle and not (frame.layout.engine_column or frame.is_export)
    if (
        not is_guessed
        or len(engines) < FEWEST_ENGINES
        or not all(e.isdecimal() and len(e) < 16 for e in engines)
    ):
        return
    ids = np.array([int(name) for name in engines])[frame.engine]
    if not _counts_up(ids):
        return
    if len(engines) == len(ids) and _counts_up(cycles):
        raise frame.refusal(
            f"{quoted(engine)} numbers the rows, not the engines. Name the engine column with --engine-column"
        )
    if _are_whole_lives(cycles, ids) and not _are_whole_lives(ids, cycles) and np.ptp(cycles):
        raise frame.refusal(
            f"{quoted(engine)} counts like cycles and {quoted(cycle)} like engines, so they look swapped. "
            "Say which is which with --engine-column and --cycle-column"
        )


def _astray(frame: Frame, named: Mapping[str, Column], ranges: Ranges, remedy: str) -> list[str]:
    """The columns that do not fit their names. Refuses the table if they fit one another's."""
    columns = [each for each in frame.having(Role.CHANNEL, Role.SPARE) if len(some_values(each))]
    values = [some_values(each) for each in columns]
    places = {name: columns.index(column) for name, column in named.items() if column in columns}
    astray = {name: at for name, at in places.items() if not fits(values[at], ranges[name])}
    spare = [at for at in range(len(columns)) if at in astray.values() or at not in places.values()]
    holders = {name: [at for at in spare if fits(values[at], ranges[name])] for name in astray}
    needed = EXPLAINED_SHARE * len(places) - (len(places) - len(astray))
    findings = {}
    for shift, count in Counter(at - astray[name] for name in astray for at in holders[name]).most_common(1):
        if count >= max(3, needed, len(astray) / 2):
            moves = {name: at + shift for name, at in astray.items() if at + shift in holders[name]}
            findings[f"the columns are shifted by {abs(shift)} from their names"] = moves
    swaps = {
        a: astray[b] for a in astray for b in astray if astray[b] in holders[a] and astray[a] in holders[b]
    }
    if len(swaps) >= max(2, needed):
        findings["columns are swapped"] = swaps
    if astray and (start := start_of_nasa_values(values)) is not None:
        placed = {name: at for at, name in enumerate(NASA_CHANNELS, start)}
        if moves := {name: placed[name] for name, at in astray.items() if placed.get(name, at) != at}:
            findings["the values are in NASA's order, and the names are not"] = moves
    for finding, moves in findings.items():
        shown = [
            f"{quoted(columns[at].name)} holds the values of {quoted(name)}" for name, at in moves.items()
        ]
        raise frame.refusal(f"{finding} ({'; '.join(shown[:3])}). {remedy}")
    return [columns[at].name for at in astray.values()]


def _counts_up(numbers: np.ndarray) -> bool:
    return (np.diff(numbers) == 1).mean() >= COUNTING_SHARE


def _are_whole_lives(engines: np.ndarray, cycles: np.ndarray) -> bool:
    """Whether every engine starts at the same cycle and skips none."""
    order = np.lexsort((cycles, engines))
    cycles, starts = cycles[order], np.diff(engines[order], prepend=-1) != 0
    return (cycles == np.where(starts, cycles[0], np.roll(cycles, 1) + 1)).all()
