"""The limit: paho at QoS 1 in and out, doing no work."""

import socket
import sys
from collections.abc import Callable

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion


def serve(port: int, answer: Callable[[MQTTMessage], bytes | str], topics: str = "engines/+/cycle") -> None:
    """Speaks MQTT 3.1.1, at which paho is faster than at 5. Prints a line once it is subscribed."""
    client = Client(CallbackAPIVersion.VERSION2)
    client.max_inflight_messages = 0
    client.on_socket_open = lambda _, __, sock: sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.on_connect = lambda *_: client.subscribe(topics, 1)
    client.on_subscribe = lambda *_: print("ready", flush=True)
    client.on_message = lambda _, __, message: client.publish(
        f"engines/{message.topic.split('/')[1]}/rul", answer(message), 1, retain=True
    )
    client.connect("127.0.0.1", port)
    client.loop_forever()


if __name__ == "__main__":
    serve(int(sys.argv[1]), lambda message: message.payload, *sys.argv[2:])
