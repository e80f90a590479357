"""Runs the real `ruld` with faults wrapped round its steps: `launcher.py FAULT[,FAULT] ARGUMENTS...`

A fault waits for a batch with a payload that holds MARK, or for a file in $FAULT_DIR.
"""

import os
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

from ruld.cli import main
from ruld.daemon.processor import Processor
from ruld.errors import BackendError
from ruld.model.backends import choice
from ruld.model.backends.cpu import CpuBackend
from ruld.mqtt.connection import Connection
from ruld.store.journal import Journal

MARK, ABORTED = b"trip", 70
tripped = threading.Event()


def wrap(owner, name, before=None, after=None):
    original = getattr(owner, name)

    def wrapped(*arguments, **options):
        if before:
            before(*arguments)
        result = original(*arguments, **options)
        if after:
            after(arguments[0], result)
        return result

    setattr(owner, name, wrapped)


def watch_for_mark(_, batch):
    if any(MARK in message.payload for message in batch.messages):
        tripped.set()


def abort(*_):
    if tripped.is_set():
        os._exit(ABORTED)


def flush_then_abort(connection, _):
    connection.flush()
    abort()


def publish_half_then_abort():
    publish = Connection.publish

    def half(connection, messages, packet_ids):
        publish(connection, messages[: len(messages) // 2] if tripped.is_set() else messages, packet_ids)
        flush_then_abort(connection, None)

    Connection.publish = half


def hang(*_):
    if tripped.is_set():
        print("hanging", flush=True)
        threading.Event().wait()


def acknowledge_at_once(connection, batch):
    connection.acknowledge(batch)
    connection.flush()
    batch.packet_ids.clear()


class StandInEngine(CpuBackend):
    """Its build lasts until the test lets it end, and it fails from the marked batch on."""

    def __init__(self, _, bundle, *__, **___):
        print("building", flush=True)
        permit = Path(os.environ["FAULT_DIR"]) / "built"
        while not permit.exists():
            time.sleep(0.02)
        permit.unlink()
        super().__init__(bundle)
        self.name = "tensorrt"

    def infer(self, inputs):
        if tripped.is_set():
            raise BackendError("the stand-in GPU failed")
        return super().infer(inputs)


def stand_in_gpu():
    """Its cache is always empty."""
    platform = SimpleNamespace(engine_path=lambda bundle, cache_dir: cache_dir / bundle.name)
    choice.find_platform, choice.open_engine = lambda: platform, StandInEngine


FAULTS = {
    "received": lambda: wrap(Processor, "process", before=abort),
    "written": lambda: wrap(Journal, "post", after=abort),
    "committed": lambda: wrap(Processor, "process", after=abort),
    "acknowledged": lambda: wrap(Connection, "acknowledge", after=flush_then_abort),
    "partly_published": publish_half_then_abort,
    "published": lambda: wrap(Connection, "flush", after=abort),
    "confirmed": lambda: wrap(Journal, "delivered", after=abort),
    "hung_inference": lambda: wrap(CpuBackend, "infer", before=hang),
    "gpu": stand_in_gpu,
    # These two take a guard away.
    "acknowledge_first": lambda: wrap(Connection, "receive", after=acknowledge_at_once),
    "no_outbox": lambda: wrap(Journal, "post", after=lambda journal, batch: journal.delivered([batch.id])),
}

if __name__ == "__main__":
    wrap(Connection, "receive", after=watch_for_mark)
    for fault in sys.argv.pop(1).split(","):
        FAULTS[fault]()
    main()
