"""Gives each tag of a long table a column of its own."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ruld.domain.channels import fold
from ruld.tables.layout import ENGINE_THEN_TAG
from ruld.tables.schema.column import Column, joint_codes
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.ids import clean_ids, number_engines
from ruld.tables.schema.roles import Role, called
from ruld.tables.table import MOST_COLUMNS, listed, option, quoted

UNLIKE_RATIO = 10  # between the levels of one tag on two engines


def with_tags_apart(frame: Frame) -> Frame:
    if not (keys := frame.named("tag_column") or frame.having(Role.TAG)):
        return frame
    frame = _with_values(frame)
    combinations, codes = joint_codes(keys)
    written = clean_ids(["_".join(filter(None, each)) for each in combinations])
    if "" in written:
        raise frame.fault(int(np.argmax(codes == written.index(""))), keys[0], "the tag is missing")
    frame, names = _with_engines_of_tags(frame, written, codes)
    renames = {at: new for old, new in frame.layout.renames for at in called(names, old)}
    frame.request.account.names += [*written, *names, *renames.values()]
    names = [renames.get(at, name) for at, name in enumerate(names)]
    spellings = {fold(name): name for name in reversed(names)}
    _refuse_lookalikes(frame, names, codes)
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
        named = (*frame.layout.trust, *frame.request.channels)
        amounts = [each for each in numeric if not each.is_code or any(each.name in name for name in named)]
        return frame.settled(amounts or numeric, Role.VALUE, "beside --tag-column")
    if not values[0].cells.has_nulls():
        return frame
    others = [each for each in numeric if not (_has_number(each) & _has_number(values[0])).any()]
    return frame.settled(others, Role.VALUE, "fills the value's gaps")


def _has_number(column: Column) -> np.ndarray:
    return ~np.isnan(column.numbers)


def _coalesced(values: list[Column]) -> list[Column]:
    if len(values) == 1 or np.sum([_has_number(each) for each in values], axis=0).max() > 1:
        return values
    return [Column(values[0].name, pl.Series(np.fmax.reduce([each.values() for each in values])))]


def _series(name: str, value: Column, rows: np.ndarray) -> Column:
    """Every row of a tag is a sample, so an empty value is a bad one."""
    if value.parsed.has_nulls() and value.parsed.gather(rows).has_nulls():
        return Column(name, value.cells.gather(rows).fill_null("NaN"), value.mark, rows)
    return Column(name, pl.Series(value.numbers[rows]), value.mark, rows)


def _refuse_lookalikes(frame: Frame, names: list[str], codes: np.ndarray) -> None:
    """`Temp` on one engine is `temp` on another. On one engine, they are two tags."""
    spellings = defaultdict(list)
    for at, name in enumerate(names):
        spellings[fold(name)].append(at)
    for places in spellings.values():
        if len({names[at] for at in places}) > 1:
            owners: dict[int, str] = {}
            for at in places:
                for engine in np.unique(frame.engine[codes == at]).tolist():
                    if (other := owners.setdefault(engine, names[at])) != names[at]:
                        raise frame.refusal(
                            f"the tags {listed([other, names[at]])} differ only in case or punctuation. "
                            f"If they are two, pass {option('--rename', f'{names[at]}={names[at]} b')}; "
                            f"if they are one, {option('--rename', f'{names[at]}={other}')}"
                        )


def _with_engines_of_tags(frame: Frame, tags: list[str], codes: np.ndarray) -> tuple[Frame, list[str]]:
    """Also gives each tag's own name, without its engine's."""
    pattern, has_engines = frame.layout.tag_pattern, frame.is_one_engine or bool(frame.having(Role.ENGINE))
    if has_engines and not pattern:
        may_be_ids = len(tags) == len(frame.engines) > 1 and not frame.layout.tag_column
        if may_be_ids and len(joint_codes(frame.having(Role.ENGINE, Role.TAG))[0]) == len(tags):
            name = frame.name(Role.TAG) or ""
            raise frame.refusal(
                f"each engine has only one {quoted(name)}. If that names a tag, pass "
                f"{option('--tag-column', name)}; if it names the engine, {option('--ignore', name)}"
            )
        return frame, tags
    frame.request.account.effective.add("tag_pattern")
    ids, names = zip(
        *(_matched(frame, tags, pattern) if pattern else _parts(frame, tags, codes)), strict=True
    )
    if not has_engines:
        if not all(ids):
            raise frame.refusal("there is no engine column, so --tag-pattern needs a group (?P<engine>...)")
        engines, engine = number_engines(clean_ids(ids), codes)
        frame = replace(frame, engines=engines, engine=engine)
    if pattern and len(set(names)) < len(names):
        _refuse_merged(frame, tags, names, codes)
    return frame, list(names)


def _refuse_merged(frame: Frame, tags: list[str], names: Sequence[str], codes: np.ndarray) -> None:
    owners: dict[tuple[int, str], str] = {}
    for engine, at in pl.DataFrame({"engine": frame.engine, "tag": codes}).unique().sort("tag").iter_rows():
        if (other := owners.setdefault((engine, names[at]), tags[at])) != tags[at]:
            raise frame.refusal(
                f"--tag-pattern makes one channel, {quoted(names[at])}, of {listed([other, tags[at]])}. "
                "Widen its tag or engine group to the part that tells them apart"
            )


def _matched(frame: Frame, tags: list[str], pattern: str) -> list[tuple[str, str]]:
    found = [re.fullmatch(pattern, tag) for tag in tags]
    if None in found:
        raise frame.refusal(f"the tag {quoted(tags[found.index(None)])} does not fit the tag pattern")
    return [(match.groupdict().get("engine") or "", match["tag"] or match[0]) for match in found if match]


def _parts(frame: Frame, tags: list[str], codes: np.ndarray) -> list[tuple[str, str]]:
    """The engine and the tag in `plant/P17/flow.PV`, less what all the names share."""
    levels = [re.split(r"[./\\:]+", tag.strip("./\\:")) for tag in tags]
    for end in (-1, 0):
        while min(map(len, levels)) > 2 and len({each[end] for each in levels}) == 1:
            levels = [each[1:] if end == 0 else each[:-1] for each in levels]
    parts = [(each[0], each[-1]) for each in levels]
    if any(len(each) != 2 for each in levels) or _are_instruments(parts, frame.having(Role.VALUE)[0], codes):
        raise frame.refusal(
            f"there is no engine column, and the tags ({listed(tags, 3)}) do not show whose they are. Pass "
            "--file-per-engine if all are of one engine. Otherwise name the --engine-column, or say which "
            f"part of a tag is the engine, like {option('--tag-pattern', ENGINE_THEN_TAG)}",
            with_names=True,
        )
    frame.warn(f"there is no engine column, so {quoted(tags[0])} is read as engine {quoted(parts[0][0])}")
    return parts


def _are_instruments(parts: list[tuple[str, str]], value: Column, codes: np.ndarray) -> bool:
    """`FIC101.PV` and `TI102.PV` are no two engines: all have one tag, or its values are nothing alike."""
    if len({engine for engine, _ in parts}) == 1:
        return False
    sizes = np.bincount(codes, np.nan_to_num(np.abs(value.numbers))) / np.bincount(codes)
    levels: dict[str, list[float]] = defaultdict(list)
    for (_, tag), size in zip(parts, sizes, strict=True):
        levels[tag] += [size] if size else []
    ratios = [max(each) / min(each) for each in levels.values() if len(each) > 1]
    return len(levels) == 1 or bool(ratios and np.median(ratios) > UNLIKE_RATIO)
