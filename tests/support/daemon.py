"""The real `ruld run` in a process of its own.

with Daemon(tmp_path, broker) as daemon:   # returns once it is online
    assert "ruld_rul_cycles" in daemon.metrics()
"""

import json
import os
import re
import signal
import subprocess
import sys
import time
import urllib.request
from itertools import islice
from pathlib import Path

from ruld.daemon.processor import Processor
from ruld.daemon.serving import Serving
from ruld.model.backends.cpu import CpuBackend
from ruld.store.journal import Journal
from ruld.wire.messages import Incoming
from tests.support.mosquitto import PATIENCE, free_port, wait_until

RULD = (sys.executable, "-m", "ruld")


def reading(spec, life, cycle):
    """The payload for one cycle of a simulated life."""
    return {"cycle": cycle, **dict(zip(spec.channels, life[cycle - 1].round(4).tolist(), strict=True))}


class Daemon:
    """`broker` is anything with a `url`, `config` is TOML text, and `flags` are added to the command."""

    def __init__(self, folder, broker, *flags, instance="test", config="", env=None):
        self.folder = Path(folder) / f"ruld-{instance}"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.state_dir = self.folder / "state"
        self.config_path = self.folder / "ruld.toml"
        self.config_path.write_text(config)
        self.metrics_port = free_port()
        self.status_topic = f"ruld/{instance}/status"
        self.arguments = [
            *("run", "--config", self.config_path, "--broker", broker.url, "--instance", instance),
            *("--state-dir", self.state_dir, "--metrics-port", self.metrics_port, *flags),
        ]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("RULD_", "NOTIFY_SOCKET"))}
        self.env = {**inherited, **(env or {})}
        self.process = None
        self._log_path = self.folder / f"log-{self.metrics_port}"

    def start(self, wait=True, launcher=RULD):
        """Start it, or start it again on the same state. The log starts afresh."""
        with self._log_path.open("wb") as log:
            command = [str(part) for part in (*launcher, *self.arguments)]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self.env)
        if wait:
            try:
                self.wait_for_log("state: online")
            except BaseException:
                self.kill()
                raise
        return self

    def refusal(self, launcher=RULD):
        """Start it where it must not run, and return what it said."""
        assert self.start(wait=False, launcher=launcher).process.wait(PATIENCE) == 1
        assert "Traceback" not in self.log
        return self.log

    @property
    def log(self):
        return self._log_path.read_text(errors="replace")

    def wait_for_log(self, text, count=1):
        def logged():
            exited = self.process.poll() is not None
            found = self.log.count(text) >= count
            assert found or not exited, f"ruld exited before it logged {text!r}:\n{self.log}"
            return found

        wait_until(logged, lambda: f"{text!r} in the log:\n{self.log}")

    def metrics(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.metrics_port}/metrics", timeout=PATIENCE) as response:
            return response.read().decode()

    def metric(self, name):
        """The value of a series that has no labels."""
        return float(re.search(rf"(?m)^{name} (.*)", self.metrics())[1])

    def reload(self):
        self.process.send_signal(signal.SIGHUP)

    def stop(self):
        """Send SIGTERM and return the exit status."""
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait(PATIENCE)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


def undisturbed(bundle, state_dir, messages):
    """Yield each (topic, JSON) that the daemon's processor gives for these (topic, bytes), with no faults."""
    messages = iter(messages)
    with Journal(state_dir) as journal:
        processor = Processor(journal, Serving.of_bundle(bundle, CpuBackend(bundle).infer))
        while batch := [Incoming(topic, body, time.time()) for topic, body in islice(messages, 1000)]:
            outgoing = processor.process(batch)
            while processor.pending:
                outgoing += processor.maintain(time.time())
            for posted in outgoing:
                journal.delivered([posted.id])
                yield from (
                    (message.topic, json.loads(message.payload or "null")) for message in posted.messages
                )
