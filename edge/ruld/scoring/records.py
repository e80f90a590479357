"""What scoring keeps in the journal. It only spares a restart from working everything out again."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from msgspec import Struct, field
from msgspec.structs import replace

from ruld.alerts.silence import FIRST_SILENCE, Pauses
from ruld.alerts.state import Alert, AlertEvidence, AlertState
from ruld.domain.estimates import Estimate
from ruld.domain.levels import Level
from ruld.history.records import LogStore
from ruld.history.tail import Tail

MACHINE = ""  # among a machine's parts, the model of the whole
NO_COMPONENTS: Mapping[str, "EngineView"] = {}


class KindKey(NamedTuple):
    name: str | None  # as published, and as `[kinds]` has it
    models: str | None  # the catalog's kind whose models serve it
    reason: str | None  # why none does


class Record(Struct, omit_defaults=True):
    listed: bool = True  # it has input, and is not forgotten
    alert: AlertState = field(default_factory=AlertState)  # the machine's
    unsettled: bool = False  # the log has changed, and estimates and the alert have yet to follow
    owed: list[int] = []  # serials of the readings whose estimates have not been published
    revising: list[int] = []  # those of them that replace a reading, and so are late
    reported: tuple[int, ...] = (0,)  # serials of the latest strays; all before the first count as reported
    estimated: bool = False  # some model has made sense of it
    basis: int = 0  # stands for the models and the settings that it was scored under
    kind: KindKey | None = None
    parts: dict[str, AlertState] = {}  # by component, if it has any
    edits: int = 0  # changes to its log, but for the usual reading
    spare: tuple[int, float] | None = None  # the worth of what it would lose next for room, and its age
    silent_after: float = FIRST_SILENCE
    # What the guard goes by.
    refused: int = 0  # readings that could not be read, since the last that moved the estimate
    unmoved: int = 0  # readings that were logged since then
    stall: str | None = None  # why its samples make no cycle
    fault: str | None = None  # why it cannot be scored

    @property
    def version(self) -> tuple[int, int]:
        """Changes when its lives, events or alerts do."""
        return self.edits, self.alert.serial + sum(state.serial for state in self.parts.values())


class Latest(Struct, gc=False):
    estimate: Estimate | None
    seen: float | None  # when the newest reading was measured
    heard: float  # the same on the steady clock
    young_distance: float | None = None
    fed: int = 0  # readings that the alerts have weighed
    digest: int | None = 0  # of those; None where the alerts stand for all that are not owed
    newest: int = 0  # the last one's serial
    health_since: float | None = None
    parts: list[Estimate | None] = []  # if it has components


class SavedCursor(Struct, array_like=True):
    basis: int  # of its kind
    fed: int
    digest: int
    since: list[int]
    slots: list[bytes]
    evidence: list[AlertEvidence]
    edits: int  # the tail is good for as long as the record has this many
    tail: Tail | None
    pauses: Pauses | None


class EngineView(Struct, frozen=True, gc=False):
    """An engine as of the last commit."""

    engine: str
    estimate: Estimate | None
    alert: Alert | None
    last_seen: float | None  # when the newest reading was measured, in seconds since the epoch
    young_distance: float | None = None
    kind: str | None = None
    components: Mapping[str, "EngineView"] = {}
    heard_at: float | None = None  # the same by the gateway's clock
    silent_after: float = FIRST_SILENCE
    health_since: float | None = None

    @property
    def level(self) -> Level | None:
        return self.alert.level if self.alert else None

    @property
    def stale(self) -> bool:
        return bool(self.alert and self.alert.stale)

    @property
    def renewed(self) -> bool:
        """Overhauled since its estimate, with no reading of the new life yet."""
        return bool(self.alert and self.estimate and self.alert.life > self.estimate.life)


def view_of(name: str, record: Record, latest: Latest | None, clock_offset: float = 0) -> EngineView | None:
    """None for an engine that is forgotten or retired."""
    latest, alert = latest or Latest(None, None, 0), record.alert.sent
    if not record.listed or not ((alert.event != "retire") if alert else latest.estimate):
        return None
    view = EngineView(
        name,
        latest.estimate,
        alert,
        latest.seen,
        latest.young_distance,
        record.kind and record.kind[0],
        NO_COMPONENTS,
        latest.seen and latest.heard - clock_offset,
        record.silent_after,
        latest.health_since,
    )
    if not record.parts:
        return view
    estimates = {each.component: each for each in latest.parts if each}
    components = {
        part: replace(view, estimate=estimates.get(part), alert=state.sent, young_distance=None)
        for part, state in record.parts.items()
        if part != MACHINE
    }
    return replace(view, components=components)


class Store(LogStore, Protocol):
    def add_estimates(
        self, serials: Sequence[int], estimates: Sequence[Estimate], component: str | None
    ) -> None: ...

    def add_alert(self, name: str, serial: int, alert: Alert, component: str | None = None) -> None: ...

    def save_record(self, name: str, record: Record | None) -> None: ...

    def save_latest(self, latest: Mapping[str, Latest | None]) -> None: ...

    def save_cursor(self, name: str, cursor: SavedCursor | None) -> None: ...

    def record(self, name: str) -> Record | None: ...

    def latest(self, name: str) -> Latest | None: ...

    def cursor(self, name: str) -> SavedCursor | None: ...

    def set_aside_damage(self, name: str) -> None: ...
