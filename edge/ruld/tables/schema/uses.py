"""Settles the role of every column and tag that is not a key: a label, a measurement, or neither."""

import numpy as np

from ruld.domain.channels import ChannelIndex, without_unit
from ruld.tables.layout import flag
from ruld.tables.numbers import BOUND, why_unreadable
from ruld.tables.schema.column import Column, is_switch
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.keys import BY_NAME
from ruld.tables.schema.roles import (
    A_LABEL,
    FIELDS,
    LABELS,
    RECORDS,
    USUAL_NAMES,
    Role,
    may_tell_outcome,
    why_no_feature,
)
from ruld.tables.table import listed, option, quoted

NUMBERS = "numbers"
# What a historian writes in place of a value: `Bad`, `I/O Timeout`, `[-11059] No Good Data`.
_STATUS = r"(?i)^\s*(?:\D*$|\[-?\d+\]|bad|err|uncertain)"


def with_uses(frame: Frame) -> Frame:
    request, layout = frame.request, frame.layout
    for role in (Role.CYCLE, *LABELS):
        name = getattr(layout, FIELDS[role])
        if not frame.having(role) and (frame.called(name) or not request.feed.tags):
            frame = frame.with_named(role)
    if frame.is_long and not frame.having(Role.CYCLE):
        counters = frame.called(request.counter, Role.OPEN) or frame.usual(USUAL_NAMES[Role.CYCLE])
        frame = frame.settled(counters[:1], Role.CYCLE, BY_NAME)
    trusted = frame.trusted
    wanted = wanted_columns(frame, frame.having(Role.OPEN))
    for role in (*LABELS, *RECORDS):
        free = [each for each in frame.having(Role.OPEN) if each not in trusted]
        free = [each for each in free if role in LABELS or each not in wanted]
        found = [] if frame.having(role) else frame.usual(USUAL_NAMES.get(role, ()), free)[:1]
        frame = frame.settled(found, role, BY_NAME)
    for column in wanted_columns(frame, frame.having(*LABELS)):
        raise frame.refusal(f"{quoted(column.name)} is a label, so it cannot be a feature")
    frame = frame.swapped(
        {each: _use(each, frame, wanted, each in trusted) for each in frame.having(Role.OPEN)}
    )
    _check_words(frame)
    return frame


def wanted_columns(frame: Frame, among: list[Column]) -> dict[Column, str]:
    """Those that the bundle or the user names, each with that name."""
    wanted = frame.request.channels
    index, claims = ChannelIndex(wanted), dict[str, list[Column]]()
    for column in among:
        position = index.find(column.name)
        position = index.find(without_unit(column.name)) if position is None else position
        if position is not None:
            claims.setdefault(wanted[position], []).append(column)
    found = {}
    for channel, columns in claims.items():
        closest = [each for each in columns if each.name == channel] or columns
        if len(closest) > 1:
            names = listed([each.name for each in closest])
            raise frame.refusal(
                f"the columns {names} all mean {quoted(channel)}. Remove or rename all but one"
            )
        found[closest[0]] = channel
    return found


def _use(column: Column, frame: Frame, wanted: dict[Column, str], is_trusted: bool) -> Column:
    request, failure = frame.request, frame.layout.failure_condition
    name = column.name
    if (
        column.is_text
        and wanted.get(column) not in request.attributes
        and (request.reads_all or column in wanted)
    ):
        _refuse_amounts(column, frame)
    if column in wanted:
        is_fact = wanted[column] in request.attributes
        return column.settled(Role.ATTRIBUTE if is_fact else Role.CHANNEL, "asked for")
    if column in frame.called(frame.layout.kind_column):
        return column.settled(Role.KIND, f"named by {flag('kind_column')}")
    if column in frame.called(request.running and request.running.tag):
        return column.settled(Role.CHANNEL, "says when it runs")
    if failure and is_switch(failure) and column in frame.called(failure.tag):
        return column.settled(Role.UNUSED, A_LABEL)
    is_mapped = is_trusted or any(frame.called(tag) == [column] for tag in request.feed.tags)
    if may_tell_outcome(name) and not is_mapped and (why_no_feature(name) or _is_flag(column)):
        return column.settled(Role.FLAG, BY_NAME)
    if not is_mapped and (why := why_no_feature(name)):
        return column.settled(Role.UNUSED, why)
    # `on` and `off` are a tag's 1 and 0, as in a live feed.
    if column.is_text and (column.rows is None or 2 * np.isnan(column.values()).sum() > len(column.cells)):
        return column.settled(Role.TEXT, "mostly words")
    if request.reads_all or is_mapped:
        column.drop_text()
        return column.settled(Role.CHANNEL, NUMBERS)
    return column.settled(Role.SPARE, "not among the sensors")


def _refuse_amounts(column: Column, frame: Frame) -> None:
    if 2 * len(bounds := column.sample.filter(column.sample.str.contains(BOUND))) > len(column.sample):
        ignored = option("--ignore", column.name)
        raise frame.refusal(
            f"in {quoted(column.name)}, {quoted(bounds[0])} {why_unreadable(bounds[0])}, or pass {ignored}"
        )
    units = column.sample.str.extract(r"^[-+]?\d+(?:[.,]\d+ ?| )([^\d.,:]{1,6})$").drop_nulls()
    if 2 * len(units) > len(column.sample) and units.n_unique() > 1:
        raise frame.refusal(
            f"{quoted(column.name)} has values in the units {listed(sorted(units.unique()))}. Convert them "
            f"to one, or pass {option('--ignore', column.name)}"
        )


def _is_flag(column: Column) -> bool:
    return column.is_text or column.is_code


def _check_words(frame: Frame) -> None:
    """Among numbers, a status is a missing value, and any other word is a fault."""
    statuses: dict[str, int] = {}
    for column in frame.having(Role.CHANNEL):
        is_state = column.is_text and column in frame.called(
            frame.request.running and frame.request.running.tag
        )
        words = column.words
        if is_state or words.is_empty():
            continue
        for at, text in words.filter(~words["text"].str.contains(_STATUS)).head(1).iter_rows():
            raise frame.fault(at, column, f"{quoted(text)} {why_unreadable(text)}")
        for word, count in (
            words.filter(np.isnan(column.values()[words["at"]]))["text"].value_counts().iter_rows()
        ):
            statuses[word] = statuses.get(word, 0) + count
    if statuses:
        commonest = sorted(statuses, key=lambda word: (-statuses[word], word))[:8]
        found = ", ".join(f"{quoted(word)} ({statuses[word]:,})" for word in commonest)
        frame.warn(f"{sum(statuses.values()):,} cells hold words, and count as missing values: {found}")
