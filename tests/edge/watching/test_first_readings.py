"""The program that learns for the daemon, on a journal that `ruld import` has filled."""

import polars as pl
import pytest

import ruld
from ruld.domain.readings import DAY as A_DAY
from ruld.training.first_readings import learn_engine
from ruld.watching.requests import Wanted
from tests.support.machines import DAY, SETTINGS, machine, with_event, with_fault
from tests.support.tables import run

MONTH = Wanted("M1", 30 * A_DAY, (*SETTINGS, "speed"))


@pytest.fixture
def journal(tmp_path):
    def filled(table):
        table.write_csv(file := tmp_path / "readings.csv")
        run("import", file, "--state-dir", tmp_path / "state")
        return tmp_path / "state"

    return filled


def test_only_the_first_month_is_learnt_and_predict_finds_the_model(journal):
    state = journal(with_fault(machine(days=45), 25, 35))
    report = learn_engine(state, MONTH).report
    assert "Settings load, ambient" in report and "Learnt from 720 healthy readings of 1 machine" in report
    found = ruld.load_model().predict(state)
    assert found["health"][24 * 35] == "normal"
    assert found.select("health", "suspect").row(-1) == ("critical", "bearing_temp")


def test_a_clock_that_is_put_right_does_not_make_a_month(journal):
    booted = pl.when(DAY.lt(2)).then(pl.col("time").dt.offset_by("-20y")).otherwise("time")
    answer = learn_engine(journal(machine(days=10).with_columns(time=booted)), MONTH)
    assert not answer.report and 17 * A_DAY <= answer.wait < 21 * A_DAY


def test_the_run_up_to_an_early_failure_is_not_learnt(journal):
    state = journal(with_event(machine(days=35), "failure", 20))
    assert "Learnt from 480 healthy readings of 1 machine" in learn_engine(state, MONTH).report


def test_too_few_readings_wait_for_more(journal):
    state = journal(machine(days=40).gather_every(48).with_columns(cycle=pl.int_range(pl.len()) + 1))
    answer = learn_engine(state, MONTH)
    assert "too little history" in answer.problem and answer.wait == 22 * A_DAY
    assert not list(state.glob("models/*"))


@pytest.mark.parametrize(("fault", "is_learnt"), [(0, True), (25, False)])
def test_a_channel_that_begins_later_is_learnt_unless_the_machine_is_warning(journal, fault, is_learnt):
    table = with_fault(with_fault(machine(days=80), fault, 50), 1, 75, sensors=["vibration"])
    state = journal(table.with_columns(vibration=pl.when(DAY.ge(35)).then("vibration")))
    assert learn_engine(state, MONTH).report
    assert ruld.load_model(state).predict(state)["suspect"][-1] != "vibration"
    assert bool(learn_engine(state, MONTH).report) == is_learnt
    last = ruld.load_model(state).predict(state).select("health", "suspect").row(-1)
    assert last == ("critical", "vibration" if is_learnt else "bearing_temp")
    assert not learn_engine(state, MONTH).report
