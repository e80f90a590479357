"""The first few hundred seeds. `python -m tests.simulator` runs 10,000."""

from functools import cache

from tests.simulator.plant import simulated_lives
from tests.simulator.run import run_seed, shares
from tests.simulator.scenario import make_scenario

SEEDS = range(300)
ONCE_FAILED = (1788, 2652, 2801, 3720, 3749, 3951, 4949, 4964, 6059, 6776, 7677, 8230, 8292, 9137, 9730, 9937)


@cache
def verdict_of(seed):
    return run_seed(seed, simulated_lives())


def test_every_seed_passes():
    failed = [each for each in map(verdict_of, (*SEEDS, *ONCE_FAILED)) if each.problems]
    assert not failed, "\n".join(f"seed {each.seed}: {each.problems[0]}" for each in failed)


def is_readable_to_the_end(seed):
    scenario = make_scenario(seed, simulated_lives())
    last = {each.cycle.engine: each for each in scenario.messages if each.cycle}
    return all(each.is_whole and each.cycle.counter is not None for each in last.values())


def test_most_failing_engines_are_critical_and_most_healthy_ones_ok():
    critical, ok = shares(map(verdict_of, SEEDS))
    assert critical >= 0.9
    assert ok >= 0.85


def test_more_healthy_engines_are_ok_if_their_input_can_be_read():
    """The others must be blind."""
    _, ok = shares(map(verdict_of, filter(is_readable_to_the_end, SEEDS)))
    assert ok >= 0.9
