"""Reads files into one history."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ruld.domain.lives import Outcome
from ruld.errors import UserError
from ruld.model.spec import ModelSpec
from ruld.tables.fleet import Fleet, read_fleet
from ruld.tables.formats import find_sources
from ruld.tables.history import History
from ruld.tables.labels.doubts import doubt_failures, is_label
from ruld.tables.labels.entries import ListEntry
from ruld.tables.labels.events import components_named
from ruld.tables.labels.lists import MaintenanceLists, components_in, read_lists
from ruld.tables.labels.outcome_words import advice
from ruld.tables.layout import NONE, Layout, flag
from ruld.tables.merging import merged, without
from ruld.tables.numbers import is_missing
from ruld.tables.request import Request
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.joining import joined_frames
from ruld.tables.schema.opening import open_frame
from ruld.tables.schema.roles import A_CLOCK, AN_INDEX, Role, called
from ruld.tables.schema.times import ZONE_ADVICE, UnclearOrder
from ruld.tables.table import listed, quoted

log = logging.getLogger(__name__)

MOST_OUTCOMES = 4  # distinct values in a column that may tell them
# Why each of these options may have had no effect.
_IDLE = {
    "good_quality": "no column is known to hold qualities. Name it with --quality-column",
    "missing": "no cell holds such a value",
    "timezone": "no time lacks a zone",
    "tag_pattern": "no table has tags",
    "sheet": "no table is a workbook",
    "decimal": "the numbers show that they have the other mark",
    "date_order": "no date could be read in two ways",
    "encoding": "no file needs another encoding than UTF-8",
}
Doubts = dict[tuple[str, Outcome | None], set[str]]


def read_history(
    tables: object, layout: Layout, spec: ModelSpec | None = None, labels: bool = False
) -> History:
    """`tables` is a path, a pandas or polars frame, or a list of them.

    With a spec, values are in the order of its inputs. Without, of every column of measurements.
    A doubtful label is an error with `labels` or with no spec, and else a warning.
    """
    return read_requested(tables, Request.of(layout, spec, labels))


def read_recording(tables: object, layout: Layout, spec: ModelSpec | None) -> History:
    """All that a daemon would journal: the spec's channels by its names, and every other column.

    Unlike a history's, a life here may have events and no readings.
    """
    return read_requested(tables, Request.of(layout, spec, is_recording=True))


def read_requested(tables: object, request: Request) -> History:
    frames = open_frames(tables, request)
    entries = checked_lists(frames, request)
    return history_of([read_fleet(frame) for frame in frames], entries, request)


def open_frames(
    tables: object, request: Request, refusals: dict[str, UserError] | None = None
) -> list[Frame]:
    """With `refusals`, a file that cannot be read is entered there, unless no file can."""
    remembered = request.spec.layout if request.spec else {}
    naming: dict[str, object] = {
        name: remembered[name] for name in ("file_per_engine", "file_pattern") if name in remembered
    }
    sources = find_sources(tables, request.layout.over(naming))
    frames: dict[int, Frame] = {}
    queue: list[tuple[int, tuple[str, ...]]] = [(at, ()) for at in range(len(sources))]
    for at, header in queue:
        # Files with one header are of one export, so one may show the order of day and month for all.
        shown = request.account.date_orders[header]
        layout = request.layout.over({"date_order": min(shown)}) if len(shown) == 1 else request.layout
        try:
            waits = not header and len(sources) > 1
            frames[at] = open_frame(sources[at], replace(request, layout=layout, awaits_order=waits))
        except UnclearOrder as unclear:
            queue.append((at, unclear.args[0]))
        except UserError as refusal:
            if refusals is None:
                raise
            refusals[sources[at].name] = refusal
    if refusals and not frames:
        raise next(iter(refusals.values()))
    return joined_frames([frames[at] for at in sorted(frames)])


def checked_lists(frames: Sequence[Frame], request: Request, by_component: bool = False) -> list[ListEntry]:
    """Reads the lists. By then every file has been opened, so an option that found no use is refused."""
    layout, account = request.layout, request.account
    entries = read_lists(
        request, [*dict.fromkeys(e for frame in frames for e in frame.engines)], by_component
    )
    if layout.component and not (
        layout.failures or called([*components_in(entries), *components_named(frames)], layout.component)
    ):
        raise UserError(f"no list or event names the component {quoted(layout.component)}")
    if len(account.zones) == 2:
        raise UserError(
            f"times in {account.zones['offset']} have an offset from UTC, and those in "
            f"{account.zones['local']} have none. {ZONE_ADVICE}, or UTC"
        )
    names = [*account.names, *(name for each in request.feed.measures for name in (each.tag, each.channel))]
    naming = {"ignore": layout.ignore, "trust": layout.trust, "kind_column": [layout.kind_column]}
    if request.spec is None:
        naming |= {"settings": layout.settings, "sensors": layout.sensors, "attributes": layout.attributes}
    if has_export := any(frame.is_export for frame in frames):  # one set of options serves it and the files
        account.effective |= _IDLE.keys()
    for field, given in (naming | {"renames": [old for old, _ in layout.renames if not has_export]}).items():
        unknown = [name for name in given if name and not called(names, name)]
        if unknown and (field not in layout.standing or field in ("settings", "sensors", "kind_column")):
            shown = listed([*dict.fromkeys(names)], 40)
            raise UserError(f"there is no column {listed(unknown)}, which {flag(field)} names, in {shown}")
    for field, why in _IDLE.items():
        is_given = layout.given.get(field, (NONE,)) != (NONE,) and field not in layout.standing
        if is_given and field not in account.effective:
            raise UserError(f"{flag(field)} has no effect, as {why}")
    return entries


def history_of(fleets: Sequence[Fleet], entries: Sequence[ListEntry], request: Request) -> History:
    layout, lists = request.layout, MaintenanceLists(entries, request.layout.component, request.is_recording)
    histories, outcomes = zip(*(fleet.with_lives(lists) for fleet in fleets), strict=True)
    lists.report()
    history = replace(merged(list(histories)), layout=layout.remembered, account=request.account)
    if not request.merges_components:  # two components may well fail within days
        doubt_failures([life for life in history.lives if len(life.cycles)], layout)
    if request.is_recording:
        return history
    history = replace(history, lives=[life for life in history.lives if len(life.cycles)])
    doubts: Doubts = defaultdict(set)
    for key, cells in (item for each in outcomes for item in each.doubts.items()):
        doubts[key] |= cells
    if request.spec is None:
        is_told = layout.all_failed or layout.none_failed or any(each.are_stated for each in outcomes)
        history = _without_false_channels(history, histories, layout, defaultdict(set) if is_told else doubts)
    for (name, outcome), cells in doubts.items() if request.needs_labels else ():
        values = sorted({"" if is_missing(cell) else cell for cell in cells})
        if 1 < len(values) <= MOST_OUTCOMES and (outcome or request.spec is None):
            raise UserError(
                f"{history.lives[0].source}: {quoted(name)} is {' and '.join(map(quoted, values))} "
                f"at the ends of lives, and may say which failed. {advice(name, values)}"
                + (". Only --ignore goes with --all-failed" if layout.all_failed else "")
            )
    return history


def _without_false_channels(
    history: History, parts: Sequence[History], layout: Layout, doubts: Doubts
) -> History:
    """Those that only the whole fleet shows to be none. A label among them is added to the `doubts`."""
    reasons = {
        name: why for each in parts for name, why in each.ignored.items() if why in (AN_INDEX, A_CLOCK)
    }
    for at, name in enumerate(history.channels):
        if not called([*layout.channels, *layout.trust], name) and is_label(history.lives, at):
            reasons[name] = "a label, by its values"
            for life in history.lives:
                if life.outcome in (None, "failed") and (last := life.values[-1, at]) in (0, 1):
                    doubts[name, life.outcome].add(f"{last:.0f}")
    history.account.columns |= {name: (Role.UNUSED.value, why) for name, why in reasons.items()}
    return without(history, {name: why for name, why in reasons.items() if name in history.channels})
