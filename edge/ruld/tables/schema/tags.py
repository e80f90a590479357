"""Gives each tag of a long table a column of its own."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from ruld.domain.channels import fold
from ruld.parsing.time_columns import looks_like_times
from ruld.tables.schema.column import Column, joint_codes
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.ids import clean_ids, number_engines
from ruld.tables.schema.roles import Role, called, renamed
from ruld.tables.table import MOST_COLUMNS, MOST_ROWS, listed, option, quoted

UNLIKE_RATIO = 10  # between the levels of one tag on two engines
_BREAK = r"[./\\:]"
_TWO_PARTS = r"(?P<engine>[^./\\:]+)[./\\:](?P<tag>[^./\\:]+)"


def unpivoted(frame: Frame) -> Frame:
    """A long table for a wide one whose columns are of several engines, or have times of their own."""
    times = frame.having(Role.TIME)
    others = [each.name for each in times if len(each.sample) and not looks_like_times(each.sample)]
    if len(times) > 1 and (others or frame.having(Role.TAG)):
        raise frame.refusal(
            "--time-column names a date and its clock, or a whole time for each column of values"
            + f". Write {listed(others)} like 09:30, or like 2027-01-05 09:30" * bool(others)
        )
    has_engines = frame.having(Role.ENGINE, Role.TAG) or frame.layout.file_per_engine
    pattern = None if has_engines else frame.layout.tag_pattern
    if not (pattern or len(times) > 1):
        return frame
    series, time = {}, times[:1]  # each column of samples, with the time on its left
    for column in frame.columns:
        time = [column] if column.role is Role.TIME else time
        if column.role is Role.OPEN and (
            re.fullmatch(pattern, column.name) if pattern else not column.is_text
        ):
            series[column] = time
    names = [column.name for column in series]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise frame.refusal(f"there are several columns {quoted(twice)}. Give each its tag's name")
    rows = [np.flatnonzero(column.cells.is_not_null().to_numpy()) for column in series]
    if not 0 < sum(map(len, rows)) <= MOST_ROWS:
        raise frame.refusal(f"the columns of tags must hold from 1 to {MOST_ROWS:,} values", with_names=True)

    def stacked(columns: list[Column]) -> pl.Series:
        return pl.concat(each.text.gather(at) for each, at in zip(columns, rows, strict=True))

    every, tags = (
        np.concatenate(rows),
        pl.Series(names).gather(np.repeat(range(len(rows)), [*map(len, rows)])),
    )
    columns = (
        *(each.take(every) for each in frame.record().columns if each not in series and each not in times),
        *(replace(first, cells=stacked([own[0] for own in series.values()])) for first in times[:1]),
        Column("(names)", tags, role=Role.TAG, why="from the header"),
        Column(
            "(cells)", stacked([*series]), next(iter(series)).mark, role=Role.VALUE, why="under those names"
        ),
    )
    return replace(frame, rows=frame.rows[every], engine=frame.engine[every], columns=columns)


def with_tags_apart(frame: Frame) -> Frame:
    if not (keys := frame.named("tag_column") or frame.having(Role.TAG)):
        return frame
    frame = _with_values(frame)
    combinations, codes = joint_codes(keys)
    written = clean_ids(["_".join(filter(None, each)) for each in combinations])
    if "" in written:
        raise frame.fault(int(np.argmax(codes == written.index(""))), keys[0], "the tag is missing")
    frame, names = _with_engines_of_tags(frame, written, codes)
    frame.request.account.names += [*written, *names, *(names := renamed(names, frame.layout.renames))]
    spellings = {fold(name): name for name in reversed(names)}
    _refuse_merged(frame, written, names, codes)
    tags = list(dict.fromkeys(spellings[fold(name)] for name in names))
    values = _coalesced(frame.having(Role.VALUE))
    if len(tags) * len(values) > MOST_COLUMNS:
        raise frame.refusal(
            f"there are more than the limit of {MOST_COLUMNS:,} tags. If a tag's name holds its engine's, "
            "say where with --tag-pattern"
        )
    place = {tag: at for at, tag in enumerate(tags)}
    tag = np.array([place[spellings[fold(name)]] for name in names], np.int16)[codes]
    groups = np.split(np.argsort(tag, kind="stable").astype(np.int32), np.cumsum(np.bincount(tag))[:-1])
    columns = [
        _series(name if len(values) == 1 else f"{name}_{value.name}", value, rows)
        for name, rows in zip(tags, groups, strict=True)
        for value in values
    ]
    ignored = [columns[at] for name in frame.layout.ignore for at in called([c.name for c in columns], name)]
    frame.record()
    # Only the keys' names are needed from here on, and their text is most of the memory.
    spent = frame.having(Role.ENGINE, Role.TIME, Role.CLOCK, Role.TAG, Role.VALUE, Role.QUALITY)
    frame = frame.swapped(
        {each: replace(each, cells=each.cells.clear(), rows=groups[0][:0]) for each in spent}
    )
    frame = replace(frame, columns=(*frame.columns, *columns), is_long=True)
    return frame.settled(ignored, Role.UNUSED, "ignored")


def _with_values(frame: Frame) -> Frame:
    """Historians keep whole numbers and fractions in columns of their own, of which a row fills one."""
    numeric = [each for each in frame.numeric if len(each.sample)]
    if not (values := frame.having(Role.VALUE)):
        if not numeric:
            raise frame.refusal("a long table needs both --tag-column and --value-column", with_names=True)
        # A code may be a quality, so it stays a column that the checks can see.
        named = " ".join(frame.request.channels)
        amounts = [each for each in numeric if not each.is_code or each.name in named or frame.trusts(each)]
        return frame.settled(amounts or numeric, Role.VALUE, "beside --tag-column")
    if not values[0].cells.has_nulls():
        return frame
    others = [each for each in numeric if not (~np.isnan(each.numbers + values[0].numbers)).any()]
    return frame.settled(others, Role.VALUE, "fills the value's gaps")


def _coalesced(values: list[Column]) -> list[Column]:
    if len(values) == 1 or np.sum([~np.isnan(each.numbers) for each in values], axis=0).max() > 1:
        return values
    return [Column(values[0].name, pl.Series(np.fmax.reduce([each.values() for each in values])))]


def _series(name: str, value: Column, rows: np.ndarray) -> Column:
    """Every row of a tag is a sample, so an empty value is a bad one."""
    if value.parsed.has_nulls() and value.parsed.gather(rows).has_nulls():
        return Column(name, value.cells.gather(rows).fill_null("NaN"), value.mark, rows)
    return Column(name, pl.Series(value.numbers[rows]), value.mark, rows)


def _with_engines_of_tags(frame: Frame, tags: list[str], codes: np.ndarray) -> tuple[Frame, list[str]]:
    """Also gives each tag's own name, without its engine's."""
    pattern, has_engines = frame.layout.tag_pattern, frame.is_one_engine or bool(frame.having(Role.ENGINE))
    if has_engines and not pattern:
        return frame, tags
    frame.request.account.effective.add("tag_pattern")
    found = [re.fullmatch(pattern or _TWO_PARTS, tag) for tag in tags]
    if pattern and None in found:
        raise frame.refusal(f"the tag {quoted(tags[found.index(None)])} does not fit the tag pattern")
    ids = [(match and match.groupdict().get("engine")) or "" for match in found]
    names = [match["tag"] or match[0] for match in found if match]
    if has_engines:
        return frame, names
    if not all(ids) or (not pattern and _are_instruments(frame, ids, names, codes)):
        raise frame.refusal(
            f"there is no engine column, and the tags ({listed(tags, 3)}) do not show whose they are. Pass "
            "--file-per-engine if all are of one engine. Otherwise name the --engine-column"
            + _pattern_advice(tags),
            with_names=True,
        )
    if not pattern:
        frame.warn(f"there is no engine column, so {quoted(tags[0])} is read as engine {quoted(ids[0])}")
    engines, engine = number_engines(clean_ids(ids), codes)
    return replace(frame, engines=engines, engine=engine), names


def _pattern_advice(tags: list[str]) -> str:
    """The first part in which the tags differ may be the engine."""
    parts = [re.split(f"({_BREAK})", tag) for tag in tags]
    shared = next((at for at, part in enumerate(zip(*parts, strict=False)) if len(set(part)) > 1), 0)
    pattern = re.escape("".join(parts[0][:shared])) + f"(?P<engine>.+?){_BREAK}(?P<tag>.+)"
    found = [re.fullmatch(pattern, tag) for tag in tags]
    if not (found[0] and all(found) and len({match["tag"] for match in found if match}) > 1):
        return ", or mark the engine's part of a tag in --tag-pattern, as (?P<engine>.+) before (?P<tag>.+)"
    return f", or if {quoted(found[0]['engine'])} is an engine, pass {option('--tag-pattern', pattern)}"


def _are_instruments(frame: Frame, ids: list[str], names: list[str], codes: np.ndarray) -> bool:
    """`FIC101.PV` and `TI102.PV` are no two engines: all have one tag, or its values are nothing alike."""
    sizes = np.bincount(codes, np.nan_to_num(np.abs(frame.having(Role.VALUE)[0].numbers))) / np.bincount(
        codes
    )
    levels = pl.DataFrame({"name": names, "size": sizes}).filter(sizes > 0).group_by("name")
    ratios = levels.agg(pl.max("size") / pl.min("size"))["size"].to_numpy()
    return len(set(ids)) > 1 and (
        len(set(names)) == 1 or 2 * (ratios > UNLIKE_RATIO).sum() > (ratios > 1).sum()
    )


def _refuse_merged(frame: Frame, tags: list[str], names: list[str], codes: np.ndarray) -> None:
    """`Temp` on one engine is `temp` on another. On one engine they are two, unless --rename joins them."""
    if len(set(map(fold, names))) == len(set(tags)):
        return
    owners: dict[tuple[int, str], int] = {}
    joined = [new for _, new in frame.layout.renames]
    for engine, at in pl.DataFrame({"engine": frame.engine, "tag": codes}).unique().sort("tag").iter_rows():
        other = owners.setdefault((engine, fold(names[at])), at)
        if tags[other] != tags[at] and not (names[other] == names[at] in joined):
            apart, alike = (option("--rename", f"{names[at]}={n}") for n in (f"{names[at]} b", names[other]))
            advice = f"If they are two, pass {apart}; if they are one, {alike}"
            if names[other] == names[at]:
                advice = "Widen a group of --tag-pattern to the part that tells them apart"
            raise frame.refusal(f"the tags {listed([tags[other], tags[at]])} would be one channel. {advice}")
