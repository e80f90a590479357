import numpy as np
import pytest
from msgspec.structs import replace

from ruld.model.estimates import Evidence, calibrated
from ruld_trainer.calibration.alerting import choose_alerts
from ruld_trainer.calibration.held_out import HeldOut
from ruld_trainer.calibration.intervals import calibrate
from ruld_trainer.calibration.validation import intervals_of
from ruld_trainer.data.runs import Run
from ruld_trainer.data.survival import smoothed_survival
from ruld_trainer.evaluation.costs import LifeSpans
from ruld_trainer.normalisation.defaults import uncalibrated


def held_out(run, outputs, remaining, failed, age):
    return HeldOut(
        run, outputs, np.zeros(len(run), int), remaining, failed, np.ones(len(run)), age, outputs[:, :0]
    )


@pytest.mark.parametrize("followed", [np.inf, 200], ids=["to failure", "a quarter censored"])
@pytest.mark.parametrize("claimed", [1, 30], ids=["too sure", "too unsure"])
def test_calibration_brings_any_interval_to_ninety_percent(bundle, claimed, followed):
    random, count = np.random.default_rng(0), 20_000
    rul = random.uniform(20, 90, count)
    outputs = np.stack((rul, rul - claimed, rul + claimed), axis=1)
    truth, fresh = rul + rul / 8 * random.standard_normal((2, count))
    cut = followed * random.random(count)
    sample = held_out(np.arange(count), outputs, np.minimum(truth, cut), truth <= cut, np.ones(count))

    spec = replace(bundle.spec, intervals=calibrate(125, {Evidence.SOUND: sample}, sample, failures=1000))
    _, low, high = calibrated(spec, outputs, sample.evidence).T
    covered = (low <= fresh) & (fresh <= high)
    assert [covered[rul < 50].mean(), covered[rul >= 50].mean()] == pytest.approx([0.9, 0.9], abs=0.03)


@pytest.mark.parametrize(("lives", "least"), [(6, 0.8), (12, 0.87), (20, 0.87)])
def test_intervals_from_few_failures_hold_on_the_next_engine(bundle, lives, least):
    """The worst case: each life is off by the same at every reading, and the graph is far too sure.

    The whole range of six lives' errors would hold a seventh's only 5 times in 7.
    """
    random, rul, held = np.random.default_rng(0), np.linspace(30, 90, 20), []
    outputs, run = np.stack((rul, rul - 2, rul + 2), axis=1), np.repeat(np.arange(lives), len(rul))
    for _ in range(150):
        truth = (rul + random.normal(0, 8, (lives, 1))).ravel()
        sample = held_out(run, np.tile(outputs, (lives, 1)), truth, np.ones(len(run), bool), run)
        spec = replace(bundle.spec, intervals=calibrate(125, {Evidence.SOUND: sample}, sample, lives))
        _, low, high = calibrated(spec, outputs, sample.evidence[: len(rul)]).T
        fresh = rul + random.normal(0, 8, (200, 1))
        held.append(((low <= fresh) & (fresh <= high)).mean())
    assert least <= np.mean(held) <= 0.96


def test_a_machine_that_failed_often_counts_once_in_the_intervals():
    """Each machine is off by its own amount in every life, so its 15 lives say no more than one does."""
    rul, errors = np.linspace(30, 90, 20), np.array([1, -9, 4, 12, -5])

    def margins(machines):
        runs = [Run(("", str(each)), np.arange(len(rul)), rul[:, None], len(rul), True) for each in machines]
        run, given = np.repeat(np.arange(len(runs)), len(rul)), np.tile(rul, len(runs))
        outputs, truth = np.stack((given, given - 2, given + 2), axis=1), given + errors[machines][run]
        rows = held_out(run, outputs, truth, np.ones(len(run), bool), run)
        table = intervals_of(125, runs, rows, rows)
        return np.array((table.below, table.above))

    assert margins([0] * 15 + [1, 2, 3, 4]) == pytest.approx(margins([0, 1, 2, 3, 4]), abs=0.01)


def test_dearer_failures_bring_the_alert_forward(bundle):
    random, lives, length = np.random.default_rng(0), 400, 150
    run, age = np.divmod(np.arange(lives * length), length)
    remaining = length - 1 - age
    estimate = remaining + random.normal(0, 10, lives)[run]
    sample = held_out(run, np.stack([estimate] * 3, axis=1), remaining, np.ones(len(run), bool), age + 1)
    spans = LifeSpans(np.ones(lives), np.full(lives, length), np.ones(lives, bool), np.zeros(lives, bool))
    spec = replace(bundle.spec, intervals=uncalibrated(125))
    bounds = [
        choose_alerts(replace(spec, failure_cost=cost), sample, spans, np.arange(lives) % 5).policy.critical
        for cost in (1.5, 10, 100)
    ]
    assert 15 < bounds[0] < bounds[1] <= bounds[2] < 65 and bounds[0] + 5 < bounds[2]


def test_survival_allows_for_late_joins_and_goes_on_past_the_oldest_life():
    random = np.random.default_rng(0)
    ends, entries = np.ceil(200 * random.weibull(3, 4000)).astype(int), random.integers(1, 150, 4000)
    runs = [
        Run(("", ""), np.array([entry]), np.zeros((1, 1)), min(end, 180), end <= 180)
        for entry, end in zip(entries, ends, strict=True)
        if entry <= end
    ]
    ages = np.array([50, 150, 250])
    assert smoothed_survival(runs).survival(ages) == pytest.approx(np.exp(-((ages / 200) ** 3)), abs=0.03)
