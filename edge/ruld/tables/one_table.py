"""Reads one file or frame: columns, rows, cycles, lives."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from ruld.domain.channels import is_turbofan
from ruld.domain.cycle_rule import CycleRule
from ruld.domain.lives import Outcome
from ruld.errors import UserError
from ruld.model.spec import ModelSpec
from ruld.tables.assembling import assemble
from ruld.tables.batches import read_rows
from ruld.tables.columns import assign_columns, is_export, renamed
from ruld.tables.counting import cycle_numbers, rule_for
from ruld.tables.events import event_rows
from ruld.tables.fleets import with_fleets_apart
from ruld.tables.formats import open_table
from ruld.tables.history import History, Life
from ruld.tables.keys import refuse_false_keys, warn_of_namesakes
from ruld.tables.lists import MaintenanceLists
from ruld.tables.lives import LifeSplitter
from ruld.tables.measurements import measurements
from ruld.tables.nasa import FEWEST_NASA_NAMES, with_nasa_names
from ruld.tables.outcomes import Outcomes
from ruld.tables.plausibility import MEND_HEADER, refuse_misplaced, trained_ranges, warn_of_misfits
from ruld.tables.request import Request
from ruld.tables.roles import Role, called
from ruld.tables.rows import Rows
from ruld.tables.sources import TableSource
from ruld.tables.table import Table, listed, quoted
from ruld.tables.tags import with_plain_tags
from ruld.tables.times import UnclearDate

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TableHistory:
    history: History
    doubts: dict[tuple[str, Outcome | None], set[str]]  # as `Outcomes` has them
    states_outcomes: bool
    is_export: bool
    names: tuple[str, ...]  # of its columns and tags, before and after renaming


def read_table(
    source: TableSource, request: Request, lists: MaintenanceLists, stands_alone: bool
) -> TableHistory:
    with open_table(source, request.layout) as table:
        if is_export(names := table.names):
            request = replace(request, layout=request.layout.for_export(names))
        rows = _read_rows(renamed(table, request.layout), request)
    is_long = Role.TAG in rows.roles
    if (
        stands_alone
        and not is_long
        and (absent := [o for o, _ in request.layout.renames if not called(names, o)])
    ):
        raise UserError(
            f"{source.name} has no column {listed(absent)}, which --rename names. "
            f"Its columns are {listed(names, 40)}"
        )
    if source.engine and not is_export(names):
        rows = replace(rows, engines=[source.engine])
    elif Role.ENGINE not in rows.roles and not is_long:
        raise UserError(
            f"{source.name} has no engine column: name it with --engine-column, or pass --file-per-engine if "
            f"the file is of one engine. Its columns are {listed(names, 40)}"
        )
    if is_long:
        rows = with_plain_tags(rows, request)
    if not is_export(names):
        rows = with_fleets_apart(rows)
        warn_of_namesakes(rows)
    _check_times(rows, request)
    names += rows.table.names
    if (rule := rule_for(rows, request)) is None:
        found = _history(rows, request, lists, None, {})
        return replace(found, names=names)

    made = assemble(rows, rule, request)
    ignored, texts, engine_column = rows.columns.ignored | made.ignored, rows.texts, rows.name(Role.ENGINE)
    del rows
    request = replace(request, layout=made.layout)
    found = _history(_read_rows(made.table, request), request, lists, made.rule, made.held)
    history = replace(
        found.history,
        ignored={
            name: why
            for name, why in (ignored | found.history.ignored).items()
            if name in (*names, *made.tags)
        },
        engine_column=engine_column,
        cycle_column=made.counter,
        texts=texts | found.history.texts,
        cycle_rule=None if made.is_plain else made.rule,
    )
    return replace(found, history=history, names=(*names, *made.tags, *made.table.names))


def _read_rows(table: Table, request: Request) -> Rows:
    layout, wanted = request.layout, request.wanted
    columns = assign_columns(table, layout, wanted)
    if not wanted.channels or (request.spec and is_turbofan(request.spec.settings + request.spec.sensors)):
        # A new model must answer to the user's own names, unless most are NASA's already.
        named = with_nasa_names(table, columns.channels, 0 if request.spec else FEWEST_NASA_NAMES)
        table, columns = named, columns if named is table else assign_columns(named, layout, wanted)
    asked = columns.channels if request.reads_all or layout.feed_config else [*columns.required.values()]
    return read_rows(table, columns, asked, layout, keep_text=request.is_recording)


def _check_times(rows: Rows, request: Request) -> None:
    """Dates that cannot be read stop the command wherever the result would depend on them."""
    layout, fault = request.layout, rows.time_fault
    if fault is None or (rows.elapsed is not None and (request.wanted.rule or not layout.time_column)):
        return
    is_needed = request.is_recording or layout.failures or layout.overhauls or not _ascend(rows)
    if layout.time_column or (isinstance(fault, UnclearDate) and is_needed):
        raise fault
    log.warning("%s. The column is not used", fault)


def _ascend(rows: Rows) -> bool:
    """Whether the counters alone put each engine's rows in order."""
    if rows.counters is None:
        return False
    order = np.argsort(rows.engine, kind="stable")
    return bool((np.diff(rows.counters[order]) > 0)[np.diff(rows.engine[order]) == 0].all())


def _history(
    rows: Rows, request: Request, lists: MaintenanceLists, rule: CycleRule | None, held: dict[str, np.ndarray]
) -> TableHistory:
    layout, spec, source, columns = request.layout, request.spec, rows.table.source, rows.columns
    cycles = cycle_numbers(rows, request, rows.has_values | ~event_rows(rows), is_made=rule is not None)
    if not layout.engine_column and Role.ENGINE in rows.roles and not is_export(rows.table.names):
        refuse_false_keys(rows, cycles)
    if spec and (columns.channels or not request.is_recording):
        _check_against(spec, rows, request.is_recording)
    ignored: dict[str, str] = {}
    if spec and not request.is_recording:
        places = {name: columns.required.get(name, -1) for name in spec.channels}
    else:
        known = {at: name for name, at in columns.required.items()} if spec else {}
        places, ignored = measurements(rows, cycles, known, layout, keep_text=request.is_recording)
    if not rows.has_values.any() and event_rows(rows).all():
        if not request.is_recording:
            raise UserError(f"{source} has events and no readings")
    elif not set(places.values()) - rows.text_columns - set(columns.attributes.values()):
        raise UserError(
            f"{source} has no column of measurements. Its columns are {listed(rows.table.names, 40)}"
        )

    values = np.full((len(cycles), len(places)), np.nan)
    carried = np.zeros(values.shape, bool) if any(each.any() for each in held.values()) else None
    for place, at in enumerate(places.values()):
        if at >= 0:
            values[:, place] = rows.values[at]
            if carried is not None:
                carried[:, place] = held.get(rows.table.names[at], False)
    outcomes = Outcomes(rows, layout, strict=request.needs_labels)
    sensors = spec.sensors if spec else tuple(places)
    lives = LifeSplitter(
        rows, cycles, values, carried, sensors, outcomes, lists, rule, layout.max_gap
    ).split()
    if outcomes.overruled:
        log.warning("%s says that %d lives did not fail, and that stands", source, outcomes.overruled)
    facts = {*columns.attributes.values(), *rows.text_columns}
    attributes = {name: place for place, (name, at) in enumerate(places.items()) if at in facts}
    _hold(lives, [place for name, place in attributes.items() if places[name] not in rows.text_columns])
    history = History(
        channels=tuple(places),
        lives=lives,
        ignored=columns.ignored | ignored,
        engine_column=rows.name(Role.ENGINE),
        cycle_column=rows.name(Role.CYCLE),
        attributes=tuple(attributes),
        texts=rows.texts,
    )
    return TableHistory(history, outcomes.doubts, outcomes.are_stated, is_export(rows.table.names), ())


def _check_against(spec: ModelSpec, rows: Rows, is_recording: bool) -> None:
    ranges, required, source = trained_ranges(spec), rows.columns.required, rows.table.source
    measured = {name: at for name, at in required.items() if name in ranges}
    refuse_misplaced(rows, measured, ranges, MEND_HEADER)
    if not is_recording and required.keys().isdisjoint(spec.sensors):
        spare = [rows.table.names[at] for at in rows.columns.channels if at not in required.values()]
        example = f", like --rename {quoted(f'{spare[0]}={spec.sensors[0]}')}" if spare else ""
        raise UserError(
            f"{source} has none of the sensors that the model reads ({listed(spec.sensors)}), only "
            f"{listed(rows.table.names, 12)}. Name the right bundle with --model, "
            f"or give the columns its names{example}"
        )
    if absent := [name for name in spec.channels if name not in required]:
        log.warning(
            "%s has no column for %s, which the model reads. If it has, pass --rename OLD=NEW",
            source,
            listed(absent, 30),
        )
    warn_of_misfits(rows, measured, ranges, "the training data")


def _hold(lives: list[Life], places: list[int]) -> None:
    """As on MQTT, an attribute holds until the engine's next value of it."""
    last: dict[str, np.ndarray] = {}
    for life in lives if places else ():
        stated = np.vstack((last.get(life.engine, np.full(len(places), np.nan)), life.values[:, places]))
        latest = np.maximum.accumulate(np.arange(len(stated))[:, None] * ~np.isnan(stated))
        filled = np.take_along_axis(stated, latest, axis=0)
        life.values[:, places], last[life.engine] = filled[1:], filled[-1]
