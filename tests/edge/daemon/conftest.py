import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from ruld.demo.simulation import simulate_life
from tests.support.daemon import Daemon, reading
from tests.support.mosquitto import Collector, Mosquitto

OUTPUT = ("engines/+/rul", "engines/+/alert", "ruld/#")


class Rig:
    """Starts brokers, clients and daemons, and ends them all after the test."""

    def __init__(self, folder, stack, spec):
        self.folder, self.stack, self.spec = folder, stack, spec
        self.life = simulate_life(spec, 1)

    def broker(self, *lines, **options):
        return self.stack.enter_context(Mosquitto(self.folder, *lines, **options))

    def client(self, broker, **options):
        return self.stack.enter_context(Collector(broker, *OUTPUT, **options))

    def daemon(self, broker, *flags, **options):
        """Not yet started."""
        daemon = Daemon(self.folder, broker, *flags, **options)
        self.stack.callback(daemon.kill)
        return daemon

    def launcher(self, *faults):
        return (sys.executable, Path(__file__).with_name("launcher.py"), ",".join(faults))

    def trip(self, client, engine, *cycles):
        """Send one message that sets off the launcher's fault."""
        readings = [reading(self.spec, self.life, cycle) | {"trip": 1} for cycle in cycles]
        client.publish(f"engines/{engine}/cycle", readings)
        client.flush()

    def send(self, client, engine, *cycles, wait=True):
        for cycle in cycles:
            client.publish(f"engines/{engine}/cycle", reading(self.spec, self.life, cycle))
        if wait:
            client.flush()

    def expect(self, client, engine, *cycles):
        """The first estimate of each of these cycles."""
        return [client.wait_for(f"engines/{engine}/rul", cycle=cycle)[0] for cycle in cycles]

    def round_trip(self, client, engine, *cycles):
        self.send(client, engine, *cycles)
        return self.expect(client, engine, *cycles)


@pytest.fixture
def rig(tmp_path, bundle):
    with ExitStack() as stack:
        yield Rig(tmp_path, stack, bundle.spec)
