"""Reads one frame, which is one fleet: roles, cycles, channels, lives."""

from dataclasses import dataclass, replace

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
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.measurements import named_channels, without_false_samples
from ruld.tables.schema.misplaced import refuse_false_keys
from ruld.tables.schema.mixtures import refuse_mixtures
from ruld.tables.schema.nasa import with_nasa_names
from ruld.tables.schema.roles import A_LABEL, A_TIME, EVENT_DETAILS, LABELS, Role
from ruld.tables.schema.sentinels import doubt_sentinels
from ruld.tables.schema.strays import without_stray_times
from ruld.tables.schema.uses import with_uses

# Why a column of each role is no feature. One that is left out has its own reason.
_REASONS = {
    **dict.fromkeys((Role.TIME, Role.CLOCK), A_TIME),
    **dict.fromkeys((*LABELS, Role.FLAG, Role.LIFE_NUMBER, Role.EVENT), A_LABEL),
    **dict.fromkeys((Role.TEXT, Role.KIND, Role.ORIGIN, Role.TIME_SOURCE, *EVENT_DETAILS), "text"),
}


@dataclass(frozen=True)
class Fleet:
    """A frame of cycles, and all of its history but the lives."""

    frame: Frame
    rule: CycleRule | None  # that made the cycles
    cycles: np.ndarray
    channels: dict[str, Column | None]
    history: History

    def with_lives(self, lists: MaintenanceLists) -> tuple[History, Outcomes]:
        frame, spec = self.frame, self.frame.request.spec
        values, texts = np.full((len(self.cycles), len(self.channels)), np.nan), dict[float, str]()
        columns = {at: column for at, column in enumerate(self.channels.values()) if column}
        is_held = any(each.held is not None and each.held.any() for each in columns.values())
        held = np.zeros(values.shape, bool) if is_held else None
        for at, column in columns.items():
            values[:, at] = column.numbers if column.role is Role.CHANNEL else _coded(column, texts)
            if held is not None and column.held is not None:
                held[:, at] = column.held
        outcomes, sensors = Outcomes(frame), spec.sensors if spec else tuple(self.channels)
        lives = LifeSplitter(frame, self.cycles, values, held, sensors, outcomes, lists, self.rule).split()
        if outcomes.overruled:
            frame.warn(f"the table says that {outcomes.overruled} lives did not fail, and that stands")
        outcomes.doubt_last_words()
        _hold(lives, [at for at, column in columns.items() if column.role is Role.ATTRIBUTE])
        return replace(self.history, lives=lives, texts=texts), outcomes


def read_fleet(frame: Frame) -> Fleet:
    frame = with_uses(with_nasa_names(frame)).record()
    if frame.counters is None or frame.request.rule or frame.is_long:  # else the rules of lives judge times
        frame = without_stray_times(frame)
    is_averaged = bool(frame.request.given_rule or frame.is_long) and not frame.is_export
    if not frame.is_export:
        refuse_mixtures(frame, is_averaged or (frame.counters is None and bool(frame.request.rule)))
    rule, is_plain = rule_for(frame), True
    if not frame.is_export:
        doubt_sentinels(frame, is_averaged=rule is not None)
    samples = frame = without_false_samples(frame).record() if rule else frame
    if rule:
        frame, rule, is_plain = assemble(frame, rule)
    is_event = event_rows(frame)
    cycles = cycle_numbers(frame, frame.has_values | ~is_event, is_made=rule is not None)
    refuse_false_keys(frame, cycles)
    frame, channels = named_channels(frame, cycles)
    if is_event.all() and not frame.has_values.any():
        if not frame.request.is_recording:
            raise frame.refusal("there are events and no readings")
    elif not any(each and each.role is Role.CHANNEL for each in channels.values()):
        raise samples.refusal("there is no column of measurements", with_names=True)
    replace(frame, columns=tuple(each for each in frame.columns if not rule or each.why)).record()
    ignored = {
        column.name or f"column {at + 1}": why
        for each in (samples, frame)
        for at, column in enumerate(each.columns)
        if (why := column.why if column.role is Role.UNUSED else _REASONS.get(column.role))
    }
    history = History(
        channels=tuple(channels),
        lives=[],
        ignored={name: why for name, why in ignored.items() if name not in channels},
        engine_column=samples.name(Role.ENGINE),
        cycle_column=samples.name(Role.CYCLE) or (frame.layout.cycle_column if rule else None),
        attributes=tuple(name for name, each in channels.items() if each and each.role is not Role.CHANNEL),
        cycle_rule=None if is_plain else rule,
    )
    return Fleet(frame, rule, cycles, channels, history)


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
