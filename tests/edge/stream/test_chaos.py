"""Input with no sense in it has no right answer, but some things must hold whatever it is."""

import random

import pytest

from tests.support.stream import event, reading

CYCLES = [*range(13), 58, 59, 60, 61, 62, 200, 201, 202, 5000, 5001, 5002]
KINDS = ["overhaul", "overhaul", "failure", "retire", "sensor_replaced"]


def nonsense(seed):
    chance, documents = random.Random(seed), []
    while len(documents) < 70:
        cycle, source = chance.choice(CYCLES), chance.randrange(4)
        if chance.random() < 0.25:
            documents.append(event(chance.choice(KINDS), cycle, sensor="T24"))
        else:
            documents += [reading(cycle + step, source) for step in range(chance.choice([1, 1, 2, 4]))]
    return documents


def outcome(stream):
    lives = [(life.number, life.origin, life.events, stored) for life, stored in stream.lives()]
    newest = stream.all.retained("rul")
    return (
        lives,
        newest["life"],
        newest["cycle"],
        newest["flags"],
    )


@pytest.mark.parametrize("seed", range(30))
def test_batches_and_restarts_change_nothing(open_stream, seed):
    documents = nonsense(seed)
    whole, pieces = open_stream(), open_stream()
    whole.send(*documents)
    for start in range(0, len(documents), 5):
        pieces.send(*documents[start : start + 5])
        pieces.restart()
    assert outcome(pieces) == outcome(whole)
    assert "internal_error" not in whole.all.reasons

    lives = [life for life, _ in whole.lives()]
    assert [life.number for life in lives] == sorted({life.number for life in lives})
    retained = whole.all.retained("rul")
    assert (retained["life"], retained["cycle"]) == (lives[-1].number, lives[-1].counters[-1])
    whole.restart()
    again = whole.connect()
    if not whole.processor.views():  # it has retired
        assert whole.all.retained("alert")["event"] == "retire" and not again.messages
        return
    assert again.retained("rul") == retained | {"rul": pytest.approx(retained["rul"], abs=0.11)} | {
        bound: pytest.approx(retained[bound], abs=0.11) for bound in ("rul_low", "rul_high")
    }
    assert again.retained("alert") == whole.all.retained("alert")
