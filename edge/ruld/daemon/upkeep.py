"""What the fleet needs between batches: catching up, marking silence, republishing and pruning.

Each is done a slice at a time, so that readings never wait long.
"""

import logging
from collections.abc import Callable
from itertools import islice
from math import inf

from ruld.domain.estimates import RECORDING
from ruld.fleet import pruning
from ruld.fleet.engine import Engine
from ruld.fleet.engines import Fleet

log = logging.getLogger(__name__)

SLICE_ENGINES, SLICE_PRUNED = 1024, 32
SILENCE_CHECK_SECONDS, SIZE_CHECK_SECONDS = 1.0, 60.0


class Upkeep:
    def __init__(self, fleet: Fleet, used_bytes: Callable[[], int]) -> None:
        self._fleet, self._roster, self._used_bytes = fleet, fleet.roster, used_bytes
        self._to_republish: dict[str, None] = {}
        self._to_prune: list[str] = []
        self._slice = SLICE_ENGINES
        self._silence_checked = self._size_checked = -inf
        self.recording = self._was_republishing = False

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
        self._was_republishing = bool(self._to_republish)
        self._fleet.settle(list(islice(self._roster.unsettled.values(), self._slice)))
        self._slice = min(2 * self._slice, SLICE_ENGINES)
        if self.is_due(now):
            self._mark_silence(now)
        for name in list(islice(self._to_republish, SLICE_ENGINES)):
            del self._to_republish[name]
            if name in self._roster.unsettled:
                self._to_republish[name] = None
            elif engine := self._roster.listed(name):
                self._send_retained(engine)
        size_is_due = not self.pending and abs(now - self._size_checked) >= SIZE_CHECK_SECONDS
        return self._prune(now) if self._to_prune or size_is_due else []

    def failed(self, by_an_engine: bool) -> None:
        """The last step was rolled back. Engines then go one at a time, to find whose fault it is."""
        if by_an_engine:
            if self._slice == 1:
                log.exception("engine %r cannot be rebuilt from the journal", self._roster.give_up())
            self._slice = 1
        if self._was_republishing:
            self.republish()

    def _mark_silence(self, now: float) -> None:
        """Engines also turn fresh again here, once a clock is put right."""
        engines, reporter = self._roster.engines.values(), self._fleet.reporter
        due = [each.id for each in engines if each.record.alert.stale != reporter.is_silent(each)]
        due = [name for name in due if name not in self._roster.unsettled]
        for name in due[:SLICE_ENGINES]:
            reporter.announce(self._roster.edit(name))
        self._silence_checked = -inf if due[SLICE_ENGINES:] else now
        self.recording = any(each.estimate and each.estimate.flags == RECORDING for each in engines)

    def _send_retained(self, engine: Engine) -> None:
        reporter, state = self._fleet.reporter, engine.record.alert
        # A retired engine may now be another gateway's, whose alert an `ok` from here would replace.
        if state.sent and state.sent.event == "retire":
            return
        if not engine.estimate_is_out:
            reporter.send_estimate(engine)
        if state.stale != reporter.is_silent(engine):
            reporter.announce(self._roster.edit(engine.id))
        if state.sent and not engine.alert_is_out:
            reporter.outputs.append(state.sent)

    def _prune(self, now: float) -> list[str]:
        """While the journal is over its limit, drop what is least worth keeping."""
        limit, self._size_checked, erased = self._fleet.limits.max_journal_mb * 2**20, now, []
        if not self._to_prune and self._used_bytes() > limit:
            self._to_prune = self._least_worth_keeping()[::-1]
        for _ in range(SLICE_PRUNED):
            if not self._to_prune or self._used_bytes() <= limit:
                self._to_prune = []
                break
            if engine := self._roster.listed(name := self._to_prune.pop()):
                self._fleet.prune(engine, 1)
            elif pruning.erase(self._fleet.store, name):
                self._roster.erase(name)
                erased.append(name)
        return erased

    def _least_worth_keeping(self) -> list[str]:
        """Forgotten ids, then the oldest lives. Failures go only when no other life can."""
        engines = self._roster.engines.values()
        forgotten = [
            each.id for each in engines if not each.record.listed and len(self._fleet.store.keys(each.id))
        ]
        ended = sorted((each.record.oldest, each.id) for each in engines if each.record.oldest)
        return forgotten + (
            [name for (failed, _), name in ended if not failed] or [name for _, name in ended]
        )
