import math

import numpy as np
import pytest

from ruld.cycles import Assembler, Measure, Samples, text_value
from ruld.cycles.state import AssemblerState
from ruld.domain.cycle_rule import CycleRule

SECOND = 10**6
NAN = math.nan


def assemble(rows, measures=(), **rule):
    """(number, second, values) for each cycle in one engine's (second, tag, value) rows."""
    tags = sorted({tag for _, tag, _ in rows})
    assembler = Assembler(CycleRule.parse(**rule), tags, measures)
    samples = Samples(
        np.zeros(len(rows), int),
        np.array([round(second * SECOND) for second, _, _ in rows]),
        np.array([tags.index(tag) for _, tag, _ in rows]),
        np.array([text_value(value) if isinstance(value, str) else value for *_, value in rows], float),
    )
    cycles = assembler.whole(samples)
    return [
        (
            number,
            time / SECOND,
            pytest.approx(dict(zip(assembler.channels, values, strict=True)), nan_ok=True),
        )
        for number, time, values in zip(cycles.number, cycles.time, cycles.values, strict=True)
    ]


def test_a_channel_is_its_mean_over_time_and_a_value_holds():
    rows = [(0, "cycle", 7), (0, "a", 10), (0, "b", 5), (9, "a", 20), (10, "cycle", 8), (15, "a", 40)]
    assert assemble(rows) == [(7, 9, {"a": 11, "b": 5}), (8, 15, {"a": 30, "b": 5})]


def test_runs_leave_out_idle_time_and_settling_and_a_blip_is_no_cycle():
    rows = [(0, "rpm", 0), (10, "rpm", 600), (12, "rpm", 900), (20, "rpm", 0), (30, "rpm", 700)]
    rows += [(31, "rpm", 0), (40, "rpm", 800), (50, "rpm", 100), (60, "rpm", 999)]
    assert assemble(rows, running="rpm > 500", settle="2s") == [(1, 12, {"rpm": 900}), (2, 40, {"rpm": 800})]


def test_a_bad_running_tag_does_not_split_a_run_and_bad_time_does_not_count():
    rows = [(0, "on", "true"), (0, "a", 1), (1, "on", NAN), (1, "a", 99), (5, "on", 1), (5, "a", 3)]
    rows += [(6, "a", "I/O Timeout"), (9, "on", "OFF"), (10, "on", 1), (11, "on", 0)]
    assert assemble(rows, running="on") == [(1, 6, {"a": 2}), (2, 10, {"a": NAN})]


def test_a_run_may_be_named_by_text_and_numbered_by_a_counter():
    rows = [(0, "mode", "Run"), (0, "a", 1), (0, "cycle", 40), (1, "cycle", 41), (5, "mode", "Idle")]
    assert assemble(rows, running="mode == 'RUN'") == [(41, 1, {"a": 1})]


def test_periods_keep_to_the_clock_and_a_dead_source_makes_none():
    rows = [(1005, "a", 1), (1015, "a", 3), (10**9 + 5, "a", 5), (10**9 + 10, "a", 0)]
    assert assemble(rows, every="10s") == [
        (1, 1005, {"a": 1}),
        (2, 1015, {"a": 2}),
        (10**8 - 99, 10**9 + 5, {"a": 4}),
    ]


def test_periods_of_running_time():
    rows = [
        (0, "on", 1),
        (0, "a", 1),
        (6, "on", 0),
        (7, "a", 6),
        (100, "on", 1),
        (109, "a", 0),
        (114, "on", 0),
    ]
    assert assemble(rows, every="10s", running="on") == [(1, 100, {"a": 3}), (2, 109, {"a": 3})]


def test_so_much_on_a_counter_that_resets():
    hours = [0.1, 0.2, 0.3, 0.5, 0.0]
    rows = [(i, tag, value) for i, hour in enumerate(hours) for tag, value in (("Hours", hour), ("a", i))]
    assert assemble(rows, every=0.3, counter="hours") == [
        (1, 1, {"a": 0.5}),
        (2, 3, {"a": 2.5}),
        (1, 4, {"a": 4}),
    ]


def test_one_tag_feeds_several_channels_in_other_units():
    measures = [Measure("v", how, how, -2, 1) for how in ("mean", "max", "min", "std", "rms", "last")]
    rows = [(0, "cycle", 1), (0, "v", 1), (1, "v", 3), (2, "cycle", 2), (2, "max", 0)]
    wanted = {"mean": -3, "max": -1, "min": -5, "std": 2, "rms": 13**0.5, "last": -5, "unmapped max": NAN}
    assert assemble(rows, measures)[0] == (1, 1, wanted)


def test_a_tag_that_should_report_and_does_not_is_missing():
    rows = [(0, "a", 1), (0, "b", 2)] + [(10 * n, "cycle", n) for n in range(3)]
    cycles = assemble(rows, [Measure("a", "a", reports_seconds=6)])
    assert [values for *_, values in cycles] == [{"a": 1, "b": 2}, {"a": 1, "b": 2}, {"a": NAN, "b": 2}]


def test_of_two_samples_at_one_time_the_first_stands():
    assert assemble([(0, "a", 1), (0, "cycle", 1), (0, "a", 2)]) == [(1, 0, {"a": 1})]


def test_a_steady_tag_is_exact_and_marked_as_held():
    time = np.array([0, 0, 3, 10, 17]) * SECOND
    samples = Samples(np.zeros(5, int), time, np.array([1, 0, 0, 0, 0]), np.array([0.1, 1, 2, 3, 4]))
    cycles = Assembler(CycleRule(), ["cycle", "a"]).whole(samples)
    assert cycles.values[:, 0].tolist() == [0.1] * 4
    assert cycles.held[:, 0].tolist() == [False, True, True, True]


def test_engines_whose_times_together_would_overflow_and_engines_with_no_sample():
    engine, time = np.repeat(np.arange(0, 800, 2), 2), np.tile([0, 10**17], 400)
    cycles = Assembler(CycleRule(), ["cycle"]).whole(Samples(engine, time, 0 * engine, time / 10**17))
    assert (cycles.engine.tolist(), cycles.time.tolist()) == (engine.tolist(), time.tolist())


RULES = [
    {},
    {"settle": "2s"},
    {"running": "on"},
    {"running": "a > 0.3", "settle": "1s"},
    {"every": "7s"},
    {"every": "7s", "running": "on", "settle": "1s"},
    {"every": 2, "running": "on"},
]
TAGS = ["cycle", "on", "a", "b"]
MEASURES = [Measure("a", "a"), *(Measure("a", how, how) for how in ("std", "max", "last"))]
MEASURES += [Measure("b", "b", reports_seconds=2), Measure("on", "on", reports_seconds=6)]


def random_samples(seed, count=600):
    random = np.random.default_rng(seed)
    second, tag = np.sort(random.integers(0, 200, count)), random.integers(0, 4, count)
    value = np.select(
        [tag == 0, tag == 1], [second // 9 % 15, random.random(count) < 0.7], random.random(count)
    )
    value[random.random(count) < 0.1] = NAN
    return Samples(random.integers(0, 3, count), second * SECOND, tag, value)


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_any_division_into_lots_gives_the_same_cycles(rule):
    assembler = Assembler(CycleRule.parse(**rule), TAGS, MEASURES)
    for seed in range(4):
        samples = random_samples(seed)
        wanted, _ = assembler.advance(AssemblerState.new(3, 4), samples)
        progress, lots = AssemblerState.new(3, 4), []
        for rows in np.split(np.arange(600), np.sort(np.random.default_rng(seed).integers(0, 600, 60))):
            cycles, progress = assembler.advance(progress, samples.take(rows))
            lots.append(cycles)
        *found, _ = [np.concatenate(column) for column in zip(*lots, strict=True)]  # the last is by run
        order = np.argsort(found[0], kind="stable")
        assert len(order) > 10
        for one, other in zip(found, wanted[:-1], strict=True):
            np.testing.assert_allclose(one[order], other, rtol=1e-12, atol=1e-12)


def test_a_large_table_in_blocks_gives_the_same_cycles(monkeypatch):
    assembler, samples = Assembler(CycleRule.parse("on"), TAGS, MEASURES), random_samples(0)
    wanted = assembler.whole(samples)
    monkeypatch.setattr("ruld.cycles.assembler.BLOCK_SAMPLES", 100)
    for one, other in zip(assembler.whole(samples), wanted, strict=True):
        np.testing.assert_array_equal(one, other)


def test_runs_agree_with_a_walk_through_each_second():
    samples = random_samples(1)
    cycles, _ = Assembler(CycleRule.parse("on", settle="1s"), TAGS).advance(AssemblerState.new(3, 4), samples)
    for engine in range(3):
        held, run, means = [NAN] * 4, None, []
        for second in range(200):
            now = samples.take((samples.engine == engine) & (samples.time == second * SECOND))
            for tag, value in zip(now.tag[::-1], now.value[::-1], strict=True):
                held[tag] = value
            if held[1] == 1:
                run = [] if run is None else [*run, held[2]]
            elif held[1] == 0:
                means += [np.nanmean(run) if np.isfinite(run).any() else NAN] if run else []
                run = None
        np.testing.assert_allclose(cycles.values[cycles.engine == engine, 0], means)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ({"every": "1 fortnight"}, "has a unit"),
        ({"every": 0}, "above zero"),
        ({"every": "-1"}, "above zero"),
        ({"settle": 10}, "has a unit"),
        ({"every": "1m", "settle": "60s"}, "shorter"),
        ({"running": "rpm > fast"}, "one comparison"),
        ({"running": "a > 1 and b > 2"}, "one comparison"),
        ({"running": ""}, "one comparison"),
    ],
)
def test_a_rule_that_cannot_be_right_is_refused(words, complaint):
    with pytest.raises(ValueError, match=complaint):
        CycleRule.parse(**words)
