"""Reads one frame, which is one fleet: roles, cycles, channels, lives."""

from dataclasses import replace

import numpy as np
import polars as pl

from ruld.domain.channels import text_code
from ruld.domain.cycle_rule import CycleRule
from ruld.tables.history import History, Life
from ruld.tables.labels.events import event_rows
from ruld.tables.labels.lists import MaintenanceLists
from ruld.tables.labels.lives import LifeSplitter
from ruld.tables.labels.outcomes import Outcomes
from ruld.tables.samples.assembling import assemble
from ruld.tables.samples.counting import cycle_numbers, rule_for
from ruld.tables.schema.column import Column
from ruld.tables.schema.doubts import (
    doubt_sentinels,
    refuse_false_ids,
    with_nasas_names,
    without_stray_times,
)
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.mixtures import refuse_mixtures
from ruld.tables.schema.roles import Role
from ruld.tables.schema.uses import named_channels, with_uses, without_false_channels

_NOT_IGNORED = (
    Role.ENGINE,
    Role.CYCLE,
    Role.TAG,
    Role.VALUE,
    Role.QUALITY,
    Role.LIMIT,
    Role.CHANNEL,
    Role.SPARE,
)


def read_fleet(frame: Frame, lists: MaintenanceLists) -> History:
    frame, request = with_uses(frame).record(), frame.request
    if not frame.is_export:
        if frame.counters is None or request.rule or frame.is_long:  # else the rules of lives judge times
            frame = without_stray_times(frame)
        refuse_mixtures(
            frame, bool(request.given_rule or frame.is_long or (frame.counters is None and request.rule))
        )
        doubt_sentinels(frame, is_averaged=(rule := rule_for(frame)) is not None)
    else:
        rule = None
    samples, is_plain = frame, True
    if rule:
        frame, rule, is_plain = assemble(samples := without_false_channels(frame).record(), rule)
    is_event = event_rows(frame)
    cycles = cycle_numbers(frame, frame.has_values | ~is_event, is_made=rule is not None)
    if not frame.is_export:
        samples = with_nasas_names(samples, may_rename=not rule)
        frame = frame if rule else samples
    if not (rule or frame.is_export):
        refuse_false_ids(frame, cycles)
    channels = named_channels(frame := without_false_channels(frame, cycles))
    if is_event.all() and not frame.has_values.any():
        if not frame.request.is_recording:
            raise frame.refusal("there are events and no readings")
    elif not any(each and each.role is Role.CHANNEL for each in channels.values()):
        raise samples.refusal("there is no column of measurements", with_names=True)
    replace(frame, columns=tuple(each for each in frame.columns if not rule or each.why)).record()
    ignored = {
        column.name or f"column {at + 1}": column.why if column.role is Role.UNUSED else column.role.value
        for each in (samples, frame)
        for at, column in enumerate(each.columns)
        if column.role not in _NOT_IGNORED
    }
    texts = dict[float, str]()
    return History(
        channels=tuple(channels),
        lives=_lives(frame, cycles, channels, texts, lists, rule),
        texts=texts,
        ignored={name: why for name, why in ignored.items() if name not in channels},
        engine_column=samples.name(Role.ENGINE),
        cycle_column=samples.name(Role.CYCLE) or (frame.layout.cycle_column if rule else None),
        attributes=tuple(name for name, each in channels.items() if each and each.role is not Role.CHANNEL),
        cycle_rule=None if is_plain else rule,
    )


def _lives(
    frame: Frame,
    cycles: np.ndarray,
    channels: dict[str, Column | None],
    texts: dict[float, str],
    lists: MaintenanceLists,
    rule: CycleRule | None,
) -> list[Life]:
    values, spec = np.full((len(cycles), len(channels)), np.nan), frame.request.spec
    columns = {at: column for at, column in enumerate(channels.values()) if column}
    is_held = any(each.held is not None and each.held.any() for each in columns.values())
    held = np.zeros(values.shape, bool) if is_held else None
    for at, column in columns.items():
        values[:, at] = column.numbers if column.role is Role.CHANNEL else _coded(column, texts)
        if held is not None and column.held is not None:
            held[:, at] = column.held
    sensors = spec.sensors if spec else tuple(channels)
    lives = LifeSplitter(frame, cycles, values, held, sensors, Outcomes(frame), lists, rule).split()
    if frame.layout.all_failed and (count := sum(life.outcome != "failed" for life in lives)):
        frame.warn(f"the table says that {count} lives did not fail, and that stands")
    _hold(lives, [at for at, column in columns.items() if column.role is Role.ATTRIBUTE])
    return lives


def _coded(column: Column, texts: dict[float, str]) -> np.ndarray:
    """With a `text_code` for each word. Adds the words to `texts`."""
    values, words = column.numbers.copy(), column.words
    codes = {word: text_code(word) for word in words["text"].unique(maintain_order=True)}
    texts |= {code: word for word, code in reversed(codes.items())}
    if codes:
        values[words["at"]] = words["text"].replace_strict(codes, return_dtype=pl.Float64)
    return values


def _hold(lives: list[Life], places: list[int]) -> None:
    """As on MQTT, an attribute holds until the engine's next value of it."""
    last: dict[str, np.ndarray] = {}
    for life in lives if places else ():
        stated = np.vstack((last.get(life.engine, np.full(len(places), np.nan)), life.values[:, places]))
        latest = np.maximum.accumulate(np.arange(len(stated))[:, None] * ~np.isnan(stated))
        filled = np.take_along_axis(stated, latest, axis=0)
        life.values[:, places], last[life.engine] = filled[1:], filled[-1]
