import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ruld
from tests.support.tables import run

CYCLES, MACHINES = 260, 4
SENSORS = {"bearing": "vibration", "seal": "leak"}


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    """Each component wears by itself, and shows in one sensor. A belt has failed once."""
    folder, random = tmp_path_factory.mktemp("components"), np.random.default_rng(0)
    tables, failures = [], [("P0", 100, "belt")]
    for engine in (f"P{number}" for number in range(MACHINES)):
        columns = {"engine": engine, "cycle": (cycles := np.arange(1, CYCLES + 1))}
        for component, sensor in SENSORS.items():
            ends = np.cumsum(random.integers(60, 110, 6))
            left = ends[np.searchsorted(ends, cycles)] - cycles
            columns[sensor] = 10 + 4 * np.exp(-left / 20) + 0.1 * random.standard_normal(CYCLES)
            failures += [(engine, int(end), component) for end in ends if end < CYCLES]
        tables.append(pl.DataFrame(columns))
    pl.DataFrame(failures, ["engine", "cycle", "component"], orient="row").write_csv(folder / "failures.csv")
    pl.concat(tables).write_csv(folder / "pumps.csv")
    options = (folder / "pumps.csv", "--failures", folder / "failures.csv")
    quick = ("--effort", 0.01, "--learners", "network")
    said = run("train", *options, *quick, "--by-component", "--out", folder / "all")
    run("train", *options, *quick, "--component", "seal", "--out", folder / "seal")
    return folder, options, said


def test_each_component_has_its_own_lives_and_the_model_that_it_would_have_had_alone(plant):
    folder, (table, _, failures), said = plant
    model = ruld.load_model(folder / "all")
    assert model.kinds == {"default": ("bearing", "seal")}
    assert "belt: too few failures" in said
    rows = model.predict(table, layout=ruld.Layout(failures=failures))
    counts = dict(rows["component"].value_counts().rows())
    assert counts == dict.fromkeys((None, "bearing", "seal"), CYCLES * MACHINES)
    assert rows.filter(pl.col("component").is_null())["life"].max() == 1
    layout = ruld.Layout(failures=failures, component="seal")
    alone = ruld.load_model(folder / "seal").predict(table, layout=layout)
    assert alone["life"].max() > 2
    for ours in (rows.filter(component="seal"), model.predict(table, layout=layout)):
        assert_frame_equal(ours.select(alone.columns).drop("component"), alone.drop("component"))


def test_evaluate_scores_each_component_or_the_one_that_is_asked_for(plant):
    folder, options, _ = plant
    parts = json.loads(run("evaluate", *options, "--model", folder / "all", "--json"))["parts"]
    assert [part["component"] for part in parts] == [None, "bearing", "seal"]
    one = (*options, "--component", "seal", "--json", "--model")
    alone = json.loads(run("evaluate", *one, folder / "seal"))
    assert parts[-1] == {"kind": "default", "component": "seal", **alone}
    assert json.loads(run("evaluate", *one, folder / "all")) == alone
