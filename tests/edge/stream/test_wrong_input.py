"""A wrong counter, a bad field, a wrong clock or a mistyped event never leaves a failing engine at `ok`.

NASA's first engines, followed to 10 cycles before failure, with the shipped model.
"""

import json

import numpy as np
import pytest

from ruld.domain.channels import NASA_CHANNELS
from ruld.domain.readings import timestamp
from tests.support.stream import START, event, shipped

ENGINES, HOUR, DAY = 8, 3600, 86_400


@pytest.fixture(scope="module")
def fleet(cmapss):
    table = np.loadtxt(cmapss / "train_FD001.txt", max_rows=2500)
    lives = [table[table[:, 0] == number, 2:][:-10] for number in range(1, ENGINES + 1)]
    return [
        [
            {
                "cycle": row + 1,
                "time": START - (len(life) - row) * 60,
                **dict(zip(NASA_CHANNELS, values, strict=True)),
            }
            for row, values in enumerate(life.tolist())
        ]
        for life in lives
    ]


@pytest.fixture
def play(open_stream, fleet):
    """Sends each engine's life as `spoil` leaves it, and returns each one's last estimate and alert."""

    def played(spoil=lambda life, other: life, batch=7, **options):
        stream = played.stream = open_stream(infer=shipped()[1], **options)
        inputs = [spoil(life, fleet[number - 1]) for number, life in enumerate(fleet)]
        for start in range(0, max(map(len, inputs)), batch):
            stream.process(
                [
                    stream.message(each, str(n))
                    for n, own in enumerate(inputs)
                    for each in own[start : start + batch]
                ]
            )
        return [
            (stream.all.retained("rul", str(n)), stream.all.retained("alert", str(n))) for n in range(ENGINES)
        ]

    return played


def changed(life, at, **changes):
    """Each change is a value, or a function of the reading."""
    rows = range(len(life))[at]
    return [
        each | {key: new(each) if callable(new) else new for key, new in changes.items()}
        if row in rows
        else each
        for row, each in enumerate(life)
    ]


def untimed(life):
    return [{key: value for key, value in each.items() if key != "time"} for each in life]


def borrowed(life, other, at=-20):
    foreign = [each | {"time": life[at - 1]["time"] + row + 1} for row, each in enumerate(other[19:22])]
    return life[:at] + foreign + life[at:]


def in_float32(each):
    return each | {name: float(np.float32(each[name])) for name in NASA_CHANNELS}


NO_TRACE = {
    "three numbered +1024": lambda life, _: changed(life, slice(40, 43), cycle=lambda r: r["cycle"] + 1024),
    "one numbered +45": lambda life, _: changed(life, slice(-20, -19), cycle=lambda r: r["cycle"] + 45),
    "borrowed id": borrowed,
    "sent again as float32": lambda life, _: life + [in_float32(each) for each in life[:60]],
    "newest first": lambda life, _: life[:-120] + life[:-121:-1],
    "a stuck counter": lambda life, _: changed(life, slice(60, None), cycle=60),
    "a counter that slips back": lambda life, _: changed(
        life, slice(-30, None), cycle=lambda r: r["cycle"] - 40
    ),
    "steps of 100": lambda life, _: changed(life, slice(None), cycle=lambda r: 100 * r["cycle"]),
    "a quoted number": lambda life, _: changed(life, slice(50, None), sensor_4=lambda r: str(r["sensor_4"])),
    "NaN in an unused key": lambda life, _: changed(life, slice(50, None), spare=float("nan")),
}


@pytest.mark.parametrize("timed", [True, False], ids=["timed", "untimed"])
@pytest.mark.parametrize("fault", NO_TRACE)
def test_it_leaves_the_clean_estimate(play, fault, timed):
    clean = play(batch=1000)
    spoil = NO_TRACE[fault]
    for (estimate, alert), (expected, _) in zip(
        play(spoil if timed else lambda *lives: untimed(spoil(*lives))), clean, strict=True
    ):
        assert (estimate["life"], estimate["flags"]) == (1, expected["flags"])
        assert estimate["rul"] == pytest.approx(expected["rul"], abs=0.11)
        assert (alert["level"], alert["blind"]) == ("critical", False)


def reset_in_mid_life(life, first, at):
    return untimed(life[first:at] + changed(life, slice(at, None), cycle=lambda r: r["cycle"] - at)[at:])


STILL_CRITICAL = {
    "reset after a late join": lambda life, _: reset_in_mid_life(life, 70, 100),
    "reset soon after joining": lambda life, _: reset_in_mid_life(life, 45, len(life) - 40),
    "reset near the end": lambda life, _: reset_in_mid_life(life, 100, len(life) - 15),
    "text in a sensor": lambda life, _: changed(life, slice(50, None), sensor_4="n/a"),
    "a logger with no clock": lambda life, _: changed(life, slice(50, None), time=641),
    "a clock that falls to 2000": lambda life, _: changed(
        life, slice(50, None), time=lambda r: r["time"] - 27 * 365 * DAY
    ),
    "a counter that leaps by 60,000": lambda life, _: changed(
        life, slice(-60, None), cycle=lambda r: r["cycle"] + 60_000
    ),
    "no counter": lambda life, _: changed(life, slice(50, None), cycle="n/a"),
    "every second cycle": lambda life, _: life[::-2][::-1],
}


@pytest.mark.parametrize("fault", STILL_CRITICAL)
def test_it_is_still_critical(play, fault):
    assert [alert["level"] for _, alert in play(STILL_CRITICAL[fault])] == ["critical"] * ENGINES


def test_a_leap_of_the_counter_does_not_make_a_worn_engine_look_new(play):
    assert max(estimate["rul"] for estimate, _ in play(STILL_CRITICAL["a counter that leaps by 60,000"])) < 35


def test_a_backlog_newest_first_is_not_rejected_and_gets_every_estimate(play, fleet):
    play(NO_TRACE["newest first"])
    sent = play.stream.all
    assert not sent.rejections
    assert len({(each["engine"], each["cycle"]) for each in sent.estimates}) == sum(map(len, fleet))


def test_a_doubt_takes_the_worse_level_and_says_why(open_stream, fleet):
    stream, life = open_stream(infer=shipped()[1]), untimed(fleet[0])
    stream.send(*life[45:60], *changed(life, slice(None), cycle=lambda r: r["cycle"] - len(life) + 40)[-40:])
    alert = stream.all.retained("alert")
    assert (alert["level"], "backlog or a new life" in alert["reason"]) == ("critical", True)


def test_an_alert_clears_for_a_logger_that_sends_every_second_cycle(open_stream, fleet):
    stream = open_stream(infer=shipped()[1])
    assert stream.send(*untimed(fleet[0][::2])).retained("alert")["level"] == "critical"
    assert stream.send(*untimed(fleet[1][:100:2])).retained("alert")["level"] == "ok"


@pytest.mark.parametrize("payload", [b"{", b'{"sensor_2": 1}', b'{"cycle": "n/a"}'])
def test_an_engine_whose_readings_keep_being_rejected_is_blind(open_stream, fleet, payload):
    stream = open_stream(infer=shipped()[1])
    stream.send(*fleet[0][:40], *[payload] * 4)
    assert not stream.all.retained("alert")["blind"]
    stream.restart()
    alert = stream.send(payload).retained("alert")
    assert (alert["blind"], "rejected" in alert["reason"]) == (True, True)
    assert not stream.send(fleet[0][40]).retained("alert")["blind"]
    alert = stream.send(*[payload] * 5, engine="new").retained("alert", "new")
    assert (alert["level"], alert["blind"]) == ("warning", True)


def test_a_failure_ends_a_life_whose_counter_was_wrong(open_stream, fleet):
    stream, life = open_stream(), NO_TRACE["three numbered +1024"](fleet[0], None)
    alert = stream.send(*life, event("failure", len(life))).retained("alert")
    assert (alert["level"], stream.spans()) == ("critical", [(1, 1, len(life), "failed")])


def test_an_overhaul_ends_a_life_whose_counter_is_stuck(stream, fleet):
    stuck = changed(fleet[0], slice(60, None), cycle=60)
    stream.send(*stuck[:80], event("overhaul", 60), *stuck[80:])
    assert [len(readings) for _, readings in stream.lives()] == [80, len(stuck) - 80]


@pytest.mark.parametrize("clock", [100.0, START - 30 * DAY], ids=["1970", "put back"])
def test_a_wrong_gateway_clock_neither_overwrites_times_nor_hides_silence(stream, fleet, clock):
    stream.send(*fleet[0][:5])
    stream.now = clock
    reading = fleet[0][5] | {"time": START}
    assert stream.send(reading).estimates[0]["time"] == timestamp(START)
    assert not stream.maintain(wait=DAY - HOUR).alerts
    stream.restart()
    assert stream.maintain(wait=2 * HOUR).retained("alert")["stale"]
    assert stream.send(event("overhaul", time=START + HOUR)).retained("alert")["event"] == "overhaul"


def test_a_queue_that_lags_does_not_hurry_the_clock(stream, fleet):
    stream.send(*fleet[0][:5])
    for reading in fleet[1][:30]:
        stream.processor.process([stream.message(reading, "8")], now=START + HOUR)
        stream.processor.maintain(START + HOUR + reading["cycle"] % 2)
    assert not any(view.stale for view in stream.processor.views() if view.engine == "7")


def test_setting_the_clock_makes_no_engine_stale(stream, fleet):
    stream.now = 100.0
    stream.send(*untimed(fleet[0][:5]))
    stream.now = START
    assert not stream.maintain().alerts
    assert stream.maintain(wait=DAY + HOUR).retained("alert")["stale"]


def test_other_equipment_is_recorded_whole_and_raises_no_alert(open_stream):
    stream, random = open_stream(infer=shipped()[1], is_default=True), np.random.default_rng(0)
    for length in (100, 80, 90):
        stream.send(
            *({"cycle": cycle, "flow": random.normal(), "kind": "A"} for cycle in range(1, length + 1))
        )
    stream.send(event("failure", 90))
    stream.maintain(wait=2 * DAY)
    assert [len(readings) for _, readings in stream.lives()] == [100, 80, 90]
    assert json.loads(stream.lives()[0][1][0].extra) == {"kind": "A"}
    assert {(each["health"], *each["flags"]) for each in stream.all.estimates} == {("unknown", "recording")}
    assert (stream.all.alerts, stream.all.rejections) == ([], [])
    assert (stream.processor.recording, stream.processor.totals.unknown_regimes) == (True, 0)


def test_a_model_that_was_chosen_says_that_it_cannot_see_other_equipment(stream):
    alert = stream.send(*({"cycle": cycle, "flow": cycle} for cycle in range(1, 9))).retained("alert")
    assert (alert["level"], alert["blind"], stream.processor.recording) == ("warning", True, False)


def test_no_round_puts_more_than_its_share_through_the_model(open_stream, fleet, monkeypatch):
    """The cost in rows, which is what the time follows."""
    monkeypatch.setattr("ruld.scoring.fleet.ROWS_A_ROUND", 3000)
    rows = []
    stream = open_stream(
        limits={"max_payload_bytes": 2**21},
        infer=lambda inputs: rows.append(len(inputs["window"])) or shipped()[1](inputs),
    )
    young = np.array([[each[name] for name in NASA_CHANNELS] for life in fleet for each in life[:30]])
    drawn = young[np.random.default_rng(0).integers(len(young), size=9000)].tolist()
    long_life = [
        {"cycle": row + 1, "time": START - 9000 + row, **dict(zip(NASA_CHANNELS, values, strict=True))}
        for row, values in enumerate(drawn)
    ]

    def cost(*documents):
        rows.clear()
        outgoing = stream.processor.process([stream.message(each) for each in documents])
        return sum(rows), outgoing

    stream.send(long_life[:10], long_life[2010:4000], long_life[4000:6000], long_life[6000:8000])
    stream.send(long_life[8000:8990], long_life[8991:])
    spent, outgoing = cost(long_life[8990])
    assert 0 < spent < 300
    stream.deliver(outgoing)
    spent, outgoing = cost(long_life[2009:9:-1])
    assert spent < 5000
    assert not stream.all.rejections
    stream.restart()  # with estimates still owed
    stream.deliver(outgoing)
    stream.maintain()
    assert {each["cycle"] for each in stream.all.estimates} == set(range(1, 9001))
    assert stream.all.retained("rul")["cycle"] == 9000
