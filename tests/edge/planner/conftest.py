import pytest

from ruld.alerts.state import Alert
from ruld.domain.estimates import Estimate


@pytest.fixture
def estimate():
    def make(engine, rul, **changes):
        known = rul is not None
        health = (
            "unknown" if not known else "critical" if rul <= 30 else "degrading" if rul <= 80 else "normal"
        )
        low, high = (rul - 5, rul + 5) if known else (None, None)
        fields = {"life": 1, "cycle": 40, "capped": False, "regime": 2 if known else None, "flags": ()}
        fields |= {"health": health, "model": "m", "time": "2027-01-01T12:00:00.000Z"}
        return Estimate(engine=engine, rul=rul, rul_low=low, rul_high=high, **fields | changes)

    return make


@pytest.fixture
def alert():
    def make(engine, level, **changes):
        fields = {"id": "1", "episode": "1", "life": 1, "cycle": 40, "stale": False, "reason": "", "time": ""}
        fields |= {"sensors": (), "failed_sensors": (), "blind": False, "event": None}
        return Alert(engine=engine, level=level, **fields | changes)

    return make
