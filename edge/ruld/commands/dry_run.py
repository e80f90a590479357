"""`ruld dry-run`"""

import time
from collections import deque
from collections.abc import Iterator
from typing import Any

import click

from ruld.commands.daemon_options import broker_option, config_option, model_option
from ruld.commands.watch import seconds_option
from ruld.terminal import printable, ticks, until_stopped

MOST_WAITING_BYTES = 2**24  # past this, a dry run samples a stream that it cannot print fast enough
SURVEYED_BYTES = 2**16


@click.command("dry-run")
@config_option
@broker_option
@model_option
@seconds_option
@click.option("--count", type=click.IntRange(min=1), metavar="N", help="Stop after this many messages.")
@click.option("--rebirth", is_flag=True, help="Ask Sparkplug's edge nodes to name their tags again.")
def command(seconds: float | None, count: int | None, rebirth: bool, **options: Any) -> None:
    """Show the topics, engines, tags and cycles that ruld would see, storing and publishing nothing.

    Safe beside a running daemon. If the config fits no message, it suggests one that may.
    Exits with 1 if no message came, or if any could not be used.
    """
    import logging
    from contextlib import ExitStack, suppress

    from ruld.config import load_settings
    from ruld.daemon.inspection import Inspector
    from ruld.daemon.inspection_survey import Survey
    from ruld.errors import UserError
    from ruld.mqtt.listening import listening
    from ruld.wire.messages import Incoming

    settings = load_settings(**options)
    inspector = Inspector(settings, settings.catalog(), rebirth)
    survey, filters = Survey(inspector.topics), inspector.topics.filters
    ours, others = _Inbox(settings.limits.max_payload_bytes + 1), _Inbox(SURVEYED_BYTES)

    with until_stopped(), listening(settings, filters, ours.put) as client, ExitStack() as surveying:
        with suppress(UserError):  # a broker need not let us see everything
            surveying.enter_context(listening(settings, ["#"], others.put))
        logging.getLogger(__name__).info("listening to %s on %s", ", ".join(filters), settings.address)
        for _ in ticks(0.05, seconds):
            for topic, payload, received in ours.take():
                if inspector.messages != count:
                    _show(inspector.describe(Incoming(topic, payload, received)))
            _show(inspector.cut_due(time.time()))
            while inspector.requests:
                request = inspector.requests.pop()
                client.publish(request.topic, request.payload)
            if inspector.understands:
                surveying.close()
            else:
                _show([line for topic, payload, _ in others.take() for line in survey.see(topic, payload)])
            if inspector.messages == count:
                break
    _show(inspector.finish(time.time()))
    if not inspector.understands:
        _show(survey.suggestion())
    if not inspector.all_usable:
        raise SystemExit(1)


class _Inbox:
    """From the client's thread to ours."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes, self._put, self._taken = most_bytes, 0, 0
        self._messages: deque[tuple[str, bytes, float]] = deque()

    def put(self, topic: str, payload: bytes) -> None:
        if self._put - self._taken < MOST_WAITING_BYTES:
            self._messages.append((topic, payload := payload[: self._most_bytes], time.time()))
            self._put += len(topic) + len(payload)

    def take(self) -> Iterator[tuple[str, bytes, float]]:
        for _ in range(len(self._messages)):
            topic, payload, _ = message = self._messages.popleft()
            self._taken += len(topic) + len(payload)
            yield message


def _show(lines: list[str]) -> None:
    for line in lines:
        click.echo(printable(line))
