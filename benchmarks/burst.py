"""Finds how large a burst survives Mosquitto's default limits. MOSQUITTO may name the program."""

import signal
import tempfile
import time

import click

from benchmarks.sender import Sender, encode
from benchmarks.simulation import Simulation
from tests.support.daemon import Daemon
from tests.support.mosquitto import Mosquitto

SIZES = (2000, 5000, 10_000, 20_000, 50_000, 100_000, 200_000)
ENGINES = 100
POLL_SECONDS, SILENT_POLLS = 0.5, 10  # after that silence, the rest are taken to be lost


def accepted_of(readings: int, protocol: str, paused: bool) -> int:
    packets = encode(Simulation().messages(ENGINES, readings // ENGINES))
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto(folder) as broker,
        Daemon(folder, broker, config=f'protocol = "{protocol}"') as daemon,
        Sender(broker.port, "nothing") as sender,
    ):
        if paused:
            daemon.process.send_signal(signal.SIGSTOP)
        sender.deliver(packets)
        daemon.process.send_signal(signal.SIGCONT)
        accepted = silent = 0
        while accepted < readings and silent < SILENT_POLLS:
            time.sleep(POLL_SECONDS)
            before, accepted = accepted, int(daemon.metric("ruld_readings_total"))
            silent = silent + 1 if accepted == before else 0
    return accepted


@click.command(help=__doc__)
@click.argument("sizes", nargs=-1, type=click.IntRange(ENGINES))
@click.option("--protocol", type=click.Choice(["5", "3.1.1"]), default="5", show_default=True)
@click.option("--paused", is_flag=True, help="The worst case: the daemon gets no CPU during the burst.")
def main(sizes: tuple[int, ...], protocol: str, paused: bool) -> None:
    for size in sizes or SIZES:
        sent = size - size % ENGINES
        accepted = accepted_of(sent, protocol, paused)
        click.echo(f"{accepted:,} of {sent:,} readings arrived")
        if accepted < sent:
            break


if __name__ == "__main__":
    main()
