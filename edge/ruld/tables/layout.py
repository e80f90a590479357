"""What a user may tell the reader about a table."""

from collections.abc import Sequence
from dataclasses import dataclass

from ruld.domain.lives import MAX_GAP


@dataclass(frozen=True)
class Layout:
    """Columns left as None are found by their usual names."""

    engine_column: str | None = None
    cycle_column: str | None = None
    time_column: str | None = None
    outcome_column: str | None = None
    rul_column: str | None = None
    life_column: str | None = None  # the cycle at which each engine fails
    all_failed: bool = False
    none_failed: bool = False
    settings: tuple[str, ...] = ()  # each must be there
    sensors: tuple[str, ...] = ()  # the same; and where given, no other column is read
    attributes: tuple[str, ...] = ()  # fixed facts about a unit, as numbers or text
    ignore: tuple[str, ...] = ()
    renames: tuple[tuple[str, str], ...] = ()  # (name in the file, name to read it as)
    encoding: str = "utf-8"
    decimal: str | None = None
    date_order: str | None = None  # "dmy" or "mdy"
    sheet: str | None = None
    max_gap: int = MAX_GAP

    @property
    def channels(self) -> tuple[str, ...]:
        return self.settings + self.sensors + self.attributes

    def for_export(self, names: Sequence[str]) -> "Layout":
        """`ruld export` has its own keys and outcomes, so one config serves it and the user's files alike."""
        return Layout(
            settings=self.settings,
            sensors=self.sensors,
            attributes=self.attributes,
            ignore=self.ignore,
            renames=tuple((old, new) for old, new in self.renames if old in names and new not in names),
            all_failed=self.all_failed,
            none_failed=self.none_failed,
            max_gap=self.max_gap,
        )
