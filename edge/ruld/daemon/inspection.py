"""The dry run: what the daemon's own intake and screening make of messages, in words."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache

import msgspec
import numpy as np

from ruld.config import Settings
from ruld.cycles.assembler import Assembler
from ruld.daemon.inspection_advice import describe_dropped, listed, suggest_cycles, suggest_learning
from ruld.daemon.intake import Intake, Part, scratch_journal
from ruld.domain.cycle_rule import CycleRule
from ruld.domain.readings import CLOCK_SKEW, ChannelMap, Reading, Recut, Unusable, timestamp
from ruld.model.backends.cpu import CpuBackend
from ruld.model.catalog import DEFAULT, Catalog, Choice, Kind
from ruld.model.estimates import HEALTH
from ruld.model.estimator import Estimator
from ruld.wire.events import event_payload, read_event
from ruld.wire.fields import text
from ruld.wire.messages import Incoming, Outgoing
from ruld.wire.sparkplug_rebirths import Unanswered

QUOTED_BYTES, MOST_TOPICS_SHOWN = 300, 100
JOURNAL_MB = 256  # in memory
# A reading is judged alone, so what the flags say of its life means nothing here.
SUSPICIONS = ("unknown_regime", "out_of_distribution", "outlier:")


class _Model:
    """A kind's channels, and what screens their values."""

    def __init__(self, kind: Kind) -> None:
        specs = [bundle.spec for bundle in kind.parts.values()]
        attributes = tuple(dict.fromkeys(name for spec in specs for name in spec.attributes))
        self.kind, self.channels = kind, ChannelMap(kind.needed + attributes, attributes)
        self._parts = [
            (
                ChannelMap(each.spec.channels, each.spec.attributes),
                Estimator(each.spec, CpuBackend(each).infer),
            )
            for each in kind.parts.values()
        ]

    def lacks(self, names: Iterable[str]) -> list[str]:
        found = {self.channels.position(name) for name in names}
        return [name for at, name in enumerate(self.channels.channels) if at not in found]

    def judge(self, reading: Reading) -> tuple[list[str], bool]:
        """The flags that put its units in doubt, and whether every part gives an estimate."""
        flags, is_known = [], True
        for channels, estimator in self._parts:
            slots, cycles = np.array([estimator.open()]), np.array([max(reading.cycle, 0)])
            estimate = estimator.advance(slots, cycles, channels.matrix([reading]))
            estimator.close(slots.item())
            flags += [flag for flag in estimate.flags[0] if flag.startswith(SUSPICIONS)]
            is_known &= HEALTH[estimate.health[0]] != "unknown"
        return list(dict.fromkeys(flags)), is_known


class Inspector:
    """`requests` gathers the Sparkplug rebirth requests that the daemon would send."""

    def __init__(self, settings: Settings, catalog: Catalog, asks_rebirth: bool = False) -> None:
        limits = settings.limits.model_copy(update={"max_journal_mb": JOURNAL_MB})
        self._settings, self._catalog, self._journal = settings, catalog, scratch_journal()
        self._intake = Intake(self._journal, settings.model_copy(update={"limits": limits}), catalog)
        self.topics, self._asks_rebirth, self._model = self._intake.topics, asks_rebirth, cache(_Model)
        self.messages = self._readings = self._unknown = self._rejected = 0
        self.requests: list[Outgoing] = []
        self._topics_shown: set[str] = set()
        self._tags: dict[str, tuple[str, ...]] = {}
        self._heard: dict[str, dict[str, None]] = {}  # each engine's channels
        self._valued: dict[str, set[str]] = {}  # those that have had a value in a reading

    @property
    def understands(self) -> bool:
        """Whether any message has given a reading or a sample."""
        return bool(self._readings or self._tags)

    @property
    def all_usable(self) -> bool:
        is_complete = all(
            not self._assembler(engine).lacks and (self._choice(engine).kind or self._will_learn(engine))
            for engine in self._tags
        ) and (self.understands or not self._intake.takes_samples)
        return self.messages > 0 and not self._rejected and not self._unknown and bool(is_complete)

    def describe(self, message: Incoming) -> list[str]:
        """Nothing for the daemon's own output, which a wide filter brings too. Samples show in `cut_due`."""
        try:
            if (route := self.topics.route(message.topic)) is None:
                return []
            if route[0] == "event":
                lines = list(self._event(route[1], message))
            else:
                lines = list(self._parts(self._intake.take(message, route[1])))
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

    def cut_due(self, now: float) -> list[str]:
        """The tags that are new, and the cycles that have ended."""
        parts, lines = self._intake.cut_due(now), []
        self._journal.write_tail()
        for track in self._intake.sampler.tracks if self._intake.takes_samples else ():
            if len(track.tags) > len(known := self._tags.get(track.engine, ())):
                self._tags[track.engine] = tags = tuple(track.tags)
                self._heard[track.engine] = dict.fromkeys(self._assembler(track.engine).channels)
                roles = [self._role(track.engine, tag) for tag in tags[len(known) :] if tag]
                lines += [f"engine {track.engine}, new tags: {', '.join(roles)}"] if roles else []
        return [*lines, *self._parts(parts)]

    def finish(self, now: float) -> list[str]:
        """The cycles that the last samples end, and a summary."""
        self._asks_rebirth = False
        lines = [*self.cut_due(now + 1), *self.cut_due(now + 2), *self._summary()]
        if any(self._rule(engine) == CycleRule() and self._assembler(engine).lacks for engine in self._tags):
            lines += suggest_cycles()
        unfit = {
            engine: list(names)
            for engine, names in self._heard.items()
            if names and self._fits_nothing(engine) and not self._will_learn(engine)
        }
        return lines + suggest_learning(unfit)

    def _choice(self, engine: str) -> Choice:
        return self._catalog.choose(engine, self._heard.get(engine, ()))

    def _will_learn(self, engine: str) -> bool:
        choice = self._choice(engine)
        return choice.may_learn and self._settings.of_engine(engine, choice.name).learn is not None

    def _fits_nothing(self, engine: str) -> bool:
        """A plain bundle serves even an engine that has under half of its channels."""
        choice = self._choice(engine)
        if choice.kind and self._catalog.catch_all:
            return 2 * len(self._model(choice.kind).lacks(self._heard[engine])) > len(choice.kind.needed)
        return choice.may_learn

    def _model_of(self, engine: str) -> _Model | None:
        """Where there is only one, an engine that does not fit it is shown how it differs."""
        kind = self._choice(engine).kind
        if kind is None and self._catalog.plain and not self._will_learn(engine):
            kind = self._catalog.kinds[DEFAULT]
        return self._model(kind) if kind else None

    def _rule(self, engine: str) -> CycleRule:
        return self._intake.cutter_of(engine, self._tags[engine]).config.rule

    def _assembler(self, engine: str, *tags: str) -> Assembler:
        own = self._tags[engine]
        return self._intake.cutter_of(engine, own).assembler(tags or tuple(sorted(own)))

    def _summary(self) -> list[str]:
        if not self.messages:
            filters = ", ".join(self.topics.filters)
            return [f"No message came on {filters}: check topics.cycle and the broker's ACL."]
        counts = f"{self.messages} messages, {self._readings} readings, {self._unknown} with no estimate"
        rules = Counter(self._rule(engine) for engine in self._tags)
        return [
            *(f"{count} engines. A cycle is {rule}." for rule, count in rules.items()),
            *self._findings(),
            *describe_dropped(self._intake.dropped),
            f"In all: {counts}, {self._rejected} rejected.",
        ]

    def _role(self, engine: str, tag: str) -> str:
        assembler, model = self._assembler(engine, tag), self._model_of(engine)
        uses = list(assembler.channels)
        if model:
            positions = map(model.channels.position, assembler.channels)
            uses = [model.channels.channels[position] for position in positions if position is not None]
        uses += ["marks cycles"] if assembler.has_controls else []
        return tag if uses == [tag] else f"{tag} ({', '.join(uses) or 'not used by the model'})"

    def _findings(self) -> Iterator[str]:
        engines: dict[str, list[str]] = {}
        for engine, heard in self._heard.items():
            choice, model, found = self._choice(engine), self._model_of(engine), []
            if self._will_learn(engine):
                found.append("No model yet: it will learn its own")
            elif not self._catalog.plain:
                found.append(f"Kind {choice.name}" if choice.kind else f"NO MODEL, as {choice.reason}")
            if model and (missing := model.lacks(heard if engine in self._tags else self._valued[engine])):
                found.append(f"Never seen: {', '.join(missing)}")
            for tag in self._assembler(engine).lacks if engine in self._tags else ():
                found.append(f"NO CYCLES without the tag {tag} (see [cycles])")
            for finding in found:
                engines.setdefault(finding, []).append(engine)
        for finding, names in engines.items():
            yield f"{finding}, for engine {listed(names)}."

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
        self._readings += 1
        self._heard.setdefault(engine, {}).update(dict.fromkeys(reading.names))
        model = self._model_of(engine)
        channels = model.channels if model else ChannelMap(reading.names)
        by_channel = dict(zip(channels.channels, channels.matrix([reading])[0].tolist(), strict=True))
        values = {name: value for name, value in by_channel.items() if np.isfinite(value)}
        self._valued.setdefault(engine, set()).update(values)
        names = dict.fromkeys([*reading.names, *msgspec.json.decode(reading.extra or b"{}")])
        suspicions, is_known = model.judge(reading) if model else ([], self._will_learn(engine))
        yield f"  engine {engine}, cycle {reading.cycle}, {self._when(engine, reading)}"
        for heading, items in (
            ("values", [f"{name}={value:.7g}" for name, value in values.items()]),
            ("missing", [name for name in by_channel if name not in values]),
            ("not used by the model", [name for name in names if channels.position(name) is None]),
            ("check the units", suspicions),
        ):
            if items:
                yield f"    {heading}: {', '.join(items)}"
        if not is_known:
            self._unknown += 1
            yield "    NO ESTIMATE: health would be unknown"

    def _when(self, engine: str, reading: Reading) -> str:
        if reading.stated_time is None:
            return "no time, so taken as measured on arrival"
        stated, age = f"measured {timestamp(reading.stated_time)}", reading.received - reading.stated_time
        if age < -CLOCK_SKEW:
            return f"{stated}, which is in the future: check both clocks"
        stale_after = self._settings.of_engine(engine, self._choice(engine).name).alerts.silent_after()
        return f"{stated}, so old that it counts as silence" if age > stale_after else stated
