"""The rules that sort an engine's readings and events into lives. No I/O."""

from ruld.history.lives.arrivals import Arrivals, ArrivedEvent
from ruld.history.lives.derivation import Derivation, DerivedLife, FirstLife, derive_lives

__all__ = ["Arrivals", "ArrivedEvent", "Derivation", "DerivedLife", "FirstLife", "derive_lives"]
