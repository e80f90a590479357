"""`ruld replay`: publish a table as live cycles."""

import logging
import queue
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ruld.commands.daemon_options import broker_option, config_option, model_option
from ruld.commands.table_options import table_options
from ruld.errors import UserError

if TYPE_CHECKING:
    from paho.mqtt.client import Client
    from paho.mqtt.reasoncodes import ReasonCode

    from ruld.config import Settings
    from ruld.tables import Layout
    from ruld.wire.topics import Topics

log = logging.getLogger(__name__)

# A broker acknowledges what it then drops for a subscriber that is behind, so the default is a pace.
DEFAULT_RATE = 2000
MOST_UNACKNOWLEDGED = 200
PATIENCE_SECONDS = 30.0
NO_SUBSCRIBERS = 0x10


@click.command("replay")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@broker_option
@click.option(
    "--rate",
    type=click.FloatRange(min=0),
    default=DEFAULT_RATE,
    show_default=True,
    metavar="N",
    help="Messages a second, over all engines; 0 for no limit.",
)
@config_option
@model_option
@table_options
def command(files: tuple[Path, ...], rate: float, layout: "Layout", **options: Any) -> None:
    """Publish FILE's readings and events as a live fleet would, the engines taking turns."""
    from ruld.config import load_settings
    from ruld.mqtt.client import connect
    from ruld.tables.addressing import require_topic_ids
    from ruld.tables.reader import read_recording
    from ruld.tables.replaying import fleet_messages
    from ruld.tables.serving import read_recordings

    settings = load_settings(**options)
    layout = replace(layout, max_gap=max(layout.max_gap, settings.limits.max_gap))
    if settings.model or settings.kinds:
        found = read_recordings(list(files), layout, settings.catalog())
        fleets = [(history, _topics(settings.of_kind(each.choice.name))) for each, history in found.items()]
    else:  # the daemon's model may be any, so the columns go out under their own names
        topics = _topics(settings)
        fleets = [(read_recording(list(files), layout, None), topics)]
    for history, _ in fleets:
        require_topic_ids(history)
    rows = sum(history.rows for history, _ in fleets)

    client = connect(settings)
    log.info("replaying %d readings of %d engines", rows, sum(len(each.by_engine()) for each, _ in fleets))
    try:
        sent = publish_all(client, fleet_messages(fleets), rate)
    finally:
        client.disconnect()
        client.loop_stop()
    click.echo(f"{settings.address} acknowledged {rows:,} readings and {sent - rows:,} events")


def _topics(settings: "Settings") -> "Topics":
    from ruld.wire.topics import ENGINE, Topics

    pattern = settings.topics.cycle
    if settings.feed or ENGINE not in pattern or set("+#") & set(pattern + settings.topics.event):
        raise UserError(
            "replay sends ruld's own JSON: it needs a config with no [feed] and no + or # in topics"
        )
    return Topics(settings.topics, settings.instance)


def publish_all(
    client: "Client", messages: Iterable[tuple[str, bytes]], rate: float, patience: float = PATIENCE_SECONDS
) -> int:
    """Returns how many were sent, once the broker has acknowledged each. paho resends after a reconnect."""
    answers: queue.SimpleQueue[ReasonCode] = queue.SimpleQueue()
    client.on_publish = lambda _, __, ___, reason, ____: answers.put(reason)
    sent = answered = unheard = 0

    def await_answers(count: int) -> None:
        nonlocal answered, unheard
        while answered < count:
            try:
                reason = answers.get(timeout=patience)
            except queue.Empty:
                raise UserError(
                    f"the broker stopped answering after {answered:,} messages. "
                    "Run the replay again: the daemon passes over repeats"
                ) from None
            if reason.is_failure:
                raise UserError(f"the broker refused message {answered + 1:,} ({reason}): check its ACL")
            answered += 1
            unheard += reason.value == NO_SUBSCRIBERS

    due = time.monotonic()
    for topic, payload in messages:
        await_answers(sent - MOST_UNACKNOWLEDGED)
        if rate:
            now = time.monotonic()
            time.sleep(min(max(due - now, 0), 86_400))
            due = max(due, now - 0.1) + 1 / rate  # after a stall, no burst makes up for it
        client.publish(topic, payload, qos=1)
        sent += 1
    await_answers(sent)
    if unheard:
        log.warning(
            "nothing was subscribed to %d of the messages, so they are gone. Is the daemon running?", unheard
        )
    return sent
