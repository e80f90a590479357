"""Settles the role of every column and tag that is not a key: a label, a measurement, or neither."""

from collections import Counter

import numpy as np

from ruld.domain.channels import NASA_CHANNELS, ChannelIndex, canonical, is_turbofan, without_unit
from ruld.tables.numbers import why_unreadable
from ruld.tables.schema.column import Column, is_switch
from ruld.tables.schema.doubts import check_against_bundle
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.roles import (
    A_CLOCK,
    A_LABEL,
    AN_INDEX,
    BY_NAME,
    FIELDS,
    LABELS,
    MAY_TELL_OUTCOME,
    NUMBERS,
    RECORDS,
    USUAL_NAMES,
    Role,
    is_usual,
    why_no_feature,
)
from ruld.tables.table import listed, option, quoted

SHORTEST_INDEX = 20  # rows; in fewer, a measurement may count up by chance
PROBED_SAMPLES = 5000
# What a historian writes in place of a value: `Bad`, `I/O Timeout`, `[-11059] No Good Data`.
_STATUS = r"(?i)^\s*(?:\D*$|\[-?\d+\]|bad|err|uncertain)"


def with_uses(frame: Frame) -> Frame:
    request = frame.request
    for role in (Role.CYCLE, *LABELS):
        if not frame.having(role) and (
            frame.called(getattr(frame.layout, FIELDS[role])) or not request.feed.tags
        ):
            frame = frame.with_named(role)
    if frame.is_long and not frame.having(Role.CYCLE):
        counters = frame.called(request.counter, Role.OPEN) or frame.usual(USUAL_NAMES[Role.CYCLE])
        frame = frame.settled(counters[:1], Role.CYCLE, BY_NAME)
    wanted = _wanted(frame, frame.having(Role.OPEN))
    for role in (*LABELS, *RECORDS):
        free = [each for each in frame.having(Role.OPEN) if role in LABELS or each not in wanted]
        found = [] if frame.having(role) else frame.usual(USUAL_NAMES.get(role, ()), free)[:1]
        frame = frame.settled(found, role, BY_NAME)
    for column in _wanted(frame, frame.having(*LABELS)):
        raise frame.refusal(f"{quoted(column.name)} is a label, so it cannot be a feature")
    frame = frame.swapped(
        {each: each.settled(*_use(each, frame, wanted)) for each in frame.having(Role.OPEN)}
    )
    _check_words(frame)
    return frame


def without_false_channels(frame: Frame, cycles: np.ndarray | None = None) -> Frame:
    """Less the numbers that only count rows or time. Without `cycles`, the rows are samples."""
    for each in frame.having(Role.CHANNEL):
        why = each.why == NUMBERS and (
            _of_samples(each, frame) if cycles is None else _of_cycles(each, frame, cycles)
        )
        if why and not frame.trusts(each):
            frame = frame.settled([each], Role.UNUSED, why)
            if why == "no tag's value":
                frame.warn(f"{quoted(each.name)} is {why}, and is left out. To read it, name it in --trust")
    return frame


def named_channels(frame: Frame) -> dict[str, Column | None]:
    """The history's channels in order. None stands for one that a bundle reads and the table lacks."""
    request, spec = frame.request, frame.request.spec
    wanted = _wanted(frame, frame.having(Role.CHANNEL, Role.ATTRIBUTE))
    found = {name: column for column, name in wanted.items()}
    if spec and (frame.having(Role.CHANNEL, Role.SPARE) or not request.is_recording):
        check_against_bundle(frame, found, spec)
    if spec and not request.is_recording:
        return dict.fromkeys(spec.inputs) | found
    columns = [each for each in frame.having(Role.CHANNEL) if request.reads_all or each in wanted]
    names = {each: name for each, name in wanted.items() if spec}
    nasa = {
        name: each for each in columns if (name := canonical(names.get(each, each.name))) in NASA_CHANNELS
    }
    if is_turbofan(nasa):
        first = [nasa[name] for name in NASA_CHANNELS if name in nasa]
        columns, names = (
            [*dict.fromkeys(first + columns)],
            names | {each: name for name, each in nasa.items()},
        )
    columns += frame.having(Role.ATTRIBUTE, *([Role.TEXT, Role.KIND] if request.is_recording else []))
    channels: dict[str, Column | None] = {}
    for each in columns:
        if channels.setdefault(name := names.get(each, each.name), each) is not each:
            raise frame.refusal(
                f"there are several columns {quoted(name)}. Give each a name of its own. If they are of "
                "several engines, name them like P17.flow, and pass --tag-pattern"
            )
    return channels


def _wanted(frame: Frame, among: list[Column]) -> dict[Column, str]:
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
            raise frame.refusal(f"the columns {names} all mean {quoted(channel)}. --rename all but one")
        found[closest[0]] = channel
    return found


def _use(column: Column, frame: Frame, wanted: dict[Column, str]) -> tuple[Role, str]:
    request, failure = frame.request, frame.layout.failure_condition
    if column in wanted:
        return Role.ATTRIBUTE if wanted[column] in request.attributes else Role.CHANNEL, "asked for"
    if request.is_recording and any(column in frame.called(name) for name in frame.layout.attributes):
        return Role.ATTRIBUTE, "asked for"
    if column in frame.called(frame.layout.kind_column):
        return Role.KIND, "named by --kind-column"
    if column in frame.controls:
        return Role.CHANNEL, "says when it runs"
    if failure and is_switch(failure) and column in frame.called(failure.tag):
        return Role.UNUSED, A_LABEL
    is_mapped, why = (
        any(frame.called(tag) == [column] for tag in request.feed.tags),
        why_no_feature(column.name),
    )
    is_flag = is_usual(column.name, MAY_TELL_OUTCOME) and (why or column.is_text or column.is_code)
    if (is_flag or why) and not is_mapped and not frame.trusts(column):
        return (Role.FLAG, BY_NAME) if is_flag or not why else (Role.UNUSED, why)
    # `on` and `off` are a tag's 1 and 0, as in a live feed.
    if column.is_text and (column.rows is None or 2 * np.isnan(column.values()).sum() > len(column.cells)):
        return Role.TEXT, "text"
    if request.reads_all or is_mapped:
        column.drop_text()
        return Role.CHANNEL, "named by --feed-config" if is_mapped else NUMBERS
    return Role.SPARE, "not among the sensors"


def _check_words(frame: Frame) -> None:
    """Among numbers, a status is a missing value, and any other word is a fault."""
    statuses = Counter[str]()
    for column in frame.having(Role.CHANNEL):
        if (words := column.words).is_empty() or (column.is_text and column in frame.controls):
            continue
        for at, text in words.filter(~words["text"].str.contains(_STATUS)).head(1).iter_rows():
            advice = f"To do without the column, pass {option('--ignore', column.name)}"
            raise frame.fault(at, column, f"{quoted(text)} {why_unreadable(text)}. {advice}")
        statuses.update(words["text"].filter(np.isnan(column.values()[words["at"]])))
    if statuses:
        found = ", ".join(f"{quoted(word)} ({count:,})" for word, count in statuses.most_common(8))
        frame.warn(f"{statuses.total():,} cells hold words, and count as missing values: {found}")


def _of_samples(column: Column, frame: Frame) -> str | None:
    """A clock rises evenly with the rows or with the time. A deadband makes even steps at uneven times."""
    if column.rows is None and frame.having(Role.TAG) and len(column.sample):
        return "no tag's value"
    at = column.places[:PROBED_SAMPLES]
    first = frame.engine[at] == frame.engine[at[:1]]
    values = column.numbers[:PROBED_SAMPLES][first]
    courses = [] if frame.times is None else [frame.times[at[first]]]
    if column.rows is None or frame.times is None:
        courses.append(np.arange(len(values), dtype=float))
    for course in courses if len(values) > SHORTEST_INDEX else ():
        rise, run = values - values[0], course - course[0]
        if rise[-1] * run[-1] > 0 and np.abs(rise / rise[-1] - run / run[-1]).max() < 1e-3 / len(values):
            return A_CLOCK
    return None


def _of_cycles(column: Column, frame: Frame, cycles: np.ndarray) -> str | None:
    if np.isnan(values := column.numbers).all():
        return "empty"
    if len(values) < SHORTEST_INDEX or (values % 1 != 0).any() or np.ptp(values) < SHORTEST_INDEX / 2:
        return None
    within = np.diff(values)[np.diff(frame.engine) == 0]
    counts_rows = len(within) >= SHORTEST_INDEX and (within == 1).all()
    return (
        AN_INDEX
        if counts_rows or not np.ptp(values - cycles) or (np.diff(np.sort(values)) == 1).all()
        else None
    )
