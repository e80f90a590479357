"""The dry run: what the daemon's own intake and screening make of messages, in words."""

from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from ruld.config import Settings
from ruld.daemon.inspection_advice import listed, suggest_cycles, suggest_learning
from ruld.daemon.intake import Intake, Part, scratch_journal
from ruld.domain.cycle_rule import CycleRule
from ruld.domain.readings import CLOCK_SKEW, ChannelMap, Reading, Recut, Unusable, timestamp
from ruld.model.backends.cpu import CpuBackend
from ruld.model.bundle import Bundle
from ruld.model.estimates import HEALTH
from ruld.model.estimator import Estimator
from ruld.wire.events import event_payload, read_event
from ruld.wire.fields import text
from ruld.wire.messages import Incoming, Outgoing
from ruld.wire.sparkplug_rebirths import Unanswered
from ruld.wire.topics import Topics

QUOTED_BYTES, MOST_TOPICS_SHOWN = 300, 100
JOURNAL_MB = 256  # in memory
# A reading is judged alone, so what the flags say of its life means nothing here.
SUSPICIONS = ("unknown_regime", "out_of_distribution", "outlier:")


class Inspector:
    """`requests` gathers the Sparkplug rebirth requests that the daemon would send."""

    def __init__(self, settings: Settings, bundle: Bundle, asks_rebirth: bool = False) -> None:
        self.topics, self._journal = Topics(settings.topics, settings.instance), scratch_journal()
        limits = settings.limits.model_copy(update={"max_journal_mb": JOURNAL_MB})
        self._intake = Intake(self._journal, bundle.spec, self.topics, limits, settings.feed, settings.cycles)
        self._channels = ChannelMap(bundle.spec.channels, bundle.spec.attributes)
        self._estimator = Estimator(bundle.spec, CpuBackend(bundle).infer)
        self._stale_after, self._asks_rebirth = settings.alerts.silent_after(), asks_rebirth
        self.messages = self._readings = self._unknown = self._rejected = 0
        self.requests: list[Outgoing] = []
        self._missing: Counter[str] = Counter()
        self._topics_shown: set[str] = set()
        self._tags: dict[str, tuple[str, ...]] = {}
        self._heard: dict[str, dict[str, None]] = {}  # each engine's channels
        self._sensors = range(len(bundle.spec.settings), len(bundle.spec.settings + bundle.spec.sensors))

    @property
    def understands(self) -> bool:
        """Whether any message has given a reading or a sample."""
        return bool(self._readings or self._tags)

    @property
    def all_usable(self) -> bool:
        assemblers = (self._intake.sampler.assembler(tuple(sorted(tags))) for tags in self._tags.values())
        is_complete = all(
            not each.lacks and any(self._channels.position(name) is not None for name in each.channels)
            for each in assemblers
        ) and (self.understands or not self._intake.takes_samples)
        return self.messages > 0 and not self._rejected and not self._unknown and is_complete

    def describe(self, message: Incoming) -> list[str]:
        """Nothing for the daemon's own output, which a wide filter brings too. Samples show in `settle`."""
        try:
            if (route := self.topics.route(message.topic)) is None:
                return []
            is_event = route[0] == "event"
            lines = list(
                self._event(route[1], message) if is_event else self._parts(self._intake.take(message))
            )
        except Unusable as why:
            lines = list(self._parts([why]))
        self.messages += 1
        if any(line.startswith("  REJECTED") for line in lines):
            lines.append(f"  payload: {text(message.payload[:QUOTED_BYTES])}")
        if not lines and (
            message.topic in self._topics_shown or len(self._topics_shown) >= MOST_TOPICS_SHOWN
        ):
            return []
        if self._intake.takes_samples:
            self._topics_shown.add(message.topic)
        return [message.topic, *lines]

    def settle(self, now: float) -> list[str]:
        """The tags that are new, and the cycles that have ended."""
        parts, lines = self._intake.settle(now), []
        self._journal.write_tail()
        for track in self._intake.sampler.tracks if self._intake.takes_samples else ():
            if len(track.tags) > len(known := self._tags.get(track.engine, ())):
                self._tags[track.engine] = tags = tuple(track.tags)
                self._heard[track.engine] = dict.fromkeys(self._intake.sampler.assembler(tags).channels)
                roles = [self._role(tag) for tag in tags[len(known) :] if tag]
                lines += [f"engine {track.engine}, new tags: {', '.join(roles)}"] if roles else []
        return [*lines, *self._parts(parts)]

    def finish(self, now: float) -> list[str]:
        """The cycles that the last samples end, and a summary."""
        self._asks_rebirth = False
        lines = [*self.settle(now + 1), *self.settle(now + 2), *self._summary()]
        assemblers = (self._intake.sampler.assembler(tags) for tags in self._tags.values())
        if self._intake.rule == CycleRule() and any(each.lacks for each in assemblers):
            lines += suggest_cycles()
        unfit = {
            engine: list(names) for engine, names in self._heard.items() if names and not self._fits(names)
        }
        return lines + suggest_learning(unfit)

    def _fits(self, names: Iterable[str]) -> bool:
        """Whether these are at least half of the model's sensors."""
        found = {self._channels.position(name) for name in names}.intersection(self._sensors)
        return 2 * len(found) >= len(self._sensors)

    def _summary(self) -> list[str]:
        if not self.messages:
            filters = ", ".join(self.topics.filters)
            return [f"No message came on {filters}: check topics.cycle and the broker's ACL."]
        counts = f"{self.messages} messages, {self._readings} readings, {self._unknown} with no estimate"
        counts = f"In all: {counts}, {self._rejected} rejected."
        if not self._intake.takes_samples:
            never = ", ".join(name for name, count in self._missing.items() if count == self._readings)
            return [counts + (never and f" Never seen: {never}.")]
        return [f"{len(self._tags)} engines. A cycle is {self._intake.rule}.", *self._problems(), counts]

    def _role(self, tag: str) -> str:
        assembler, spec = self._intake.sampler.assembler((tag,)), self._channels.channels
        positions = (self._channels.position(name) for name in assembler.channels)
        uses = [spec[position] for position in positions if position is not None]
        uses += ["marks cycles"] if assembler.has_controls else []
        return tag if uses == [tag] else f"{tag} ({', '.join(uses) or 'not used by the model'})"

    def _problems(self) -> Iterator[str]:
        engines: dict[str, list[str]] = {}
        for engine, tags in self._tags.items():
            assembler = self._intake.sampler.assembler(tuple(sorted(tags)))
            found = {self._channels.position(name) for name in assembler.channels}
            if missing := [name for at, name in enumerate(self._channels.channels) if at not in found]:
                engines.setdefault(f"Never seen: {', '.join(missing)}", []).append(engine)
            for tag in assembler.lacks:
                engines.setdefault(f"NO CYCLES without the tag {tag} (see [cycles])", []).append(engine)
        for problem, names in engines.items():
            yield f"{problem}, for engine {listed(names)}."

    def _event(self, engine: str | None, message: Incoming) -> Iterator[str]:
        event = read_event(message.payload, engine or "", message.retained, str)
        yield f"  engine {engine}: {event_payload(event).decode()}"

    def _parts(self, parts: Iterable[Part]) -> Iterator[str]:
        for part in parts:
            if isinstance(part, Outgoing):
                self.requests += [part] if self._asks_rebirth else []
                verb = (
                    "asking for a rebirth"
                    if self._asks_rebirth
                    else "--rebirth would ask for the tags' names"
                )
                yield f"{verb} on {part.topic}"
            elif isinstance(part, Recut):
                for reading in part.readings:
                    yield from self._reading(part.engine, reading)
            elif isinstance(part, tuple):
                yield from self._reading(*part)
            elif isinstance(part, Unanswered) and not self._asks_rebirth:
                continue  # the request was never sent
            elif isinstance(part, Unusable) and not (self._asks_rebirth and part.reason == "unknown_alias"):
                self._rejected += 1
                yield f"  REJECTED ({part.reason}): {part}"

    def _reading(self, engine: str, reading: Reading) -> Iterator[str]:
        values = self._channels.matrix([reading])
        by_channel = dict(zip(self._channels.channels, values[0].tolist(), strict=True))
        missing = [name for name, value in by_channel.items() if not np.isfinite(value)]
        names = dict.fromkeys([*reading.names, *msgspec.json.decode(reading.extra or b"{}")])
        slot = self._estimator.open()
        estimate = self._estimator.advance(np.array([slot]), np.array([max(reading.cycle, 0)]), values)
        self._estimator.close(slot)
        self._readings += 1
        self._missing.update(missing)
        self._heard.setdefault(engine, {}).update(dict.fromkeys(reading.names))
        yield f"  engine {engine}, cycle {reading.cycle}, {self._when(reading)}"
        for heading, items in (
            ("values", [f"{name}={value:.7g}" for name, value in by_channel.items() if name not in missing]),
            ("missing", missing),
            ("not used by the model", [name for name in names if self._channels.position(name) is None]),
            ("check the units", [flag for flag in estimate.flags[0] if flag.startswith(SUSPICIONS)]),
        ):
            if items:
                yield f"    {heading}: {', '.join(items)}"
        if HEALTH[estimate.health[0]] == "unknown":
            self._unknown += 1
            yield "    NO ESTIMATE: health would be unknown"

    def _when(self, reading: Reading) -> str:
        if reading.stated_time is None:
            return "no time, so taken as measured on arrival"
        stated, age = f"measured {timestamp(reading.stated_time)}", reading.received - reading.stated_time
        if age < -CLOCK_SKEW:
            return f"{stated}, which is in the future: check both clocks"
        return f"{stated}, so old that it counts as silence" if age > self._stale_after else stated
