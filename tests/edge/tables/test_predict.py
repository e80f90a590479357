import json
import subprocess
from datetime import datetime, timedelta

import numpy as np
import pytest
from click.testing import CliRunner

from ruld.cli import ruld
from ruld.errors import UserError
from ruld.tables import estimating
from tests.support.daemon import RULD, undisturbed
from tests.support.tables import life_rows, parse, run, same_estimates, write_csv


def damage(rows, name, change, start=0, step=1):
    for row in rows[start::step]:
        row[name] = change(row[name])


def dead(rows, spec):
    for name in ("sensor_8", "sensor_13"):
        damage(rows, name, lambda _: 0.0)


def absent(rows, spec):
    for row in rows:
        del row["sensor_4"]


def wrong_unit(rows, spec):
    for name in ("sensor_2", "sensor_3", "sensor_4"):
        damage(rows, name, lambda rankine: rankine / 1.8)


def spiky(rows, spec):
    damage(rows, "sensor_11", lambda _: -9999.0, start=3, step=4)


def another_machine(rows, spec):
    random = np.random.default_rng(0)
    for name in spec.channels:
        level = random.uniform(0, 600)
        damage(rows, name, lambda _, level=level: level + random.normal())


def as_the_daemon(bundle, folder, rows):
    messages = [
        (
            f"engines/{row['engine']}/cycle",
            json.dumps({k: v for k, v in row.items() if k != "engine"}).encode(),
        )
        for row in rows
    ]
    return [payload for topic, payload in undisturbed(bundle, folder, messages) if topic.endswith("/rul")]


@pytest.mark.parametrize("fault", [dead, absent, wrong_unit, spiky])
def test_damaged_input_gets_the_daemons_flagged_estimates(bundle, tmp_path, caplog, fault):
    rows = life_rows(bundle.spec, "7", seed=3)
    fault(rows, bundle.spec)
    estimates = parse(run("predict", write_csv(tmp_path / "f.csv", rows)))
    assert estimates[-1]["flags"]
    assert "f.csv" in caplog.text
    same_estimates(estimates, as_the_daemon(bundle, tmp_path, rows))


def test_a_run_with_no_estimate_at_all_is_an_error_after_its_rows(bundle, tmp_path):
    rows = life_rows(bundle.spec, "7", seed=3)
    another_machine(rows, bundle.spec)
    result = CliRunner().invoke(ruld, ["predict", str(write_csv(tmp_path / "f.csv", rows))])

    assert isinstance(result.exception, UserError)
    assert "no estimate for any row" in str(result.exception)
    assert "unknown_regime" in str(result.exception)
    assert [row["health"] for row in parse(result.stdout)] == ["unknown"] * len(rows)


def test_one_engine_with_no_estimate_is_no_error(bundle, tmp_path, monkeypatch):
    monkeypatch.setattr(estimating, "GROUP_LIVES", 1)
    rows = life_rows(bundle.spec, "1", seed=3)
    another_machine(rows, bundle.spec)
    estimates = parse(run("predict", write_csv(tmp_path / "f.csv", rows + life_rows(bundle.spec, "2", 3))))

    assert (estimates[0]["health"], estimates[-1]["health"]) == ("unknown", "normal")


def test_several_files_give_one_table_unless_they_share_an_id(bundle, tmp_path):
    a, b, c = (
        write_csv(tmp_path / f"{n}.csv", life_rows(bundle.spec, name, n, 2)) for n, name in enumerate("ABA")
    )

    assert [row["engine"] for row in parse(run("predict", a, b))] == list("AABB")
    with pytest.raises(UserError, match="'A' is in both"):
        run("predict", a, c)


def test_days_left_follow_the_rate_of_use(bundle, tmp_path):
    rows = life_rows(bundle.spec, "7", seed=3, count=None)[:-20]
    for row in rows:
        row["time"] = (datetime(2026, 1, 1) + row["cycle"] * timedelta(hours=6)).isoformat()
    last = parse(run("predict", write_csv(tmp_path / "f.csv", rows)))[-1]

    assert float(last["days_left"]) == pytest.approx(float(last["rul"]) / 4, rel=0.1)


@pytest.mark.parametrize("horizons", ["soon", "0", "1.5", "10000000"])
def test_horizons_are_whole_cycles(tmp_path, horizons):
    result = CliRunner().invoke(ruld, ["predict", str(tmp_path / "f.csv"), "--horizons", horizons])

    assert "whole numbers of cycles" in f"{result.stderr} {result.exception}"


def test_repeats_strays_gaps_and_restarts_go_as_in_the_daemon(bundle, tmp_path):
    first, second = life_rows(bundle.spec, "7", 1, 120), life_rows(bundle.spec, "7", 2)
    rows = [*first[:20], first[5], {**first[20], "cycle": 90_000}, *first[20:40], *first[100:], *second]
    estimates = parse(run("predict", write_csv(tmp_path / "f.csv", rows)))
    assert len(estimates) == 100
    assert (estimates[-1]["life"], estimates[-1]["cycle"]) == ("2", "40")
    same_estimates(estimates, as_the_daemon(bundle, tmp_path, rows))


def test_the_output_depends_on_neither_row_order_nor_batching(bundle, tmp_path, monkeypatch, caplog):
    rows = [row for n in (10, 9, 1) for row in life_rows(bundle.spec, n, n, time="2027-01-05 09:30")]
    output = run("predict", write_csv(tmp_path / "f.csv", rows), "--horizons", "30,7")
    assert output.startswith(
        "engine,life,cycle,rul,rul_low,rul_high,capped,health,regime,flags,model,time,"
        "risk_7,risk_30,days_left,days_left_low,days_left_high,anomaly,"
        "suspect,suspect_reads,suspect_expected,kind,component\n1,1,1,"
    )
    assert f",{bundle.name},2027-01-05T09:30:00.000Z," in output
    assert not caplog.text
    monkeypatch.setattr(estimating, "GROUP_LIVES", 2)
    assert (
        run(
            "predict",
            write_csv(tmp_path / "f.csv", sorted(rows, key=lambda row: -row["cycle"])),
            "--horizons",
            "7,30",
        )
        == output
    )


def test_an_id_is_never_a_formula(bundle, tmp_path):
    rows = [row for name in ("=1+1", "@A", 'a,"b"') for row in life_rows(bundle.spec, name, 1, 1)]
    estimates = parse(run("predict", write_csv(tmp_path / "f.csv", rows)))
    assert {row["engine"] for row in estimates} == {"'=1+1", "'@A", 'a,"b"'}


def test_a_pipe_in_and_a_mistake_out(bundle, tmp_path):
    content = write_csv(tmp_path / "f.csv", life_rows(bundle.spec, 1, 1, 3)).read_text()
    command = [*RULD, "predict", "/dev/stdin"]
    done = subprocess.run(command, input=content + "1,4,1O0\n", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("Error: /dev/stdin, row 5, column 'setting_2'")
    assert done.stderr.count("\n") == 1
