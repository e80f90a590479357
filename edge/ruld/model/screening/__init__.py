"""Finds the sensors that cannot be believed, and fills them in from the others."""

from ruld.model.screening.faults import Fault
from ruld.model.screening.filling import fill_in
from ruld.model.screening.limits import ScreenLimits, within_range
from ruld.model.screening.readings import Screened, memory_fields, screen, set_aside, without

__all__ = [
    "Fault",
    "ScreenLimits",
    "Screened",
    "fill_in",
    "memory_fields",
    "screen",
    "set_aside",
    "within_range",
    "without",
]
