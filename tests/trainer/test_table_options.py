import polars as pl

from tests.support.tables import imported, lives, parse, run, saved


def test_other_commands_take_the_options_that_training_took(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = lives(size="type " + pl.col("engine").str.tail(1))
    options = ("--all-failed", "--attributes", "size", "--trust", "left", "--missing", "65535")
    name = saved(table.with_columns(heat=pl.when(pl.col("cycle") == 3).then(65535).otherwise("heat")))
    run("train", name, *options, "--effort", "0.1", "--learners", "age", "--out", "model")
    assert imported(name, *options)[0]["size"] == "type 1"
    assert parse(run("predict", saved(table, "b.csv"), *options[1:], "--model", "model"))
