"""What the fleet needs between batches: catching up, marking silence, republishing and pruning.

Each is done a slice at a time, so that readings never wait long.
"""

import logging
from collections.abc import Callable
from itertools import islice
from math import inf

from ruld.domain.estimates import Recorded
from ruld.history import pruning
from ruld.history.pruning import SHORTEST_CUT, Worth
from ruld.scoring import guard, room
from ruld.scoring.engine import Engine
from ruld.scoring.fleet import Fleet
from ruld.scoring.outputs import OfComponent

log = logging.getLogger(__name__)

SLICE_ENGINES, SLICE_PRUNED = 1024, 32
SILENCE_CHECK_SECONDS, SIZE_CHECK_SECONDS = 1.0, 60.0


class Upkeep:
    def __init__(self, fleet: Fleet, used_bytes: Callable[[], int], compact: Callable[[], None]) -> None:
        self._compact = compact
        self._fleet, self._roster, self._used_bytes = fleet, fleet.roster, used_bytes
        self._to_republish: dict[str, None] = {}
        self._to_prune: list[str] = []
        self._to_give_up: list[str] = []
        self._slice = SLICE_ENGINES
        self._silence_checked = self._size_checked = -inf
        self.recording = self._was_republishing = self._was_settling = False

    @property
    def pending(self) -> int:
        return len(self._roster.unsettled) + len(self._to_republish) + len(self._to_prune)

    def is_due(self, now: float) -> bool:
        return abs(now - self._silence_checked) >= SILENCE_CHECK_SECONDS

    def republish(self) -> None:
        for engine in self._roster.engines.values():
            engine.estimate_is_out = engine.alert_is_out = False
        self._to_republish = dict.fromkeys(self._roster.ids())

    def step(self, now: float) -> list[str]:
        """Inside a round. Returns the ids of which nothing is left."""
        fleet, unsettled = self._fleet, self._roster.unsettled
        self._was_republishing, self._was_settling = bool(self._to_republish), bool(unsettled)
        while self._to_give_up:
            if engine := unsettled.get(self._to_give_up.pop()):
                fleet.give_up(engine)
        fleet.catch_up(list(islice(unsettled.values(), self._slice)))
        self._slice, self._was_settling = min(2 * self._slice, SLICE_ENGINES), False
        if self.is_due(now):
            self._mark_silence(now)
        for name in list(islice(self._to_republish, SLICE_ENGINES)):
            del self._to_republish[name]
            if name in unsettled:
                self._to_republish[name] = None
            elif engine := self._roster.listed(name):
                self._send_retained(engine)
        size_is_due = not self.pending and abs(now - self._size_checked) >= SIZE_CHECK_SECONDS
        return self._prune(now) if (self._to_prune or size_is_due) and not unsettled else []

    def failed(self, is_ours: bool) -> bool:
        """The last step was rolled back. True if the next will try something else, and so need not wait.

        After a fault in ruld, engines go one at a time, to find whose fault it is.
        """
        is_an_engines, self._was_settling = is_ours and self._was_settling, False
        if is_an_engines and self._slice == 1:
            self._to_give_up = list(islice(self._roster.unsettled, 1))
        self._slice, self._to_prune = 1 if is_an_engines else self._slice, []
        if self._was_republishing:
            self.republish()
        return is_an_engines

    def _mark_silence(self, now: float) -> None:
        """Engines also turn fresh again here, once a clock is put right."""
        self._silence_checked = now
        engines, unsettled, reporter = (
            self._roster.engines.values(),
            self._roster.unsettled,
            self._fleet.reporter,
        )
        due = [each.id for each in engines if each.record.alert.stale != reporter.is_silent(each)]
        due = [name for name in due if name not in unsettled]
        due += [name for name, each in unsettled.items() if reporter.is_behind(each) and _has_news(each)]
        for name in due[:SLICE_ENGINES]:
            self._fleet.announce(name)
        if due[SLICE_ENGINES:]:
            self._silence_checked = -inf
        self.recording = any(type(each.latest.estimate) is Recorded for each in engines)

    def _send_retained(self, engine: Engine) -> None:
        reporter, record = self._fleet.reporter, engine.record
        # A retired engine may now be another gateway's, whose alert an `ok` from here would replace.
        if record.alert.sent and record.alert.sent.event == "retire":
            return
        if not engine.estimate_is_out:
            reporter.send_estimates(engine)
        if record.alert.stale != reporter.is_silent(engine):
            self._fleet.announce(engine.id)
        if record.alert.sent and not engine.alert_is_out:
            reporter.outputs.append(record.alert.sent)
        parts = (state.sent for state in record.parts.values())
        reporter.outputs += [OfComponent(alert) for alert in parts if alert and alert.component]

    def _prune(self, now: float) -> list[str]:
        """While the journal is over its limit, drop what is least worth keeping."""
        limit, self._size_checked, erased = self._fleet.limits.max_journal_mb * 2**20, now, []
        if not self._to_prune and self._used_bytes() > limit:
            self._compact()
            self._to_prune = self._least_worth_keeping()[::-1]
        for _ in range(SLICE_PRUNED):
            if not self._to_prune or self._used_bytes() <= limit:
                self._to_prune = []
                break
            if engine := self._roster.listed(name := self._to_prune.pop()):
                room.make_room(self._fleet, engine)
                if engine.record.unsettled:  # it has dropped something, and may have more to spare
                    self._size_checked = -inf
            elif pruning.erase(self._fleet.store, name):
                self._roster.erase(name)
                erased.append(name)
        return erased

    def _least_worth_keeping(self) -> list[str]:
        """Forgotten ids, then all that is of the least worth. Failures go only when nothing else can."""
        engines, keys = self._roster.engines.values(), self._fleet.store.keys
        forgotten = [each.id for each in engines if not each.record.listed and len(keys(each.id))]
        most = self._fleet.limits.max_cycles
        spares = sorted((spare, each.id) for each in engines if (spare := _spare_of(each, most)))
        return forgotten + [name for (worth, _), name in spares if worth == spares[0][0][0]]


def _has_news(engine: Engine) -> bool:
    return bool(engine.kind) and engine.states[0].unproven != guard.BEHIND


def _spare_of(engine: Engine, max_cycles: int) -> tuple[int, float] | None:
    """An open life grows long without the record being written."""
    length = max_cycles - engine.tail.room if engine.tail else 0
    long_life = (Worth.LONG_LIFE, -length) if length > SHORTEST_CUT else None
    return min(filter(None, (engine.record.spare, long_life)), default=None)
