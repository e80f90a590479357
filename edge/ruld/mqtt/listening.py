"""A visit to a broker, in a session apart from the daemon's."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from paho.mqtt.client import Client, MQTTMessage

from ruld.config import Settings
from ruld.mqtt.client import connect


@contextmanager
def listening(
    settings: Settings, filters: Sequence[str], take: Callable[[str, bytes], None]
) -> Iterator[Client]:
    """`take` gets each topic and payload, on the client's thread."""

    def on_message(message: MQTTMessage) -> None:
        with suppress(UnicodeDecodeError):  # a topic that is not UTF-8 would end the thread
            take(message.topic, bytes(message.payload))

    client = connect(settings, on_message, filters)
    try:
        yield client
    finally:
        client.disconnect()
        client.loop_stop()
