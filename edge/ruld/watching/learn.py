"""From machines' readings to a bundle that watches them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ruld.errors import UserError
from ruld.model.bundle import Bundle, publish_bundle
from ruld.model.spec import ModelSpec
from ruld.watching import report
from ruld.watching.bundling import NO_WEIGHTS, VECTORS, empty_graph, watching_spec
from ruld.watching.columns import choose_columns
from ruld.watching.history import Readings, Record
from ruld.watching.profiles import credible_sample
from ruld.watching.tables import learn_tables

FALSE_ALARMS = 2.0  # a machine-year
FEWEST_READINGS = 20


@dataclass(frozen=True)
class Watching:
    """What was learnt, before it is a bundle."""

    spec: ModelSpec
    records: dict[str, Record]  # whose values are the spec's channels
    dropped: dict[str, str]  # column: why
    unlearnt: list[str]  # machines with no healthy reading that has every setting
    false_alarms: float

    def lines(self) -> Iterator[tuple[str, str]]:
        """Headings and text for the user."""
        yield from report.columns(self.spec, self.dropped)
        yield from self.hearing()

    def hearing(self) -> Iterator[tuple[str, str]]:
        yield from report.machines(self.spec, self.records, self.unlearnt)
        yield from report.hearing(self.spec, self.records, self.false_alarms)


def learn_bundle(
    folder: Path, channels: Sequence[str], machines: Mapping[str, Sequence[Readings]], settings: Sequence[str]
) -> Watching:
    """With the default budget. Each machine's lives are in order. Too little history is a UserError."""
    watching = learn(channels, machines, settings or None, (), FALSE_ALARMS)
    write(folder, "learnt", watching.spec, {})
    return watching


def learn(
    channels: Sequence[str],
    machines: Mapping[str, Sequence[Readings]],
    settings: Sequence[str] | None,
    sensors: Sequence[str],
    false_alarms: float,
) -> Watching:
    """`sensors` are watched whatever they look like, and other columns if they carry signal."""
    records = {engine: Record.of(lives) for engine, lives in machines.items() if lives}
    columns = choose_columns(channels, list(_with_history(records).values()), settings, sensors)
    order, count = columns.settings + columns.sensors, len(columns.settings)
    for engine, record in records.items():
        values = record.values if order == list(range(len(channels))) else record.values[:, order]
        known = np.isfinite(values)
        usable = known[:, :count].all(axis=1) & known[:, count:].any(axis=1)
        records[engine] = replace(record, values=values, healthy=record.healthy & usable)
    learnable, names = _with_history(records), [channels[at] for at in order]
    tables, learnt = learn_tables(learnable, count, names[count:], false_alarms)
    life = float(np.median([len(life.cycles) for lives in machines.values() for life in lives]))
    spec = watching_spec(names[:count], names[count:], tables, credible_sample(list(learnt.values())), life)
    unlearnt = [engine for engine in records if engine not in learnable]
    return Watching(spec, records | learnt, columns.dropped, unlearnt, false_alarms)


def write(folder: Path, name: str, spec: ModelSpec, training: dict[str, Any]) -> Bundle:
    record = {"ruld": version("ruld"), **training}
    return publish_bundle(folder, name, spec, empty_graph(), NO_WEIGHTS, VECTORS, record)


def _with_history(records: Mapping[str, Record]) -> dict[str, Record]:
    kept = {engine: record for engine, record in records.items() if record.healthy.sum() > 1}
    if (readings := sum(record.healthy.sum() - 1 for record in kept.values())) < FEWEST_READINGS:
        raise UserError(
            f"too little history to learn what is healthy: {readings} usable readings follow their "
            f"machine's first, and it takes {FEWEST_READINGS}"
        )
    return kept
