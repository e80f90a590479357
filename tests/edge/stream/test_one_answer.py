"""Faults and corrections in any order: the daemon, `predict`, and export then import give the true answer.

The test knows what really happened, so it needs none of the life rules.
"""

import json
import random
from dataclasses import dataclass, field

import pytest

from ruld.domain.lives import Origin
from ruld.domain.readings import timestamp
from tests.support.stream import START, estimate_alone, event, life_of, reading, shipped
from tests.support.tables import parse, run, write_csv


@dataclass
class Truth:
    lives: list = field(default_factory=list)  # each its origin, outcome and clean readings
    readings: list = field(default_factory=list)  # as the logger sent them
    events: list = field(default_factory=list)


def invent(chance):
    truth, time, counter, origin = Truth(), START - 50_000, 0, Origin.FIRST_SEEN
    if chance.random() < 0.3:
        counter = chance.choice([150, 14_000])
    count = chance.randint(1, 3)
    for number in range(count):
        seed, length = chance.randrange(4), chance.randint(60, 90)
        worn = chance.choice([0, len(life_of(seed)) - length - 8])
        clean = [
            reading(counter + row + 1, seed, worn + row, time=time + 60 * row) | {"oil": number + row / 100}
            for row in range(length)
        ]
        truth.readings += spoilt(clean, chance)
        time, counter = time + 60 * length + 600, counter + length
        kind = chance.choice(["overhaul", "failure", None]) if number < count - 1 else "running"
        truth.lives.append((origin, {"overhaul": "preventive", "failure": "failed"}.get(kind, kind), clean))
        if kind in ("overhaul", "failure"):
            truth.events.append(event(kind, time=timestamp(time - 300)))
        origin = Origin.EVENT if kind else Origin.RESTART
        counter *= bool(kind) and chance.random() < 0.5
    return truth


def spoilt(clean, chance):
    sent = list(clean)
    for at in chance.sample([10, 25, 40], chance.randint(0, 3)):
        fault, length = (
            chance.choice(["ahead", "stuck", "borrowed", "float32", "quoted"]),
            chance.randint(1, 4),
        )
        offset = chance.choice([45, 1024, 10**6])
        for row in range(at, at + length):
            each = clean[row]
            if fault in ("ahead", "stuck"):
                sent[row] = each | {
                    "cycle": each["cycle"] + offset if fault == "ahead" else clean[at - 1]["cycle"]
                }
            elif fault == "borrowed":
                sent.append(reading(777 + row, seed=9, time=clean[at]["time"] + 1 + row - at))
            elif fault == "float32":
                sent.append(each | {"sensor_9": each["sensor_9"] + 1e-9})
            else:
                sent[row] = each | {"sensor_4": str(each["sensor_4"])}
    return sent


def messages_of(truth, chance):
    """Each with the id that it is sent under. All are shuffled, but an undo follows what it undoes."""
    found = [("7", each) for each in truth.readings + truth.events]
    found += chance.sample(found, 10)
    if chance.random() < 0.7:
        chance.shuffle(found)
    mistyped = chance.sample(range(len(found)), chance.choice([0, 15]))
    found = [
        ("O7" if n in mistyped and "event" not in each else name, each)
        for n, (name, each) in enumerate(found)
    ]
    for number in range(chance.randint(0, 3)):
        mistake = chance.choice(
            [
                event("failure", 5000 + number),
                event("overhaul", time=START - 49_000 + number),
                event("forget"),
                event("rename", to="8"),
            ]
        )
        at = chance.randrange(5, len(found))
        if all(each.get("of") != mistake["event"] for _, each in found):
            found.insert(at, ("7", mistake | {"id": f"m{number}"}))
            found.insert(
                chance.randrange(at + 1, len(found) + 1),
                ("7", mistake | {"event": "undo", "of": mistake["event"], "id": f"u{number}"}),
            )
    return [*found, ("O7", event("rename", to="7"))]


def summary(estimate):
    flags = estimate["flags"].split("|") if isinstance(estimate["flags"], str) else estimate["flags"]
    return float(estimate["rul"]), float(estimate["rul_low"]), [flag for flag in flags if flag]


@pytest.mark.parametrize("seed", range(25))
def test_one_answer(open_stream, tmp_path, seed):
    chance = random.Random(seed)
    truth, infer = invent(chance), shipped()[1]
    stream, calm = open_stream(infer=infer), open_stream(infer=infer)
    waiting = [stream.message(each, name) for name, each in messages_of(truth, chance)]
    while waiting:
        size = chance.choice([1, 5, 40, 100])
        stream.process(waiting[:size])
        waiting = waiting[size:]
        if chance.random() < 0.2:
            stream.restart()
    assert "internal_error" not in stream.all.reasons

    origin, _, newest = truth.lives[-1]
    rul, low, flags = summary(estimate_alone(newest, infer, origin))
    expected = pytest.approx(rul, abs=0.11), pytest.approx(low, abs=0.11), flags
    outcomes = [(len(readings), outcome) for _, outcome, readings in truth.lives]
    calm.send(*(each for *_, readings in truth.lives for each in readings), *truth.events)

    def check(daemon, sent):
        assert [(len(readings), life.outcome) for life, readings in daemon.lives()] == outcomes
        assert summary(sent.retained("rul")) == expected
        assert [view.engine for view in daemon.processor.views()] == ["7"]
        for key in ("life", "level", "blind", "failed_sensors", "event"):
            assert sent.retained("alert")[key] == calm.all.retained("alert")[key]

    check(stream, stream.all)
    rows = [{"engine": "7", **each, "time": timestamp(each["time"])} for each in truth.readings]
    chance.shuffle(rows)
    rows += [{"engine": "7", "event": each["event"], "time": each["time"]} for each in truth.events]
    (exported := tmp_path / "export.csv").write_text(run("export", "--state-dir", stream.folder))
    for table in (write_csv(tmp_path / "sent.csv", rows), exported):
        last = parse(run("predict", table))[-1]
        assert (int(last["life"]), summary(last)) == (len(truth.lives), expected)

    moved = open_stream(infer=infer)
    moved.journal.close()
    run("import", exported, "--state-dir", moved.folder)
    moved.start()
    check(moved, moved.connect())
    assert len({json.dumps(alert) for alert in stream.all.alerts}) == len(
        {a["id"] for a in stream.all.alerts}
    )
