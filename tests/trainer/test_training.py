"""Short trainings, from a table to a bundle that the daemon serves."""

import json

import polars as pl
import pytest

from ruld.model.bundle import load_bundle
from tests.support.daemon import Daemon
from tests.support.manual import examples
from tests.support.mosquitto import KEEP_BACKLOG, Collector, Mosquitto
from tests.support.pumps import LAST, NUMBER, pump_fleet
from tests.support.tables import parse, run

PUMPS = ("--settings", "load", "--ignore", "ambient")


def train_briefly(pumps, folder, *options):
    pumps.filter(pl.col("pump") < "P008").write_csv(file := folder.with_suffix(".csv"))
    said = run("train", file, "--out", folder, "--engine-column", "pump", "--all-failed", *PUMPS, *options)
    return load_bundle(folder), said


def test_a_seed_gives_the_same_bundle_again_and_another_seed_does_not(pumps, tmp_path):
    trained = [
        train_briefly(pumps, tmp_path / "pumps", "--effort", 0.01, "--seed", seed) for seed in (1, 1, 2)
    ]
    first, again, other = (bundle.manifest.sha256 for bundle, _ in trained)
    assert first == again != other
    assert "between-regime share 0.9" in trained[0][1]


def test_the_reference_preset_trains_and_predicts(pumps, tmp_path):
    bundle, _ = train_briefly(pumps, tmp_path / "pumps", "--preset", "reference", "--effort", 0.005)
    rows = parse(run("predict", tmp_path / "pumps.csv", "--model", bundle.path))
    assert rows and all(float(row["rul_low"]) <= float(row["rul"]) <= float(row["rul_high"]) for row in rows)


def test_record_export_train_evaluate_and_reload(tmp_path):
    """The daemon starts on a model that knows nothing of pumps, and ends on one trained from its journal."""
    history = pump_fleet(45).filter((NUMBER % 3 > 0) | (pl.col("cycle") < 0.6 * LAST))
    ending = pl.when(NUMBER % 3 > 0).then(pl.lit("failure")).otherwise(pl.lit("overhaul"))
    history = history.with_columns(event=pl.when(pl.col("cycle") == LAST).then(ending))
    history.rename({"pump": "engine"}).write_csv(recorded := tmp_path / "recorded.csv")
    unseen = pump_fleet(15, seed=1).rename({"pump": "engine"})
    unseen.write_csv(held_out := tmp_path / "unseen.csv")
    worn = unseen.filter(engine="P000").drop("engine").to_dicts()[:-3]

    with (
        Mosquitto(tmp_path, KEEP_BACKLOG) as broker,
        Collector(broker, "engines/+/rul") as client,
        Daemon(tmp_path, broker) as daemon,
    ):
        run("replay", recorded, "--broker", broker.url, "--rate", 0)
        client.publish("engines/worn/cycle", worn)
        assert client.wait_for("engines/worn/rul", cycle=len(worn))[0]["health"] == "unknown"
        (exported := tmp_path / "exported.csv").write_text(run("export", "--state-dir", daemon.state_dir))

        said = run("train", exported, "--out", tmp_path / "pumps", "--effort", 0.3, *PUMPS)
        assert "46 (30 failed, 16 not)" in said
        scores = json.loads(
            run("evaluate", held_out, "--all-failed", "--model", tmp_path / "pumps", "--json")
        )
        model, age = (scores[name]["accuracy"]["all_cycles"] for name in ("model", "age_only"))
        assert model["rmse"]["value"] < age["rmse"]["value"] / 2
        assert model["coverage"]["value"] > 0.85

        daemon.config_path.write_text(f'model = "{tmp_path / "pumps"}"')
        daemon.reload()
        (estimate, *_) = client.wait_for("engines/worn/rul", model=scores["model"]["name"])
        assert (estimate["cycle"], estimate["health"]) == (len(worn), "critical")


def test_battery_cells_train_from_the_config_alone_and_stream_through_the_daemon(shared, tmp_path):
    cells, model = shared / "batteries" / "cells.csv", tmp_path / "cells"
    run("train", cells, "--config", "configs/train-batteries.toml", "--effort", 0.05, "--out", model)
    pl.read_csv(cells).filter(cell=0).write_csv(one := tmp_path / "one.csv")
    predicted = parse(run("predict", one, "--model", model))
    with (
        Mosquitto(tmp_path, KEEP_BACKLOG) as broker,
        Collector(broker, "engines/+/rul") as client,
        Daemon(tmp_path, broker, "--model", model),
    ):
        run("replay", one, "--broker", broker.url, "--rate", 0)
        published = client.wait_for("engines/0/rul", len(predicted))
    assert [each["rul"] for each in published] == pytest.approx(
        [float(row["rul"]) for row in predicted], abs=0.101
    )
    assert published[-1]["health"] == "critical"


def test_the_manuals_example_trains_gives_a_verdict_and_evaluates(tmp_path, monkeypatch):
    (example,) = examples("docs/training.md", "sh")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RULD_EFFORT", "0.05")
    for seed, name in enumerate(("history.csv", "other-pumps.csv")):
        pump_fleet(12, seed).rename({"pump": "engine"}).with_columns(outcome=pl.lit("failed")).write_csv(name)
    trained, evaluated = (run(*line.split()[1:]) for line in example.splitlines())
    for words in ("Deploy it", "for age alone", "for boosted trees", "the best fixed age"):
        assert words in trained
    assert "Deploy it" in evaluated
