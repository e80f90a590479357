"""With too few failures for a RUL, a bundle reports how far each engine is from its own healthy state."""

import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from benchmarks.accuracy.datasets import nasa_table
from ruld.alerts.explanation import drivers
from ruld.alerts.policy import levels_along
from ruld.commands.train import command
from ruld.model.backends.cpu import CpuBackend
from ruld.model.bundle import load_bundle
from ruld.model.estimates import HEALTH
from ruld.model.estimator import Estimator
from tests.support.pumps import LOADS
from tests.support.tables import run

RUNNING = pl.lit("running").alias("outcome")


def healthy_pump(random, name, length=150):
    """Each has a vibration of its own. `trips` counts rare events."""
    load, noise = random.choice(LOADS, length), random.standard_normal((4, length))
    columns = {
        "engine": str(name),
        "cycle": np.arange(length) + 1,
        "load": load + noise[0],
        "vibration": load / 100 + 0.03 * noise[1] + random.uniform(-0.1, 0.1),
        "pressure": 1e5 + 900 * load + 800 * noise[2],
        "bearing": 40 + load / 20 + 0.5 * noise[3],
        "trips": np.cumsum(random.random(length) < 0.005),
    }
    return pl.DataFrame(columns)


def train(folder, table, *flags):
    table.write_parquet(file := folder / "history.parquet")
    return CliRunner().invoke(command, [str(file), "--out", str(folder / "bundle"), *flags])


def follow(bundle, table):
    estimator = Estimator(bundle.spec, CpuBackend(bundle).infer)
    engine = table["engine"].rle_id().to_numpy()
    slots = np.array([estimator.open() for _ in range(engine[-1] + 1)])[engine]
    values = table.select(bundle.spec.channels).to_numpy().astype(float)
    return estimator.advance(slots, table["cycle"].to_numpy(), values)


@pytest.fixture
def random():
    return np.random.default_rng(1)


@pytest.fixture(scope="module")
def fleet():
    random = np.random.default_rng(0)
    return pl.concat(healthy_pump(random, name) for name in range(8)).with_columns(RUNNING)


@pytest.fixture(scope="module")
def watchful(fleet, tmp_path_factory):
    folder = tmp_path_factory.mktemp("no-failures")
    result = train(folder, fleet, "--settings", "load")
    assert "8 (0 failed, 8 not)" in result.stdout and "RUL cap" not in result.stdout, result.output
    return load_bundle(folder / "bundle")


@pytest.mark.parametrize("seen", [0, 1, 6])
def test_it_is_not_to_be_deployed_on_the_word_of_lives_that_trained_it(tmp_path, random, seen):
    lives = [healthy_pump(random, name).drop("trips") for name in range(12)]
    wear = 8 * (pl.col("cycle") - 115).clip(0) / 35
    lives = [life.with_columns(pl.col("bearing") + wear, outcome=pl.lit("failed")) for life in lives]
    train(tmp_path, pl.concat(lives[:6]), "--settings", "load", "--watch-only")
    pl.concat(lives[6 - seen : 12 - seen]).write_csv(table := tmp_path / "judging.csv")

    scores = json.loads(run("evaluate", table, "--model", tmp_path / "bundle", "--json"))
    assert scores["verdict"]["decision"] == ("undecided" if seen else "deploy")
    assert (f"trained on {seen} of these lives" in scores["verdict"]["advice"]) == bool(seen)


def test_healthy_engines_stay_normal_for_far_longer_than_training_saw_and_get_no_rul(watchful, random):
    table = pl.concat(healthy_pump(random, name, 1000) for name in range(10)).with_columns(trips=0)
    found = follow(watchful, table)
    assert {HEALTH[health] for health in found.health} == {"normal"}
    assert set(found.flags) == {("warming_up",), ()}
    assert np.isnan(np.c_[found.rul, found.low, found.high, found.days, found.risk]).all()


@pytest.mark.parametrize(
    ("sensor", "size", "cycles"),
    [
        ("vibration", 0.3, 40),
        ("pressure", -9000, 40),
        ("bearing", 60, 1),
        ("vibration", 50, 1),
        ("trips", 90, 9),
    ],
)
def test_a_drift_or_a_leap_turns_critical_names_its_sensor_and_clears(watchful, random, sensor, size, cycles):
    course = np.interp(np.arange(300), (200 - cycles, 200, 210, 211), (0, size, size, 0))
    found = follow(watchful, healthy_pump(random, "new", 300).with_columns(pl.col(sensor) + course))
    levels = levels_along(watchful.spec.alerts, found, (), np.zeros(300))
    assert HEALTH[found.health[208]] == "critical"
    assert not levels[: 200 - cycles].any() and (levels[208], levels[-1]) == (2, 0)
    first = drivers(watchful.spec, found.drift[208], found.regime[208])[0]
    assert (first.sensor, first.direction) == (sensor, "up" if size > 0 else "down")


def test_an_engine_that_is_first_seen_sick_is_not_its_own_yardstick(watchful, random):
    late = healthy_pump(random, "late").with_columns(pl.col("cycle") + 5000)
    assert follow(watchful, late).anomaly.max() < 1
    assert follow(watchful, late.with_columns(pl.col("bearing") + 4)).anomaly[-1] > 1


def test_a_few_failures_check_the_bundle(tmp_path, fleet, random):
    wear = 0.5 * np.exp((np.arange(150) - 150) / 15)
    failures = [
        healthy_pump(random, "worn").with_columns(pl.col("vibration") + wear),
        healthy_pump(random, "hit"),
    ]
    table = pl.concat([fleet, *(life.with_columns(outcome=pl.lit("failed")) for life in failures)])
    said = train(tmp_path, table, "--settings", "load").stdout
    assert "10 (2 failed, 8 not)" in said and "hit never" in said
    assert 8 < int(said.partition("worn ")[2].split()[0]) < 40


def test_one_engine_with_one_sensor_is_enough(tmp_path, random):
    def gauge(values):
        return pl.DataFrame({"engine": "1", "cycle": np.arange(len(values)) + 1, "heat": values})

    assert train(tmp_path, gauge(random.normal(70, 1, 200)).with_columns(RUNNING)).exit_code == 0
    found = follow(
        load_bundle(tmp_path / "bundle"), gauge(random.normal(70, 1, 500) + 30 * (np.arange(500) > 480))
    )
    assert np.nanmax(found.anomaly[:480]) < 1 and HEALTH[found.health[-1]] == "critical"


def test_a_handful_of_readings_is_refused(tmp_path, fleet):
    refusal = train(tmp_path, fleet.head(20)).exception
    assert "too little history" in str(refusal)


@pytest.mark.parametrize("subset", ["FD002", "FD004"])
def test_the_first_hundred_cycles_teach_a_timely_warning(tmp_path, cmapss, subset):
    table, unseen = nasa_table(cmapss / f"train_{subset}.txt"), pl.col("engine") % 4 == 0
    train(tmp_path, table.filter(~unseen, pl.col("cycle") <= 100).with_columns(RUNNING))
    health = follow(load_bundle(tmp_path / "bundle"), table := table.filter(unseen)).health
    first = pl.col("cycle").filter(pl.col("raised")).min()
    lives = table.with_columns(raised=(health == 1) | (health == 2)).group_by("engine")
    leads = lives.agg(pl.col("cycle").max() - first)["cycle"].fill_null(0).to_numpy()
    assert leads.min() >= 15 and (leads <= 175).mean() >= 0.9
