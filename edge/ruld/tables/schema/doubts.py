"""Checks that columns hold what their roles and names say."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ruld.domain.channels import NASA_CHANNELS, NASA_SETTINGS, canonical, is_turbofan
from ruld.domain.readings import DAY
from ruld.model.spec import ModelSpec
from ruld.tables.layout import NONE
from ruld.tables.schema.column import Column
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.roles import BY_VALUES, Role
from ruld.tables.table import listed, option, quoted

STRAY_SHARE = 0.05  # of the rows
# The ends of 16 and 32 bits and of a float, and rows of nines, at any scale.
_SENTINEL = re.compile(r"3276[78]|6553[456]|214748[34]|429496[67]|3402[89]\d*|9{3,}")
FAR_RATIO = 2  # of the size of the other values
DEVIATIONS = 12  # from the training data; real wear reaches about ten
_THROTTLES = ("setting_3", "sensor_19")
FEWEST_ENGINES = 20  # among fewer, ids may count up by chance


def without_stray_times(frame: Frame) -> Frame:
    """A few rows that lie far from all others lose their times. Many are refused."""
    if frame.times is None:
        return frame
    known = np.flatnonzero(~np.isnan(frame.times))
    day = ((frame.times[known] - np.nanmin(frame.times)) / DAY).astype(np.int32)
    if len(days := np.flatnonzero(counts := np.bincount(day))) < 3 or (gap := np.diff(days).max()) < 2:
        return frame
    # The longest gap parts the rows in two, of which the smaller part may be stray.
    edge = days[np.diff(days).argmax()]
    is_apart = (day > edge) == (2 * counts[: edge + 1].sum() > len(known))
    bulk, apart = known[~is_apart], known[is_apart]
    apart = apart[np.isin(frame.engine[apart], frame.engine[bulk])]  # an engine may have all its rows there
    if not len(apart):
        return frame
    is_far, own = gap > max(np.ptp(day[~is_apart]), 365), bulk[frame.engine[bulk] == frame.engine[apart[0]]]
    steps = np.sign(np.diff(frame.times[own]))
    breaks_order = own[0] < apart[0] < own[-1] and abs(steps.sum()) > 3 * np.sqrt(np.count_nonzero(steps))
    if len(apart) <= max(min(2, len(known) / 5), STRAY_SHARE * len(known)) and (is_far or breaks_order):
        frame.warn(f"times that lie {gap:,} days or more from all others are not believed", apart)
        times = frame.times.copy()
        times[apart] = np.nan
        return without_stray_times(replace(frame, times=times))
    if is_far and not frame.trusts(time := frame.having(Role.TIME)[0]):
        advice = f"Correct those times; or if they are true, pass {option('--trust', time.name)}"
        raise frame.fault(
            apart[0], None, f"the time leaps by {gap:,} days, as where a clock was reset. {advice}"
        )
    return frame


def doubt_sentinels(frame: Frame, is_averaged: bool) -> None:
    """A cycle's own value meets the model's screen. In a mean or a condition, it would pass unseen."""
    found = {
        repr(float(end)).removesuffix(".0"): column.name
        for column in frame.having(Role.CHANNEL)
        for end in (extreme.reduce(column.numbers, initial=np.nan) for extreme in (np.fmin, np.fmax))
        if NONE not in frame.layout.missing and _is_sentinel(end, column) and not frame.trusts(column)
    }
    if found:
        doubt = (
            f"{listed([*dict.fromkeys(found.values())])}: {' and '.join(found)} may stand for a missing value"
        )
        advice, denial = (option("--missing", *frame.layout.missing, *each) for each in (found, [NONE]))
        if is_averaged or frame.layout.fails_at:
            raise frame.refusal(f"{doubt}. If so, pass {advice}. If not, pass {denial}")
        frame.warn(f"{doubt}. If so, pass {advice}")


def _is_sentinel(end: float, column: Column) -> bool:
    """A known pattern far from the rest; or any value that comes again exactly, as a broken Pt100's 850."""
    values, digits = column.numbers, f"{abs(end):.6e}"[:8].replace(".", "").rstrip("0")  # as 32 bits hold it
    is_known = abs(end) > 300 and _SENTINEL.fullmatch(digits)
    if not (is_known or (end and 3 <= (values == end).sum() < len(values) / 10 and not column.is_code)):
        return False
    if len(others := values[(values != end) & ~np.isnan(values)]) < 4:
        return False
    low, high = np.quantile(others, (0.01, 0.99) if is_known else (0, 1))
    return bool(max(low - end, end - high) > FAR_RATIO * max(abs(low), abs(high)) > -bool(is_known))


def check_against_bundle(frame: Frame, found: Mapping[str, Column], spec: ModelSpec) -> None:
    """A column that fits nothing may be a broken sensor. Columns that fit one another's names are refused."""
    tables = spec.regimes
    spread = DEVIATIONS * tables.deviations + np.einsum("k,rks->rs", tables.tolerances, np.abs(tables.slopes))
    lowest = np.hstack((tables.centroids - tables.tolerances, tables.means - spread))
    highest = np.hstack((tables.centroids + tables.tolerances, tables.means + spread))
    names, columns = spec.settings + spec.sensors, frame.having(Role.CHANNEL, Role.SPARE)

    def fits(place: int, channel: int) -> bool:
        values = columns[place].some_numbers[:, None] if 0 <= place < len(columns) else np.zeros((0, 1))
        inside = (values >= lowest[:, channel]) & (values <= highest[:, channel])
        return bool(inside.any(axis=1).sum() > 0.8 * len(values))

    places = {n: columns.index(c) for n, name in enumerate(names) if (c := found.get(name)) in columns and c}
    astray = {n: at for n, at in places.items() if len(columns[at].some_numbers) and not fits(at, n)}
    shifts = Counter(by for n, at in astray.items() for by in (-3, -2, -1, 1, 2, 3) if fits(at + by, n))
    swaps = [a for a in astray if any(fits(astray[b], a) and fits(astray[a], b) for b in astray)]
    needed = len(astray) - len(places) / 3  # so that two in three channels fit, in their place or moved
    shift, count = max(shifts.items(), key=lambda item: item[1], default=(0, 0))
    shown = listed([columns[at].name for at in astray.values()], 30)
    if (is_shifted := count >= max(3, needed, len(astray) / 2)) or len(swaps) >= max(2, needed):
        raise frame.refusal(
            f"the columns {shown} hold other sensors' values, as if "
            f"{f'shifted by {abs(shift)}' if is_shifted else 'swapped'}. "
            "Correct the header, or pass --rename OLD=NEW for each column"
        )
    if not frame.request.is_recording and found.keys().isdisjoint(spec.sensors):
        raise frame.refusal(
            f"there is none of the sensors that the model reads ({listed(spec.sensors)}). Name the right "
            "bundle with --model, or give the columns its names with --rename OLD=NEW",
            with_names=True,
        )
    if absent := [name for name in spec.channels if name not in found]:
        frame.warn(
            f"no column is {listed(absent, 30)}, which the model reads. If one is, pass --rename OLD=NEW"
        )
    if astray:
        frame.warn(f"many values of {shown} lie far from the training data. Check names and units")


def with_nasas_names(frame: Frame, may_rename: bool) -> Frame:
    """Only C-MAPSS's throttle and one of its sensors keep to a few round values, which test the names."""
    spec = frame.request.spec
    columns = [each for each in frame.having(Role.CHANNEL, Role.SPARE) if len(each.some_numbers)]
    names = [canonical(each.name) for each in columns]
    has_inlet = any(((each.some_numbers > 444) & (each.some_numbers < 520)).all() for each in columns)
    needs_nasas = is_turbofan(spec.channels) if spec else not frame.layout.channels
    if not (needs_nasas and has_inlet) or sum(name in NASA_CHANNELS for name in names) <= 8:
        return frame
    found = [at for at, each in enumerate(columns) if set(each.some_numbers) <= {60, 84.93, 100}]
    for at in found:
        column, name = columns[at], names[at]
        denial = f"If not, pass {option('--trust', column.name)}"
        if name in NASA_CHANNELS and name not in _THROTTLES and not frame.trusts(column):
            shift = min(abs(NASA_CHANNELS.index(name) - NASA_CHANNELS.index(each)) for each in _THROTTLES)
            raise frame.refusal(
                f"{quoted(column.name)} holds another of C-MAPSS's channels, as if the names were shifted "
                f"by {shift}. If so, correct the header. {denial}"
            )
        if not (name.startswith("sensor_") or _THROTTLES[0] in names or frame.trusts(column)):
            is_in_order = at >= 2 and names[at + 1 : at + 2] == ["sensor_1"]
            olds = (
                [each.name for each in columns[at - 2 : at + 1]] if is_in_order else ["A", "B", column.name]
            )
            if spec and is_in_order and may_rename:  # the bundle then checks their values
                frame.warn(f"{listed(olds)} are read as {listed(NASA_SETTINGS)}. If not, pass --rename")
                news = zip(columns[at - 2 : at + 1], NASA_SETTINGS, strict=True)
                return frame.swapped(
                    {c: replace(c, name=n, role=Role.CHANNEL, why=BY_VALUES) for c, n in news}
                )
            renames = (option("--rename", f"{a}={b}") for a, b in zip(olds, NASA_SETTINGS, strict=True))
            raise frame.refusal(
                f"{quoted(column.name)} may be the last of C-MAPSS's three operating settings. If so, name "
                f"them, like {' '.join(renames)}. {denial}"
            )
    return frame


def refuse_false_ids(frame: Frame, cycles: np.ndarray) -> None:
    """Row numbers or cycles that pass for ids would read as a large fleet of young engines."""
    if frame.layout.engine_column or frame.counters is None or len(frame.engines) < FEWEST_ENGINES:
        return
    # Each engine of a fleet that is logged cycle by cycle begins with the fleet's first cycle.
    begins_late = cycles[np.unique(frame.engine, return_index=True)[1]] > cycles.min()
    if (np.diff(frame.engine) == 1).mean() >= 0.9 and begins_late.any() and frame.times is None:
        engine, cycle = frame.name(Role.ENGINE) or "", frame.name(Role.CYCLE)
        raise frame.refusal(
            f"{quoted(engine)} counts up from row to row, as row numbers or cycles do. Check that it and "
            f"{quoted(cycle)} are not swapped, and name the engines' column with --engine-column"
        )
