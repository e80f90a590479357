"""Tells systemd how the daemon is doing (sd_notify(3)). Outside systemd every call does nothing.

Nothing here runs on a timer. The loop calls `heartbeat` after each turn that it completes, so a
daemon that hangs falls silent, and systemd's watchdog restarts it.
"""

import logging
import math
import os
import socket
import time
from collections.abc import Callable, Mapping

log = logging.getLogger(__name__)

BEATS_PER_WATCHDOG_PERIOD = 4
SEND_TIMEOUT_SECONDS = 1.0
MAX_STATUS_CHARACTERS = 500  # systemd drops a datagram of over 4096 bytes


class Notifier:
    """Safe to call from any thread. A failure to reach systemd is logged, never raised."""

    def __init__(
        self, environ: Mapping[str, str] = os.environ, clock: Callable[[], float] = time.monotonic
    ) -> None:
        address = environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._beat_seconds = _watchdog_seconds(environ) / BEATS_PER_WATCHDOG_PERIOD
        self._clock = clock
        self._last_beat = -math.inf
        self._failing = False

    def ready(self) -> None:
        """Start-up, or a reload, is over."""
        self._send("READY=1")

    def reloading(self) -> None:
        """Follow this with `ready`, whether or not the reload works."""
        self._send(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def status(self, text: str) -> None:
        """The line that `systemctl status` shows."""
        one_line = "".join(c if c.isprintable() else " " for c in text[:MAX_STATUS_CHARACTERS])
        self._send(f"STATUS={one_line}")

    def extend_timeout(self, seconds: float) -> None:
        """Allow this long from now to finish starting, reloading or stopping."""
        self._send(f"EXTEND_TIMEOUT_USEC={round(seconds * 1e6)}")

    def heartbeat(self) -> None:
        """Feed the watchdog. Cheap enough for every turn: it sends a few times a watchdog period."""
        if not self._beat_seconds:
            return
        now = self._clock()
        if now - self._last_beat >= self._beat_seconds and self._send("WATCHDOG=1"):
            self._last_beat = now

    def _send(self, message: str) -> bool:
        if not self._address:
            return False
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
                systemd.settimeout(SEND_TIMEOUT_SECONDS)
                systemd.connect(self._address)
                systemd.send(message.encode())
        except OSError as error:
            if not self._failing:
                log.warning("cannot notify systemd: %s", error)
            self._failing = True
        else:
            self._failing = False
        return not self._failing


def _watchdog_seconds(environ: Mapping[str, str]) -> float:
    """The watchdog's period, or 0 where there is none or it watches another process."""
    microseconds = environ.get("WATCHDOG_USEC", "")
    ours = environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
    return int(microseconds) / 1e6 if ours and microseconds.isdecimal() else 0.0
