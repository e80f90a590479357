"""The fleet as a list to search, filter, sort and hand on."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, time, timezone
from functools import cached_property
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import asdict

from ruld.alerts.urgency import Assessment, Priority, assess, worst_first
from ruld.domain.estimates import Estimate
from ruld.domain.ids import for_spreadsheet, natural_order
from ruld.domain.readings import DAY, timestamp
from ruld.fleet.records import EngineView

LARGEST_PAGE = 10_000
NO_ESTIMATE = dict.fromkeys(Estimate.__struct_fields__) | {"health": "unknown", "flags": ()}
CSV_FIGURES = (
    "rul",
    "rul_low",
    "rul_high",
    "capped",
    "days_left",
    "days_left_low",
    "days_left_high",
    "anomaly",
)

Order = Literal["urgency", "engine", "rul", "days_left", "risk", "anomaly", "last_seen"]
PriorityWord = Literal["critical", "unknown", "warning", "silent", "degrading", "ok", "recording"]

# Each puts the worst first, and gives None where it cannot say.
SORT_KEYS: dict[str, Callable[[Estimate], Any]] = {
    "rul": lambda estimate: estimate.rul,
    "days_left": lambda estimate: estimate.days_left,
    "risk": lambda estimate: [-risk for risk in estimate.risk.values()] if estimate.risk else None,
    "anomaly": lambda estimate: None if estimate.anomaly is None else -estimate.anomaly,
}


class Selection(Struct, frozen=True, omit_defaults=True):
    """A query string's choices."""

    q: str = ""
    priority: PriorityWord | None = None
    before: date | None = None
    sort: Order = "urgency"
    reverse: bool = False
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1, le=LARGEST_PAGE)] | None = None


def assessed(view: EngineView, heard_since: float) -> Assessment:
    """Silence is also judged by age, since a daemon that is stopped or only recording marks none."""
    too_old = view.last_seen is not None and view.last_seen < heard_since
    return assess(view.engine, view.estimate, view.alert, view.last_seen, too_old)


class Worklist:
    def __init__(self, views: Iterable[EngineView], heard_since: float) -> None:
        self.engines = worst_first(assessed(view, heard_since) for view in views)
        tally = Counter(each.priority for each in self.engines)
        self.counts = {priority.word: tally[priority] for priority in reversed(Priority)}
        self._orders: dict[str, list[Assessment]] = {"urgency": self.engines}

    @cached_property
    def undated(self) -> int:
        """Engines that `before` leaves out only because they have no date."""
        return sum(
            each.priority < Priority.SILENT and earliest_failure(each) is None for each in self.engines
        )

    def select(self, selection: Selection) -> list[Assessment]:
        """All that match, whatever the offset and limit."""
        if selection.sort not in self._orders:
            self._orders[selection.sort] = _sorted(self.engines, selection.sort)
        found = self._orders[selection.sort]
        if selection.priority:
            wanted = Priority[selection.priority.upper()]
            found = [each for each in found if each.priority == wanted]
        if words := selection.q.strip().casefold():
            found = [each for each in found if words in _searched(each).casefold()]
        if selection.before:
            end = datetime.combine(selection.before, time.max, timezone.utc).timestamp()
            found = [each for each in found if _may_fail(each, end)]
        return found[::-1] if selection.reverse else found


def earliest_failure(engine: Assessment) -> float | None:
    """When the low end of its days left runs out."""
    estimate = engine.believed
    if estimate is None or estimate.days_left_low is None or engine.last_seen is None:
        return None
    return engine.last_seen + DAY * estimate.days_left_low


def _may_fail(engine: Assessment, end: float) -> bool:
    """An engine that is in trouble, or cannot be seen, is not ruled out for want of a date."""
    earliest = earliest_failure(engine)
    if engine.failed:
        return True
    return engine.priority >= Priority.SILENT if earliest is None else earliest <= end


def _searched(engine: Assessment) -> str:
    alert, estimate = engine.alert, engine.estimate
    reason = alert.reason if alert and engine.priority >= Priority.SILENT else ""
    return "\n".join((engine.engine, reason, *(estimate.flags if estimate else ())))


def _sorted(engines: list[Assessment], order: str) -> list[Assessment]:
    if order == "engine":
        return sorted(engines, key=lambda each: natural_order(each.engine))
    if order == "last_seen":
        return sorted(engines, key=lambda each: each.last_seen or 0)

    def key(engine: Assessment) -> tuple[int, Any]:
        """Those in trouble with no figure go first, since they may be the worst."""
        figure = SORT_KEYS[order](estimate) if (estimate := engine.believed) else None
        return (1, figure) if figure is not None else (0 if engine.priority >= Priority.SILENT else 2, 0)

    return sorted(engines, key=key)


def as_document(engine: Assessment) -> dict[str, Any]:
    """Its newest estimate's keys, as published, with its alert and what they mean together."""
    return (asdict(engine.estimate) if engine.estimate else NO_ESTIMATE) | {
        "engine": engine.engine,
        "priority": engine.priority.word,
        "silent": engine.silent,
        "last_seen": None if engine.last_seen is None else timestamp(engine.last_seen),
        "alert": engine.alert,
    }


def horizons_of(engines: Iterable[Assessment]) -> list[str]:
    found = {tuple(each.estimate.risk) for each in engines if each.estimate and each.estimate.risk}
    return sorted(set().union(*found), key=float)


def as_csv(engines: Sequence[Assessment]) -> bytes:
    """As on the page, a figure that can no longer be believed is left out."""
    horizons, file = horizons_of(engines), io.StringIO()
    writer = csv.writer(file)
    risk_columns = [f"risk_{horizon}" for horizon in horizons]
    head = ["engine", "priority", "level", "health", "life", "cycle", *CSV_FIGURES, *risk_columns]
    writer.writerow([*head, "last_seen", "silent", "flags", "reason"])
    for each in engines:
        estimate, believed, alert = each.estimate, each.believed, each.alert
        risk = (believed and believed.risk) or {}
        writer.writerow(
            [
                for_spreadsheet(each.engine),
                each.priority.word,
                alert and alert.level,
                each.health,
                estimate and estimate.life,
                estimate and estimate.cycle,
                *[believed and getattr(believed, name) for name in CSV_FIGURES],
                *map(risk.get, horizons),
                None if each.last_seen is None else timestamp(each.last_seen),
                each.silent,
                estimate and for_spreadsheet(" ".join(estimate.flags)),
                alert and for_spreadsheet(alert.reason),
            ]
        )
    text = file.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig")  # without the mark, Excel guesses wrong
