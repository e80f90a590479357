"""The dry run: what the daemon's own decoder and screening make of a message, in words."""

import time
from collections import Counter
from collections.abc import Iterator

import msgspec
import numpy as np

from ruld.config import Settings
from ruld.domain.lives import Origin
from ruld.domain.readings import ChannelMap, Reading, Unusable, timestamp
from ruld.model.backends.cpu import CpuBackend
from ruld.model.bundle import Bundle
from ruld.model.estimator import Estimator
from ruld.terminal import printable
from ruld.wire.feeds import Feed
from ruld.wire.payloads import Decoder
from ruld.wire.topics import Topics

QUOTED_BYTES = 300
# A reading is judged alone, so what the flags say of its life means nothing here.
SUSPICIONS = ("unknown_regime", "out_of_distribution", "outlier:")


class Inspector:
    def __init__(self, settings: Settings, bundle: Bundle) -> None:
        self._topics = Topics(settings.topics, settings.instance)
        self.filters = self._topics.filters
        self.messages = 0
        feed = Feed(settings.feed) if settings.feed else None
        self._decoder = Decoder(bundle.spec, settings.limits.max_payload_bytes, feed)
        self._channels = ChannelMap(bundle.spec.channels)
        self._estimator = Estimator(bundle.spec, CpuBackend(bundle).infer)
        self._stale_after = settings.alerts.stale_after_seconds
        self._readings = self._unknown = self._rejected = 0
        self._missing: Counter[str] = Counter()

    @property
    def all_usable(self) -> bool:
        return self.messages > 0 and not self._rejected and not self._unknown

    def describe(self, topic: str, payload: bytes) -> list[str]:
        """Nothing for the daemon's own output, which a wide filter brings too."""
        try:
            if (route := self._topics.route(topic)) is None:
                return []
            lines = list(
                self._event(route[1], payload) if route[0] == "event" else self._cycle(route[1], payload)
            )
        except Unusable as why:
            lines = [self._rejection(why), _quoted(payload)]
        self.messages += 1
        return [printable(line) for line in (topic, *lines)]

    def summary(self) -> str:
        if not self.messages:
            return f"No message came on {', '.join(self.filters)}: check topics.cycle and the broker's ACL."
        counts = f"{self.messages} messages, {self._readings} readings, {self._unknown} with no estimate"
        never = ", ".join(name for name, count in self._missing.items() if count == self._readings)
        return f"In all: {counts}, {self._rejected} rejected.{never and f' Never seen: {never}.'}"

    def _event(self, engine: str | None, payload: bytes) -> Iterator[str]:
        event = self._decoder.event(payload, retained=False)
        sensor = f" ({event.sensor})" if event.sensor else ""
        cycle = "" if event.cycle is None else f" at cycle {event.cycle}"
        yield f"  engine {engine}: {event.kind}{sensor}{cycle}"

    def _cycle(self, engine: str | None, payload: bytes) -> Iterator[str]:
        faulty = False
        for decoded in self._decoder.readings(engine, payload, time.time()):
            if isinstance(decoded, Unusable):
                faulty = True
                yield self._rejection(decoded)
            else:
                yield from self._reading(*decoded)
        if faulty:
            yield _quoted(payload)

    def _rejection(self, why: Unusable) -> str:
        self._rejected += 1
        return f"  REJECTED ({why.reason}): {why}"

    def _reading(self, engine: str, reading: Reading) -> Iterator[str]:
        values = self._channels.matrix([reading])
        by_channel = dict(zip(self._channels.channels, values[0].tolist(), strict=True))
        missing = [name for name, value in by_channel.items() if not np.isfinite(value)]
        unused = [name for name in reading.names if self._channels.position(name) is None]
        slot = self._estimator.open(Origin.FIRST_SEEN)
        estimate = self._estimator.advance(np.array([slot]), np.array([reading.cycle]), values)
        self._estimator.close(slot)
        self._readings += 1
        self._missing.update(missing)
        yield f"  engine {engine}, cycle {reading.cycle}, {self._when(reading)}"
        for heading, items in (
            ("values", [f"{name}={value:.7g}" for name, value in by_channel.items() if name not in missing]),
            ("missing", missing),
            ("not used by the model", [*unused, *msgspec.json.decode(reading.extra or b"{}")]),
            ("check the units", [flag for flag in estimate.flags[0] if flag.startswith(SUSPICIONS)]),
        ):
            if items:
                yield f"    {heading}: {', '.join(items)}"
        if np.isnan(estimate.rul[0]):
            self._unknown += 1
            yield "    NO ESTIMATE: health would be unknown"

    def _when(self, reading: Reading) -> str:
        if reading.stated_time is None:
            return "no time, so taken as measured on arrival"
        stated = f"measured {timestamp(reading.stated_time)}"
        if reading.time != reading.stated_time:
            return f"{stated}, which is in the future and is ignored"
        return (
            f"{stated}, so old that it counts as silence"
            if reading.received - reading.time > self._stale_after
            else stated
        )


def _quoted(payload: bytes) -> str:
    return f"  payload: {payload[:QUOTED_BYTES].decode(errors='replace')}"
