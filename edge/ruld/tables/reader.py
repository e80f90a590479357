"""Reads files into one history."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from ruld.domain.channels import fold
from ruld.errors import UserError
from ruld.model.spec import ModelSpec
from ruld.tables.fleet import read_fleet
from ruld.tables.formats import find_sources
from ruld.tables.history import History, Life
from ruld.tables.labels.doubts import doubt_failures, refuse_labels
from ruld.tables.labels.entries import ListEntry
from ruld.tables.labels.events import components_named
from ruld.tables.labels.lists import MaintenanceLists, components_in, read_lists
from ruld.tables.layout import NONE, Layout, flag
from ruld.tables.request import Request
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.joining import joined_frames
from ruld.tables.schema.opening import open_frame
from ruld.tables.schema.roles import A_CLOCK, AN_INDEX, called
from ruld.tables.schema.times import ZONE_ADVICE
from ruld.tables.table import listed, quoted

log = logging.getLogger(__name__)

# Why each of these options may have had no effect.
_IDLE = {
    "good_quality": "no column is known to hold qualities. Name it with --quality-column",
    "missing": "no cell holds such a value",
    "timezone": "the times state another zone",
    "tag_pattern": "no table has tags",
    "sheet": "no table is a workbook",
    "decimal": "the numbers show that they have the other mark",
    "date_order": "no date is written in that order",
    "encoding": "every file is UTF-8",
}
_UNHEEDED = {
    "trust": "no check doubts {}",
    "all_failed": "the table says that no life failed",
    "none_failed": "the table says that every life failed",
}


def read_history(
    tables: object, layout: Layout, spec: ModelSpec | None = None, labels: bool = False
) -> History:
    """`tables` is a path, a pandas or polars frame, or a list of them.

    With a spec, values are in the order of its inputs. Without, of every column of measurements.
    A doubtful label is an error with `labels` or with no spec, and else a warning.
    """
    return _read(tables, Request.of(layout, spec, labels))


def read_recording(tables: object, layout: Layout, spec: ModelSpec | None) -> History:
    """All that a daemon would journal: the spec's channels by its names, and every other column.

    Unlike a history's, a life here may have events and no readings.
    """
    return _read(tables, Request.of(layout, spec, is_recording=True))


def _read(tables: object, request: Request) -> History:
    frames = open_frames(tables, request)
    return history_of(frames, checked_lists(frames, request), request)


def open_frames(
    tables: object, request: Request, refusals: dict[str, UserError] | None = None
) -> list[Frame]:
    """With `refusals`, a file that cannot be read is entered there, unless no file can."""
    frames = []
    for source in find_sources(tables, request.remembering("file_per_engine", "file_pattern")):
        try:
            frames.append(open_frame(source, request))
        except UserError as refusal:
            if refusals is None:
                raise
            refusals[source.name] = refusal
    if refusals and not frames:
        raise next(iter(refusals.values()))
    request.account.unread.update((engine, None) for frame in frames for engine in frame.engines)
    return joined_frames(frames)


def checked_lists(frames: Sequence[Frame], request: Request, by_component: bool = False) -> list[ListEntry]:
    """Reads the lists. By then every file has been opened, so an option that found no use is refused."""
    layout, account = request.layout, request.account
    entries = read_lists(request, [*dict.fromkeys(e for each in frames for e in each.engines)], by_component)
    components = components_in(entries, components_named(frames))
    if layout.component and not (layout.failures or called(components, layout.component)):
        raise UserError(f"no list or event names the component {quoted(layout.component)}")
    if len(account.zones) == 2:
        raise UserError(
            f"times in {account.zones['offset']} have an offset from UTC, and those in "
            f"{account.zones['local']} have none. {ZONE_ADVICE}, or UTC"
        )
    names = [*account.names, *(name for each in request.feed.measures for name in (each.tag, each.channel))]
    naming = {"ignore": layout.ignore, "trust": layout.trust, "kind_column": [layout.kind_column]}
    naming |= {"attributes": layout.attributes}
    if request.spec is None:
        naming |= {"settings": layout.settings, "sensors": layout.sensors}
    if has_export := any(frame.is_export for frame in frames):  # one set of options serves it and the files
        account.effective |= _IDLE.keys()
    for field, given in (naming | {"renames": [old for old, _ in layout.renames if not has_export]}).items():
        unknown = [name for name in given if name and not called(names, name)]
        if unknown and (field not in layout.standing or field in ("settings", "sensors", "kind_column")):
            shown = listed([*dict.fromkeys(names)], 40)
            raise UserError(f"there is no column {listed(unknown)}, which {flag(field)} names, in {shown}")
    trained = request.spec.layout if request.spec else {}
    account.effective |= {field for field, value in layout.remembered.items() if trained.get(field) == value}
    for field, why in _IDLE.items():
        is_given = layout.given.get(field, (NONE,)) != (NONE,) and field not in layout.standing
        if is_given and field not in account.effective:
            raise UserError(f"{flag(field)} has no effect, as {why}")
    return entries


def history_of(frames: Sequence[Frame], entries: Sequence[ListEntry], request: Request) -> History:
    layout, account = request.layout, request.account
    lists = MaintenanceLists(entries, layout.component, request.is_recording)
    history = _merged([read_fleet(frame, lists) for frame in frames])
    lists.report()
    lives = [life for life in history.lives if len(life.cycles)]
    if not request.merges_components:  # two components may well fail within days
        doubt_failures(lives, layout)
    if layout.trust or not (request.spec or request.is_recording):
        refuse_labels(replace(history, lives=lives), request)
    read = {engine for frame in frames for engine in frame.engines}
    account.unread.difference_update(product(read, (None, layout.component)))
    _refuse_unheeded(lives, request)
    return replace(
        history,
        lives=history.lives if request.is_recording else lives,
        layout=layout.remembered,
        account=account,
    )


def _refuse_unheeded(lives: Sequence[Life], request: Request) -> None:
    """Any kind or component may have a use for these options, so they are judged after the last."""
    layout, spec, heeded = request.layout, request.spec, request.account.heeded
    heeded.update(product(["trust"], spec.layout.get("trust", ()) if spec else ()))  # as in training
    heeded.update(("all_failed" if life.outcome == "failed" else "none_failed", True) for life in lives)
    for field, why in () if request.account.unread else _UNHEEDED.items():
        given = () if field in layout.standing else layout.given.get(field, ())
        if idle := [each for each in ([True] if given is True else given) if (field, each) not in heeded]:
            raise UserError(f"{flag(field)} has no effect, as {why.format(listed(idle))}")


def _merged(fleets: list[History]) -> History:
    """A channel that a fleet lacks is missing in its lives. One that is an index in any fleet is none."""
    if len(fleets) == 1:
        return fleets[0]
    ignored = {name: why for each in fleets for name, why in each.ignored.items()}
    spellings = {fold(name): name for each in reversed(fleets) for name in each.channels}
    names = [
        [n if spellings[fold(n)] in each.channels else spellings[fold(n)] for n in each.channels]
        for each in fleets
    ]
    channels = tuple(
        dict.fromkeys(n for own in names for n in own if ignored.get(n) not in (AN_INDEX, A_CLOCK))
    )
    lives = []
    for fleet, own in zip(fleets, names, strict=True):
        if fleet.lives and (absent := [n for n in channels if n not in own and n not in fleet.ignored]):
            log.warning("%s lacks %s, which another file has", fleet.lives[0].source, listed(absent))
        places = [own.index(name) if name in own else -1 for name in channels]
        lives += [life if tuple(own) == channels else _with(life, places) for life in fleet.lives]
    return replace(
        fleets[0],
        channels=channels,
        lives=lives,
        ignored={name: why for name, why in ignored.items() if name not in channels},
        attributes=tuple(name for name in channels if any(name in each.attributes for each in fleets)),
        texts={code: text for each in fleets for code, text in each.texts.items()},
        cycle_rule=next((each.cycle_rule for each in fleets if each.cycle_rule), None),
    )


def _with(life: Life, columns: list[int]) -> Life:
    """With those of its columns, where -1 is one that it lacks."""
    has = np.array(columns) >= 0
    held = None if life.held is None else life.held[:, columns] & has
    return replace(life, values=np.where(has, life.values[:, columns], np.nan), held=held)
