"""`ruld event`: send one event, and say what the daemon made of it."""

import json
import queue
import time
import uuid
from contextlib import suppress
from typing import Any

import click

from ruld.commands.daemon_options import broker_option, config_option
from ruld.errors import UserError

KINDS = (
    "overhaul",
    "failure",
    "retire",
    "sensor_replaced",
    "accept",
    "acknowledge",
    "note",
    "rename",
    "forget",
)
DETAILS = ("component", "by", "note", "undoes", "of", "to", "sensor")
NEEDED = {"undo": "of", "rename": "to", "sensor_replaced": "sensor", "acknowledge": "by", "note": "note"}
ONLY_FOR = {"of": "undo", "undoes": "undo", "to": "rename", "sensor": "sensor_replaced"}
OTHERS_SECONDS = 1.0  # for the daemon that has the engine, once another has said that it has not


@click.command("event")
@click.argument("engine", metavar="ID")
@click.argument("kind", metavar="KIND", type=click.Choice([*KINDS, "undo"], case_sensitive=False))
@click.option("--cycle", type=click.IntRange(0), help="The life's last cycle, or a new sensor's first.")
@click.option("--time", "when", metavar="T", help="When it was: 2027-01-05, or 2027-01-05T09:30:00Z.")
@click.option("--component", metavar="NAME", help="The part that it is about, if not the whole machine.")
@click.option("--by", metavar="NAME", help="Who makes this entry.")
@click.option("--note", metavar="TEXT", help="Words to keep with it.")
@click.option("--id", "identity", metavar="TEXT", help="Its own id, such as a work order's number.")
@click.option("--undoes", metavar="TEXT", help="The id of the event to undo.")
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
    identity: str | None,
    wait: float,
    **options: Any,
) -> None:
    """Send an event for engine ID, and say what the daemon made of it.

    KIND is overhaul, failure, retire or sensor_replaced; acknowledge, accept or note to answer an alert;
    or undo, rename or forget to correct a mistake.
    With neither --cycle nor --time, it is at the engine's newest reading.
    """
    import msgspec

    from ruld.config import load_settings
    from ruld.domain.readings import Unusable
    from ruld.history.corrections import Receipt
    from ruld.mqtt.listening import listening
    from ruld.terminal import printable
    from ruld.wire.events import read_event
    from ruld.wire.topics import Topics, engine_id

    if cycle is not None and when is not None:
        raise click.UsageError("give --cycle or --time, not both")
    details = {name: value for name in DETAILS if (value := options.pop(name)) is not None}
    _check(kind, details)
    identity = identity or uuid.uuid4().hex
    fields = {"event": kind, "cycle": cycle, "time": when, "id": identity, **details}
    payload = json.dumps({key: value for key, value in fields.items() if value is not None}).encode()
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


def _check(kind: str, details: dict[str, str]) -> None:
    for name, owner in ONLY_FOR.items():
        if name in details and owner not in (kind, details.get("of")):
            raise click.UsageError(f"--{name} is only for {owner}")
    if kind in NEEDED and NEEDED[kind] not in details and "undoes" not in details:
        raise click.UsageError(f"{kind} needs --{NEEDED[kind]}")
