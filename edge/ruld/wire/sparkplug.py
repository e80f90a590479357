"""A Sparkplug B 3.0 host, with no I/O: messages in, samples and rebirth requests out.

- A birth names a device's metrics and their aliases, and gives each a value. Data has only what changed.
- A death puts the device's engines offline, so their held values stop counting until the next birth.
  Historical data shows that the edge node went on watching, and puts that time back.
- Data is sent at QoS 0. After any sign that some was missed, the edge node is asked for a rebirth.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from ruld.cycles.assembler import ONLINE
from ruld.domain.readings import Unusable
from ruld.wire.feed_settings import FeedSettings
from ruld.wire.fields import BAD_TIME, seconds_since_1970
from ruld.wire.messages import Incoming, Outgoing
from ruld.wire.samples import Sample, TagNames, about, check_count
from ruld.wire.sparkplug_payload import members, parse, rebirth_request, value_of
from ruld.wire.topics import engine_id

REORDER_SECONDS = 2.0  # for a gap in `seq` to fill
REBIRTH_SECONDS = 10.0  # between requests to one edge node
MOST_METRICS = 5000  # of one device
MOST_OUTAGES = 16
INSTANT = 2e-6  # seconds; still a step once it is rounded to microseconds
_KINDS = ("NBIRTH", "DBIRTH", "NDATA", "DDATA", "NDEATH", "DDEATH")
_NOT_MEASURED = ("bdSeq", "Node Control/", "Device Control/", "Node Info/", "Device Info/", "Properties/")

Found = list[Sample | Unusable]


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
    def is_dead(self) -> bool:
        return bool(self.outages) and self.outages[-1][1] == math.inf


@dataclass
class _Node:
    devices: dict[str, Device] = field(default_factory=dict)
    expected: int | None = None
    skipped: set[int] = field(default_factory=set)
    asked: float = -math.inf


class SparkplugFeed:
    """`changed` gathers the devices to be stored, and `known` takes them back after a restart."""

    def __init__(
        self, settings: FeedSettings, most_bytes: int, most_devices: int, known: Iterable[Device] = ()
    ) -> None:
        self._settings, self._most_bytes, self._room = settings, most_bytes, most_devices
        self._names = TagNames(settings.tag_pattern)
        self._nodes: dict[tuple[str, str], _Node] = {}
        self._sources: dict[str, tuple[str, str]] = {}  # each engine's edge node
        self._rebirths: dict[tuple[str, str], float] = {}  # when each is due
        self.changed: dict[tuple[str, str, str], Device] = {}
        for device in known:
            device.heard = None
            self._nodes.setdefault((device.group, device.node), _Node()).devices[device.name] = device
            self._sources |= dict.fromkeys(device.engines, (device.group, device.node))
            self._rebirths[
                device.group, device.node
            ] = -math.inf  # we were away, so we may have missed changes
            self._room -= 1

    def samples(self, incoming: Incoming, engine: str | None) -> Found:
        topic, payload, received = incoming.topic, incoming.payload, incoming.received
        _, group, kind, node_name, name, *rest = (*topic.split("/"), "", "", "", "")
        if group == "STATE" or kind in ("NCMD", "DCMD"):
            return []
        if (
            kind not in _KINDS
            or not node_name
            or bool(name) != (kind[0] == "D")
            or any(rest)
            or len(topic) > 512
        ):
            raise Unusable("unknown_topic", "it is not spBv1.0/GROUP/TYPE/NODE, with /DEVICE for a device's")
        message = parse(payload, self._most_bytes)
        check_count(len(message.metrics))
        node, device = self._device(group, node_name, name)
        if kind == "NDEATH":
            is_stale = device.session not in (None, _session(message) if message.metrics else device.session)
            return (
                []
                if is_stale
                else [part for each in node.devices.values() for part in self._die(each, None, received)]
            )
        self._follow(node, (group, node_name), message, kind == "NBIRTH", received)
        if kind == "DDEATH":
            return self._die(device, seconds_since_1970(message.timestamp), received)
        if kind.endswith("DATA"):
            return self._data(device, message, received)
        missed: Found = []
        if kind == "NBIRTH":
            if device.session not in (None, _session(message)):  # its death was not seen, if it lives
                missed = [part for each in node.devices.values() for part in self._die(each, None, received)]
                for each in node.devices.values():
                    each.aliases = {}
            device.session = _session(message)
        return missed + self._birth(device, message, received)

    def requests(self, now: float) -> Iterator[Outgoing | Unusable]:
        """The rebirth requests that are due, each after a report of any messages that were lost."""
        for (group, name), due in list(self._rebirths.items()):
            node = self._nodes[group, name]
            if due == -math.inf or (now >= due and abs(now - node.asked) >= REBIRTH_SECONDS):
                if node.skipped:
                    yield Unusable(
                        "lost_messages", f"{len(node.skipped)} messages from {group}/{name} were lost"
                    )
                del self._rebirths[group, name]
                node.asked, node.skipped = now, set()
                yield Outgoing(f"spBv1.0/{group}/NCMD/{name}", rebirth_request(now), False)

    def _device(self, group: str, node_name: str, name: str) -> tuple[_Node, Device]:
        node = self._nodes.get((group, node_name))
        if node is None or name not in node.devices:
            if self._room <= 0:
                raise Unusable("too_many_engines", "there are too many devices for limits.max_engines")
            node = self._nodes.setdefault((group, node_name), _Node())
            node.devices[name], self._room = Device(group, node_name, name), self._room - 1
        return node, node.devices[name]

    def _follow(self, node: _Node, key: tuple[str, str], message: Any, is_birth: bool, now: float) -> None:
        seq = message.seq % 256
        if is_birth:
            node.skipped.clear()
            self._rebirths.pop(key, None)
        elif node.expected is None:
            self._ask(key, now)
        elif not message.HasField("seq") or seq == (node.expected - 1) % 256:
            return
        elif seq in node.skipped:
            node.skipped.remove(seq)
            if not node.skipped and self._rebirths.get(key, now) > now:
                del self._rebirths[key]
            return
        elif seq != node.expected:
            node.skipped.update((node.expected + step) % 256 for step in range((seq - node.expected) % 256))
            self._ask(key, now + REORDER_SECONDS)
        node.expected = (seq + 1) % 256

    def _ask(self, key: tuple[str, str], due: float) -> None:
        self._rebirths[key] = min(due, self._rebirths.get(key, due))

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
        time = (
            seconds_since_1970(max((metric.timestamp for _, metric in metrics), default=0))
            or sent
            or received
        )
        died = device.outages[-1][0] if device.is_dead else -math.inf
        if time <= died:
            time = max(time, sent or received)
        values = [(name, time, value_of(metric, metric.datatype)) for name, metric in metrics]
        values += [(name, time, math.nan) for name in before if name not in device.datatypes]
        found = self._samples(device, values)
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
                values.append((member_name, time or received, value_of(member, datatype)))
                if metric.is_historical and time:
                    history.add(time)
        check_count(len(values))
        found = self._samples(device, values)
        if has_bad_time:
            found.append(Unusable("bad_time", BAD_TIME))
        if unknown or device.is_dead or not device.datatypes:
            self._ask((device.group, device.node), received)
        if unknown:
            detail = f"{unknown} metrics have an alias that no birth has named, so a rebirth is needed"
            found.append(about(next(iter(device.engines), None), "unknown_alias", detail))
        for died, reborn in list(device.outages) if history else ():
            if any(died <= time <= reborn for time in history):
                found += self._mark(device, died + INSTANT, 1.0)
                device.outages.remove((died, reborn))
                self._remember(device)
        return found

    def _die(self, device: Device, stated: float | None, received: float) -> Found:
        """A will was written at connection, so an edge node's death is dated by the last that was heard."""
        if device.is_dead:
            return []
        died = max(stated or 0, device.heard + INSTANT if device.heard else 0) or received
        device.outages = [*device.outages[-MOST_OUTAGES:], (died, math.inf)]
        self._remember(device)
        return self._mark(device, died, 0.0)

    def _mark(self, device: Device, time: float, online: float) -> Found:
        here = device.group, device.node
        return [
            (engine, ONLINE, time, online)
            for engine in sorted(device.engines)
            if self._sources[engine] == here
        ]

    def _remember(self, device: Device) -> None:
        self.changed[device.group, device.node, device.name] = device

    def _samples(self, device: Device, values: list[tuple[str, float, float | str | None]]) -> Found:
        found: Found = []
        own, here = None, (device.group, device.node)
        if device.name or "{device}" not in self._settings.engine_id:
            own = self._settings.engine_id.format(group=device.group, node=device.node, device=device.name)
        engines: dict[str, str | None] = {}
        for name, time, value in values:
            try:
                if value is None or name.startswith(_NOT_MEASURED) or not (parts := self._names.split(name)):
                    continue
                if (given := parts[0] or own) and given not in engines:
                    engines[given] = None
                    engines[given] = self._claim(engine_id(given), device, here)
                if given and (engine := engines[given]):
                    found.append((engine, parts[1], time, value))
            except Unusable as why:
                found.append(why)
        device.heard = max([device.heard or 0, *(time for _, time, _ in values)]) or None
        return found

    def _claim(self, engine: str, device: Device, here: tuple[str, str]) -> str:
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
