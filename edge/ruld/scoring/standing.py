"""What an engine's lives and events mean for its alert, after its newest reading."""

from ruld.alerts.state import Standing
from ruld.history.lives import Derivation, DerivedLife
from ruld.history.lives.arrivals import ADJACENT
from ruld.history.lives.events import Placed

_GRAVITY = ("overhaul", "failure", "retire")


def standing_of(derivation: Derivation, component: str | None) -> Standing:
    lives, places = derivation.of(component)
    life, before = lives[-1], lives[-2] if lives[1:] else None
    number = life.number
    endings = [each.event for at, each in places.values() if at == len(lives) - 1 and _shows(each, life)]
    if before and not endings and not len(life.rows):
        endings = before.endings
        if any(event.kind != "overhaul" for event in endings):
            number = before.number
    gravest = max(endings, key=lambda event: _GRAVITY.index(event.kind), default=None)
    return Standing(number, gravest, before is not None and before.outcome == "failed")


def _shows(pending: Placed, life: DerivedLife) -> bool:
    """An engine that is still sending readings, well short of its retirement, keeps its alerts."""
    event = pending.event
    if event.kind == "retire":
        is_near = event.time is None and (event.cycle - life.counters[-1:] <= ADJACENT).all()
        return not pending.heard_since or bool(is_near)
    return event.kind == "failure"
