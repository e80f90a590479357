"""Files that were once misread in silence, or refused with the wrong advice."""

import re
from collections import Counter

import numpy as np
import polars as pl
import pytest

from ruld.errors import UserError
from ruld.tables import read_history
from tests.support.tables import advised, layout_of, parse, run

MARCH_1 = 1772323200
SIXTEEN_OF_24 = {"failed": 16, "running": 8}


@pytest.fixture
def files(shared, monkeypatch):
    if not (shared / "cases").is_dir():
        pytest.skip("cases/ is not beside CMAPSS_DIR")
    monkeypatch.chdir(shared / "cases" / "files")


@pytest.fixture(scope="module")
def engine_39(cmapss):
    """The NASA channels of the engine that most of the files are made of."""
    lines = (cmapss / "train_FD001.txt").read_text().splitlines()
    return np.loadtxt([line for line in lines if line.startswith("39 ")])[:, 2:]


def read(name, *options):
    return read_history(name, layout_of(*options))


def outcomes(history):
    return Counter(life.outcome for life in history.lives)


@pytest.mark.usefixtures("files")
class TestTheFiles:
    @pytest.mark.parametrize(
        "arguments",
        [
            ["event01.csv"],
            ["event01_with_rul.csv"],
            ["event01_with_rul.csv", "--rul-column", "RUL"],
            ["nasa_name/train_FD001.csv"],
            ["censored_flag.csv"],
            ["censored_flag.csv", "--outcome-column", "censored"],
            ["rul_minus1.csv"],
            ["rul_blank_when_running.csv"],
        ],
    )
    def test_labels(self, arguments):
        history = read(*arguments)
        assert (outcomes(history), history.channels, history.rows) == (SIXTEEN_OF_24, ("vib", "temp"), 1377)
        assert [life.failure_cycle for life in history.lives[13:15]] == [83, None]

    @pytest.mark.parametrize("name", ["status", "ausgefallen"])
    def test_a_flag_of_unknown_meaning_is_asked_about(self, name):
        table = pl.read_csv("event01_with_rul.csv").rename({"event": name})
        with pytest.raises(UserError, match=r"says? which failed") as refusal:
            read(table)
        as_failed, as_censored, ignored = (read(table, *options) for options in advised(refusal)[:3])
        assert outcomes(as_failed) == SIXTEEN_OF_24
        assert outcomes(as_censored) == {"failed": 8, "running": 16}
        assert outcomes(ignored) == {"failed": 24}

    def test_other_codes_are_asked_about(self):
        table = pl.read_csv("censored_flag.csv").select(pl.exclude("censored"), status=2 - pl.col("censored"))
        with pytest.raises(UserError, match="status == VALUE"):
            read(table)
        history = read(table, "--fails-at", "status == 2")
        assert (outcomes(history), history.lives[0].failure_cycle) == (SIXTEEN_OF_24, 63)
        assert history.channels == ("vib", "temp")

    def test_a_stage_of_life_is_a_label(self):
        assert read("life_stage_label.csv", "--all-failed").ignored["stage"] == "a label"
        table = pl.read_csv("life_stage_label.csv")
        assert read(table, "--all-failed", "--trust", "stage").channels == ("vib", "temp", "stage")
        with pytest.raises(UserError, match="the stage of its life") as refusal:
            read(table := table.rename({"stage": "zustand"}), "--all-failed")
        ignored, trusted = (read(table, "--all-failed", *each).channels for each in advised(refusal)[2:])
        assert (ignored, trusted) == (("vib", "temp"), ("vib", "temp", "zustand"))

    @pytest.mark.parametrize("name", ["restart_after_midlife_start", "restart_overlapping_cycles"])
    @pytest.mark.parametrize("order", ["time", "cycle", "sensor_4"])
    def test_a_restart_begins_a_life_in_order_of_time(self, name, order):
        table = pl.read_csv(f"{name}.csv")
        old, new = read(table.sort(order)).lives
        assert np.append(old.cycles, new.cycles).tolist() == table["cycle"].to_list()

    def test_a_new_engine_does_not_end_critical(self):
        last = parse(run("predict", "restart_after_midlife_start.csv"))[-1]
        assert (last["life"], last["health"]) == ("2", "normal")

    def test_running_lives_after_a_restart(self):
        assert [life.outcome for life in read("restart_train.csv").lives] == ["failed", "running"] * 10

    def test_merged_fleets(self):
        table = pl.read_csv("merged_fleets.csv")
        for given, ids in ((table, "FD00"), (table.with_columns(pl.col("dataset").str.tail(1)), "")):
            with pytest.raises(UserError, match="'dataset' tells apart") as refusal:
                read(given)
            (advice,) = (each for each in advised(refusal) if each[0] == "--engine-column")
            assert [life.engine for life in read(given, *advice).lives] == [f"1-{ids}1", f"1-{ids}3"]
        assert [life.engine for life in read("merged_fleets.csv", "--ignore", "dataset").lives] == ["1", "1"]

    def test_ids_that_look_alike(self):
        assert [life.engine for life in read("nbsp_in_id.csv").lives] == ["North A", "South B"]

    @pytest.mark.parametrize(
        ("name", "has_times"),
        [
            *(
                (f"{name}.csv", True)
                for name in ("long_format", "t_stamp", "date_and_time_columns", "unit_in_cells")
            ),
            ("table.csv.gz", True),
            ("records.json", False),
        ],
    )
    def test_the_same_as_nasas_file(self, engine_39, name, has_times):
        (life,) = read(name).lives
        np.testing.assert_allclose(life.values, engine_39[: len(life.values)], rtol=1e-12)
        assert life.cycles.tolist() == list(range(1, 31 if name == "long_format.csv" else 41))
        assert (
            life.times.tolist() == (MARCH_1 + 6 * 3600 * life.cycles).tolist()
            if has_times
            else life.times is None
        )

    def test_several_rows_per_cycle(self):
        means = pl.read_csv("several_rows_per_cycle.csv").drop("time").group_by("cycle").mean().sort("cycle")
        (life,) = read("several_rows_per_cycle.csv").lives
        np.testing.assert_allclose(life.values, means.drop("engine", "cycle").to_numpy(), atol=1e-9)
        assert all(row["rul"] for row in parse(run("predict", "several_rows_per_cycle.csv")))

    def test_statuses_are_missing_and_counted(self, caplog):
        assert np.isnan(read("historian_status_cells.csv").lives[0].values).sum() == 3
        assert re.search(r"3 cells.*'I/O Timeout' \(1\)", caplog.text)

    def test_no_channel_matches(self):
        with pytest.raises(UserError, match=r"none of the sensors.*--rename"):
            run("predict", "no_channel_matches.csv")

    def test_settings_under_other_names(self):
        with pytest.raises(UserError, match="operating settings") as refusal:
            read("settings_p1_p3.csv")
        *renames, trust = advised(refusal)
        assert read("settings_p1_p3.csv", *np.ravel(renames)).channels[:2] == ("setting_1", "setting_2")
        assert read("settings_p1_p3.csv", *trust).channels[0] == "p1"
        assert read_history("settings_p1_p3.csv", layout_of(settings=("p1", "p2", "p3"))).channels[0] == "p1"
        with pytest.raises(UserError, match="--rename"):
            run("predict", "settings_p1_p3.csv")
        assert run("predict", "settings_p1_p3.csv", *np.ravel(renames)) == run("predict", "records.json")

    def test_utf_16_takes_the_option(self):
        with pytest.raises(UserError, match=r"--encoding.*utf-16"):
            read("utf16_bom.csv")
        assert run("predict", "utf16_bom.csv", "--encoding", "utf-16") == run("predict", "table.csv.gz")
