"""How much a backlog makes the model do, counted in rows and not in time."""

import pytest

from ruld.scoring.fleet import MOST_PUT_OFF
from tests.support.stream import START, Sent, estimate_alone, fingerprint, reading

BATCH = 300


def timed(cycles):
    return [reading(cycle, cycle // 50, row=cycle % 50, time=START - 10**5 + cycle) for cycle in cycles]


def turn(stream, documents):
    """As the daemon's loop does while more is waiting."""
    outgoing = stream.processor.process([stream.message(each) for each in documents])
    return stream.deliver(outgoing + stream.processor.maintain(stream.now))


def test_a_backlog_newest_first_is_read_again_once(stream):
    inferred, documents = [], timed(range(1, 8 * BATCH + 1))
    stream.infer = lambda inputs: inferred.append(len(inputs["window"])) or fingerprint(inputs)
    for start in reversed(range(0, len(documents), BATCH)):
        turn(stream, documents[start : start + BATCH][::-1])
    stream.maintain()
    assert sum(inferred) < 1.5 * len(documents)
    assert {cycle for _, cycle in stream.all.places} == {each["cycle"] for each in documents}
    assert stream.all.retained("rul")["rul"] == pytest.approx(estimate_alone(documents, fingerprint)["rul"])


def test_a_flood_with_late_readings_in_every_batch_still_gets_estimates(stream):
    holes = range(2, 2 * MOST_PUT_OFF + 6, 2)
    stream.send(*timed(cycle for cycle in range(1, 101) if cycle not in holes))
    sent = Sent()
    for hole in holes:
        sent.messages += turn(stream, timed([hole] * BATCH)).messages
    assert len(sent.estimates) > MOST_PUT_OFF
