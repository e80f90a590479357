"""A small fleet of pumps, through the Python API and the commands that call it."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stdout
from types import SimpleNamespace

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ruld
from tests.support.manual import examples
from tests.support.pumps import LAST, NUMBER, pump_fleet
from tests.support.tables import run

FAILED = ruld.Layout(all_failed=True)
UNSEEN = pump_fleet(12, seed=1)


@pytest.fixture(scope="module")
def notebook(tmp_path_factory, pumps):
    """What the manual's example leaves behind."""
    folder, names = tmp_path_factory.mktemp("notebook"), {}
    pumps.write_csv(folder / "history.csv")
    UNSEEN.write_csv(folder / "unseen.csv")
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(io.StringIO()):
        patch.chdir(folder)
        patch.setenv("RULD_EFFORT", "0.05")
        patch.setenv("RULD_SETTINGS", "load")
        exec(examples("docs/python.md", "python")[0], names)
    return SimpleNamespace(**names, bundle=folder / "pumps", table=folder / "unseen.csv")


@pytest.fixture(scope="module")
def no_rul(tmp_path_factory, pumps):
    layout = ruld.Layout(engine_column="pump", settings=("load",), none_failed=True)
    return ruld.train(
        pumps.filter(pl.col("cycle") <= 30), tmp_path_factory.mktemp("no-rul"), layout=layout, quiet=True
    )


def test_the_manuals_example_gives_estimates_and_a_verdict(notebook):
    last = notebook.estimates.groupby("engine").last()

    assert isinstance(notebook.estimates, pd.DataFrame)
    assert last["risk_30"].min() > 0.8
    assert notebook.scores.verdict.startswith("Deploy it")


def test_frames_and_the_command_give_one_answer(notebook):
    model = ruld.load_model(notebook.bundle)
    from_frame = model.predict(UNSEEN, horizons=[10, 30])
    printed = run("predict", notebook.table, "--model", notebook.bundle, "--horizons", "10,30")

    assert_frame_equal(from_frame, pl.read_csv(io.StringIO(printed), schema=from_frame.schema))
    assert notebook.estimates["rul"].tolist() == from_frame["rul"].to_list()
    figures = json.loads(
        run("evaluate", notebook.table, "--model", notebook.bundle, "--all-failed", "--json")
    )
    assert figures == notebook.scores.figures | {"file": str(notebook.table)}


def test_a_frame_keeps_its_ids_and_times(notebook):
    table = UNSEEN.head(3).with_columns(pump=pl.lit("=A"), time=pl.lit("2027-01-05T09:30:00+01:00"))
    first = notebook.model.predict(pd.DataFrame(table.to_dict(as_series=False))).iloc[0]

    assert (first["engine"], first["time"]) == ("=A", pd.Timestamp("2027-01-05T08:30:00Z"))


def test_risk_is_scored_beside_ages_on_what_predict_gives(notebook, tmp_path):
    scores = ruld.evaluate(UNSEEN, notebook.model, layout=FAILED, horizons=[30])
    (ours,), (by_age,) = (scores.figures[card]["risk"] for card in ("model", "age_only"))
    rows = notebook.estimates
    failed = rows.groupby("engine")["cycle"].transform("max") - rows["cycle"] <= 30

    assert ours["brier"] == pytest.approx(((rows["risk_30"] - failed) ** 2).mean())
    assert ours["brier"] < by_age["brier"] / 2
    scores.write_report(tmp_path / "report.html")
    assert "Within 30 cycles" in (tmp_path / "report.html").read_text()


def test_the_lives_that_it_was_trained_on_earn_no_advice_to_deploy(notebook, pumps):
    assert ruld.evaluate(pumps, notebook.model, layout=FAILED).figures["verdict"]["decision"] == "undecided"


def test_a_bundle_with_no_rul_is_scored_by_its_alerts(no_rul, notebook, tmp_path):
    report = tmp_path / "report.html"
    printed = run("evaluate", notebook.table, "--model", no_rul.path, "--all-failed", "--report", report)
    figures = ruld.evaluate(UNSEEN, no_rul, layout=FAILED).figures

    assert (figures["age_only"], figures["model"]["accuracy"]) == (None, None)
    assert figures["model"]["warnings"]["lead"]["lives"] == 12
    assert figures["model"]["warnings"]["lead"]["median"] > 10
    for text in (printed, report.read_text()):
        assert "anomaly at or over" in text
        assert "RMSE" not in text


def test_a_bundle_with_no_rul_compares_from_either_side(no_rul, notebook):
    ours, theirs = (
        ruld.evaluate(UNSEEN, first, against=second, layout=FAILED).figures
        for first, second in ((notebook.model, no_rul), (no_rul, notebook.model))
    )
    (forth,), (back,) = (each["head_to_head"]["margins"] for each in (ours, theirs))

    assert (ours["model"], ours["against"]) == (theirs["against"], theirs["model"])
    assert (forth["measure"], forth["value"]) == ("cost", back["rival_value"])
    for first, second in ((notebook.bundle, no_rul.path), (no_rul.path, notebook.bundle)):
        assert "Planning" in run(
            "evaluate", notebook.table, "--all-failed", "--model", first, "--against", second
        )


def test_the_manuals_commands_run(notebook, monkeypatch):
    monkeypatch.chdir(notebook.table.parent)
    UNSEEN.with_columns(outcome=pl.lit("failed")).write_csv("labelled.csv")
    names = {"unseen.csv": "labelled.csv", "new": "pumps", "current": "pumps"}
    for line in examples("docs/evaluation.md", "sh")[0].splitlines():
        assert "Deploy it" in run(*(names.get(word, word) for word in line.split()[1:]))


def test_where_most_lives_are_censored_the_risk_decides(notebook):
    running = NUMBER >= 5
    table = UNSEEN.with_columns(outcome=pl.when(running).then(pl.lit("running")).otherwise(pl.lit("failed")))
    verdict = ruld.evaluate(table.filter(~running | (pl.col("cycle") < LAST - 20)), notebook.model).figures[
        "verdict"
    ]

    assert [margin["measure"] for margin in verdict["margins"]] == ["brier", "cost"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model: model.predict([1, 2]), "DataFrame"),
        (lambda model: model.predict(UNSEEN, horizons=[2.5]), "whole numbers"),
        (lambda model: ruld.evaluate(UNSEEN, model), "when its engines failed"),
        (lambda model: ruld.evaluate(UNSEEN, model, layout=FAILED, failure_cost=-1), "cost"),
    ],
)
def test_a_mistake_is_a_user_error(notebook, call, words):
    with pytest.raises(ruld.UserError, match=words):
        call(notebook.model)


def test_importing_ruld_is_light_and_a_model_needs_no_trainer():
    script = """
import sys, ruld
assert "numpy" not in sys.modules
ruld.load_model()
assert not {"ruld_trainer", "torch", "pandas"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
