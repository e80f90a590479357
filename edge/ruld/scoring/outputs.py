"""What scoring gives its caller to publish."""

from typing import Literal, NamedTuple

from ruld.alerts.state import Alert
from ruld.domain.estimates import Estimate
from ruld.domain.readings import Event, Reading, Unusable


class OfComponent(NamedTuple):
    """For the component's own topic. The machine's topics get bare estimates and alerts."""

    message: Estimate | Alert


class Late(NamedTuple):
    """A late reading's own estimate, which is not retained."""

    estimate: Estimate
    component: str | None = None


class Cleared(NamedTuple):
    """A retained message that is no longer true."""

    engine: str
    topic: Literal["rul", "alert"]
    component: str | None = None


class Refusal(NamedTuple):
    engine: str
    subject: Reading | Event | None
    why: Unusable


Output = Estimate | Alert | OfComponent | Late | Cleared | Refusal
