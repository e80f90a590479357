"""An engine's lives, as the journal records them.

- `Engine.lives` is in order of time, and only the last is open. It has no readings between an event and
  the next reading.
- A life holds at most one reading for each cycle. The readings themselves are in a `Ledger`.
- An ending among the open life's events is pending: the readings have not reached its cycle.
- `Life.key` never changes. `Life.number` does, when a late event splits an earlier life.

`placement` has the rules for readings, and `endings` those for events.
"""

from itertools import pairwise
from typing import Protocol

from msgspec import Struct, field

from ruld.alerts.rules import AlertState, Standing
from ruld.domain.lives import LATEST_START, MAX_GAP, Origin, Outcome
from ruld.domain.readings import Event, Reading, Unusable

MAX_CYCLES = 100_000  # readings in one life
ADJACENT = 3  # cycles by which a maintenance record and a logger may disagree
LIFE_KEY_BITS = 24  # a life's key is its engine's key, then this many bits of serial number
REMEMBERED_EVENTS = 32


class Life(Struct):
    key: int
    number: int
    origin: Origin
    first: int = 0
    last: int = -1
    count: int = 0
    time: float = 0.0  # of the reading with the highest cycle
    end: int | None = None  # the cycle at which it ended
    events: list[Event] = []

    def include(self, reading: Reading) -> None:
        if not self.count or reading.cycle < self.first:
            self.first = reading.cycle
        if reading.cycle > self.last:
            self.last, self.time = reading.cycle, reading.time
        self.count += 1

    def close(self) -> None:
        """End it where its first ending says, or at its last reading if that is later."""
        self.end = max([self.last, *(event.cycle for event in self.endings[:1])])

    @property
    def origin_of_next(self) -> Origin:
        """An engine that returns from retirement was not renewed by it."""
        kinds = {event.kind for event in self.endings}
        if not kinds:
            return Origin.RESTART
        return Origin.FIRST_SEEN if kinds == {"retire"} else Origin.EVENT

    @property
    def endings(self) -> list[Event]:
        return sorted((event for event in self.events if event.ends_life), key=lambda event: event.cycle)

    @property
    def replacements(self) -> list[tuple[str, int]]:
        return sorted((event.sensor, event.cycle) for event in self.events if event.sensor is not None)

    @property
    def failure_cycle(self) -> int | None:
        return next((event.cycle for event in self.endings if event.kind == "failure"), None)

    @property
    def outcome(self) -> Outcome | None:
        """None where the counter restarted and no event says why."""
        if self.failure_cycle is not None:
            return "failed"
        if self.endings:
            return "preventive"
        return "running" if self.end is None else None


class Held(Struct):
    """A reading that waits to learn whether it is a stray."""

    reading: Reading
    witness: bool  # counts towards the three that confirm


class Engine(Struct):
    id: str
    key: int
    lives: list[Life] = []
    lives_begun: int = 0
    held: list[Held] = []
    strays: bytes = b""  # checksums of the latest readings that were held and rejected
    echo: Event | None = None  # an old ending, repeated when the open life stood at its very cycle
    pruned_events: list[Event] = []  # so that a retained event still applies only once
    retired_at: int | None = None  # where the open life stood when a pending `retire` came
    alert: AlertState = field(default_factory=AlertState)

    def __post_init__(self) -> None:
        if not self.lives:
            self.lives.append(self.new_life(1, Origin.FIRST_SEEN))

    def new_life(self, number: int, origin: Origin) -> Life:
        self.lives_begun += 1
        return Life(self.key << LIFE_KEY_BITS | self.lives_begun, number, origin)

    @property
    def newest(self) -> Life | None:
        """The life with the newest reading."""
        return next((life for life in reversed(self.lives) if life.count), None)

    def before(self, life: Life) -> Life | None:
        return next((one for one, then in pairwise(self.lives) if then is life), None)

    def origin_of(self, life: Life) -> Origin:
        """What the model is told: a life that an event began may still have been joined late."""
        before = self.before(life)
        if life.origin is not Origin.EVENT or before is None or before.end is None:
            return life.origin
        seen_from_new = life.first <= LATEST_START or 0 < life.first - before.end <= MAX_GAP
        return Origin.EVENT if seen_from_new else Origin.FIRST_SEEN

    def standing(self) -> Standing:
        life = self.lives[-1]
        number, endings = life.number, [event for event in life.endings if self._shows(event)]
        if not endings and not life.count and (before := self.before(life)):
            endings = before.endings
            if any(event.kind != "overhaul" for event in endings):
                number = before.number
        gravest = max(endings, key=lambda event: _GRAVITY.index(event.kind), default=None)
        return Standing(number, life.key if life.origin is Origin.EVENT else None, gravest)

    def _shows(self, pending: Event) -> bool:
        """An engine that is still sending readings, well short of its retirement, keeps its alerts."""
        last = self.lives[-1].last
        if pending.kind == "retire":
            return last == self.retired_at or pending.cycle - last <= ADJACENT
        return pending.kind == "failure"

    @property
    def prunable(self) -> bool:
        """Whether the oldest life has ended, and is not the source of the retained estimate."""
        return len(self.lives) > 1 and self.lives[0] is not self.newest and self.newest is not None

    def prune(self, ledger: "Ledger") -> None:
        oldest = self.lives[0]
        self.lives[1].origin = self.origin_of(self.lives[1]) if self.lives[1].count else self.lives[1].origin
        self.pruned_events = (self.pruned_events + oldest.events)[-REMEMBERED_EVENTS:]
        ledger.drop(oldest)
        del self.lives[0]


_GRAVITY = ("overhaul", "failure", "retire")


class Ledger(Protocol):
    """Where the readings of lives are kept."""

    def add(self, life: Life, reading: Reading) -> None: ...

    def find(self, life: Life, cycle: int) -> Reading | None: ...

    def history(self, life: Life) -> list[Reading]:
        """In order of cycle, in a list of the caller's own."""

    def move(self, source: Life, target: Life, above: int) -> None: ...

    def drop(self, life: Life) -> None: ...


class Observer(Protocol):
    """Told of each change just after it is made."""

    def appended(self, engine: Engine, reading: Reading) -> None:
        """The open life has a new newest reading."""

    def inserted(self, engine: Engine, life: Life, reading: Reading) -> None:
        """A late reading took its place."""

    def revised(self, engine: Engine) -> None:
        """Its lives or their events changed."""

    def refused(self, engine: Engine, reading: Reading, why: Unusable) -> None: ...
