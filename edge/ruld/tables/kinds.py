"""Parts a mixed history into kinds of machine, before any cycle or life is made.

So each kind's history is the one that its rows would give alone.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, product

import numpy as np

from ruld.domain.channels import canonical, fold, is_turbofan
from ruld.domain.cycle_rule import Condition
from ruld.errors import UserError
from ruld.model.catalog import DEFAULT, LACKING_SHARE, MOST_COMPONENTS, MOST_KINDS, kind_named_for
from ruld.model.spec import ModelSpec
from ruld.tables.history import History
from ruld.tables.labels.entries import ListEntry
from ruld.tables.labels.events import components_named
from ruld.tables.labels.lists import components_in
from ruld.tables.layout import Layout, flag
from ruld.tables.reader import checked_lists, history_of, open_frames
from ruld.tables.request import Request
from ruld.tables.schema.column import Column
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.roles import Role, called, why_no_feature
from ruld.tables.table import listed, option, quoted

FEW_RATIO = 10  # of a kind's engines to those that may stay in it, however many channels they lack
_CHANNEL_LISTS = ("settings", "sensors", "attributes")

Member = tuple[int, int]  # a frame, and an engine's place in it


@dataclass(frozen=True)
class Kind:
    name: str
    engines: tuple[str, ...]
    channels: tuple[str, ...]  # all the columns and tags of numbers that its engines have
    layout: Layout  # with only those of the named channels that it has
    _frames: Sequence[Frame]
    _entries: Sequence[ListEntry]
    _request: Request

    @property
    def components(self) -> list[str]:
        """Those that its events name, and its lists if they were read by component."""
        return components_in(self._entries, components_named(self._frames))

    def of_component(self, name: str) -> "Kind":
        """As `--component` gives it."""
        return replace(self, layout=replace(self.layout, component=name))

    def as_a_whole(self) -> "Kind":
        """For the model that watches the machine beside its components', and starts afresh at any repair."""
        return replace(self, _request=replace(self._request, merges_components=True))

    def without_components(self) -> "Kind":
        """With every entry of its lists ending the whole machine's life."""
        return replace(self, _entries=[each._replace(component="") for each in self._entries])

    def without_tables(self) -> "Kind":
        """Frees their memory, once its history has been read."""
        return replace(self, _frames=())

    def history(self, spec: ModelSpec | None = None, labels: bool = False) -> History:
        """What `read_history` gives for this kind alone."""
        return self._read(replace(self._request, spec=spec, needs_labels=labels or spec is None))

    def recording(self, spec: ModelSpec | None) -> History:
        """What `read_recording` gives for this kind alone."""
        return self._read(replace(self._request, spec=spec, needs_labels=False, is_recording=True))

    def _read(self, request: Request) -> History:
        whole = request.account
        rows = whole.rows if self.name == DEFAULT else sum(len(frame.rows) for frame in self._frames)
        left_out = Counter(whole.left_out if self.name == DEFAULT else ())
        files = [file for frame in self._frames for file in frame.files]
        account = replace(whole, files=files, rows=rows, columns={}, left_out=left_out)
        request = replace(request, layout=self.layout, account=account)
        changes = {
            field: getattr(self.layout, field)
            for field in (*_CHANNEL_LISTS, "fails_at", "none_failed", "component")
        }
        changes |= {} if self.layout.running else {"running": None}
        frames = [
            replace(f, request=replace(request, layout=replace(f.layout, **changes))) for f in self._frames
        ]
        return history_of(frames, self._entries, request)


def read_kinds(tables: object, layout: Layout, by_component: bool = False) -> list[Kind]:
    """Engines with the same channels are one kind, unless `kind_column` says which are."""
    return kinds_requested(tables, Request.of(layout), by_component)


def kinds_requested(tables: object, request: Request, by_component: bool = False) -> list[Kind]:
    frames = open_frames(tables, request)
    if by_component and not (request.layout.failures or components_named(frames)):
        raise UserError("--by-component needs --failures, whose entries name the components")
    entries = checked_lists(frames, request, by_component)
    groups = _by_column(frames) if request.layout.kind_column else by_channels(frames, request)
    if len(groups) > MOST_KINDS:
        raise UserError(
            f"{frames[0].source} has {len(groups)} kinds of engine, past the limit of {MOST_KINDS}"
        )
    kinds = [kind_of(name, members, frames, entries, request) for name, members in groups.items()]
    if any(len(kind.components) > MOST_COMPONENTS for kind in kinds):
        raise UserError(f"the lists name more than the limit of {MOST_COMPONENTS} components of one kind")
    for kind in kinds if by_component else ():
        request.account.unread.update(product(kind.engines, kind.components))
    for field in ("running", "fails_at"):
        if (given := getattr(request.layout, field)) and not any(
            getattr(kind.layout, field) for kind in kinds
        ):
            raise UserError(f"no kind of engine has what {option(flag(field), given)} names")
    return kinds


def kind_of(
    name: str,
    members: Sequence[Member],
    frames: Sequence[Frame],
    entries: Sequence[ListEntry],
    request: Request,
) -> Kind:
    """`members` are in the order of their frames."""
    is_all = len(members) == sum(len(frame.engines) for frame in frames)
    parts = groupby(members, key=lambda member: member[0])
    own = frames if is_all else [_part(frames[at], [e for _, e in each]) for at, each in parts]
    engines = dict.fromkeys(engine for frame in own for engine in frame.engines)
    request = request.for_kind(next(iter(engines)), name)
    channels = _mapped([column.name for frame in own for column in _measured(frame)], request)
    layout = request.layout if is_all else _narrowed(request.layout, own, request)
    listed_for = [each for each in entries if each.engine in engines]
    return Kind(name, tuple(engines), channels, layout, own, listed_for, request)


def channels_by_engine(frame: Frame) -> list[tuple[str, ...]]:
    """For each of the frame's engines, those in which it has a number."""
    columns = _measured(frame)
    has = np.zeros((len(frame.engines), len(columns)), bool)
    for place, column in enumerate(columns):
        has[frame.engine[column.places[~np.isnan(column.numbers)]], place] = True
    names = np.array([column.name for column in columns], object)
    return [
        _mapped(names[own].tolist(), frame.request.for_kind(engine))
        for engine, own in zip(frame.engines, has, strict=True)
    ]


def _mapped(names: Sequence[str], request: Request) -> tuple[str, ...]:
    """With the names that `[feed.tags]` gives them."""
    channels = {name: [name] for name in names}
    for tag, uses in request.feed.tags.items():
        channels |= {names[at]: [use.channel or tag for use in uses] for at in called(names, tag)}
    return tuple(dict.fromkeys(channel for each in channels.values() for channel in each))


def _measured(frame: Frame) -> list[Column]:
    free = [each for each in frame.having(Role.OPEN) if each not in frame.called(frame.layout.kind_column)]
    free = [each for each in free if each.rows is not None or not frame.having(Role.TAG)]
    return [each for each in free if not (each.is_text or why_no_feature(each.name))]


def by_channels(frames: Sequence[Frame], request: Request) -> dict[str, list[Member]]:
    """The kinds that the daemon's config names come first."""
    named: dict[str, list[Member]] = {}
    groups: dict[frozenset[str], list[Member]] = defaultdict(list)
    patterns = request.daemon.engine_patterns if request.daemon else {}
    for at, frame in enumerate(frames):
        for engine, had in enumerate(channels_by_engine(frame)):
            if name := kind_named_for(frame.engines[engine], patterns):
                named.setdefault(name, []).append((at, engine))
            else:
                groups[_those_read(had, request.layout)].append((at, engine))
    # An engine with a dead sensor, or with no readings at all, is no kind of its own.
    for channels in sorted(groups, key=len):
        own = groups[channels]
        hosts = [
            other
            for other, members in groups.items()
            if other > channels
            if not channels
            or (len(other - channels) <= LACKING_SHARE * len(other) and len(members) > len(own))
            or (len(members) >= FEW_RATIO * len(own) and not _is_named_apart(frames, own, members))
        ]
        if hosts:
            groups[max(hosts, key=lambda other: len(groups[other]))] += groups.pop(channels)
    is_only = len(groups) == 1 and not named
    for channels, members in sorted(groups.items(), key=lambda group: min(group[1])):
        stems = _stems(frames, members)
        name = stems.pop() if len(stems) == 1 else ""
        name = DEFAULT if is_only else name or ("turbofan" if is_turbofan(channels) else "")
        is_usable = name.replace("-", "").replace("_", "").isalnum() and fold(name) not in map(fold, named)
        named[name if is_usable else f"kind-{len(named) + 1}"] = sorted(members)
    return named


def _stems(frames: Sequence[Frame], members: Sequence[Member]) -> set[str]:
    return {re.split(r"[-_. ]*\d", frames[at].engines[engine])[0] for at, engine in members}


def _is_named_apart(frames: Sequence[Frame], few: Sequence[Member], many: Sequence[Member]) -> bool:
    """As the fans F1 and F2 are among the pumps P1 to P40."""
    own = _stems(frames, few)
    return len(own) == 1 and own.isdisjoint(_stems(frames, many))


def _those_read(channels: Sequence[str], layout: Layout) -> frozenset[str]:
    """With `--sensors`, a column that is not read sets no engines apart."""
    has_sensors = any(called(channels, name) for name in layout.sensors)
    named = [channels[at] for name in layout.channels for at in called(channels, name)]
    return frozenset(map(canonical, named if has_sensors else channels))


def _by_column(frames: Sequence[Frame]) -> dict[str, list[Member]]:
    groups, spellings = defaultdict(list), dict[str, str]()
    for at, frame in enumerate(frames):
        column = frame.named("kind_column")[0]
        words, codes = column.coded
        kinds: dict[int, set[str]] = defaultdict(set)
        for pair in np.unique(frame.engine[column.places].astype(np.int64) * len(words) + codes).tolist():
            if word := words[pair % len(words)].strip():
                kinds[pair // len(words)].add(spellings.setdefault(fold(word), word))
        for engine, name in enumerate(frame.engines):
            if len(kinds[engine]) != 1:
                found = listed(sorted(kinds[engine])) or "nothing"
                raise frame.refusal(
                    f"an engine is of one kind, but {quoted(column.name)} holds {found} for {quoted(name)}"
                )
            groups[kinds[engine].pop()].append((at, engine))
    return dict(sorted(groups.items()))


def _part(frame: Frame, engines: list[int]) -> Frame:
    """These engines' rows, with only the columns and tags that they have."""
    if len(engines) < len(frame.engines):
        frame = frame.take(np.isin(frame.engine, engines))
    had = [
        each
        for each in frame.columns
        if each.role not in (Role.OPEN, Role.CYCLE) or each.parsed.is_not_nan().fill_null(True).any()
    ]
    tags = sorted(
        (each for each in had if each.rows is not None and len(each.rows)), key=lambda each: each.places[0]
    )
    columns = (*(each for each in had if each not in tags), *tags)
    has_times = frame.times is not None and not np.isnan(frame.times).all()
    return replace(frame, columns=columns, times=frame.times if has_times else None)


def _narrowed(layout: Layout, frames: Sequence[Frame], request: Request) -> Layout:
    """Without the options that name what only another kind has."""
    names = [name for frame in frames for name in frame.names]
    names += [each.channel for each in request.feed.measures if called(names, each.tag)]
    changes: dict[str, object] = {
        field: tuple(name for name in getattr(layout, field) if called(names, name))
        for field in _CHANNEL_LISTS
    }
    if layout.running and layout.every and not called(names, Condition.parse(layout.running).tag):
        changes["running"] = None
    if (limit := layout.failure_condition) and not called(names, limit.tag):
        changes |= {"fails_at": None, "none_failed": not layout.failures}
    return replace(layout, **changes)  # type: ignore[arg-type]
