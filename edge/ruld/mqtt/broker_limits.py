"""The limits that an MQTT 5 broker announces when it accepts a connection."""

from dataclasses import dataclass
from functools import cached_property

from paho.mqtt.properties import Properties

SESSION_NEVER_EXPIRES = 0xFFFFFFFF
# Below this, a rejection that quotes its whole 1,024 bytes may not fit. Estimates and alerts are smaller.
ROOMY_PACKET_BYTES = 8192


@dataclass(frozen=True)
class BrokerLimits:
    receive_maximum: int = 65535  # of our messages in flight
    max_packet_bytes: int | None = None
    session_seconds: int = SESSION_NEVER_EXPIRES

    @classmethod
    def announced(cls, properties: Properties | None) -> "BrokerLimits":
        return cls(
            getattr(properties, "ReceiveMaximum", cls.receive_maximum),
            getattr(properties, "MaximumPacketSize", cls.max_packet_bytes),
            getattr(properties, "SessionExpiryInterval", cls.session_seconds),
        )

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """Those of them that weaken a promise."""
        found = []
        if self.session_seconds != SESSION_NEVER_EXPIRES:
            found.append(
                f"the broker's session expiry is {self.session_seconds:,} s: "
                "if the daemon is away for longer, what was published meanwhile is lost"
            )
        if self.max_packet_bytes and self.max_packet_bytes < ROOMY_PACKET_BYTES:
            found.append(
                f"the broker's maximum packet size is {self.max_packet_bytes:,} bytes: "
                "larger alerts and rejections are shortened, and larger estimates are set aside"
            )
        return tuple(found)
