"""The first few hundred seeds. `python -m tests.simulator` runs 10,000."""

from functools import cache

from tests.simulator.plant import simulated_lives
from tests.simulator.run import run_seed, shares

SEEDS = range(300)


@cache
def verdict_of(seed):
    return run_seed(seed, simulated_lives())


def test_every_seed_passes():
    failed = [each for each in map(verdict_of, SEEDS) if each.problems]
    assert not failed, "\n".join(f"seed {each.seed}: {each.problems[0]}" for each in failed)


def test_most_failing_engines_are_critical_and_most_healthy_ones_ok():
    critical, ok = shares([verdict_of(seed) for seed in SEEDS])
    assert critical >= 0.9
    assert ok >= 0.85
