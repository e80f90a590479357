"""A Sparkplug B 3.0 host, with no I/O: messages in, samples out.

- A birth names a device's metrics and their aliases, and gives each a value. Data has only what changed.
- A death puts the device's engines offline, so their held values stop counting until the next birth.
  Historical data shows that the edge node went on watching, and puts that time back.
- Data is QoS 0, so the time in which we were not connected is an outage too. Any data ends that one.
"""

import math
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from msgspec import Struct

from ruld.cycles.assembler import ONLINE
from ruld.domain.readings import Unusable
from ruld.parsing.quality import Quality
from ruld.parsing.times import seconds_since_1970
from ruld.wire.feed_settings import FeedSettings
from ruld.wire.fields import BAD_TIME
from ruld.wire.messages import Incoming
from ruld.wire.samples import Found, TagReader, Why, check_count
from ruld.wire.sources import Sources
from ruld.wire.sparkplug_payload import GOOD, TEMPLATE, UINT64, Templates, name_of, parse, value_of
from ruld.wire.sparkplug_rebirths import NodeId, Rebirths
from ruld.wire.topics import engine_id

MOST_METRICS = 5000  # of one device
MOST_OUTAGES = 16
INSTANT = 2e-6  # seconds; still a step once it is rounded to microseconds
_TOPIC = re.compile(r"spBv1\.0/([^/]{1,256})/([ND](?:BIRTH|DATA|DEATH))/([^/]{1,256})(?:/([^/]{1,256}))?")
_NOT_FOR_HOSTS = re.compile(r"spBv1\.0/(?:STATE|[^/]*/[ND]CMD)/")
_NOT_MEASURED = ("bdSeq", "Node Control/", "Device Control/", "Node Info/", "Device Info/", "Properties/")

_Value = tuple[str, float | None, float | str | None, Why | None]  # a metric's name, time, value and fault


class Device(Struct, array_like=True):
    """What must outlive a restart. An edge node's own metrics are those of its device with no name."""

    group: str
    node: str
    name: str
    aliases: dict[int, str] = {}
    datatypes: dict[str, int] = {}
    engines: set[str] = set()
    session: float | str | None = None  # an edge node's bdSeq
    outages: list[tuple[float, float]] = []  # the last few, which historical data may take back
    heard: float | None = None  # like those, by the source's clock
    is_unwatched: bool = False  # its last outage is only our own absence

    @property
    def node_id(self) -> NodeId:
        return self.group, self.node

    @property
    def is_dead(self) -> bool:
        return bool(self.outages) and self.outages[-1][1] == math.inf


class SparkplugFeed:
    """`changed` gathers the devices to be stored, and `known` takes them back after a restart.

    `latest` gives the time of an engine's last stored sample.
    """

    def __init__(
        self,
        settings: FeedSettings,
        most_bytes: int,
        most_devices: int,
        known: Iterable[Device] = (),
        latest: Callable[[str], float | None] = lambda _: None,
    ) -> None:
        self._settings, self._most_bytes, self._room = settings, most_bytes, most_devices
        self._reader, self._sources, self._latest = TagReader(settings), Sources(settings), latest
        self._is_good = Quality(settings.good_quality or (GOOD,)).is_good
        self.dropped = self._reader.dropped
        self._split = lru_cache(2**14)(
            lambda name: None if name.startswith(_NOT_MEASURED) else self._reader.split(name)
        )
        self._nodes: dict[NodeId, dict[str, Device]] = {}
        self._node_of: dict[str, NodeId] = {}  # by engine
        self._absent_from: set[NodeId] = set()
        self.rebirths = Rebirths()
        self.changed: dict[tuple[str, str, str], Device] = {}
        for device in known:
            device.heard, self._room = None, self._room - 1
            self._nodes.setdefault(device.node_id, {})[device.name] = device
            self._node_of |= dict.fromkeys(device.engines, device.node_id)
        self.lose_contact()

    def lose_contact(self) -> None:
        """Call it when the connection to the broker has ended."""
        self._absent_from = set(self._nodes)
        for node_id in self._nodes:
            self.rebirths.ask(node_id)  # for what changed while we were away

    def samples(self, incoming: Incoming, engine: str | None) -> Found:
        if _NOT_FOR_HOSTS.match(incoming.topic):
            return []
        if not (levels := _TOPIC.fullmatch(incoming.topic)) or bool(levels[4]) != levels[2].startswith("D"):
            raise Unusable("unknown_topic", "it is not spBv1.0/GROUP/TYPE/NODE, with /DEVICE for a device's")
        try:
            message, received = parse(incoming.payload, self._most_bytes), incoming.received
            check_count(len(message.metrics))
        except Unusable as why:
            known = self._nodes.get((levels[1], levels[3]), {}).get(levels[4] or "")
            why.engine = self._engine_of(known or Device(levels[1], levels[3], levels[4] or ""))
            raise
        device = self._device((levels[1], levels[3]), levels[4] or "")
        found: Found = []
        if device.node_id in self._absent_from:
            was_kept = bool(incoming.packet_id) and levels[2].endswith("DATA")
            found = self._end_absence(device.node_id, received, was_kept)
        try:
            return found + self._take(levels[2], device, message, received)
        except Unusable as why:
            return [*found, why]

    def _take(self, kind: str, device: Device, message: Any, received: float) -> Found:
        if kind == "NDEATH":
            is_current = device.session is None or _session(message) in (None, device.session)
            return self._lose_node(device.node_id, received) if is_current else []
        seq = message.seq % 256 if message.HasField("seq") else None
        self.rebirths.follow(device.node_id, seq, kind == "NBIRTH", received)
        if kind == "DDEATH":
            return self._die(device, seconds_since_1970(message.timestamp), received)
        if kind.endswith("DATA"):
            return self._data(device, message, received)
        found: Found = []
        if kind == "NBIRTH":
            if device.session not in (None, _session(message)):  # the old session is over, seen or not
                found = self._lose_node(device.node_id, received)
            device.session = _session(message)
        return found + self._birth(device, message, received)

    def _engine_of(self, device: Device) -> str | None:
        """Whose data is lost, if a message from this device cannot be read."""
        if device.engines or not device.name or self._settings.tag_pattern:
            return min(device.engines, default=None)
        try:
            return engine_id(
                self._settings.engine_id.format(group=device.group, node=device.node, device=device.name)
            )
        except Unusable:
            return None

    def _device(self, node_id: NodeId, name: str) -> Device:
        if name not in self._nodes.get(node_id, ()):
            if self._room <= 0:
                raise Unusable("too_many_engines", "there are too many devices for limits.max_engines")
            self._nodes.setdefault(node_id, {})[name], self._room = Device(*node_id, name), self._room - 1
        return self._nodes[node_id][name]

    def _birth(self, device: Device, message: Any, received: float) -> Found:
        """Its values are current ones, however long ago each last changed, so they share one time."""
        before, sent = device.datatypes, seconds_since_1970(message.timestamp)
        named, found = self._named(device, message)  # Node-RED may answer a request with aliases alone
        templates, members = Templates(before, self._is_good), []
        for name, metric in named:
            members += templates.members(name, metric)
            if len(members) > MOST_METRICS:
                device.aliases = {}
                raise Unusable("too_large", f"a device may have {MOST_METRICS} metrics")
        aliased = [*((name, metric) for name, metric, _ in members), *named]
        device.aliases = {metric.alias: name for name, metric in aliased if metric.HasField("alias")}
        device.datatypes = {
            name: before.get(name, 0) if metric.datatype in (0, TEMPLATE) else metric.datatype
            for name, metric, _ in members
        }
        stamp = seconds_since_1970(max((metric.timestamp for _, metric, _ in members), default=0)) or sent
        if stamp and device.is_dead and stamp <= device.outages[-1][0]:
            stamp = max(stamp, sent or received)
        values: list[_Value] = [
            (name, stamp, math.nan if fault else value_of(metric, device.datatypes[name]), fault)
            for name, metric, fault in members
        ]
        values += [(name, stamp, math.nan, "no_value") for name in before if name not in device.datatypes]
        found += self._samples(device, values, received)
        self._remember(device)
        if device.is_dead:
            found += self._revive(device, stamp or received)
        elif self._settings.shared_ids:  # it may have died under another edge node
            found += self._mark(device, stamp or received, 1.0)
        return found

    def _data(self, device: Device, message: Any, received: float) -> Found:
        values: list[_Value] = []
        (named, found), datatypes = self._named(device, message), device.datatypes
        templates, history, has_bad_time = Templates(datatypes, self._is_good), set(), False
        stamp, time, sent = 0, None, message.timestamp
        for whole_name, metric in named:
            for name, member, fault in templates.members(whole_name, metric):
                if (own := member.timestamp or (member is not metric and metric.timestamp) or sent) != stamp:
                    stamp, time = own, seconds_since_1970(own)
                    has_bad_time |= time is None
                value = math.nan if fault else value_of(member, datatypes.get(name) or member.datatype)
                values.append((name, time, value, fault))
                if metric.is_historical and time:
                    history.add(time)
            check_count(len(values))
        if found or device.is_dead or not datatypes:
            self.rebirths.ask(device.node_id)
        found += self._samples(device, values, received)
        if has_bad_time:
            found.append(Unusable("bad_time", BAD_TIME))
        if device.is_unwatched and values:
            found += self._revive(device, max(time or received for _, time, _, _ in values))
        for died, reborn in list(device.outages) if history else ():
            if any(died <= time <= reborn for time in history):
                found += self._mark(device, died + INSTANT, 1.0)
                device.outages.remove((died, reborn))
                self._remember(device)
        return found

    def _named(self, device: Device, message: Any) -> tuple[list[tuple[str, Any]], Found]:
        """The metrics whose name is stated or known, and a rejection of any others."""
        named, aliases = [], device.aliases
        for metric in message.metrics:
            if metric.name:
                named.append((name_of(metric), metric))
            elif ((alias := metric.alias) or metric.HasField("alias")) and (name := aliases.get(alias)):
                named.append((name, metric))
        if not (unknown := len(message.metrics) - len(named)):
            return named, []
        detail = f"{unknown} metrics have an alias that no birth has named, so a rebirth is needed"
        return named, [Unusable("unknown_alias", detail, self._engine_of(device))]

    def _end_absence(self, node_id: NodeId, received: float, was_kept: bool) -> Found:
        """Nobody knows what its machines did meanwhile, unless it sends data at QoS 1, which brokers keep."""
        self._absent_from.remove(node_id)
        found: Found = []
        for device in self._nodes[node_id].values():
            device.heard = device.heard or max(
                (self._latest(each) or 0 for each in device.engines), default=0
            )
            if device.heard and not (device.is_dead or was_kept):
                found += self._die(device, None, received)
                device.is_unwatched = True
        return found

    def _revive(self, device: Device, time: float) -> Found:
        died = device.outages[-1][0]
        device.outages[-1], device.is_unwatched = (died, max(time, died + INSTANT)), False
        self._remember(device)
        return self._mark(device, device.outages[-1][1], 1.0)

    def _lose_node(self, node_id: NodeId, received: float) -> Found:
        """Its will was written as it connected, so the death is dated by the last that was heard."""
        for device in self._nodes[node_id].values():
            device.aliases = {}  # the next session may give them other meanings
            self._remember(device)
        return [part for each in self._nodes[node_id].values() for part in self._die(each, None, received)]

    def _die(self, device: Device, stated: float | None, received: float) -> Found:
        device.is_unwatched = False
        if device.is_dead:
            self._remember(device)
            return []
        died = max(stated or 0, device.heard + INSTANT if device.heard else 0) or received
        device.outages = [*device.outages[-MOST_OUTAGES:], (died, math.inf)]
        self._remember(device)
        return self._mark(device, died, 0.0)

    def _mark(self, device: Device, time: float, online: float) -> Found:
        engines = (engine for engine in sorted(device.engines) if self._node_of[engine] == device.node_id)
        return [(engine, ONLINE, time, online) for engine in engines]

    def _remember(self, device: Device) -> None:
        self.changed[device.group, device.node, device.name] = device

    def _samples(self, device: Device, values: list[_Value], received: float) -> Found:
        found: Found = []
        own = None
        if device.name or "{device}" not in self._settings.engine_id:
            own = self._settings.engine_id.format(group=device.group, node=device.node, device=device.name)
        reader, place = self._reader, device.name or device.node
        engines: dict[str, tuple[str, set[str]] | None] = {}  # each id as it is used, with its accepted names
        for name, time, value, fault in values:
            try:
                if not (parts := self._split(name)) or value is None or not (given := parts[0] or own):
                    self._drop(
                        name, "not_in_pattern" if not parts else "no_value" if value is None else "no_engine"
                    )
                    continue
                if given not in engines:
                    engines[given] = None  # so that a refusal is reported once
                    engine = self._claim(engine_id(given), device)
                    engines[given] = engine, self._sources.accepted(engine, place, None)
                if not (claimed := engines[given]):
                    continue
                (engine, accepted), tag = claimed, parts[1]
                if name not in accepted and (why := self._sources.refusal(engine, tag, (place, None, name))):
                    raise why
                if fault:
                    self.dropped.count(fault, tag)
                found.append((engine, tag, time, math.nan if fault else reader.value(tag, value)))
            except Unusable as why:
                found.append(why)
        device.heard = max([device.heard or 0, *(each[1] or received for each in values)]) or None
        return found

    def _drop(self, name: str, why: Why) -> None:
        if not name.startswith(_NOT_MEASURED):
            self.dropped.count(why, name)

    def _claim(self, engine: str, device: Device) -> str:
        here = device.node_id
        if (source := self._node_of.get(engine, here)) != here and not self._settings.shared_ids:
            raise Unusable(
                "bad_engine_id",
                f"{engine} is under both {'/'.join(source)} and {'/'.join(here)}: if they are two engines, "
                'set feed.engine_id = "{group}-{node}-{device}", and if one, feed.shared_ids = true',
            )
        if engine not in device.engines:
            if len(device.engines) >= MOST_METRICS:
                raise Unusable("too_large", f"a device may have {MOST_METRICS} metrics")
            device.engines.add(engine)
            self._remember(device)
        self._node_of[engine] = here
        return engine


def _session(message: Any) -> float | str | None:
    return next((value_of(metric, UINT64) for metric in message.metrics if metric.name == b"bdSeq"), None)
