"""A source with a dead battery loses its clock and its counter together, at each power cut."""

import pytest

from tests.support.stream import life_of, reading, shipped

HOUR, MONTH, YEAR_2000 = 3600, 30 * 86_400, 946_684_800
WORN_AT, BATCH = len(life_of(0)) - 8, 12
COUNTERS = {  # from the true cycle, and the cycles since the last cut
    "kept": lambda cycle, since: cycle,
    "restarts": lambda cycle, since: since + 1,
    "is 0": lambda cycle, since: 0,
    "absent": lambda cycle, since: None,
}
CLOCKS = {
    "reset": lambda time, since: YEAR_2000 + since * HOUR,
    "put back": lambda time, since: time - MONTH,
    "frozen": lambda time, since: YEAR_2000,
}


def last_alert(stream, counter, clock, cuts, is_live):
    began = stream.now - (0 if is_live else WORN_AT * HOUR)
    messages = []
    for cycle in range(1, WORN_AT + 1):
        document = reading(cycle, time=began + cycle * HOUR)
        stream.now = document["time"] if is_live else stream.now
        for cut in (each for each in cuts if each <= cycle):
            document["cycle"] = COUNTERS[counter](cycle, cycle - cut)
            document["time"] = CLOCKS[clock](document["time"], cycle - cut)
        messages.append(stream.message(document))
    for start in range(0, len(messages), BATCH):
        stream.process(messages[start : start + BATCH])
    return stream.all.retained("alert")


@pytest.mark.parametrize("is_live", [True, False], ids=["live", "replayed"])
@pytest.mark.parametrize("cuts", [(131,), (71, 131)], ids=["once", "twice"])
@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("counter", COUNTERS)
def test_a_failing_engine_is_followed(open_stream, counter, clock, cuts, is_live):
    alert = last_alert(open_stream(infer=shipped()[1]), counter, clock, cuts, is_live)
    is_like_old_history = not is_live and clock == "put back" and counter in ("restarts", "absent")
    assert (alert["level"], alert["blind"]) == (
        ("warning", True) if is_like_old_history else ("critical", False)
    )
    assert not alert["since"].startswith("2000")
