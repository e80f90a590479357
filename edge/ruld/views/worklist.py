"""The fleet as a list to search, filter and sort."""

from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timezone
from functools import cached_property
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from ruld.domain.estimates import Estimate
from ruld.domain.ids import natural_order
from ruld.views.reasons import reason
from ruld.views.source import EngineView
from ruld.views.status import Priority, Status, assess, count, worst_first

LARGEST_PAGE = 10_000

Order = Literal["urgency", "engine", "rul", "days_left", "risk", "anomaly", "last_seen"]
PriorityWord = Literal["critical", "unknown", "warning", "silent", "degrading", "ok", "recording"]


class Selection(Struct, frozen=True, omit_defaults=True):
    """A query string's choices."""

    q: str = ""
    priority: PriorityWord | None = None
    kind: str = ""
    acknowledged: bool | None = None
    before: date | None = None
    sort: Order = "urgency"
    reverse: bool = False
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1, le=LARGEST_PAGE)] | None = None


class Worklist:
    def __init__(self, views: Iterable[EngineView], now: float) -> None:
        self.engines = worst_first([assess(view, now) for view in views])
        self.counts = {priority.word: number for priority, number in count(self.engines).items()}
        self._orders: dict[str, list[Status]] = {"urgency": self.engines}

    @cached_property
    def kinds(self) -> list[str]:
        return sorted({each.view.kind for each in self.engines if each.view.kind})

    @cached_property
    def asking(self) -> dict[str, int]:
        """The counts of the engines that need attention: those in trouble which nobody has acknowledged."""
        engines = [each for each in self._troubled if each.acknowledged is None]
        counts = {priority.word: number for priority, number in count(engines).items()}
        return counts | {"unseen": sum(each.is_unseen for each in engines)}

    @cached_property
    def acknowledged(self) -> int:
        return sum(each.acknowledged is not None for each in self._troubled)

    @cached_property
    def undated(self) -> int:
        """Engines that `before` leaves out only because they have no date."""
        return sum(each.priority < Priority.SILENT and each.may_fail_from is None for each in self.engines)

    def select(self, selection: Selection) -> list[Status]:
        """All that match, whatever the offset and limit."""
        if selection.sort not in self._orders:
            self._orders[selection.sort] = _sorted(self.engines, selection.sort)
        found = self._orders[selection.sort]
        if selection.priority:
            wanted = Priority[selection.priority.upper()]
            found = [each for each in found if each.counts_as(wanted)]
        if selection.kind:
            found = [each for each in found if each.view.kind == selection.kind]
        if selection.acknowledged is not None:
            found = [each for each in found if (each.acknowledged is not None) == selection.acknowledged]
        if selection.before:
            end = datetime.combine(selection.before, time.max, timezone.utc).timestamp()
            found = [each for each in found if _may_fail(each, end)]
        found = found[::-1] if selection.reverse else found
        words = selection.q.strip().casefold()
        return self._search(found, words) if words else found

    def _search(self, engines: list[Status], words: str) -> list[Status]:
        """The engine with that very id comes first. A bare number is looked for in ids alone."""
        texts = {} if words.isdigit() else self._texts
        found = [
            each for each in engines if words in each.engine.casefold() or words in texts.get(each.engine, "")
        ]
        return sorted(found, key=lambda each: _likeness(each.engine.casefold(), words))

    @cached_property
    def _troubled(self) -> list[Status]:
        return [each for each in self.engines if each.priority >= Priority.SILENT]

    @cached_property
    def _texts(self) -> dict[str, str]:
        return {each.engine: "\n".join(_searched(each)).casefold() for each in self.engines}


def horizons_of(engines: Iterable[Status]) -> list[str]:
    found = {tuple(each.estimate.risk) for each in engines if each.estimate and each.estimate.risk}
    return sorted(set().union(*found), key=float)


def _likeness(engine: str, words: str) -> int:
    if engine == words:
        return 0
    if words.isdigit() and engine.lstrip("abcdefghijklmnopqrstuvwxyz-_. 0") == words.lstrip("0"):
        return 1  # 117 is the whole number of GT-0117
    return 2 if words in engine else 3


def _searched(status: Status) -> Iterable[str]:
    """Whatever its row on the page may say."""
    yield status.view.kind or ""
    yield from status.estimate.flags if status.estimate else ()
    yield from (each.label for each in status.alert.sensors) if status.alert else ()
    if status.has_a_reason:
        yield status.priority.word
        yield reason(status)
    if status.silent:
        yield "silent stale"
    if status.blind:
        yield "unknown blind"
    if status.acknowledged:
        yield f"acknowledged by {status.acknowledged.by}: {status.acknowledged.note or ''}"


def _may_fail(status: Status, end: float) -> bool:
    """An engine that is in trouble, or cannot be seen, is not ruled out for want of a date."""
    earliest = status.may_fail_from
    if earliest is None or (status.alert and status.level != "ok" and status.alert.cause != "wear"):
        return status.priority >= Priority.SILENT
    return earliest <= end or any(_may_fail(each, end) for each in status.components if each.believed)


def _shown_risks(estimate: Estimate) -> list[int] | None:
    """Risks that the page shows alike are equal here, so that the priority then decides."""
    return [-int(100 * risk + 0.5) if risk >= 0.01 else 0 for risk in (estimate.risk or {}).values()] or None


# Each puts the worst first, and gives None where it cannot say.
_FIGURES: dict[str, Callable[[Status, Estimate], Any]] = {
    "rul": lambda _, estimate: estimate.rul,
    "days_left": lambda status, _: status.may_fail_from,
    "risk": lambda _, estimate: _shown_risks(estimate),
    "anomaly": lambda _, estimate: None if estimate.anomaly is None else -estimate.anomaly,
}


def _sorted(engines: list[Status], order: str) -> list[Status]:
    if order == "engine":
        return sorted(engines, key=lambda each: natural_order(each.engine))
    if order == "last_seen":
        return sorted(engines, key=lambda each: each.view.heard_at or 0)

    def key(status: Status) -> tuple[int, Any]:
        """Those in trouble with no figure go first, since they may be the worst."""
        figure = _FIGURES[order](status, status.believed) if status.believed else None
        return (1, figure) if figure is not None else (0 if status.priority >= Priority.SILENT else 2, 0)

    return sorted(engines, key=key)
