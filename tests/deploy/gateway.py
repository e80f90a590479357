"""A scratch root for the installer, in which systemd seems to run, and looks after a real Mosquitto."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

from ruld.config import load_settings
from tests.support.manual import examples
from tests.support.mosquitto import PATIENCE, Collector

# Another Python than the builder's where there is one: JetPack 6's needs packages that later ones do not.
PYTHON = str(max(Path.home().glob(".pyenv/versions/3.10.*/bin/python"), default=sys._base_executable))
SYSTEMCTL = """#!/bin/sh
# Hands the request to the test, whose answer is an exit status and then what to print.
cd "$(dirname "$0")" && echo "$*" >request.new && mv request.new request
{ read -r status; cat; } <answer
exit "$status"
"""


def trial_reading():
    return json.loads(
        re.search(r"/cycle -m '(.*?)'", "".join(examples("docs/deployment.md", "sh")), re.DOTALL)[1]
    )


class Gateway:
    def __init__(self, root, broker):
        self.root, self.broker = root, broker
        self.config, self.current = root / "etc/ruld/ruld.toml", root / "opt/ruld/current"
        self.running, self.requests, self.restarts = [], [], []
        self.restart_succeeds = lambda: True
        self.stop_daemons = lambda: None
        self.broker_started = time.gmtime()
        self._systemd = root / "systemd"
        (root / "run/systemd/system").mkdir(parents=True)
        self._systemd.mkdir()
        (self._systemd / "systemctl").write_text(SYSTEMCTL)
        (self._systemd / "systemctl").chmod(0o755)
        os.mkfifo(self._systemd / "answer")

    def install(self, kit, *options):
        # Whatever asked the network would ask this proxy, which is the broker and answers no HTTP.
        proxy = self.broker.url.replace("mqtt", "http")
        environment = {"PATH": f"{self._systemd}:/usr/bin:/bin", "http_proxy": proxy, "https_proxy": proxy}
        command = [kit / "install.sh", "--root", self.root, "--python", PYTHON, "--broker", self.broker.url]
        request, self.requests, self.restarts = self._systemd / "request", [], []
        with (self._systemd / "printed").open("w+") as printed:
            streams = {"stdin": subprocess.DEVNULL, "stdout": printed, "stderr": printed}
            installer = subprocess.Popen([*command, *options], env=environment, **streams)
            while installer.poll() is None:
                time.sleep(0.02)
                if request.exists():
                    self.requests.append(request.read_text().strip())
                    request.unlink()
                    answer = "1\n"
                    try:
                        answer = self._systemctl(*self.requests[-1].split())
                    finally:
                        (self._systemd / "answer").write_text(answer)
            printed.seek(0)
            return subprocess.CompletedProcess(command, installer.returncode, printed.read())

    def _systemctl(self, verb, *rest):
        if verb == "list-units":
            return "0\n" + "".join(f"{unit} loaded\n" for unit in self.running)
        if verb == "show":
            return time.strftime("0\n%a %Y-%m-%d %H:%M:%S UTC\n", self.broker_started)
        if (verb, *rest) == ("reload", "mosquitto"):
            self.broker.process.send_signal(signal.SIGHUP)
        elif (verb, *rest) == ("restart", "mosquitto"):
            self.broker.restart()
            self.broker_started = time.gmtime(time.time() + 1)
        elif verb == "stop":
            self.stop_daemons()
        elif verb == "restart":
            self.restarts.append((list(rest), self.current.resolve()))
            return "0\n" if self.restart_succeeds() else "1\n"
        return "0\n" if "is-active" not in rest or self.broker.process.poll() is None else "3\n"

    def start_daemon(self):
        """What the installed unit starts."""
        unit = (self.root / "etc/systemd/system/ruld.service").read_text()
        command = shlex.split(re.search("^ExecStart=(.*)", unit, re.MULTILINE)[1])
        status = f"ruld/{load_settings(self.config).instance}/status"
        with Collector(self.broker, status) as client:
            daemon = subprocess.Popen([*command, "--metrics-port", "0"], env={})
            self.stop_daemons = lambda: (daemon.terminate(), daemon.wait(PATIENCE))[1]
            client.wait_for(status, state="online")

    def estimate(self, cycle):
        """Run the daemon, and give it the manual's first reading as this cycle."""
        with Collector(self.broker, "engines/+/rul") as client:
            self.start_daemon()
            client.publish("engines/trial/cycle", trial_reading() | {"cycle": cycle})
            estimate = client.wait_for("engines/trial/rul", cycle=cycle)[0]
        assert self.stop_daemons() == 0
        return estimate

    def kept_files(self):
        files = [self.config, self.config.with_name("password"), self.root / "var/lib/ruld/journal.sqlite3"]
        return [file.read_bytes() for file in files]

    def installed(self):
        units = [file.read_text() for file in sorted(self.root.glob("etc/systemd/system/*.service"))]
        return self.current.resolve(), sorted(self.root.glob("opt/ruld/releases/*")), units
