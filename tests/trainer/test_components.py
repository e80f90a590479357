import json
import re
import shutil

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ruld
from ruld.history.lives.arrivals import ADJACENT
from tests.support.kinds import Gateway
from tests.support.tables import parse, run, same_estimates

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
    ends = pl.read_csv(failures).filter(engine="P0")["cycle"].sort()
    repairs = 1 + (ends.diff() > ADJACENT).sum()  # those that are closer are one stop
    assert rows.filter(pl.col("component").is_null(), engine="P0")["life"].max() == repairs + 1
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


def test_the_daemon_gives_each_component_predicts_answers(plant, tmp_path):
    folder, (table, _, failures), _ = plant
    shutil.copytree(folder / "all", tmp_path / "models")
    gateway, listed = Gateway(tmp_path, ""), pl.read_csv(failures)
    for (cycle,), rows in pl.read_csv(table).group_by("cycle", maintain_order=True):
        events = listed.filter(cycle=cycle).with_columns(event=pl.lit("failure")).to_dicts()
        gateway.process([gateway.message(each, each.pop("engine")) for each in [*rows.to_dicts(), *events]])
        if cycle == CYCLES // 2:
            gateway.restart()
    assert gateway.all.rejections == []
    model = ("--model", folder / "all")
    for source in ((table, "--failures", failures), (tmp_path / "state",)):
        predicted = parse(run("predict", *source, *model))
        for component in SENSORS:
            topic = f"engines/P0/components/{component}/rul"
            published = {}
            for each in (json.loads(sent.payload) for sent in gateway.all.messages if sent.topic == topic):
                published.setdefault(each["cycle"], each)
            own = [row for row in predicted if (row["engine"], row["component"]) == ("P0", component)]
            same_estimates(own, list(published.values()))
    said = run("train", tmp_path / "state", "--by-component", "--watch-only", "--out", tmp_path / "again")
    assert re.findall(r"Component (\w+)", said) == ["bearing", "belt", "seal"]
