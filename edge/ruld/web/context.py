"""What every route needs: the running daemon's parts, and the choices in a request's query string."""

from dataclasses import dataclass
from typing import Annotated, TypeVar
from urllib.parse import quote, urlencode

import msgspec
from flask import abort, current_app, request

from ruld.config import Settings
from ruld.views.overview import Overview
from ruld.views.source import Source
from ruld.web.access import Access
from ruld.web.sessions import Sessions

Choices = TypeVar("Choices", bound=msgspec.Struct)
Cycle = Annotated[int, msgspec.Meta(ge=0, le=2**53)]

SCORING_PATIENCE = 2.0  # seconds, where the track record is what was asked for
EXPECTED = {
    "limit": "a whole number from 1 to 10,000",
    "before": "a date, such as 2027-03-01",
    "priority": "critical, unknown, warning, silent, degrading, ok or recording",
    "sort": "urgency, engine, rul, days_left, risk, anomaly or last_seen",
    **dict.fromkeys(("reverse", "acknowledged", "table", "everything"), "true or false"),
}


@dataclass(frozen=True)
class Daemon:
    settings: Settings
    source: Source
    overview: Overview
    access: Access
    sessions: Sessions


class Chapter(msgspec.Struct, frozen=True, omit_defaults=True):
    """Which part of an engine's story is asked for."""

    id: str = ""  # for the ids `.` and `..`, which no path can hold
    component: str | None = None
    life: int | None = None
    start: Cycle | None = msgspec.field(default=None, name="from")
    end: Cycle | None = msgspec.field(default=None, name="to")
    table: bool = False
    everything: bool = False  # of its log and its lives
    offset: Cycle = 0


def daemon() -> Daemon:
    return current_app.extensions["ruld"]


def chosen(kind: type[Choices]) -> Choices:
    """A blank field was not filled in. Anything else that does not fit is answered with what would."""
    query = {key: value for key, value in request.args.items() if value}
    for key, value in query.items():
        try:
            msgspec.convert({key: value}, kind, strict=False)
        except msgspec.ValidationError:
            abort(400, f"In the address, {key} must be {EXPECTED.get(key, 'a whole number')}.")
    return msgspec.convert(query, kind, strict=False)


def root() -> str:
    """Every link is relative, so a proxy may put the site under any path."""
    return "../" * (request.path.count("/") - 1) or "./"


def with_query(path: str, choices: msgspec.Struct) -> str:
    query = {
        key: str(each).lower() if isinstance(each, bool) else each
        for key, each in msgspec.to_builtins(choices).items()
    }
    return f"{path}?{urlencode(query)}" if query else path


def engine_path(engine: str, life: int | None = None, component: str | None = None) -> str:
    is_dots = engine in (".", "..")  # a browser would take them for folders
    path = "engines/" if is_dots else f"engines/{quote(engine, safe='')}"
    return with_query(path, Chapter(engine if is_dots else "", component, life))
