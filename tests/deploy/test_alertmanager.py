"""From a daemon, through the real Prometheus and Alertmanager, to a mailbox and a webhook."""

import email
import email.policy
import json
import re
import shutil
import subprocess
import threading
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest

from ruld.demo.simulation import simulate_life
from tests.deploy.monitoring import DEPLOY, DIRECT, prometheus
from tests.support.daemon import Daemon, reading
from tests.support.mosquitto import Collector, Mosquitto, free_port, wait_until

PROGRAM = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
ENGINE = "017 <é>&?"


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received += json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"]
        self.send_response(200)
        self.end_headers()


class Mailbox(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for command in self.rfile:
            if command.startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                text = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.received.append(email.message_from_bytes(text, policy=email.policy.default))
            self.wfile.write(b"221 bye\r\n" if command.startswith(b"QUIT") else b"250 ok\r\n")


@contextmanager
def receiver(handler):
    with ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.received, server.daemon_threads = [], True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def alertmanager(folder, webhook, mailbox):
    """With the shipped config, but faster and for these receivers. Yields its address."""
    text = (DEPLOY / "alertmanager" / "alertmanager.yml").read_text()
    for port, server in ((5001, webhook), (25, mailbox)):
        assert text.count(f"127.0.0.1:{port}") == 1
        text = text.replace(f"127.0.0.1:{port}", f"127.0.0.1:{server.server_address[1]}")
    (folder / "alertmanager.yml").write_text(re.sub(r"(group_wait|group_interval): \w+", r"\1: 200ms", text))
    address = f"127.0.0.1:{free_port()}"
    flags = [
        f"--config.file={folder}/alertmanager.yml",
        f"--storage.path={folder}/notices",
        "--log.level=warn",
    ]

    def is_ready():
        assert process.poll() is None
        with suppress(OSError):
            return DIRECT.open(f"http://{address}/-/ready").status == 200

    with subprocess.Popen(
        [PROGRAM, *flags, f"--web.listen-address={address}", "--cluster.listen-address="]
    ) as process:
        try:
            wait_until(is_ready, "Alertmanager")
            yield address
        finally:
            process.kill()


@pytest.mark.skipif(PROGRAM is None, reason="Alertmanager is not installed")
def test_each_rise_is_one_notice_with_the_cycles_left_and_a_link_that_works(tmp_path, bundle):
    life = simulate_life(bundle.spec, 1)

    def send(first, last):
        client.publish(
            f"engines/{ENGINE}/cycle", [reading(bundle.spec, life, n) for n in range(first, last + 1)]
        )
        return client.wait_for("engines/+/rul", cycle=last)[0]

    def post(**labels):
        body, kind = json.dumps([{"labels": labels}]).encode(), {"Content-Type": "application/json"}
        DIRECT.open(urllib.request.Request(f"http://{manager}/api/v2/alerts", body, kind))

    with (
        receiver(Webhook) as webhook,
        receiver(Mailbox) as mailbox,
        alertmanager(tmp_path, webhook, mailbox) as manager,
        Mosquitto(tmp_path) as broker,
        Collector(broker, "engines/+/rul") as client,
        Daemon(tmp_path, broker) as daemon,
        prometheus(tmp_path, {"a": daemon}, manager) as query,
    ):
        client.publish("engines/pump/cycle", [{"cycle": cycle, "flow": cycle} for cycle in range(1, 31)])
        warned = send(1, len(life) - 45)
        wait_until(lambda: mailbox.received and webhook.received)
        later = send(len(life) - 44, len(life) - 42)  # the figure changes, and the level does not
        wait_until(lambda: [value for _, value in query("ruld_cycle > 30")] == [later["cycle"]])
        critical = send(len(life) - 41, len(life) - 5)
        wait_until(lambda: len(mailbox.received) >= 2 and len(webhook.received) >= 2)
        assert [value for _, value in query('ruld_urgency{engine="pump"}')] == [-1]
        assert not query('ALERTS{engine="pump"} or ruld_unknown_regime_readings_total > 0')

        post(alertname="EngineWarning", instance="a", engine="eased", after="critical")
        wait_until(lambda: query('count_over_time(ALERTS{alertname="EngineCritical"}[1h]) > 4'))
        assert [each["labels"]["alertname"] for each in webhook.received] == [
            "EngineWarning",
            "EngineCritical",
        ]
        for notice, mail, estimate in zip(
            webhook.received, mailbox.received, (warned, critical), strict=True
        ):
            summary, link = notice["annotations"]["summary"], notice["annotations"]["page"]
            assert summary.startswith(f"Engine {ENGINE} on a")
            assert summary.endswith(f"about {estimate['rul']:.0f} cycles left.")
            assert mail["Subject"] == summary
            assert link in mail.get_body().get_content()
            assert "<h1>017 &lt;é&gt;&amp;?</h1>" in DIRECT.open(link).read().decode()
