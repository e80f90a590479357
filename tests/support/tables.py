"""Small tables of simulated engines, and ruld's commands run in this process."""

import csv
import io
import re
import shlex
from dataclasses import replace

import click
import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from ruld.cli import ruld
from ruld.commands.table_options import table_options
from ruld.demo.simulation import simulate_life


def life_rows(spec, engine, seed, count=40, first_cycle=1, **constants):
    """The first `count` cycles of a simulated life, or all with None."""
    values = simulate_life(spec, seed)[:count].round(4).tolist()
    return [
        {"engine": engine, "cycle": cycle, **dict(zip(spec.channels, row, strict=True)), **constants}
        for cycle, row in enumerate(values, first_cycle)
    ]


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path


def run(*arguments):
    """The command's stdout. A UserError is raised, not printed."""
    result = CliRunner().invoke(ruld, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def parse(text):
    return list(csv.DictReader(io.StringIO(text)))


def lives(**more):
    """Six lives of unlike lengths. `left` counts down."""
    parts = [
        pl.select(engine=pl.lit(f"P{n}"), cycle=pl.int_range(1, n + 1), left=pl.int_range(n - 1, -1, -1))
        for n in (31, 36, 42, 47, 55, 60)
    ]
    table = pl.concat(parts)
    return table.with_columns(heat=np.random.default_rng(0).normal(60, 1, len(table)), **more)


def saved(table, name="a.csv"):
    table.write_csv(name)
    return name


def imported(*arguments):
    run("import", *arguments, "--state-dir", "state")
    return parse(run("export", "--state-dir", "state"))


def same_estimates(predicted, published):
    """Holds rows of `ruld predict` against the daemon's payloads, in the same order."""
    assert len(predicted) == len(published) > 0
    for row, payload in zip(predicted, published, strict=True):
        risks = {f"risk_{horizon}": risk for horizon, risk in (payload["risk"] or {}).items()}
        assert row.keys() - risks.keys() >= payload.keys() - {"risk"}
        for name, risk in risks.items():
            assert (float(row[name]) if row[name] else None) == pytest.approx(risk, abs=0.011)
        for name in ("engine", "life", "cycle", "health", "model"):
            assert row[name] == str(payload[name])
        assert row["flags"] == "|".join(payload["flags"])
        for name in ("rul", "rul_low", "rul_high", "regime"):
            assert (float(row[name]) if row[name] else None) == pytest.approx(payload[name], abs=0.101)


def layout_of(*options, **more):
    """What the reading options of a command line come to."""
    found = []
    command = click.command()(table_options(lambda layout: found.append(layout)))
    command.main([str(option) for option in options], standalone_mode=False)
    return replace(found[0], **more)


def advised(refusal):
    """Each option with a quoted value that a refusal's message gives, as a user would paste it."""
    return [shlex.split(option) for option in re.findall(r"--[a-z-]+ '[^']+'", str(refusal.value))]
