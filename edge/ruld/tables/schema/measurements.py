"""Leaves out the numbers that only count rows or time, and gives the channels their final names."""

import numpy as np
import polars as pl

from ruld.domain.channels import NASA_CHANNELS, canonical, is_turbofan
from ruld.tables.schema.column import Column
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.misplaced import check_against_bundle, check_against_nasa
from ruld.tables.schema.roles import A_CLOCK, AN_INDEX, Role
from ruld.tables.schema.uses import NUMBERS, wanted_columns
from ruld.tables.table import quoted

SHORTEST_INDEX = 20  # rows; in fewer, a measurement may count up by chance
PROBED_SAMPLES = 5000
PROBED_ROWS = 200_000


def without_false_samples(frame: Frame) -> Frame:
    """Less the clocks, and less the columns of a long table that describe a sample and not its engine."""
    unnamed = [each for each in frame.having(Role.CHANNEL) if _is_unnamed(each, frame)]
    beside = [each for each in unnamed if each.rows is None and frame.having(Role.TAG) and len(each.sample)]
    of_samples = [each for each in beside if not _is_of_engine(each, frame)]
    for column in of_samples:
        frame.warn(
            f"{quoted(column.name)} is no tag's value, and is left out. To read it, name it in --trust"
        )
    clocks = [each for each in unnamed if each not in of_samples and _is_clock(each, frame)]
    return frame.settled(clocks, Role.UNUSED, A_CLOCK).settled(of_samples, Role.UNUSED, "describes a sample")


def named_channels(frame: Frame, cycles: np.ndarray) -> tuple[Frame, dict[str, Column | None]]:
    """The history's channels in order. None stands for one that a bundle reads and the table lacks."""
    request, spec = frame.request, frame.request.spec
    wanted = wanted_columns(frame, frame.having(Role.CHANNEL, Role.ATTRIBUTE))
    if spec and (frame.having(Role.CHANNEL, Role.SPARE) or not request.is_recording):
        check_against_bundle(frame, {name: column for column, name in wanted.items()}, spec)
    if spec and not request.is_recording:
        return frame, dict.fromkeys(spec.inputs) | {name: column for column, name in wanted.items()}
    for column in frame.having(Role.CHANNEL):
        if column not in wanted and not request.reads_all:
            frame = frame.settled([column], Role.SPARE, "not among the sensors")
        elif _is_unnamed(column, frame) and (
            why := _why_no_measurement(column.numbers, cycles, frame.engine)
        ):
            frame = frame.settled([column], Role.UNUSED, why)
    named = [
        (wanted.get(each, each.name) if spec else each.name, each) for each in frame.having(Role.CHANNEL)
    ]
    nasa = {canonical(name): column for name, column in named if canonical(name) in NASA_CHANNELS}
    if not (spec or frame.layout.settings or frame.layout.sensors):
        check_against_nasa(frame, nasa)
    others = [(name, column) for name, column in named if canonical(name) not in nasa]
    if is_turbofan(nasa) and len(nasa) + len(others) == len(named):
        named = [*((name, nasa[name]) for name in NASA_CHANNELS if name in nasa), *others]
    facts = frame.having(Role.ATTRIBUTE, *([Role.TEXT, Role.KIND] if request.is_recording else []))
    named += [(wanted.get(each, each.name) if spec else each.name, each) for each in facts]
    if len(dict(named)) < len(named):
        twice = next(name for name, column in named if dict(named)[name] is not column)
        raise frame.refusal(
            f"there are several columns {quoted(twice)}. Give each a name of its own. If they are of several "
            "engines, name them like P17.flow, and pass --tag-pattern"
        )
    return frame, dict(named)


def _is_unnamed(column: Column, frame: Frame) -> bool:
    is_mapped = any(
        frame.called(name) == [column] for name in (*frame.layout.trust, *frame.request.feed.tags)
    )
    return column.why == NUMBERS and not is_mapped


def _is_of_engine(column: Column, frame: Frame) -> bool:
    """Whether it varies, and yet is the same for all the tags of one scan, as a load may be."""
    place = next(
        (each for each in (frame.times, frame.elapsed, frame.counters) if each is not None), frame.rows
    )
    arrays = {"engine": frame.engine, "place": place, "value": column.numbers}
    rows = pl.DataFrame({name: array[:PROBED_ROWS] for name, array in arrays.items()})
    scans = rows.n_unique(["engine", "place"])
    return column.sample.n_unique() > 1 and rows.n_unique() == scans < len(rows)


def _is_clock(column: Column, frame: Frame) -> bool:
    """Whether it rises evenly with the rows or with the time. A deadband makes even steps at uneven times."""
    at = column.places[:PROBED_SAMPLES]
    first = frame.engine[at] == frame.engine[at[:1]]
    values = column.numbers[:PROBED_SAMPLES][first]
    courses = [] if frame.times is None else [frame.times[at[first]]]
    if column.rows is None or frame.times is None:
        courses.append(np.arange(len(values), dtype=float))
    for course in courses if len(values) > SHORTEST_INDEX else ():
        rise, run = values - values[0], course - course[0]
        if rise[-1] * run[-1] > 0 and np.abs(rise / rise[-1] - run / run[-1]).max() < 1e-3 / len(values):
            return True
    return False


def _why_no_measurement(values: np.ndarray, cycles: np.ndarray, engine: np.ndarray) -> str | None:
    if np.isnan(values).all():
        return "empty"
    if len(values) < SHORTEST_INDEX or (values % 1 != 0).any() or np.ptp(values) < SHORTEST_INDEX / 2:
        return None
    within = np.diff(values)[np.diff(engine) == 0]
    counts_rows = len(within) >= SHORTEST_INDEX and (within == 1).all()
    if counts_rows or np.ptp(values - cycles) == 0 or (np.diff(np.sort(values)) == 1).all():
        return AN_INDEX
    return None
