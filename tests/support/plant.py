"""A plant's samples in each feed's format, and an intake with no journal file behind it."""

import json
from dataclasses import replace
from itertools import groupby

import numpy as np

from ruld.config import Settings
from ruld.daemon.intake import Intake, scratch_journal
from ruld.domain.readings import Recut, Unusable, timestamp
from ruld.model.bundle import load_bundle
from ruld.model.catalog import Catalog
from ruld.wire.messages import Incoming, Outgoing
from ruld.wire.sparkplug_payload import Payload

DAWN = 1_767_225_600  # 2026-01-01
TAGS = {"feed": {"format": "tags"}, "topics": {"cycle": "plant/{engine}/{tag}"}}
RULE = {"running": "running", "settle": "10s"}


def runs(engine, names, cycles, seed=0):
    """(second, engine, tag, value), by exception: a run an hour, whose settled mean is that cycle's row.

    Only a tag that moves from cycle to cycle is noisy. The others are sent once.
    """
    random, rows, last = np.random.default_rng(seed), [], {}
    spread = np.ptp(cycles, axis=0)
    for number, row in enumerate(cycles):
        start, noise = DAWN + 3600 * number, spread * random.normal(size=len(names))
        # Start-up, then 20 s above the mean and 40 s half as far below it, then idle.
        for second, running, values in (
            (0, 1, row + 9 * spread),
            (10, 1, row + 2 * noise),
            (30, 1, row - noise),
            (70, 0, np.where(spread, 0, row)),
        ):
            for tag, value in zip(("running", *names), (running, *values.tolist()), strict=True):
                if last.get(tag) != value:
                    rows.append((start + second, engine, tag, value))
                    last[tag] = value
    return rows


def scans(rows):
    for (second, engine), group in groupby(rows, lambda row: row[:2]):
        yield second, engine, {tag: value for *_, tag, value in group}


def as_tags(rows):
    return [
        (f"plant/{engine}/{tag}", json.dumps({"value": value, "time": second}))
        for second, engine, tag, value in rows
    ]


def as_json(rows):
    return [
        (f"engines/{engine}/cycle", json.dumps({"time": timestamp(second)} | tags))
        for second, engine, tags in scans(rows)
    ]


def as_influx(rows):
    return [
        (
            "lines",
            f"turbofan,engine={engine} {','.join(f'{k}={v}' for k, v in tags.items())} {second * 10**9}",
        )
        for second, engine, tags in scans(rows)
    ]


def as_sparkplug(rows):
    aliases, born = {}, set()
    messages = [("spBv1.0/plant/NBIRTH/edge", sparkplug(0, DAWN, {"name": "bdSeq", "long_value": 0}))]
    for second, engine, tags in scans(rows):
        metrics = [
            {"alias": aliases.setdefault((engine, tag), len(aliases)), "double_value": value}
            | ({} if engine in born else {"name": tag, "datatype": 10})
            for tag, value in tags.items()
        ]
        kind = "DDATA" if engine in born else "DBIRTH"
        messages.append(
            (f"spBv1.0/plant/{kind}/edge/{engine}", sparkplug(len(messages) % 256, second, *metrics))
        )
        born.add(engine)
    return messages


def sparkplug(seq, second, *metrics):
    metrics = [each | {"name": each["name"].encode()} if "name" in each else each for each in metrics]
    return Payload(seq=seq, timestamp=round(second * 1000), metrics=metrics).SerializeToString()


def _contents(readings):
    return [(each.cycle, each.time, [f"{value:.9g}" for value in each.unpack()]) for each in readings]


class Plant:
    """Keeps each engine's readings as the daemon would."""

    def __init__(self, spec=None, catalog=None, **config):
        self.streams, self.spec, self.now = scratch_journal(), spec, DAWN + 10**7
        self.readings, self.lost, self.sent, self.recuts = {}, [], [], 0
        self.config, self.catalog = config, catalog
        self.restart()

    def restart(self, **changes):
        self.config |= changes
        settings = Settings(**self.config)
        bundle = self.spec and replace(load_bundle(None), spec=self.spec)
        catalog = self.catalog or (
            Catalog.of_bundle(bundle) if bundle else Catalog({}, settings.engine_patterns)
        )
        self.intake = Intake(self.streams, settings, catalog)

    def _take(self, message):
        try:
            route = self.intake.topics.route(message.topic)
        except Unusable as why:
            return [why]
        return self.intake.take(message, route[1]) if route else []

    def send(self, *messages, **marks):
        """As one batch."""
        for topic, payload in messages:
            payload = payload if isinstance(payload, bytes) else payload.encode()
            self._keep(self._take(Incoming(topic, payload, self.now, **marks)))
        self._keep(self.intake.cut_due(self.now))
        self.streams.write_tail()
        return self

    def wait(self, seconds=2):
        for _ in range(seconds):
            self.now += 1
            self.send()
        return self

    def _keep(self, parts):
        for part in parts:
            if isinstance(part, Recut):
                before = self.readings.get(part.engine, [])
                self.readings[part.engine] = [
                    each for each in before if each.time < part.since
                ] + part.readings
                self.recuts += _contents(self.readings[part.engine]) != _contents(before)
            elif isinstance(part, Unusable | Outgoing):
                (self.sent if isinstance(part, Outgoing) else self.lost).append(part)
            elif type(part) is tuple:
                self.readings.setdefault(part[0], []).append(part[1])

    @property
    def reasons(self):
        return [why.reason for why in self.lost]

    def cycles(self, engine="7"):
        """{number: {channel: value}}, without what is missing."""
        readings = self.readings.get(engine, [])
        assert len({each.cycle for each in readings}) == len(readings)
        return {
            each.cycle: {
                name: round(value, 9)
                for name, value in zip(each.names, each.unpack(), strict=True)
                if value == value
            }
            for each in readings
        }
