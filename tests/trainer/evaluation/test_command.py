import csv
import io
import json
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from pytest import approx

from ruld.cli import ruld
from ruld.demo.simulation import simulate_life
from ruld.errors import UserError
from ruld.model.bundle import WEIGHTS, write_bundle

HOSTILE = "<script>alert(1)</script>[red]$^{$"


def run(*arguments, exit_code=0, **options):
    result = CliRunner().invoke(ruld, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == exit_code, result.output
    return result


def figures(*arguments, **options):
    return json.loads(run("evaluate", *arguments, "--json", **options).stdout)


def write_table(path, spec, lives, outcomes=None):
    """`lives` maps each engine to its values."""
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["engine", "cycle", *spec.channels, *["outcome"] * bool(outcomes)])
        for engine, values in lives.items():
            outcome = [outcomes[engine]] if outcomes else []
            table.writerows([engine, cycle, *row, *outcome] for cycle, row in enumerate(values.tolist(), 1))
    return path


def copy_of(bundle, folder, **changes):
    weights = (bundle.path / WEIGHTS).read_bytes()
    write_bundle(folder, "other", replace(bundle.spec, **changes), bundle.onnx, weights, bundle.vectors, {})
    return folder


@pytest.fixture(scope="module")
def whole(bundle):
    return {str(seed): simulate_life(bundle.spec, seed) for seed in (1, 2, 3)}


@pytest.fixture
def failed(tmp_path, bundle, whole):
    return write_table(tmp_path / "failed.csv", bundle.spec, whole, dict.fromkeys(whole, "failed"))


def test_it_scores_exactly_what_predict_prints(tmp_path, bundle, whole):
    left = np.array([5, 60, 140])
    cut = {engine: values[:-short] for (engine, values), short in zip(whole.items(), left, strict=True)}
    table = write_table(tmp_path / "cut.csv", bundle.spec, cut)
    (tmp_path / "truth.txt").write_text("5 \n60 \n140 \n")

    last = {
        row["engine"]: float(row["rul"]) for row in csv.DictReader(io.StringIO(run("predict", table).stdout))
    }
    errors = np.array(list(last.values())) - np.minimum(left, bundle.spec.rul_cap)
    result = figures(table, "--truth", tmp_path / "truth.txt")
    assert result["model"]["accuracy"]["last_cycle"]["rmse"]["value"] == approx(np.sqrt(np.mean(errors**2)))
    assert result["model"]["name"] == bundle.name
    assert (result["fleet"]["stopped_early"], result["model"]["planning"]["failures_due"]) == (3, 1)
    assert any("count 1 of the 3 failures" in note for note in result["notes"])


def test_with_no_truth_and_no_outcomes_it_names_the_choices(tmp_path, bundle, whole):
    table = write_table(tmp_path / "bare.csv", bundle.spec, whole)

    with pytest.raises(UserError, match=r"--truth.*outcome.*--rul-column.*--all-failed"):
        run("evaluate", table)
    assert figures(table, "--all-failed")["fleet"]["run_to_failure"] == 3


def test_limits_set_the_exit_code_after_the_figures_are_printed(failed):
    assert "passed" in run("evaluate", failed, "--max-rmse", 100, "--min-coverage", 0.1).stdout

    result = run("evaluate", failed, "--json", "--max-rmse", 0.01, "--max-width", 500, exit_code=3)
    assert [check["passed"] for check in json.loads(result.stdout)["checks"]] == [False, True]
    assert "--max-rmse 0.01" in result.stderr
    run("evaluate", failed, "--min-coverage", 90, exit_code=2)
    run("evaluate", failed, "--alpha", "nan", exit_code=2)


def test_a_limit_that_cannot_be_measured_fails(tmp_path, bundle, whole):
    table = write_table(tmp_path / "running.csv", bundle.spec, whole, dict.fromkeys(whole, "running"))
    result = run("evaluate", table, "--max-rmse", 100, "--max-missed", 0, exit_code=3)

    assert result.stdout.count("cannot be measured   FAILED") == 2
    assert "Censored lives" in result.stdout


def test_a_second_bundle_alerts_by_its_own_bounds(tmp_path, bundle, failed):
    deaf = replace(bundle.spec.alerts, critical=-1.0)
    result = figures(failed, "--min-lead", 0, "--against", copy_of(bundle, tmp_path / "other", alerts=deaf))

    assert result["rmse_less_against"] == {"value": 0, "low": 0, "high": 0}
    assert (result["model"]["planning"]["missed"], result["against"]["planning"]["missed"]) == (0, 3)
    assert any("its own bounds" in note for note in result["notes"])


def test_a_worse_bundle_fails_the_script_that_asks(tmp_path, bundle, failed):
    deaf = copy_of(bundle, tmp_path / "deaf", alerts=replace(bundle.spec.alerts, critical=-1.0))
    compare = ("evaluate", failed, "--model", deaf, "--against", bundle.path)

    assert f"it is worse than {bundle.name}" in run(*compare).stdout
    assert "Not met: --fail-if-worse" in run(*compare, "--fail-if-worse", exit_code=3).stderr
    run("evaluate", failed, "--against", deaf, "--fail-if-worse")
    run("evaluate", failed, "--against", bundle.path, "--fail-if-worse")
    run("evaluate", failed, "--fail-if-worse", exit_code=2)


def test_alert_bounds_come_from_the_daemons_config(tmp_path, failed):
    (tmp_path / "ruld.toml").write_text("[alerts]\nwarning = 500\ncritical = 500\n")
    result = figures(failed, "--config", tmp_path / "ruld.toml", "--replace-at", 7)

    assert result["model"]["planning"]["false_alerts"] == 3
    assert [found["problem"] for found in result["findings"]] == ["false alert"] * 3
    assert result["rules"]["replace_at"] == 7


def test_the_saving_is_measured_against_the_users_own_schedule(failed):
    *_, saving = figures(failed, "--replace-at", 50)["verdict"]["margins"]

    assert (saving["rival"], saving["rival_value"]) == ("replacing at age 50", approx(1 / 50))


def test_it_warns_of_the_training_lives(tmp_path, bundle, whole, failed):
    ages = tuple(len(values) for values in whole.values())
    trained_here = copy_of(bundle, tmp_path / "other", failure_ages=ages, failure_entries=())

    assert any("too good" in note for note in figures(failed, "--model", trained_here)["notes"])
    assert not any("too good" in note for note in figures(failed)["notes"])


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_bounded_and_keeps_names_as_text(tmp_path, bundle, whole):
    lives = {HOSTILE: whole["1"][:40], **{f"e{number}": whole["2"][-20:] for number in range(30)}}
    table = write_table(tmp_path / "fleet.csv", bundle.spec, lives, dict.fromkeys(lives, "failed"))
    result = run("evaluate", table, "--report", tmp_path / "report.html", "--max-missed", 0, exit_code=3)

    page = Page(tmp_path / "report.html")
    assert f"Engine {HOSTILE}" in page.text
    assert HOSTILE in result.stdout
    assert "script" not in page.tags
    assert all(link.startswith("data:image/png") for link in page.links)
    assert len(page.links) == 9 + 4 + 3 + 2  # lives, figures, risks, regimes
    assert "Limits not met: failures missed" in page.text


def test_data_that_gets_no_estimate_scores_no_better_than_age(tmp_path, bundle, whole):
    foreign = {"1": whole["1"].copy()}
    foreign["1"][:, len(bundle.spec.settings) :] = np.nan
    table = write_table(tmp_path / "blank.csv", bundle.spec, foreign, {"1": "failed"})
    result = figures(table, "--report", tmp_path / "report.html")

    assert (result["model"]["unknown_share"], result["rmse_less_age_only"]["value"]) == (1, 0)
    assert result["model"]["planning"]["missed"] == 1
    assert "Estimates are unknown" in Page(tmp_path / "report.html").text


def test_a_report_that_cannot_be_written_is_refused_first(tmp_path, failed):
    with pytest.raises(UserError, match="no folder"):
        run("evaluate", failed, "--report", tmp_path / "absent" / "report.html")
    with pytest.raises(UserError, match="overwrite"):
        run("evaluate", failed, "--report", failed)


def test_only_the_report_needs_the_train_extra(tmp_path, failed):
    script = f"""
import sys
from ruld.cli import main, ruld
sys.modules.update(dict.fromkeys("torch sklearn scipy matplotlib jinja2 onnx safetensors".split()))
ruld(["evaluate", {str(failed)!r}], standalone_mode=False)
sys.argv = ["ruld", "evaluate", {str(failed)!r}, "--report", {str(tmp_path / "report.html")!r}]
main()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert "NASA score" in result.stdout
    assert result.returncode == 1
    assert "'train' extra" in result.stderr
    assert "Traceback" not in result.stderr


def test_nasas_files_are_read_as_they_come(cmapss):
    result = figures(cmapss / "test_FD001.txt", "--truth", cmapss / "RUL_FD001.txt")

    assert (result["fleet"]["stopped_early"], result["fleet"]["rows"]) == (100, 13_096)
    assert result["rmse_less_age_only"]["high"] < 0
