"""What the commands that run until stopped have in common."""

import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


def printable(text: str) -> str:
    """So that no id or reason can move the cursor or start a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def ticks(period: float, seconds: float | None) -> Iterator[None]:
    """Yield once a period, for that long or for ever. A slow turn is not made up for."""
    end = time.monotonic() + (math.inf if seconds is None else seconds)
    while (now := time.monotonic()) < end:
        yield
        time.sleep(max(min(now + period, end) - time.monotonic(), 0))


@contextmanager
def until_stopped() -> Iterator[None]:
    """Ctrl-C, SIGTERM or a closed terminal leaves the block quietly. A second is ignored."""
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def stop(*_: object) -> None:
        for each in stops:
            signal.signal(each, signal.SIG_IGN)
        raise KeyboardInterrupt

    before: list[Callable[..., object] | int | None] = [signal.signal(each, stop) for each in stops]
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        for each, handler in zip(stops, before, strict=True):
            signal.signal(each, handler)
