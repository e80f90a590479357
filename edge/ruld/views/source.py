"""What the views read from a running daemon, on threads of their own. All of it is committed."""

import math
import time
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Protocol

from msgspec import Struct

from ruld.alerts.state import Alert
from ruld.config import Settings
from ruld.domain.estimates import Estimate
from ruld.domain.readings import Event
from ruld.fleet import records
from ruld.fleet.outputs import Receipt
from ruld.model.spec import ModelSpec


class EngineView(Struct, frozen=True, gc=False):
    engine: str
    estimate: Estimate | None
    alert: Alert | None
    last_seen: float | None  # when the newest reading was measured, by its source's clock
    young_distance: float | None = None
    kind: str | None = None
    components: Mapping[str, "EngineView"] = {}
    heard_at: float | None = None  # the same by the gateway's clock, so never in the future
    silent_after: float = math.inf  # seconds
    health_since: float | None = None  # when its estimate's health last changed


def view_of(stored: records.EngineView, settings: Settings) -> EngineView:
    heard_at = stored.last_seen and min(stored.last_seen, time.time())
    return EngineView(*stored, heard_at=heard_at, silent_after=settings.alerts.silent_after())


class Gateway(Struct, frozen=True):
    instance: str
    version: str
    state: str
    reason: str | None
    warnings: Sequence[str]
    heard_nothing_since: str | None
    broker: str
    state_dir: str
    model: str
    backend: str
    fallback_reason: str | None
    reload_failed: bool
    restoring: bool  # after a start, until every engine is listed
    backlog: int
    set_aside: int
    readings: int  # since the start, as are the rejections
    rejected: Mapping[str, int]
    rejections: list[dict[str, Any]]  # newest first


class Snapshots(Protocol):
    """A stopped daemon's journal has these too."""

    @property
    def specs(self) -> Mapping[str, ModelSpec]:
        """By the model's name."""

    def views(self) -> Sequence[EngineView]: ...

    def versions(self) -> Mapping[str, Hashable]:
        """For each engine, a value that changes when its ended lives, its events or its alerts do."""


class Source(Snapshots, Protocol):
    @property
    def restored(self) -> bool:
        """Whether every engine in the journal is in the snapshots."""

    def gateway(self) -> Gateway: ...

    def render(self) -> Iterable[bytes]:
        """The metrics, in Prometheus's text format."""

    def submit(self, engine: str, event: Event) -> Receipt:
        """Hands an event to the loop, and waits for its commit."""
