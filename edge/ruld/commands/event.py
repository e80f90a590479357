"""`ruld event`: send one event, and say what the daemon made of it."""

import queue
import time
import uuid
from contextlib import suppress
from typing import Any

import click

from ruld.commands.daemon_options import broker_option, config_option
from ruld.errors import UserError

KINDS = ("overhaul", "failure", "retire", "sensor_replaced", "rename", "forget")
OTHERS_SECONDS = 1.0  # for the daemon that has the engine, once another has said that it has not


@click.command("event")
@click.argument("engine", metavar="ID")
@click.argument("kind", metavar="KIND", type=click.Choice([*KINDS, "undo"], case_sensitive=False))
@click.option("--cycle", type=click.IntRange(0), help="The life's last cycle, or a new sensor's first.")
@click.option("--time", "when", metavar="T", help="When it was: 2027-01-05, or 2027-01-05T09:30:00Z.")
@click.option("--of", type=click.Choice(KINDS, case_sensitive=False), help="The kind of event to undo.")
@click.option("--to", metavar="ID", help="The new id, for rename.")
@click.option("--sensor", metavar="NAME", help="The sensor, for sensor_replaced.")
@click.option(
    "--wait",
    default=10.0,
    type=click.FloatRange(0),
    show_default=True,
    help="Seconds to wait for the answer.",
)
@config_option
@broker_option
def command(
    engine: str,
    kind: str,
    cycle: int | None,
    when: str | None,
    of: str | None,
    to: str | None,
    sensor: str | None,
    wait: float,
    **options: Any,
) -> None:
    """Send an event for engine ID, and say what the daemon made of it.

    KIND is overhaul, failure, retire or sensor_replaced; or undo, rename or forget to correct a mistake.
    With neither --cycle nor --time, it is at the engine's newest reading.
    """
    import msgspec

    from ruld.config import load_settings
    from ruld.domain.readings import Unusable
    from ruld.fleet.outputs import Receipt
    from ruld.mqtt.listening import listening
    from ruld.terminal import printable
    from ruld.wire.events import read_event
    from ruld.wire.topics import Topics, engine_id

    if cycle is not None and when is not None:
        raise click.UsageError("give --cycle or --time, not both")
    for flag, value, needed_by in (
        ("--of", of, "undo"),
        ("--to", to, "rename"),
        ("--sensor", sensor, "sensor_replaced"),
    ):
        if value is None and kind == needed_by:
            raise click.UsageError(f"{kind} needs {flag}")
        if value is not None and needed_by not in (kind, of):
            raise click.UsageError(f"{flag} is only for {needed_by}")
    identity = uuid.uuid4().hex
    fields = {
        "event": kind,
        "cycle": cycle,
        "time": when,
        "of": of,
        "to": to,
        "sensor": sensor,
        "id": identity,
    }
    payload = msgspec.json.encode({key: value for key, value in fields.items() if value is not None})
    try:
        read_event(payload, engine := engine_id(engine), False, str)
    except Unusable as why:
        raise UserError(str(why)) from None

    settings = load_settings(**options)
    topics, answers = Topics(settings.topics, settings.instance), queue.SimpleQueue[Receipt]()
    topic = topics.of("event", engine)
    if "+" in topic or "#" in topic:
        raise UserError(f"{topic} has a wildcard: set RULD_TOPICS__EVENT to this engine's own pattern")

    def take(_: str, answer: bytes) -> None:
        with suppress(msgspec.MsgspecError):
            if (receipt := msgspec.json.decode(answer, type=Receipt)).id == identity:
                answers.put(receipt)

    receipt, deadline = None, time.monotonic() + wait
    with listening(settings, [topics.all_receipts], take) as client, suppress(queue.Empty):
        client.publish(topic, payload, qos=1)
        while receipt is None or receipt.result == "unknown_engine":
            receipt = answers.get(timeout=max(0, deadline - time.monotonic()))
            deadline = min(deadline, time.monotonic() + OTHERS_SECONDS)
    if receipt is None:
        raise UserError(
            f"no daemon answered within {wait:g} s. If it is stopped, the broker keeps the event for it, "
            f"so do not send it again. If it is running, check that this login may write {topic} and "
            f"read {topics.all_receipts}"
        )
    if receipt.result not in ("applied", "waiting", "repeat"):
        raise UserError(printable(receipt.detail))
    click.echo(printable(f"Engine {engine}, {kind}: {receipt.result}; {receipt.detail}."))
