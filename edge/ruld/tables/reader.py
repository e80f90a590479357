"""Reads files into one history."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ruld.domain.lives import Outcome
from ruld.errors import UserError
from ruld.model.spec import ModelSpec
from ruld.tables.disguises import is_label
from ruld.tables.history import History
from ruld.tables.layout import Layout
from ruld.tables.lists import MaintenanceLists
from ruld.tables.measurements import AN_INDEX
from ruld.tables.merging import merged, without
from ruld.tables.numbers import is_missing
from ruld.tables.one_table import TableHistory, read_table
from ruld.tables.outcome_words import doubt
from ruld.tables.request import Request
from ruld.tables.roles import called
from ruld.tables.sources import find_sources
from ruld.tables.table import listed
from ruld.tables.tag_uses import A_CLOCK

log = logging.getLogger(__name__)

MOST_OUTCOMES = 4  # distinct values in a column that may tell them


def read_history(
    tables: object, layout: Layout, spec: ModelSpec | None = None, labels: bool = False
) -> History:
    """`tables` is a path, a pandas or polars frame, or a list of them, each a fleet of its own.

    With a spec, values are in the order of its channels. Without, of every column of measurements.
    A doubtful label is an error with `labels` or with no spec, and else a warning.
    """
    request = Request(layout, spec, needs_labels=labels or spec is None, is_recording=False)
    files = _read_all(tables, request)
    history = merged([each.history for each in files])
    history = replace(history, lives=[life for life in history.lives if len(life.cycles)])
    doubts: dict[tuple[str, Outcome | None], set[str]] = defaultdict(set)
    for each in files:
        for key, cells in each.doubts.items():
            doubts[key] |= cells
    if spec is None:
        history = _without_false_channels(history, files, layout, doubts)
    for (name, outcome), cells in doubts.items() if request.needs_labels else ():
        cells = {"" if is_missing(cell) else cell for cell in cells}
        if 1 < len(cells) <= MOST_OUTCOMES and (outcome or spec is None):
            raise doubt(history.lives[0].source, name, list(cells))
    return history


def read_recording(tables: object, layout: Layout, spec: ModelSpec | None) -> History:
    """All that a daemon would journal: the spec's channels by its names, and every other column.

    Unlike a history's, a life here may have events and no readings.
    """
    files = _read_all(tables, Request(layout, spec, needs_labels=False, is_recording=True))
    return merged([each.history for each in files])


def _read_all(tables: object, request: Request) -> list[TableHistory]:
    layout = request.layout
    layout.check()
    sources, lists = find_sources(tables, layout), MaintenanceLists(request)
    stands_alone = len(sources) == 1 and not lists.names
    files = [read_table(source, request, lists, stands_alone) for source in sources]
    names = list(dict.fromkeys([*(name for each in files for name in each.names), *lists.names]))
    renamed = [] if any(each.is_export for each in files) else [old for old, _ in layout.renames]
    for option, given in (("--ignore", layout.ignore), ("--rename", renamed)):
        if unknown := [name for name in given if not called(names, name)]:
            raise UserError(f"{option} names {listed(unknown)}, which is none of {listed(names, 40)}")
    lists.report(list(dict.fromkeys(life.engine for each in files for life in each.history.lives)))
    return files


def _without_false_channels(
    history: History,
    files: Sequence[TableHistory],
    layout: Layout,
    doubts: dict[tuple[str, Outcome | None], set[str]],
) -> History:
    """Those that only the whole fleet shows to be none. A label among them is added to the `doubts`."""
    reasons = {
        name: why
        for each in files
        for name, why in each.history.ignored.items()
        if why in (AN_INDEX, A_CLOCK)
    }
    is_told = layout.all_failed or layout.none_failed or any(each.states_outcomes for each in files)
    for at, name in enumerate(history.channels):
        if not called([*layout.channels, *layout.trust], name) and is_label(history.lives, at):
            reasons[name] = "a label, by its values"
            for life in () if is_told else history.lives:
                if life.outcome in (None, "failed") and (last := life.values[-1, at]) in (0, 1):
                    doubts[name, life.outcome].add(f"{last:.0f}")
    return without(history, {name: why for name, why in reasons.items() if name in history.channels})
