import pytest

from ruld.alerts.state import Alert
from ruld.domain.estimates import Estimate
from ruld.views.source import EngineView

NOON = 1_798_804_800  # on 1 January 2027


def make_estimate(engine, rul, **changes):
    known = rul is not None
    health = "unknown" if not known else "critical" if rul <= 30 else "degrading" if rul <= 80 else "normal"
    low, high = (max(rul - 5, 0), rul + 5) if known else (None, None)
    fields = {"life": 1, "cycle": 40, "capped": False, "regime": 2 if known else None, "flags": ()}
    fields |= {"health": health, "model": "m", "time": "2027-01-01T12:00:00.000Z"}
    return Estimate(engine=engine, rul=rul, rul_low=low, rul_high=high, **fields | changes)


def make_alert(engine, level, **changes):
    fields = {"id": "1", "episode": "1", "life": 1, "cycle": 40, "stale": False, "reason": "", "time": ""}
    fields |= {"sensors": (), "failed_sensors": (), "blind": False, "event": None}
    fields |= {"since": "2026-12-20T08:00:00.000Z", "cause": None if level == "ok" else "wear"}
    return Alert(engine=engine, level=level, **fields | changes)


def make_view(estimate, alert=None, heard_at=NOON, **more):
    return EngineView((estimate or alert).engine, estimate, alert, heard_at, heard_at=heard_at, **more)


@pytest.fixture
def estimate():
    return make_estimate


@pytest.fixture
def alert():
    return make_alert


@pytest.fixture
def view():
    return make_view
