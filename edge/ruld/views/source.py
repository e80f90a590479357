"""What the views read from a running daemon, on threads of their own. All of it is committed."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from msgspec import Struct

from ruld.domain.readings import Event
from ruld.history.corrections import Receipt
from ruld.model.spec import ModelSpec
from ruld.scoring.records import EngineView

__all__ = ["EngineView", "Gateway", "Snapshots", "Source"]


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

    def versions(self) -> Mapping[str, tuple[int, int]]:
        """For each engine, how often its log has been edited, and how many alerts it has had."""


class Source(Snapshots, Protocol):
    @property
    def restored(self) -> bool:
        """Whether every engine in the journal is in the snapshots."""

    def components(self, kind: str | None) -> Sequence[str]:
        """Those that its training named, with a model or without."""

    def gateway(self) -> Gateway: ...

    def render(self) -> Iterable[bytes]:
        """The metrics, in Prometheus's text format."""

    def submit(self, engine: str, event: Event) -> Receipt:
        """Hands an event to the loop, and waits for its commit."""
