"""NATS, RabbitMQ and aedes on loopback, with the ways of the tests' Mosquitto. `.ci/brokers` gets them."""

import os
import subprocess
from pathlib import Path

from tests.support.mosquitto import PATIENCE, Mosquitto, free_port, wait_until

FETCHED = Path(__file__).resolve().parents[2] / ".cache/brokers"
AEDES = """
import { createServer } from 'node:net'
import { Aedes } from 'aedes'
const authorizePublish = (_, packet, done) => done(/denied.rul/.test(packet.topic) ? new Error('no') : null)
createServer((await Aedes.createBroker({ authorizePublish })).handle).listen(process.argv[1], '127.0.0.1')
"""


class OtherBroker(Mosquitto):
    def launch(self, *command, cwd=None, **environment):
        with (self.folder / "log").open("ab") as log:
            environment = {name: str(value) for name, value in (os.environ | environment).items()}
            return subprocess.Popen(map(str, command), stdout=log, stderr=log, cwd=cwd, env=environment)

    def start(self):
        self.process = self.spawn()
        wait_until(self._listening, "the broker to listen", 3 * PATIENCE)
        return self


class Nats(OtherBroker):
    speaks_5 = False

    def spawn(self):
        (config := self.folder / "nats.conf").write_text(
            f'server_name: test\nlisten: "127.0.0.1:{free_port()}"\n'
            f'jetstream {{ store_dir: "{self.folder}" }}\n'
            f'mqtt {{ listen: "127.0.0.1:{self.port}", ack_wait: 5s }}\n'
        )
        return self.launch(FETCHED / "nats/usr/sbin/nats-server", "--config", config)


class Aedes(OtherBroker):
    speaks_5 = False

    def spawn(self):
        return self.launch("node", "--input-type=module", "--eval", AEDES, self.port, cwd=FETCHED / "aedes")


class RabbitMq(OtherBroker):
    def spawn(self):
        home, port_mapper = FETCHED / "rabbitmq", free_port()
        (self.folder / "plugins").write_text("[rabbitmq_mqtt].")
        (self.folder / "rabbitmq.conf").write_text(
            f"listeners.tcp = none\nmqtt.listeners.tcp.1 = 127.0.0.1:{self.port}\n"
            "distribution.listener.interface = 127.0.0.1\n"
        )
        self._epmd = self.launch(home / "bin/epmd", "-address", "127.0.0.1", "-port", port_mapper)
        return self.launch(
            home / "lib/rabbitmq/sbin/rabbitmq-server",
            PATH=f"{home}/bin:{os.environ['PATH']}",
            HOME=self.folder,
            ERL_EPMD_PORT=port_mapper,
            RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS="-start_epmd false +sbwt none +sbwtdcpu none +sbwtdio none",
            RABBITMQ_NODENAME="test@localhost",
            RABBITMQ_DIST_PORT=free_port(),
            RABBITMQ_CONFIG_FILE=self.folder / "rabbitmq.conf",
            RABBITMQ_ENABLED_PLUGINS_FILE=self.folder / "plugins",
            RABBITMQ_MNESIA_BASE=self.folder / "data",
            RABBITMQ_LOG_BASE=self.folder,
        )

    def stop(self):
        super().stop()
        self._epmd.kill()
        self._epmd.wait()
