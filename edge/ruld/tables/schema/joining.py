"""Joins files that continue one another's engines, such as an export for each month."""

from collections import defaultdict
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from ruld.cycles.samples import changes, latest
from ruld.domain.channels import fold
from ruld.domain.ids import natural_order
from ruld.tables.layout import ENGINE_THEN_YEAR, EVERY_ROW, NONE
from ruld.tables.samples.counting import usual_step
from ruld.tables.schema.column import Column
from ruld.tables.schema.doubts import STRAY_SHARE
from ruld.tables.schema.frame import ROWS_OF_A_FILE, Frame
from ruld.tables.schema.roles import USUAL_NAMES, Role
from ruld.tables.table import listed, option, quoted

OVERLAP_SHARE = 0.5  # of the shorter record; exports may overlap a little, and two fleets do so wholly
ADJOINING_STEPS = 2
_KEYS = (Role.ENGINE, Role.CYCLE, Role.TIME, Role.CLOCK, Role.TAG, Role.VALUE)

Spans = dict[str, tuple[float, float]]  # each engine's first and last time or cycle, less a few strays


def joined_frames(frames: list[Frame]) -> list[Frame]:
    """Files that have ids in common over the same time, with other values, stay fleets of their own."""
    if len(frames) == 1 or not frames[0].is_one_engine:
        return _joined_where_continued(frames)
    if not frames[0].layout.file_pattern:
        _refuse_parts_of_one(frames)
    of_engine = defaultdict(list)
    for frame in frames:
        of_engine[frame.engines[0]].append(frame)
    return [joined for own in of_engine.values() for joined in _joined_where_continued(own)]


def _refuse_parts_of_one(frames: list[Frame]) -> None:
    """Where many files begin just as another ends, they are an engine's months, and not its sisters."""
    timed = [frame for frame in frames if frame.times is not None]
    times = [frame.times for frame in frames if frame.times is not None]
    starts, ends = np.array([*map(np.nanmin, times)]), np.array([*map(np.nanmax, times)])
    order = np.argsort(ends)
    before = order[(np.searchsorted(ends[order], starts, "right") - 1).clip(0)]
    step = (usual_step(timed[0]) or 0) if timed else 0
    follows = (starts >= ends[before]) & (starts <= ends[before] + ADJOINING_STEPS * step) & (starts < ends)
    if follows.sum() >= max(1, len(frames) / 3):
        at = int(follows.argmax())
        raise timed[at].refusal(
            f"it begins where {timed[before[at]].source} ends. If they are of one engine, say which part of "
            f"a file's name is the id, like {option('--file-pattern', ENGINE_THEN_YEAR)}. If each file is "
            f"an engine of its own, pass {option('--file-pattern', NONE)}"
        )


def _joined_where_continued(frames: list[Frame]) -> list[Frame]:
    if len(frames) == 1:
        return frames
    for frame in frames if frames[0].layout.failures or frames[0].layout.overhauls else ():
        if not (frame.numeric or frame.is_export or frame.usual(USUAL_NAMES[Role.EVENT])):
            raise frame.refusal("it has no measurements. If it is a second list, join it to the first")
    spans = [_spans(frame) for frame in frames]
    groups: list[list[int]] = []
    for at, frame in enumerate(frames):
        verdicts = {n: _continues(frames[n], frame, spans[n], spans[at]) for n in range(at)}
        joining = [each for each in groups if {verdicts[n] for n in each} - {None} == {True}]
        groups = [each for each in groups if each not in joining] + [sorted([at, *chain(*joining)])]
        for rival in [frames[n] for n, verdict in verdicts.items() if verdict is False][:1]:
            _doubt_fleets(frame, rival)
    ordered = (
        sorted(each, key=lambda at: min(spans[at].values(), default=(0, 0))) for each in sorted(groups)
    )
    return [_joined([frames[at] for at in each]) for each in ordered]


def _doubt_fleets(frame: Frame, rival: Frame) -> None:
    """Fleets that only count cycles often share ids, as NASA's do, but then they share channels too."""
    if frame.times is not None:
        frame.warn(f"{quoted(rival.source)} has the same ids at the same times, so they are separate fleets")
    elif {each.name for each in frame.numeric}.isdisjoint(each.name for each in rival.numeric):
        frame.warn(
            f"{quoted(rival.source)} has the same ids and cycles, and other channels. They count as separate "
            "fleets, so if they are of the same machines, join the files"
        )


def _place(frame: Frame) -> np.ndarray:
    return next(each for each in (frame.times, frame.counters, frame.rows * np.nan) if each is not None)


def _spans(frame: Frame) -> Spans:
    rows = pl.DataFrame({"engine": frame.engine, "place": _place(frame)}).drop_nans()
    first, last = (pl.col("place").quantile(share) for share in (STRAY_SHARE, 1 - STRAY_SHARE))
    ends = rows.group_by("engine").agg(first=first, last=last)
    return {frame.engines[engine]: (first, last) for engine, first, last in ends.iter_rows()}


def _continues(one: Frame, other: Frame, ours: Spans, theirs: Spans) -> bool | None:
    """None where they have no engine in common, or are not of one form."""
    forms = [
        (each.is_export, each.is_long, each.times is None, each.counters is None) for each in (one, other)
    ]
    if not (shared := sorted(ours.keys() & theirs.keys())) or forms[0] != forms[1] or one.is_export:
        return None
    a, b = (np.array([spans[engine] for engine in shared]).T for spans in (ours, theirs))
    overlap, shorter = np.minimum(a[1], b[1]) - np.maximum(a[0], b[0]), np.minimum(a[1] - a[0], b[1] - b[0])
    if not (clashes := overlap >= OVERLAP_SHARE * shorter).any():
        return True
    return _agree(one, other, shared[int(clashes.argmax())])


def _agree(one: Frame, other: Frame, engine: str) -> bool:
    """Whether the files have other channels of the engine, or the same values at the same times."""
    ours, theirs = (
        {fold(c.name): own for c in f.numeric if (own := _samples(f, c, engine))} for f in (one, other)
    )
    shared = [(ours[name], theirs[name]) for name in ours.keys() & theirs.keys()]
    for a, b in shared:
        pairs = np.array([(a[place], b[place]) for place in a.keys() & b.keys()]).reshape(-1, 2)
        if 3 * _are_alike(*pairs.T).sum() <= min(len(a), len(b)):
            return False
    return bool(shared) or one.times is not None


def _samples(frame: Frame, column: Column, engine: str) -> dict[float, float]:
    own = (frame.engine[column.places] == frame.engines.index(engine)) & ~np.isnan(column.numbers)
    return dict(zip(_place(frame)[column.places[own]].tolist(), column.numbers[own].tolist(), strict=True))


def _are_alike(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Whether the values are the same, or one is the other rounded."""
    found = np.isclose(one, other, rtol=1e-6, atol=0)
    for digits in range(7):
        is_rounded = (one.round(digits) == one) | (other.round(digits) == other)
        found |= is_rounded & (np.abs(one - other) < 0.501 / 10**digits)
    return found


def _with_exact_repeats(frame: Frame) -> Frame:
    """Where exports overlap and round differently, the first one's value stands, so the row counts once."""
    place, file = _place(frame), frame.rows // ROWS_OF_A_FILE
    firsts, lasts = (each.reduceat(place, np.flatnonzero(changes(file))) for each in (np.fmin, np.fmax))
    before = np.fmax.accumulate([np.nan, *lasts[:-1]])
    after = np.fmin.accumulate([np.nan, *firsts[:0:-1]])[::-1]
    overlaps = (place <= before[file]) | (place >= after[file])
    for column in frame.numeric if overlaps.any() else ():
        at = np.flatnonzero(overlaps[column.places] & ~np.isnan(column.numbers))
        at = at[np.lexsort((place[column.places[at]], frame.engine[column.places[at]]))]
        rows = column.places[at]
        first = latest(changes(place[rows]) | changes(frame.engine[rows]))
        is_repeat = (file[rows] != file[rows[first]]) & _are_alike(
            column.numbers[at], column.numbers[at[first]]
        )
        if is_repeat.any():
            taken = np.arange(len(column.cells))
            taken[at[is_repeat]] = at[first[is_repeat]]
            frame = frame.swapped({column: column.take(taken, column.rows)})
    return frame


def _joined(frames: list[Frame]) -> Frame:
    if len(frames) == 1:
        return frames[0]
    engines = sorted({engine for frame in frames for engine in frame.engines}, key=natural_order)
    place = {engine: at for at, engine in enumerate(engines)}
    starts = np.cumsum([0, *(len(frame.rows) for frame in frames)])
    parts: dict[object, dict[int, Column]] = defaultdict(dict)
    for at, frame in enumerate(frames):
        for column in frame.columns:
            key = column.role if column.role in _KEYS else (fold(column.name), column.rows is None)
            parts[key if at not in parts[key] else column][at] = column
    joined = replace(
        frames[0],
        files=tuple(frame.source for frame in frames),
        rows=np.concatenate([frame.rows + at * ROWS_OF_A_FILE for at, frame in enumerate(frames)]),
        columns=tuple(_column(each, starts) for each in parts.values()),
        engines=engines,
        engine=np.concatenate([np.array([place[e] for e in f.engines], np.int32)[f.engine] for f in frames]),
        times=None if frames[0].times is None else np.concatenate([frame.times for frame in frames]),
        elapsed=None,
    )
    _refuse_restarts(frames)
    joined = _with_exact_repeats(joined)
    if joined.times is None or all(len(each) == len(frames) for each in parts.values()):
        return joined
    # Files with other channels at the same times make several rows of one scan, as a long table has.
    has_scans = 1.5 * pl.DataFrame({"engine": joined.engine, "time": joined.times}).n_unique() < starts[-1]
    partial = [next(iter(each.values())) for each in parts.values() if len(each) < len(frames)]
    if not has_scans and (names := [each.name for each in partial if each.role is Role.OPEN]):
        joined.warn(f"only some of the files have {listed(names)}. If two are one channel, pass --rename")
    return replace(joined, is_long=joined.is_long or has_scans)


def _refuse_restarts(frames: list[Frame]) -> None:
    """An export may number its own rows, which would give each engine a new life in each file."""
    firsts = defaultdict(list)
    for frame in frames if all(each.counters is not None for each in frames) else ():
        rows = pl.DataFrame({"engine": frame.engine, "counter": frame.counters})
        for engine, first in rows.group_by("engine").min().iter_rows():
            firsts[frame.engines[engine]].append(first)
    restarts = [first <= min(own[0], 1) for own in firsts.values() for first in own[1:]]
    name = frames[0].name(Role.CYCLE) or ""
    if restarts and all(restarts) and not frames[0].trusts(frames[0].having(Role.CYCLE)[0]):
        raise frames[1].refusal(
            f"{quoted(name)} starts anew in each file for every engine. If the lives go on, pass "
            f"{option('--ignore', name)} {option('--every', EVERY_ROW)}. If each file begins new lives, pass "
            f"{option('--trust', name)}"
        )


def _column(parts: dict[int, Column], starts: np.ndarray) -> Column:
    """`parts` are by the files that have it. Numbers are settled first, as each file has its own locale."""
    first = next(iter(parts.values()))
    cells = {at: _plain(each) for at, each in parts.items()}
    if any(each.dtype == pl.String for each in cells.values()):
        cells = {at: each.cast(pl.String) for at, each in cells.items()}
    if first.rows is not None:
        rows = np.concatenate([each.places + starts[at] for at, each in parts.items()])
        return replace(first, cells=pl.concat(cells.values()), mark=".", rows=rows)
    empty = next(iter(cells.values()))
    whole = [cells.get(at, empty.clear(count)) for at, count in enumerate(np.diff(starts).tolist())]
    return replace(first, cells=pl.concat(whole), mark=".")


def _plain(column: Column) -> pl.Series:
    if column.role not in (Role.OPEN, Role.CYCLE) or column.is_text:
        return column.cells.cast(pl.String)
    numbers = column.parsed.set(column.cells.is_null(), None)
    return numbers.cast(pl.String).fill_null(column.cells.cast(pl.String)) if len(column.words) else numbers
