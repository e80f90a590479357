"""Runs a scenario through the daemon's processor and journal: in batches, with kills and new settings."""

from contextlib import contextmanager, nullcontext, suppress
from random import Random
from unittest.mock import patch

from msgspec.json import decode
from msgspec.structs import replace

from ruld.store.journal import JournalError
from ruld.wire.messages import Incoming
from tests.simulator import feeds
from tests.support.stream import Stream, shipped

BATCH_SIZES = (1, 3, 20, 60, 60, 200)
KILL_CHANCE, NEW_RULE_CHANCE = 0.06, 0.04  # for each batch
PACKET_IDS = 65_535
REPLAYED_EVERY = 0.02  # seconds
SETTLING = (1, 2, 10)  # seconds to wait, so that the last samples become a reading


class Gateway:
    def __init__(self, scenario, folder):
        self.scenario, self.chance, self.story = scenario, Random(-scenario.seed - 1), []
        self.stream = Stream(folder, shipped()[1], **feeds.options(scenario.feed))
        self.stream.now, self.arrived, self._retained, self._read = 0, [], {}, 0
        self.interrupted = set()  # the ids of the cycles that were running when the daemon stopped

    def retained(self, topic, engine):
        """What the broker would give a new subscriber."""
        messages = self.stream.all.messages
        self._retained |= {each.topic: each.payload for each in messages[self._read :] if each.retain}
        self._read, payload = len(messages), self._retained.get(f"engines/{engine}/{topic}")
        return decode(payload) if payload else None

    def batches(self):
        """Yields after each."""
        messages, chance = self.scenario.messages, self.chance
        per_cycle = max(len(messages) // sum(len(each.cycles) for each in self.scenario.engines), 1)
        while (done := len(self.arrived)) < len(messages):
            batch = messages[done : done + per_cycle * chance.choice(BATCH_SIZES)]
            self._take([self._incoming(each, at) for at, each in enumerate(batch, done)])
            self.arrived += batch
            if self.scenario.feed != "readings" and chance.random() < NEW_RULE_CHANCE:
                self._change_rule()
            yield

    def settle(self):
        for seconds in SETTLING:
            self.stream.maintain(seconds)

    def restart(self, also_committed=0):
        """What the outbox holds is sent first, as it is on connecting."""
        committed = self.scenario.messages[: len(self.arrived) + also_committed]
        last = {each.cycle.engine: each for each in committed if each.cycle}
        self.interrupted |= {id(each.cycle) for each in last.values() if each.due == each.cycle.moment}
        self.stream.restart()
        self.stream.deliver(self.stream.journal.undelivered())
        self.stream.connect()

    def _incoming(self, message, number):
        due = message.due if self.scenario.is_live else self.scenario.replayed_at + number * REPLAYED_EVERY
        self.stream.now = max(self.stream.now, due + 0.05)
        packet_id = 0 if self.scenario.feed == "sparkplug" else number % PACKET_IDS + 1
        marks = {"retained": message.retained, "redelivered": message.redelivered, "packet_id": packet_id}
        return Incoming(message.topic, message.payload, self.stream.now, **marks)

    def _take(self, batch):
        if self.chance.random() < KILL_CHANCE:
            is_committed = self.chance.random() < 0.5
            self.story.append(
                f"killed {'after' if is_committed else 'in'} the commit of message {len(self.arrived)} on"
            )
            with nullcontext() if is_committed else self._failing_commit():
                self.stream.processor.process(batch)
            self.restart(len(batch) * is_committed)
            # Sparkplug is sent at QoS 0, but its nodes store and forward.
            batch = [replace(each, redelivered=True, received=self.stream.now) for each in batch]
        self.stream.process(batch)

    @contextmanager
    def _failing_commit(self):
        with (
            patch.object(self.stream.journal, "write_tail", side_effect=JournalError("killed")),
            suppress(JournalError),
        ):
            yield

    def _change_rule(self):
        settle = self.chance.choice(("1s", "5s", None))
        self.story.append(f"settle becomes {settle} at message {len(self.arrived)}")
        self.stream.options["cycles"] = feeds.cycle_rule(settle)
        self.restart()
