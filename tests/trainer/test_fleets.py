"""One `train` with default settings, on fleets of every kind. Each is scored on engines that it never saw."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from ruld.model.backends.cpu import CpuBackend
from ruld.model.estimates import HEALTH
from ruld.model.estimator import Estimator
from ruld.tables import Layout, estimate_lives, read_history
from ruld.training.settings import TrainingSettings
from ruld_trainer import pipeline
from ruld_trainer.evaluation.risk import RiskTruth
from ruld_trainer.fitting import trainer
from ruld_trainer.fitting.loop import fit
from ruld_trainer.networks.ensemble import FoldEnsemble
from ruld_trainer.networks.network import Network


def fleet(lengths, columns, seed=0):
    """Each life fails at its last row. `columns` makes them from its number, its share of life and noise."""
    random = np.random.default_rng(seed)
    return pl.concat(
        pl.DataFrame(
            {"engine": f"E{number}", "cycle": np.arange(length) + 1, "outcome": "failed"}
            | columns(number, (np.arange(length) + 1) / length, random)
        )
        for number, length in enumerate(lengths)
    )


def cut_at(table, age):
    lasted = pl.col("cycle").max().over("engine") > age
    outcome = pl.when(lasted).then(pl.lit("preventive")).otherwise("outcome")
    return table.with_columns(outcome=outcome).filter(pl.col("cycle") <= age)


@pytest.fixture
def train(tmp_path):
    def trained(table, effort=0.1, **given):
        settings = TrainingSettings(effort=effort, **given)
        return pipeline.train(pipeline.plan(table, settings), settings, tmp_path / "bundle")

    return trained


def scored(bundle, table):
    lives = read_history(table, Layout(), bundle.spec).lives
    found = estimate_lives(lives, Estimator(bundle.spec, CpuBackend(bundle).infer))
    remaining = np.concatenate([life.cycles[-1] - life.cycles for life in lives])
    label = np.minimum(remaining, bundle.spec.rul_cap)
    return SimpleNamespace(
        found=found,
        lives=lives,
        remaining=remaining,
        errors=found.rul - label,
        rmse=np.sqrt(np.mean((found.rul - label) ** 2)),
        coverage=np.mean((found.low <= label) & (label <= found.high)),
    )


def by_age(trial):
    return trial.learners.get("paced-age", 0)


def wearing(_, used, random):
    return {"crack": np.exp(2 * used) + 0.15 * random.standard_normal(len(used))}


def saying_nothing(_, used, random):
    return {name: random.standard_normal(len(used)) for name in ("a", "b")}


def test_with_sensors_that_say_nothing_it_goes_by_age_and_says_so(train):
    lengths = np.random.default_rng(0).integers(97, 104, 24)
    bundle, trial = train(fleet(lengths[:12], saying_nothing))
    assert scored(bundle, fleet(lengths[12:], saying_nothing, 1)).rmse < 2.3  # lives spread by 2
    assert by_age(trial) > 0.7
    assert trial.verdict.decision != "deploy"


def test_a_large_easy_fleet_does_not_narrow_the_intervals_of_a_hard_one(train, tmp_path):
    def miscalibrated(number, used, random):
        return {"crack": 4 * used * np.exp(random.normal(0, 0.3)) + random.normal(0, 0.05, len(used))}

    def exact(number, used, random):
        return {"crack": 4 * used + random.normal(0, 0.05, len(used))}

    lengths = np.random.default_rng(0).integers(20, 60, 400)
    fleet(lengths, exact).write_parquet(easy := tmp_path / "easy.parquet")
    fleet(lengths[:100], miscalibrated, 1).write_parquet(hard := tmp_path / "hard.parquet")
    bundle, _ = train([easy, hard], effort=0.05, learners="network")
    assert scored(bundle, fleet(lengths[100:], miscalibrated, 2)).coverage > 0.87


def test_many_lives_of_three_machines_prove_nothing_of_a_fourth(train):
    lives = fleet(np.random.default_rng(0).integers(40, 120, 15), wearing)
    machine = pl.col("engine").str.slice(1).cast(int) % 3
    _, trial = train(lives.with_columns(engine=machine), effort=0.05)
    assert trial.failures == 15 and trial.verdict.margins[0].gain.value > 0.3
    assert trial.verdict.decision == "undecided" and "Too few machines" in trial.verdict.advice


def test_a_model_that_fails_on_later_lives_is_not_deployed(train):
    def rebuilt(number, used, random):
        """The last third have a sensor that is wired the other way round."""
        crack = wearing(number, used, random)["crack"]
        days = np.datetime64("2020-01-01") + 30 * number + np.arange(len(used))
        return {"crack": crack if number < 16 else 8.4 - crack, "time": days}

    lives = fleet(np.random.default_rng(0).integers(40, 120, 24), rebuilt)
    timeless, timed = (train(table, effort=0.05)[1].verdict for table in (lives.drop("time"), lives))
    assert (timeless.decision, timed.decision) == ("deploy", "undecided")
    assert "on later lives" in timed.advice


def test_a_network_that_imitates_its_teacher_badly_is_judged_as_it_ships(train, monkeypatch):
    def untaught(model, loss, stream, schedule):
        if not isinstance(model, Network):
            fit(model, loss, stream, schedule)
        model.eval()

    monkeypatch.setattr(trainer, "fit", untaught)
    monkeypatch.setattr(FoldEnsemble, "hand_over", lambda *_: None)
    lengths = np.random.default_rng(0).integers(40, 120, 40)
    bundle, trial = train(fleet(lengths[:20], wearing), learners="network", effort=0.3)
    assert trial.verdict.decision != "deploy"
    assert scored(bundle, fleet(lengths[20:], wearing, 1)).coverage > 0.8


def test_neither_a_false_counter_nor_youth_hides_wear_even_where_age_would_do(train):
    lengths = np.random.default_rng(0).integers(99, 102, 30)
    bundle, trial = train(fleet(lengths[:20], wearing), effort=0.4)
    assert by_age(trial) > 0.3
    worn = fleet(lengths[20:], wearing, 1).filter(pl.col("cycle") > 85)
    for counter in (pl.col("cycle") - 85, pl.col("cycle") + 14_000):
        late = scored(bundle, worn.with_columns(cycle=counter))
        assert (late.found.health[late.remaining < 5] == HEALTH.index("critical")).all()
    early = scored(bundle, fleet([40] * 5, wearing, 2))
    assert (early.found.rul[early.remaining < 2] <= bundle.spec.critical_below).all()


@pytest.mark.parametrize(
    ("machines", "has_counter", "believed"), [(3, False, False), (3, True, True), (9, False, True)]
)
def test_where_machines_outlast_their_parts_the_start_of_the_record_is_not_a_new_part(
    machines, has_counter, believed
):
    lives = fleet([96] * 9, wearing).with_columns(engine=pl.col("engine").str.slice(1).cast(int) % machines)
    hours = pl.int_range(pl.len()).over("engine")
    samples = lives.select(
        "engine",
        "crack",
        time=pl.datetime(2024, 1, 1) + pl.duration(hours=hours),
        event=pl.when(pl.col("cycle") == 96).then(pl.lit("failure")),
        **{"cycle": hours // 2 + 1} if has_counter else {},
    )
    spec = pipeline.plan(samples, TrainingSettings(every="2h")).spec
    assert spec.cycles and spec.features.counts_from_new == believed


def test_an_engine_a_little_more_worn_than_any_of_a_few_keeps_its_age(train):
    def scaled(gains):
        def columns(number, used, random):
            return {"crack": gains[number] * used + 0.01 * random.standard_normal(len(used))}

        return columns

    bundle, _ = train(fleet([200] * 9, scaled(np.linspace(0.9, 1.1, 9))), effort=0.5)
    assert scored(bundle, fleet([200], scaled([1.25]), 1)).rmse < 3


def test_a_few_lives_show_how_numeric_attributes_multiply_the_life(train):
    def lives(count, seed):
        random = np.random.default_rng(seed)
        load, speed = random.uniform(-1, 1, (2, count))

        def columns(number, used, random):
            return saying_nothing(number, used, random) | {"load": load[number], "speed": speed[number]}

        lengths = 80 * np.exp(-0.5 * load - 0.3 * speed + 0.03 * random.standard_normal(count))
        return fleet(lengths.astype(int), columns, seed)

    bundle, trial = train(lives(12, 0), rul_cap=50)
    assert trial.learners["paced-age"] > 0.5
    assert scored(bundle, lives(30, 1)).rmse < 6  # 14 by age alone


def test_an_attribute_in_text_sets_the_life(train):
    def columns(number, used, random):
        return saying_nothing(number, used, random) | {"seal": ("rubber", "Viton")[number % 2]}

    lengths = np.random.default_rng(0).integers(-2, 3, 30) + np.resize((50, 100), 30)
    bundle, _ = train(fleet(lengths[:20], columns), attributes="seal", horizons="7,300")
    assert (bundle.spec.attributes, bundle.spec.risk.horizons) == (("seal",), (7, 300))
    unseen = fleet(lengths[20:], columns, 1)
    assert scored(bundle, unseen).rmse < 4  # 14 by age alone
    untold = scored(bundle, unseen.with_columns(seal=pl.when(pl.col("cycle") == 2).then("seal")))
    assert untold.rmse < 5 and "missing:seal" in untold.found.flags[0] and untold.found.flags[40] == ()


def test_overhauls_at_a_fixed_age_bias_neither_way_and_older_engines_are_flagged(train):
    lengths = (100 * np.exp(0.25 * np.random.default_rng(0).standard_normal(110))).astype(int)
    bundle, _ = train(cut_at(fleet(lengths[:70], wearing), 95), effort=0.3, rul_cap=60)
    unseen = scored(bundle, fleet(lengths[70:], wearing, 1))
    older = np.array(["older_than_training" in flags for flags in unseen.found.flags])
    assert older.sum() == np.maximum(lengths[70:] - 95, 0).sum()
    assert abs(unseen.errors[older].mean()) < 4 and unseen.rmse < 6
    assert unseen.coverage > 0.87


def drives(count, seed):
    """Few fail, and many join late. Half of the failures follow a jump in a counter that is else at zero."""
    random, lives = np.random.default_rng(seed), []
    for number in range(count):
        cycles = np.arange(40) + random.choice((1, 30))
        failed, sectors = random.random() < 0.1, np.zeros(40)
        end = random.integers(10, 40) if failed else 40
        if failed and random.random() < 0.5:
            sectors[end - random.integers(2, 6) :] = np.ceil(10 ** random.uniform(0, 3))
        columns = {"cycle": cycles, "sectors": sectors, "starts": random.poisson(0.1, 40).cumsum()}
        outcome = "failed" if failed else "running"
        lives.append(pl.DataFrame({"engine": f"D{number}", "outcome": outcome} | columns)[:end])
    return pl.concat(lives)


def test_rare_failures_are_ranked_and_a_healthy_fleet_is_quiet(train):
    bundle, _ = train(drives(600, 0), effort=0.5, horizons="5")
    assert bundle.spec.alerts.on == "risk_5" and bundle.spec.sensors == ("sectors", "starts")
    unseen = scored(bundle, drives(400, 1))
    assert np.isfinite(unseen.found.anomaly).all()
    life = np.repeat(np.arange(400), [len(each.cycles) for each in unseen.lives])
    failed = np.array([each.outcome == "failed" for each in unseen.lives])
    ages = np.concatenate([each.cycles for each in unseen.lives])
    truth = RiskTruth.of(life, ages, unseen.remaining, failed[life], 5)
    assert truth.auc(unseen.found.risk[:, 0]) > 0.6 and truth.calibration_gap(unseen.found.risk[:, 0]) < 0.01
    critical = np.bincount(life, unseen.found.health == HEALTH.index("critical")) > 0
    signalled = np.array([each.values[-1, 0] > 0 for each in unseen.lives])
    assert critical[signalled].mean() > 0.9 and critical[~failed].mean() < 0.02


def many_channels(number, used, random):
    noise = {f"tag{at}": random.standard_cauchy(len(used)) for at in range(254)}
    return noise | wearing(number, used, random) | {"spare": np.zeros(len(used))}


@pytest.mark.parametrize(
    ("length", "columns"),
    [(10, wearing), (10_000, wearing), (40, many_channels)],
    ids=["short", "long", "wide"],
)
def test_five_lives_of_any_length_and_width_beat_a_guess(train, length, columns):
    lengths = (length * np.array((0.7, 0.9, 1, 1.2, 1.4, 0.8, 1.1))).astype(int)
    bundle, _ = train(fleet(lengths[:5], columns), effort=0.05)
    assert (
        scored(bundle, fleet(lengths[5:], columns, 1)).rmse < 0.25 * bundle.spec.rul_cap
    )  # a constant: 0.33
