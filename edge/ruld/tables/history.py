"""What the reader returns."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ruld.domain.cycle_rule import CycleRule
from ruld.domain.lives import Origin, Outcome
from ruld.domain.readings import Event


@dataclass
class Account:
    """What became of each column, row and option."""

    files: list[str] = field(default_factory=list)
    rows: int = 0  # in the files
    columns: dict[str, tuple[str, str]] = field(default_factory=dict)  # each column's or tag's role, and why
    left_out: Counter[str] = field(default_factory=Counter)  # rows, by the reason
    lists: list[str] = field(default_factory=list)  # a sentence on how each was read
    names: list[str] = field(default_factory=list)  # of all columns and tags, also before --rename
    effective: set[str] = field(default_factory=set)  # the fields of the layout that found a use
    zones: dict[str, str] = field(default_factory=dict)  # a file whose times are "offset", and one "local"
    units: dict[str, str] = field(default_factory=dict)  # that a row under the header gives, by column
    heeded: set[tuple[str, object]] = field(default_factory=set)  # fields and values that lives had a use for
    unread: set[tuple[str, str | None]] = field(default_factory=set)  # engines and components still to come


@dataclass(frozen=True, eq=False)
class Life:
    source: str  # the file, or the first of those that continue one another: a fleet of its own
    engine: str
    cycles: np.ndarray  # (n,) int64, strictly ascending: the counters, unless they went wrong
    values: np.ndarray  # (n, channels) float64, NaN where missing
    number: int = 1
    origin: Origin = Origin.FIRST_SEEN
    times: np.ndarray | None = None  # (n,) seconds since 1970, NaN where missing
    replacements: tuple[tuple[str, int], ...] = ()  # (sensor, cycle)
    events: tuple[Event, ...] = ()  # the replacements, and what ended it
    component_events: tuple[Event, ...] = ()  # which end the lives of parts, and not this one
    outcome: Outcome | None = None  # None: the file does not say
    failure_cycle: int | None = None  # may lie before or after the last reading
    counters: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # (n,) as stated
    stamped: np.ndarray | None = None  # (n,) False where a time is only that of arrival; None: all True
    credible: np.ndarray | None = None  # (n,) False there too, and where the sender's clock slipped
    held: np.ndarray | None = None  # like `values`; True where a value was carried on from an earlier cycle

    def __post_init__(self) -> None:
        if len(self.counters) != len(self.cycles):
            object.__setattr__(self, "counters", self.cycles)

    @property
    def stated_times(self) -> np.ndarray | None:
        """The times that an estimate may rely on."""
        if self.times is None or self.credible is None:
            return self.times
        return np.where(self.credible, self.times, np.nan)

    @property
    def ending(self) -> tuple[str, int] | None:
        """The kind and cycle of the event that ended it."""
        endings = [(event.kind, event.cycle) for event in self.events if event.ends_life]
        return min(endings, key=lambda ending: ending[1], default=None)


@dataclass(frozen=True)
class History:
    channels: tuple[str, ...]
    lives: list[Life]
    ignored: dict[str, str] = field(default_factory=dict)  # column: why it is no feature
    engine_column: str | None = None  # as the first file names them
    cycle_column: str | None = None
    attributes: tuple[str, ...] = ()  # those of the channels that are fixed facts about a unit
    texts: dict[float, str] = field(default_factory=dict)  # what each `text_code` among them stands for
    cycle_rule: CycleRule | None = None  # that made the cycles; None where the rows were cycles already
    layout: dict[str, Any] = field(default_factory=dict)  # the options for a bundle to remember
    account: Account = field(default_factory=Account)

    @property
    def rows(self) -> int:
        return sum(len(life.cycles) for life in self.lives)

    def summary(self) -> str:
        """How the tables were read, in a few lines."""
        from ruld.tables.inspection import short_form

        return short_form(self)

    def by_engine(self) -> dict[str, list[Life]]:
        """For a history of one file."""
        engines: dict[str, list[Life]] = {}
        for life in self.lives:
            engines.setdefault(life.engine, []).append(life)
        return engines
