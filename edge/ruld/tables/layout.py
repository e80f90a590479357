"""What a user may tell the reader about a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ruld.domain.cycle_rule import Condition, CycleRule
from ruld.domain.lives import MAX_GAP
from ruld.errors import UserError

EVERY_ROW, EVERY_CYCLE = "row", "cycle"  # what `every` may be, beside a period or an amount


@dataclass(frozen=True)
class Layout:
    """Columns left as None are found by their usual names. Each field is also a setting of `train`."""

    engine_column: str | None = None
    cycle_column: str | None = None
    time_column: str | None = None
    tag_column: str | None = None
    value_column: str | None = None
    good_quality: tuple[str, ...] = ()
    file_per_engine: bool = False

    running: str | None = None
    every: str | float | None = None
    settle: str | float | None = None
    feed_config: Path | None = None  # the daemon's, for its [cycles] and [feed.tags]

    outcome_column: str | None = None
    censored_column: str | None = None
    rul_column: str | None = None
    life_column: str | None = None  # the cycle at which each engine fails
    failures: Path | None = None
    overhauls: Path | None = None
    component: str | None = None
    fails_at: str | None = None
    all_failed: bool = False
    none_failed: bool = False

    settings: tuple[str, ...] = ()  # each must be there
    sensors: tuple[str, ...] = ()  # the same; and where given, no other column is read
    attributes: tuple[str, ...] = ()  # fixed facts about a unit, as numbers or text
    ignore: tuple[str, ...] = ()
    trust: tuple[str, ...] = ()  # measurements that only look like labels
    renames: tuple[tuple[str, str], ...] = ()  # (name in the file, name to read it as)

    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    sheet: str | None = None
    max_gap: int = MAX_GAP

    @property
    def channels(self) -> tuple[str, ...]:
        return self.settings + self.sensors + self.attributes

    @property
    def rule(self) -> CycleRule | None:
        """The rule that the options give, if they give one."""
        if self.every == EVERY_ROW and (self.running or self.settle):
            raise UserError("--every row makes each row a cycle, so it takes no --running or --settle")
        if self.every == EVERY_ROW or (self.running, self.every, self.settle) == (None, None, None):
            return None
        try:
            return CycleRule.parse(
                self.running, None if self.every == EVERY_CYCLE else self.every, self.settle
            )
        except ValueError as why:
            raise UserError(f"--running, --every or --settle: {why}") from None

    @property
    def failure_condition(self) -> Condition | None:
        try:
            return Condition.parse(self.fails_at) if self.fails_at else None
        except ValueError:
            raise UserError(
                f'--fails-at is one comparison, like "capacity <= 2.8", not {self.fails_at!r}'
            ) from None

    def check(self) -> None:
        """Refuses options that contradict each other."""
        for one, other in (
            ("all_failed", "none_failed"),
            ("outcome_column", "censored_column"),
            ("file_per_engine", "engine_column"),
            *(
                (blanket, source)
                for blanket in ("all_failed", "none_failed")
                for source in ("failures", "fails_at")
            ),
        ):
            if getattr(self, one) and getattr(self, other):
                raise UserError(f"--{one} and --{other} contradict each other: pass one".replace("_", "-"))
        if self.component and not (self.failures or self.overhauls):
            raise UserError("--component chooses rows of --failures and --overhauls, and neither is given")

    def for_cycles(self) -> "Layout":
        """For the table that samples were made into, whose keys have their usual names."""
        return replace(
            self,
            engine_column="engine",
            cycle_column="cycle",
            time_column=None,
            tag_column=None,
            value_column=None,
            file_per_engine=False,
            running=None,
            every=None,
            settle=None,
            renames=(),
        )

    def for_export(self, names: Sequence[str]) -> "Layout":
        """`ruld export` has its own keys and outcomes, so one config serves it and the user's files alike."""
        return replace(
            self.for_cycles(),
            **dict.fromkeys(("outcome_column", "censored_column", "rul_column", "life_column")),  # type: ignore[arg-type]
            renames=tuple((old, new) for old, new in self.renames if old in names and new not in names),
            decimal=None,
        )
