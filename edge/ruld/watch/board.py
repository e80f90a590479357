"""What a broker's estimates, alerts and statuses say of a fleet now.

Retained messages outlive the daemon that sent them, so silence is also judged here: by whether any daemon is
online, and by an estimate's own time where the settings give a limit.
"""

import math
import threading
import time
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, TypeVar

import msgspec

from ruld.alerts.state import Alert
from ruld.config import Settings
from ruld.domain.estimates import Estimate, Recorded
from ruld.views.source import EngineView
from ruld.views.status import Status, assess, worst_first
from ruld.wire.topics import INSTANCE, Topics

Message = TypeVar("Message")


class _DaemonStatus(msgspec.Struct):
    state: str


class _Dated(msgspec.Struct):
    time: Annotated[datetime, msgspec.Meta(tz=True)]


@dataclass
class _Heard:
    estimate: Estimate | None = None
    measured: float | None = None
    heard_at: float | None = None  # the same, unless that lies in the future
    alert: Alert | None = None


class Board:
    """`take` may be called from the client's thread."""

    def __init__(self, settings: Settings) -> None:
        self._topics = Topics(settings.topics, settings.instance)
        every_status = "/".join(
            "+" if INSTANCE in level else level for level in settings.topics.status.split("/")
        )
        self.filters = [every_status, self._topics.filter("alert"), self._topics.filter("rul")]
        self._stale_after = settings.alerts.stale_after_seconds or math.inf
        self._engines: dict[str, _Heard] = {}
        self._states: dict[str, str] = {}
        self._lock = threading.Lock()

    def take(self, topic: str, payload: bytes) -> None:
        kind, name = self._topics.match(topic) or ("", None)
        with self._lock:
            if kind == "status":
                self._take_status(name or topic, payload)
            elif kind == "rul" and name is not None:
                self._take_estimate(name, payload)
            elif kind == "alert" and name is not None:
                self._take_alert(name, payload)

    def daemons(self) -> dict[str, str]:
        """Each instance's state."""
        with self._lock:
            return dict(self._states)

    def rows(self, now: float, connected: bool = True) -> list[Status]:
        """Most urgent first."""
        with self._lock:
            unwatched = not connected or (bool(self._states) and "online" not in self._states.values())
            rows = [self._row(engine, heard, now, unwatched) for engine, heard in self._engines.items()]
        return worst_first(row for row in rows if not _is_retired(row.estimate, row.alert))

    def _row(self, engine: str, heard: _Heard, now: float, unwatched: bool) -> Status:
        message = heard.estimate or heard.alert
        view = EngineView(
            engine,
            heard.estimate,
            heard.alert,
            heard.measured,
            kind=message.kind if message else None,
            heard_at=heard.heard_at,
            silent_after=self._stale_after,
        )
        return assess(view, now, unwatched)

    def _take_status(self, instance: str, payload: bytes) -> None:
        if payload:
            status = _decoded(payload, _DaemonStatus)
            self._states[instance] = status.state if status else "unreadable"
        else:
            self._states.pop(instance, None)

    def _take_estimate(self, engine: str, payload: bytes) -> None:
        heard = self._engines.setdefault(engine, _Heard())
        estimate, dated = _decoded(payload, Recorded), _decoded(payload, _Dated)
        if estimate is None or dated is None:  # cleared or unreadable: the old figure no longer stands
            heard.estimate = heard.measured = heard.heard_at = None
        elif not _is_superseded(estimate, heard.estimate):
            heard.estimate, heard.measured = estimate, dated.time.timestamp()
            heard.heard_at = min(heard.measured, time.time())
        if not payload and heard.alert is None:
            del self._engines[engine]

    def _take_alert(self, engine: str, payload: bytes) -> None:
        heard = self._engines.setdefault(engine, _Heard())
        heard.alert = (_decoded(payload, Alert) or heard.alert) if payload else None
        if not payload and heard.estimate is None:
            del self._engines[engine]


def _is_retired(estimate: Estimate | None, alert: Alert | None) -> bool:
    """An engine that was retired on one gateway may be running on another."""
    if alert is None or alert.event != "retire":
        return False
    return estimate is None or (estimate.life, estimate.cycle) <= (alert.life, alert.cycle)


def _is_superseded(estimate: Estimate, shown: Estimate | None) -> bool:
    older = shown is not None and (estimate.life, estimate.cycle) < (shown.life, shown.cycle)
    return older and "late" in estimate.flags


def _decoded(payload: bytes, kind: type[Message]) -> Message | None:
    try:
        return msgspec.json.decode(payload, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
