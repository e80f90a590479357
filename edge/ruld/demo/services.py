"""The demo's broker and daemon, on free loopback ports, gone when the demo ends."""

import asyncio
import logging
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from ruld.errors import UserError, needs_extra

LOOPBACK = "127.0.0.1"
PATIENCE = 10  # seconds
SERVICE_VARIABLES = ("RULD_", "NOTIFY_SOCKET", "WATCHDOG_")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


def start_broker() -> str:
    """Returns the URL of an MQTT 3.1.1 broker that stores nothing and ends with this process.

    Its own shutdown would wait five seconds for clients that have gone.
    """
    with needs_extra("demo"):
        from amqtt.broker import Broker

    for library in ("amqtt", "transitions", "asyncio"):  # they log every disconnection as a fault
        logging.getLogger(library).setLevel(logging.CRITICAL)
    address = f"{LOOPBACK}:{free_port()}"
    config = {
        "listeners": {"default": {"type": "tcp", "bind": address}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="broker", daemon=True).start()

    async def start() -> None:
        await Broker(config).start()  # built on the loop's own thread, or its futures bind to another loop

    asyncio.run_coroutine_threadsafe(start(), loop).result()
    return f"mqtt://{address}"


@contextmanager
def real_daemon(broker: str, metrics_port: int, model: str | None) -> Iterator[Callable[[], None]]:
    """`ruld run` on a temporary journal. Yields a check that raises UserError once the daemon has exited."""
    # No setting of a real installation on this machine may reach it.
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(SERVICE_VARIABLES)
    }
    with TemporaryDirectory(prefix="ruld-demo-") as folder, Path(folder, "log").open("wb") as log:
        command = [sys.executable, "-m", "ruld.demo.tethered", "run", "--broker", broker, "--backend", "cpu"]
        command += ["--instance", "demo", "--state-dir", folder, "--metrics-port", str(metrics_port)]
        process = subprocess.Popen(
            command + (["--model", model] if model else []),
            env=environment | {"RULD_PROTOCOL": "3.1.1"},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,  # or Ctrl-C would stop it first, and the last table would show silence
        )

        def check() -> None:
            if process.poll() is not None:
                last_words = Path(log.name).read_text(errors="replace").strip().rpartition("\n")[2]
                raise UserError(f"the demo's daemon stopped (status {process.returncode}): {last_words}")

        try:
            yield check
        finally:
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=PATIENCE)  # closes its input
            process.kill()
            process.wait()
