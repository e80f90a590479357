"""A processor on a real journal, with a clock that the test sets and no broker."""

import json
import resource
import signal
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import numpy as np

from ruld.alerts.policy import AlertSettings
from ruld.daemon.processor import Processor
from ruld.daemon.serving import Serving
from ruld.demo.simulation import simulate_life
from ruld.domain.lives import Origin
from ruld.history.limits import Limits
from ruld.model.backends.cpu import CpuBackend
from ruld.model.bundle import load_bundle
from ruld.model.catalog import read_catalog
from ruld.model.estimator import Estimator
from ruld.store.journal import Journal, JournalReader
from ruld.wire.messages import Incoming

START = 1_800_000_000.0


@cache
def shipped():
    bundle = load_bundle(None)
    return bundle, CpuBackend(bundle).infer


@cache
def shipped_catalog():
    return read_catalog(None)


@cache
def life_of(seed):
    return simulate_life(shipped()[0].spec, seed).round(4)


def fingerprint(inputs):
    """In place of the network, which says 125 for any young engine: any change of history moves this."""
    mixed = sum(values.reshape(len(values), -1).astype(np.float64).mean(axis=1) for values in inputs.values())
    rul = 65 + 55 * np.sin(40 * mixed)
    return np.stack((rul, rul - 5, rul + 5), axis=1).astype(np.float32)


def reading(cycle, seed=0, row=None, **changes):
    """Row `row` of a simulated life (by default that of the cycle), labelled as `cycle`."""
    life = life_of(seed)
    values = life[(cycle - 1 if row is None else row) % len(life)]
    return {"cycle": cycle, **dict(zip(shipped()[0].spec.channels, values.tolist(), strict=True)), **changes}


def readings(first, last, seed=0, **changes):
    return [reading(cycle, seed, **changes) for cycle in range(first, last + 1)]


def event(kind, cycle=None, **more):
    return {"event": kind, "cycle": cycle, **more}


def estimate_alone(documents, infer, origin=Origin.FIRST_SEEN, replacements=(), spec=None):
    """What the estimator gives for the last of one life's readings, with no stream around it."""
    spec = spec or shipped()[0].spec
    estimator, count = Estimator(spec, infer), len(documents)
    found = estimator.advance(
        np.full(count, estimator.open(origin, replacements)),
        np.array([document["cycle"] for document in documents]),
        np.array([[document.get(name) for name in spec.channels] for document in documents], float),
        np.arange(count) == count - 1,
    )
    return {"rul": found.rul[0], "rul_low": found.low[0], "flags": list(found.flags[0])}


@contextmanager
def full_disk(room=1):
    """No file of this process can be written past so many bytes."""
    limit, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limit[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
        signal.signal(signal.SIGXFSZ, handler)


class Sent:
    """Published messages, by kind."""

    def __init__(self, outgoing=()):
        self.messages = [message for posted in outgoing for message in posted.messages]

    def _of(self, suffix):
        return [json.loads(m.payload) for m in self.messages if m.topic.endswith(suffix) and m.payload]

    estimates = property(lambda self: self._of("/rul"))
    alerts = property(lambda self: self._of("/alert"))
    rejections = property(lambda self: self._of("/rejected"))
    receipts = property(lambda self: self._of("/receipt"))
    places = property(lambda self: [(each["life"], each["cycle"]) for each in self.estimates])
    reasons = property(lambda self: [each["reason"] for each in self.rejections])

    def retained(self, kind, engine="7"):
        kept = [m.payload for m in self.messages if m.retain and m.topic == f"engines/{engine}/{kind}"]
        return json.loads(kept[-1]) if kept and kept[-1] else None


class Stream:
    def __init__(self, folder, infer=fingerprint, limits=None, alerts=None, is_default=False, **options):
        self.folder, self.infer, self.now, self.all = folder, infer, START, Sent()
        self.options = {"limits": Limits(**limits or {}), **options}
        self.alerts, self.is_default = AlertSettings(**alerts or {}), is_default
        self.start()

    @property
    def serving(self):
        """With `is_default`, only what looks like a turbofan gets the model."""
        options = dict(self.options, alerts=self.alerts)
        if topics := options.pop("topics", None):
            options |= {"topics": topics.settings, "instance": topics.instance}
        serving = Serving.of_bundle(shipped()[0], lambda x: self.infer(x), **options)
        return replace(serving, catalog=shipped_catalog()) if self.is_default else serving

    def start(self):
        self.journal = Journal(self.folder)
        self.processor = Processor(self.journal, self.serving)

    def submit(self, engine, event):
        receipt, outgoing = self.processor.submit(engine, event, self.now)
        self.deliver(outgoing)
        return receipt

    def restart(self):
        self.journal.close()
        self.start()

    def message(self, document, engine="7", **marks):
        kind = "event" if isinstance(document, dict) and "event" in document else "cycle"
        payload = document if isinstance(document, bytes) else json.dumps(document).encode()
        return Incoming(f"engines/{engine}/{kind}", payload, self.now, **marks)

    def send(self, *documents, **how):
        """One batch, with a message for each."""
        return self.process([self.message(document, **how) for document in documents])

    def process(self, batch):
        outgoing = self.processor.process(batch)
        while self.processor.pending:
            outgoing += self.processor.maintain(self.now)
        return self.deliver(outgoing)

    def maintain(self, wait=0):
        self.now += wait
        outgoing = self.processor.maintain(self.now)
        while self.processor.pending:
            outgoing += self.processor.maintain(self.now)
        return self.deliver(outgoing)

    def connect(self):
        self.processor.republish()
        return self.maintain()

    def deliver(self, outgoing):
        self.journal.delivered(posted.id for posted in outgoing)
        sent = Sent(outgoing)
        self.all.messages += sent.messages
        return sent

    def lives(self, engine="7"):
        """The journal's lives that have readings."""
        with JournalReader(self.folder) as reader:
            story = reader.story(engine)
            return [(life, life.readings) for life in story.lives if len(life.rows)] if story else []

    def spans(self, engine="7"):
        return [
            (life.number, *life.counters[[0, -1]].tolist(), life.outcome) for life, _ in self.lives(engine)
        ]
