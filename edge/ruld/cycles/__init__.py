"""From samples to cycles, by one rule for live input and for files. No I/O."""

from ruld.cycles.assembler import Assembler, Cycles
from ruld.cycles.measures import Measure
from ruld.cycles.samples import Samples, text_value

__all__ = ["Assembler", "Cycles", "Measure", "Samples", "text_value"]
