"""Old readings that look like a new life clear no alert. A life that is really new still does."""

import pytest

from tests.support.stream import event, life_of, readings

HOUR = 3600
WORN_AT = len(life_of(0)) - 20
WORN, LATER = readings(1, WORN_AT), readings(WORN_AT + 1, WORN_AT + 15)


def send(stream, documents, every=0, batch=20, engine="7"):
    for start in range(0, len(documents), batch):
        messages = []
        for document in documents[start : start + batch]:
            stream.now += every
            messages.append(stream.message(document, engine))
        stream.process(messages)
    return stream.all.retained("alert")


def levels_since(stream, count):
    return {alert["level"] for alert in stream.all.alerts[count - 1 :] if alert["engine"] == "7"}


@pytest.mark.parametrize("every", [HOUR, 0], ids=["live", "replayed"])
@pytest.mark.parametrize("batch", [1, 500])
@pytest.mark.parametrize("ending", ["overhaul", "failure"])
@pytest.mark.parametrize("with_events", [False, True])
def test_pruned_lives_that_are_sent_again(gateway, every, batch, ending, with_events):
    stream, old = gateway(limits={"max_lives": 2}), [readings(1, 70 + n, seed=n) for n in (1, 2, 3)]
    for life, kind in zip(old, (ending, "overhaul", "overhaul"), strict=True):
        send(stream, [*life, event(kind, len(life))], every)
    assert send(stream, WORN, every)["level"] == "critical"
    count = len(stream.all.alerts)
    endings = [[event(ending, 71)] * with_events, [event("overhaul", 72)] * with_events]
    send(stream, old[0] + endings[0] + old[1] + endings[1], batch=batch)
    stream.restart()
    send(stream, LATER, HOUR, 1)
    assert levels_since(stream, count) == {"critical"}


@pytest.mark.parametrize("first", [1, 120])
@pytest.mark.parametrize("step", [None, 0.01, HOUR], ids=["untimed", "timed as it is sent", "timed ahead"])
def test_a_life_from_before_the_first_that_was_seen(gateway, first, step):
    stream = gateway()
    send(stream, WORN, HOUR)
    count, stream.now = len(stream.all.alerts), stream.now + HOUR
    old = [
        each | {"cycle": first + at} | ({"time": stream.now + at * step} if step else {})
        for at, each in enumerate(readings(1, 80, seed=1))
    ]
    send(stream, old, 0.01)
    assert levels_since(stream, count) == {"critical"}


@pytest.mark.parametrize("every", [HOUR, 0], ids=["live", "replayed"])
@pytest.mark.parametrize("is_new", [False, True])
def test_a_rename_leaves_it_to_the_next_readings(gateway, every, is_new):
    stream = gateway()
    send(stream, WORN, every)
    alert = send(stream, [*readings(1, 70, seed=1), event("rename", to="7")], every, engine="O7")
    assert (alert["level"], "backlog or a new life" in alert["reason"]) == ("critical", True)
    count, alert = len(stream.all.alerts), send(stream, readings(71, 82, 1) if is_new else LATER, every, 1)
    assert alert["level"] == "ok" if is_new else levels_since(stream, count) == {"critical"}


@pytest.mark.parametrize("proof", ["pace", "event", "later readings"])
def test_a_life_that_is_new_clears_the_alert(gateway, proof):
    stream = gateway()
    send(stream, WORN, HOUR)
    alert = send(stream, readings(1, 60, seed=1), HOUR if proof == "pace" else 0)
    if proof != "pace":
        assert alert["level"] == "critical"
        more = [event("overhaul", WORN_AT)] if proof == "event" else readings(61, 70, seed=1)
        alert = send(stream, more, HOUR)
    assert (alert["life"], alert["level"]) == (2, "ok")
