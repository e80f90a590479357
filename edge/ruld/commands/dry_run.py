"""`ruld dry-run`"""

from typing import Any

import click

from ruld.commands.daemon_options import broker_option, config_option, model_option
from ruld.commands.watch import seconds_option

MOST_WAITING = 1000  # messages; a dry run samples a stream that it cannot print fast enough


@click.command("dry-run")
@config_option
@broker_option
@model_option
@seconds_option
@click.option("--count", type=click.IntRange(min=1), metavar="N", help="Stop after this many messages.")
def command(seconds: float | None, count: int | None, **options: Any) -> None:
    """Show how live messages decode, storing and publishing nothing.

    Safe beside a running daemon. Exits with 1 if no message came, or if any could not be used.
    """
    import logging
    from collections import deque

    from ruld.config import load_settings
    from ruld.daemon.inspection import Inspector
    from ruld.model.bundle import load_bundle
    from ruld.mqtt.listening import listening
    from ruld.terminal import ticks, until_stopped

    settings = load_settings(**options)
    inspector = Inspector(settings, load_bundle(settings.model))
    waiting: deque[tuple[str, bytes]] = deque(maxlen=MOST_WAITING)
    most_bytes = settings.limits.max_payload_bytes

    def take(topic: str, payload: bytes) -> None:
        waiting.append((topic, payload[: most_bytes + 1]))

    with until_stopped(), listening(settings, inspector.filters, take):
        logging.getLogger(__name__).info(
            "listening to %s on %s", ", ".join(inspector.filters), settings.address
        )
        for _ in ticks(0.05, seconds):
            for _ in range(len(waiting)):
                if inspector.messages != count:
                    for line in inspector.describe(*waiting.popleft()):
                        click.echo(line)
            if inspector.messages == count:
                break
    click.echo(inspector.summary())
    if not inspector.all_usable:
        raise SystemExit(1)
