"""The loop's one place to sleep: until the broker's socket, a signal or another thread needs it."""

import select
import signal
import socket
from contextlib import suppress
from types import FrameType

from ruld.daemon.allocator import Allocator
from ruld.mqtt.packets import PacketSocket


class Waiter:
    def __init__(self) -> None:
        self._reader, self._writer = socket.socketpair()
        self._reader.setblocking(False)
        self._writer.setblocking(False)
        self._allocator = Allocator()
        self.signals: set[int] = set()  # received, and for the loop to take out

    def catch(self, *signals: signal.Signals) -> None:
        # A signal may be delivered to any thread, and then would not interrupt this one's wait.
        signal.set_wakeup_fd(self._writer.fileno(), warn_on_full_buffer=False)
        for number in signals:
            signal.signal(number, self._on_signal)

    def _on_signal(self, number: int, _: FrameType | None) -> None:
        self.signals.add(number)

    def wake(self) -> None:
        with suppress(OSError):
            self._writer.send(b"\0")

    def wait(self, packets: PacketSocket | None, seconds: float) -> None:
        self._allocator.trim()
        poller = select.poll()
        poller.register(self._reader, select.POLLIN)
        if packets and (
            events := select.POLLIN * packets.has_room | select.POLLOUT * bool(packets.unsent_bytes)
        ):
            poller.register(packets.fileno(), events)
        if any(ready == self._reader.fileno() for ready, _ in poller.poll(1000 * max(seconds, 0))):
            self._reader.recv(4096)
