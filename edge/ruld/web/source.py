"""What the page, the API and the metrics read from the running daemon, on threads of their own."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from msgspec import Struct

from ruld.fleet.records import EngineView
from ruld.model.spec import ModelSpec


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


class Source(Protocol):
    @property
    def spec(self) -> ModelSpec | None: ...

    def views(self) -> Sequence[EngineView]: ...

    def ended(self) -> Mapping[str, int]:
        """For each engine with a life that has ended, a number that changes when such lives do."""

    @property
    def restored(self) -> bool:
        """Whether every engine in the journal is in the two above."""

    def gateway(self) -> Gateway: ...

    def render(self) -> Iterable[bytes]:
        """The metrics, in Prometheus's text format."""
