"""An engine's status as JSON's keys, and the list as a spreadsheet."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict

from ruld.domain.estimates import Estimate
from ruld.domain.ids import for_spreadsheet
from ruld.domain.readings import timestamp
from ruld.views.reasons import reason
from ruld.views.status import Status
from ruld.views.worklist import horizons_of

NO_ESTIMATE = dict.fromkeys(Estimate.__struct_fields__) | {"health": "unknown", "flags": ()}
FIGURES = ("rul", "rul_low", "rul_high", "capped", "days_left", "days_left_low", "days_left_high", "anomaly")
SUSPECT = ("suspect", "suspect_reads", "suspect_expected")
_WHOLE_NUMBER = re.compile(r"[1-9][0-9]{0,10}|0")  # a spreadsheet shows these as they are written
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NUMBER_OR_DATE = re.compile(rf"(?=.*[0-9])({_MONTH}|[0-9 .,:%$()-]|(?<=[0-9])e)+", re.IGNORECASE)


def as_document(status: Status) -> dict[str, Any]:
    """Its newest estimate's keys, as published, with its alert and what they mean together."""
    return (asdict(status.estimate) if status.estimate else NO_ESTIMATE) | {
        "engine": status.engine,
        "kind": status.view.kind,
        "component": status.component,
        "priority": status.priority.word,
        "reason": reason(status),
        "since": dated(status.since),
        "may_fail_from": dated(status.may_fail_from),
        "overdue": status.is_overdue,
        "silent": status.silent,
        "blind": status.blind,
        "acknowledged": status.acknowledged,
        "last_seen": dated(status.view.last_seen),
        "alert": status.alert,
        "components": [as_document(each) for each in status.components],
    }


def as_csv(engines: Sequence[Status]) -> bytes:
    """As on the page, a figure that can no longer be believed is left out."""
    horizons, file = horizons_of(engines), io.StringIO()
    writer = csv.writer(file)
    writer.writerow(
        [
            *("engine", "priority", "level", "health", "life", "cycle", *FIGURES),
            *(f"risk_{horizon}" for horizon in horizons),
            *("last_seen", "silent", "flags", "reason", "since", "may_fail_from", "overdue", "blind"),
            *("kind", "component", *SUSPECT, "acknowledged_by"),
        ]
    )
    writer.writerows(_row(each, horizons) for each in engines)
    text = file.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig")  # without the mark, Excel guesses wrong


def dated(seconds: float | None) -> str | None:
    return None if seconds is None or seconds != seconds else timestamp(seconds)


def _row(status: Status, horizons: list[str]) -> list[Any]:
    estimate, believed, earliest = status.estimate, status.believed, dated(status.may_fail_from)
    risk = (believed and believed.risk) or {}
    return [
        _as_text(status.engine),
        status.priority.word,
        status.alert and status.level,
        status.health,
        estimate and estimate.life,
        estimate and estimate.cycle,
        *[believed and getattr(believed, name) for name in FIGURES],
        *map(risk.get, horizons),
        dated(status.view.last_seen),
        status.silent,
        estimate and _as_text(" ".join(estimate.flags)),
        reason(status),  # it begins with our own words
        dated(status.since),
        earliest and earliest[: len("2027-03-01")],
        status.is_overdue,
        status.blind,
        _as_text(status.view.kind),
        _as_text(status.component),
        believed and _as_text(believed.suspect),
        believed and believed.suspect_reads,
        believed and believed.suspect_expected,
        status.acknowledged and _as_text(status.acknowledged.by),
    ]


def _as_text(text: str | None) -> str | None:
    """So that no spreadsheet runs it as a formula, or turns `017` into 17 and `3-4` into a date."""
    if not text or _WHOLE_NUMBER.fullmatch(text):
        return text
    return f'="{text}"' if _NUMBER_OR_DATE.fullmatch(text) else for_spreadsheet(text)
