"""A Sparkplug B 3.0 host, with no I/O: messages in, samples out.

- A birth names a device's metrics and their aliases, and gives each a value. Data has only what changed.
- A death puts the device's engines offline, so their held values stop counting until the next birth.
  Historical data shows that the edge node went on watching, and puts that time back.
"""

import math
import re
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from ruld.cycles.assembler import ONLINE
from ruld.domain.readings import Unusable
from ruld.wire.feed_settings import FeedSettings
from ruld.wire.fields import BAD_TIME, seconds_since_1970
from ruld.wire.messages import Incoming
from ruld.wire.samples import Sample, TagNames, about, check_count
from ruld.wire.sparkplug_payload import members, parse, value_of
from ruld.wire.sparkplug_rebirths import NodeId, Rebirths
from ruld.wire.topics import engine_id

MOST_METRICS = 5000  # of one device
MOST_OUTAGES = 16
INSTANT = 2e-6  # seconds; still a step once it is rounded to microseconds
_TOPIC = re.compile(r"spBv1\.0/([^/]{1,256})/([ND](?:BIRTH|DATA|DEATH))/([^/]{1,256})(?:/([^/]{1,256}))?")
_NOT_FOR_HOSTS = re.compile(r"spBv1\.0/(?:STATE|[^/]*/[ND]CMD)/")
_NOT_MEASURED = ("bdSeq", "Node Control/", "Device Control/", "Node Info/", "Device Info/", "Properties/")

Found = list[Sample | Unusable]
_Value = tuple[str, float | None, float | str | None]  # a metric's name, time and value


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

    @property
    def node_id(self) -> NodeId:
        return self.group, self.node

    @property
    def is_dead(self) -> bool:
        return bool(self.outages) and self.outages[-1][1] == math.inf


class SparkplugFeed:
    """`changed` gathers the devices to be stored, and `known` takes them back after a restart."""

    def __init__(
        self, settings: FeedSettings, most_bytes: int, most_devices: int, known: Iterable[Device] = ()
    ) -> None:
        self._settings, self._most_bytes, self._room = settings, most_bytes, most_devices
        self._names = TagNames(settings.tag_pattern)
        self._nodes: dict[NodeId, dict[str, Device]] = {}
        self._sources: dict[str, NodeId] = {}  # of each engine
        self.rebirths = Rebirths()
        self.changed: dict[tuple[str, str, str], Device] = {}
        for device in known:
            device.heard, self._room = None, self._room - 1
            self._nodes.setdefault(device.node_id, {})[device.name] = device
            self._sources |= dict.fromkeys(device.engines, device.node_id)
            self.rebirths.ask(device.node_id)  # for what changed while we were away

    def samples(self, incoming: Incoming, engine: str | None) -> Found:
        if _NOT_FOR_HOSTS.match(incoming.topic):
            return []
        if not (levels := _TOPIC.fullmatch(incoming.topic)) or bool(levels[4]) != levels[2].startswith("D"):
            raise Unusable("unknown_topic", "it is not spBv1.0/GROUP/TYPE/NODE, with /DEVICE for a device's")
        message, kind, received = parse(incoming.payload, self._most_bytes), levels[2], incoming.received
        check_count(len(message.metrics))
        device = self._device((levels[1], levels[3]), levels[4] or "")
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

    def _device(self, node_id: NodeId, name: str) -> Device:
        if name not in self._nodes.get(node_id, ()):
            if self._room <= 0:
                raise Unusable("too_many_engines", "there are too many devices for limits.max_engines")
            self._nodes.setdefault(node_id, {})[name], self._room = Device(*node_id, name), self._room - 1
        return self._nodes[node_id][name]

    def _birth(self, device: Device, message: Any, received: float) -> Found:
        """Its values are current ones, however long ago each last changed, so they share one time."""
        named = [(metric.name.decode(errors="replace")[:1024], metric) for metric in message.metrics]
        metrics = [member for name, metric in named for member in members(name, metric)]
        if len(metrics) > MOST_METRICS:
            device.aliases = {}
            raise Unusable("too_large", f"a device may have {MOST_METRICS} metrics")
        before, sent = device.datatypes, seconds_since_1970(message.timestamp)
        device.aliases = {metric.alias: name for name, metric in named + metrics if metric.HasField("alias")}
        device.datatypes = {name: metric.datatype for name, metric in metrics}
        stamp = seconds_since_1970(max((metric.timestamp for _, metric in metrics), default=0)) or sent
        died = device.outages[-1][0] if device.is_dead else -math.inf
        if stamp and stamp <= died:
            stamp = max(stamp, sent or received)
        values = [(name, stamp, value_of(metric, metric.datatype)) for name, metric in metrics]
        values += [(name, stamp, math.nan) for name in before if name not in device.datatypes]
        found, time = self._samples(device, values, received), stamp or received
        self._remember(device)
        if device.is_dead:
            device.outages[-1] = died, max(time, died + INSTANT)
            found += self._mark(device, device.outages[-1][1], 1.0)
        elif self._settings.shared_ids:  # it may have died under another edge node
            found += self._mark(device, time, 1.0)
        return found

    def _data(self, device: Device, message: Any, received: float) -> Found:
        values, history, unknown, has_bad_time = [], set(), 0, False
        stamp, time, sent = 0, None, message.timestamp
        for metric in message.metrics:
            name = device.aliases.get(metric.alias) if metric.HasField("alias") else None
            if not (name := metric.name.decode(errors="replace")[:1024] or name):
                unknown += 1
                continue
            for member_name, member in members(name, metric):
                if (own := member.timestamp or metric.timestamp or sent) != stamp:
                    stamp, time = own, seconds_since_1970(own)
                    has_bad_time |= time is None
                datatype = device.datatypes.get(member_name) or member.datatype
                values.append((member_name, time, value_of(member, datatype)))
                if metric.is_historical and time:
                    history.add(time)
        check_count(len(values))
        found = self._samples(device, values, received)
        if has_bad_time:
            found.append(Unusable("bad_time", BAD_TIME))
        if unknown or device.is_dead or not device.datatypes:
            self.rebirths.ask(device.node_id)
        if unknown:
            detail = f"{unknown} metrics have an alias that no birth has named, so a rebirth is needed"
            found.append(about(next(iter(device.engines), None), "unknown_alias", detail))
        for died, reborn in list(device.outages) if history else ():
            if any(died <= time <= reborn for time in history):
                found += self._mark(device, died + INSTANT, 1.0)
                device.outages.remove((died, reborn))
                self._remember(device)
        return found

    def _lose_node(self, node_id: NodeId, received: float) -> Found:
        """Its will was written as it connected, so the death is dated by the last that was heard."""
        for device in self._nodes[node_id].values():
            device.aliases = {}  # the next session may give them other meanings
            self._remember(device)
        return [part for each in self._nodes[node_id].values() for part in self._die(each, None, received)]

    def _die(self, device: Device, stated: float | None, received: float) -> Found:
        if device.is_dead:
            return []
        died = max(stated or 0, device.heard + INSTANT if device.heard else 0) or received
        device.outages = [*device.outages[-MOST_OUTAGES:], (died, math.inf)]
        self._remember(device)
        return self._mark(device, died, 0.0)

    def _mark(self, device: Device, time: float, online: float) -> Found:
        engines = (engine for engine in sorted(device.engines) if self._sources[engine] == device.node_id)
        return [(engine, ONLINE, time, online) for engine in engines]

    def _remember(self, device: Device) -> None:
        self.changed[device.group, device.node, device.name] = device

    def _samples(self, device: Device, values: list[_Value], received: float) -> Found:
        found: Found = []
        own = None
        if device.name or "{device}" not in self._settings.engine_id:
            own = self._settings.engine_id.format(group=device.group, node=device.node, device=device.name)
        engines: dict[str, str | None] = {}
        for name, time, value in values:
            try:
                if value is None or name.startswith(_NOT_MEASURED) or not (parts := self._names.split(name)):
                    continue
                if (given := parts[0] or own) and given not in engines:
                    engines[given] = None
                    engines[given] = self._claim(engine_id(given), device)
                if given and (engine := engines[given]):
                    found.append((engine, parts[1], time, value))
            except Unusable as why:
                found.append(why)
        device.heard = max([device.heard or 0, *(time or received for _, time, _ in values)]) or None
        return found

    def _claim(self, engine: str, device: Device) -> str:
        here = device.node_id
        if (source := self._sources.get(engine, here)) != here and not self._settings.shared_ids:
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
        self._sources[engine] = here
        return engine


def _session(message: Any) -> float | str | None:
    return next((value_of(metric, 0) for metric in message.metrics if metric.name == b"bdSeq"), None)
