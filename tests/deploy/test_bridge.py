"""Two daemons split a gateway's engines, and its broker carries their output to a central one."""

import re
from pathlib import Path

from ruld.demo.simulation import simulate_life
from tests.support.daemon import Daemon, reading
from tests.support.mosquitto import Collector, Mosquitto, wait_until
from tests.support.relay import PUBLISH, Relay, kind

FOLDER = Path(__file__).parents[2] / "deploy" / "mosquitto"
LINES = {"north": range(4), "south": range(4, 8)}


def bridge_to(relay):
    """The shipped bridge, without TLS, aimed at the relay and quicker to retry."""
    text = (FOLDER / "bridge.conf").read_text()
    address = relay.url.removeprefix("mqtt://")
    for key, line in (
        ("address", f"address {address}"),
        ("bridge_cafile", ""),
        ("restart_timeout", "restart_timeout 1"),
    ):
        text, replaced = re.subn(rf"(?m)^{key} .*", line, text)
        assert replaced == 1
    return text


def splitting(line):
    return f'[topics]\ncycle = "{line}/{{engine}}/cycle"\nevent = "{line}/{{engine}}/event"'


def test_nothing_is_lost_while_the_bridge_is_cut_even_if_the_gateways_broker_restarts(tmp_path, bundle):
    lives = {number: simulate_life(bundle.spec, number) for numbers in LINES.values() for number in numbers}
    total = sum(map(len, lives.values()))
    assert total > 1200  # past what Mosquitto holds by default
    base = (FOLDER / "ruld.conf").read_text()

    def send(cycles_of):
        for line, numbers in LINES.items():
            for number in numbers:
                readings = [reading(bundle.spec, lives[number], cycle) for cycle in cycles_of(lives[number])]
                plant.publish(f"{line}/{number}/cycle", readings)

    def estimates(client):
        return {(each["engine"], each["cycle"], each["rul"]) for each in client.payloads("engines/+/rul")}

    def swallow(packet):
        swallowed.extend([packet] * (kind(packet) == PUBLISH))
        return b""

    swallowed = []
    with (
        Mosquitto(tmp_path, base) as central,
        Collector(central, "#") as office,
        Relay(central) as relay,
        Mosquitto(tmp_path, base, bridge_to(relay)) as gateway,
        Collector(gateway, "engines/#") as plant,
        Daemon(tmp_path, gateway, instance="north", config=splitting("north")) as north,
        Daemon(tmp_path, gateway, instance="south", config=splitting("south")) as south,
    ):
        send(lambda _: range(1, 6))
        office.wait_for("engines/+/rul", 5 * len(lives))
        relay.to_broker = swallow  # first the link dies with messages in flight
        send(lambda _: range(6, 11))
        wait_until(lambda: swallowed)
        relay.to_broker = lambda _: None
        send(lambda life: range(11, len(life) + 1))
        wait_until(lambda: len(estimates(plant)) == total)
        gateway.restart()
        assert len(estimates(office)) == 5 * len(lives)

        relay.to_broker = lambda packet: packet
        wait_until(
            lambda: estimates(office) == estimates(plant), lambda: f"{len(estimates(office))} of {total}"
        )
        alerts = {each["id"] for each in plant.payloads("engines/+/alert")}
        wait_until(lambda: alerts <= {each["id"] for each in office.payloads("engines/+/alert")})
        with Collector(central, "engines/#", "ruld/+/status") as newcomer:
            for number, life in lives.items():
                assert newcomer.wait_for(f"engines/{number}/rul")[0]["cycle"] == len(life)
                newcomer.wait_for(f"engines/{number}/alert", level="critical")
            newcomer.wait_for("ruld/+/status", 2, state="online")
        assert not office.payloads("+/+/cycle")
        for daemon, numbers in zip((north, south), LINES.values(), strict=True):
            assert set(re.findall(r'engine="(\d+)"', daemon.metrics())) == set(map(str, numbers))
