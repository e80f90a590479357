"""How a life begins and ends."""

from enum import Enum
from typing import Literal

LATEST_START = 5  # a life first seen at a later cycle than this was joined late
MAX_GAP = 50  # cycles; a longer jump must be confirmed

Outcome = Literal["failed", "preventive", "running"]


class Origin(str, Enum):
    """How a life's first reading came to be its first."""

    FIRST_SEEN = "first_seen"
    EVENT = "event"
    RESTART = "restart"
