"""What the daemon says about itself: on its status topic, in the log and to systemd."""

import logging
import time
from typing import Literal

import msgspec

from ruld.domain.readings import timestamp
from ruld.wire.messages import Outgoing

log = logging.getLogger(__name__)

# `starting` is never published: until the subscription is answered, the topic keeps what it had.
State = Literal["starting", "online", "degraded", "stopped", "lost"]


class Status(msgspec.Struct, frozen=True):
    state: State
    reason: str | None
    model: str
    backend: str
    fallback_reason: str | None
    reload_error: str | None
    heard_nothing_since: str | None = None  # the time of the subscription, until input arrives
    warnings: tuple[str, ...] = ()  # where the broker weakens a promise
    recording: bool = False  # some engines are only recorded, because there is no model for their equipment

    def __str__(self) -> str:
        if self.reason:
            return f"{self.state}: {self.reason}"
        fallback = f" ({self.fallback_reason})" if self.fallback_reason else ""
        refused = "; the last reload was refused" if self.reload_error else ""
        recording = "; only recording the equipment that it has no model for" if self.recording else ""
        return f"{self.state}, {self.model} on {self.backend}{fallback}{refused}{recording}"

    def log(self, before: "Status | None") -> None:
        """What is new since `before`."""
        if str(self) != str(before):
            log.log(logging.WARNING if self.reason else logging.INFO, "state: %s", self)
        if self.heard_nothing_since and not (before and before.heard_nothing_since):
            log.warning("heard nothing since subscribing: if input is due, check the topics and the ACL")
        for warning in self.warnings:
            if not before or warning not in before.warnings:
                log.warning("%s", warning)

    def message(self, topic: str, instance: str) -> Outgoing:
        fields = msgspec.structs.asdict(self) | {"instance": instance, "time": timestamp(time.time())}
        return Outgoing(topic, msgspec.json.encode(fields), True)


def last_will(topic: str, instance: str) -> Outgoing:
    return Outgoing(topic, msgspec.json.encode({"state": "lost", "instance": instance}), True)
