"""What the fleet gives its caller to publish."""

from typing import Literal, NamedTuple

from msgspec import Struct

from ruld.alerts.state import Alert
from ruld.domain.estimates import Estimate
from ruld.domain.readings import Event, Reading, Unusable


class Late(NamedTuple):
    """A late reading's own estimate, which is not retained."""

    estimate: Estimate


class Cleared(NamedTuple):
    """A retained message that is no longer true."""

    engine: str
    topic: Literal["rul", "alert"]


class Refusal(NamedTuple):
    engine: str
    subject: Reading | Event | None
    why: Unusable


class Receipt(Struct, frozen=True):
    """What was made of an event."""

    id: str | None
    engine: str
    result: Literal["applied", "waiting", "repeat", "unused", "unknown_engine", "rejected"]
    detail: str


Output = Estimate | Late | Alert | Cleared | Refusal
