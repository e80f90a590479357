import csv
import io
from datetime import date

import pytest

from ruld.alerts.state import Acknowledgement
from ruld.views.documents import as_csv
from ruld.views.worklist import Selection, Worklist
from tests.edge.planner.conftest import NOON


def listed(views, **choices):
    return [each.engine for each in Worklist(views, NOON).select(Selection(**choices))]


def rows(views):
    return list(csv.DictReader(io.StringIO(as_csv(Worklist(views, NOON).engines).decode())))


def test_risk_and_anomaly_sort_the_highest_first_and_ids_sort_naturally(view, estimate):
    views = [
        view(estimate("A10", 100, risk={"10": 0.0, "30": 0.1}, anomaly=0.9)),
        view(estimate("A2", 110, risk={"10": 0.0, "30": 0.3}, anomaly=0.2)),
        view(estimate("A1", 90)),
    ]
    assert listed(views, sort="risk") == ["A2", "A10", "A1"]
    assert listed(views, sort="anomaly") == ["A10", "A2", "A1"]
    assert listed(views, sort="engine") == ["A1", "A2", "A10"]


def test_risk_sorts_by_what_is_shown(view, estimate, alert):
    well = view(estimate("well", 120, risk={"10": 0.0004, "30": 0.001}))
    warned = view(estimate("warned", 40, risk={"10": 0.0001, "30": 0.2}), alert("warned", "warning"))
    assert listed([well, warned], sort="risk") == ["warned", "well"]


def test_engines_whose_low_bound_is_zero_are_nearest_to_failure_first(view, estimate):
    views = [view(estimate(name, left)) for name, left in {"a": 4, "b": 1, "c": 5, "d": 6}.items()]
    assert listed(views) == ["b", "a", "c", "d"]


@pytest.mark.parametrize(("fault", "words"), [("stale", "silent stale"), ("blind", "unknown blind")])
def test_a_worn_engine_that_is_unseen_is_counted_and_found_as_both(view, estimate, alert, fault, words):
    views = [view(estimate("worn", 9), alert("worn", "critical", **{fault: True})), view(estimate("b", 120))]
    counts, priority = Worklist(views, NOON).counts, words.split()[0]
    assert {word for word, number in counts.items() if number} == {"critical", priority, "ok"}
    assert listed(views, priority=priority) == listed(views, priority="critical") == ["worn"]
    assert [listed(views, q=word) for word in words.split()] == [["worn"], ["worn"]]


@pytest.mark.parametrize("form", ["{}", "GT-{:04}"])
def test_a_search_puts_the_engine_with_that_id_first(view, estimate, form):
    views = [view(estimate(form.format(number), 120 - number / 20)) for number in range(1, 1201)]
    assert listed(views, q="117")[0] == form.format(117)


def test_filters_by_kind_and_by_acknowledgement(view, estimate, alert):
    answer = Acknowledgement(by="Ana", time="2027-01-01T10:00:00.000Z", note=None)
    views = [
        view(estimate("T1", 6), alert("T1", "critical", acknowledged=answer), kind="turbine"),
        view(estimate("T2", 20), alert("T2", "critical"), kind="turbine"),
        view(estimate("P1", 45), alert("P1", "warning"), kind="pump"),
    ]
    worklist = Worklist(views, NOON)
    assert listed(views) == ["T2", "T1", "P1"]
    assert (worklist.kinds, worklist.counts["critical"], worklist.asking["critical"]) == (
        ["pump", "turbine"],
        2,
        1,
    )
    assert listed(views, kind="pump") == listed(views, q="pump") == ["P1"]
    assert listed(views, acknowledged=True) == listed(views, q="ana") == ["T1"]


def test_an_alert_that_wear_did_not_raise_is_on_any_shutdown_list(view, estimate, alert):
    far = {"days_left": 90.0, "days_left_low": 80.0, "days_left_high": 99.0}
    views = [
        view(estimate(cause, 100, **far), alert(cause, "warning", cause=cause)) for cause in ("wear", "limit")
    ]
    assert listed(views, before=date(2027, 1, 9)) == ["limit"]


def test_the_csv_has_a_column_for_every_horizon(view, estimate):
    views = [view(estimate("a", 90, risk={"30": 0.1, "100": 0.6})), view(estimate("b", 99, risk={"7": 0.0}))]
    assert [
        [(key, value) for key, value in row.items() if key.startswith("risk")] for row in rows(views)
    ] == [
        [("risk_7", ""), ("risk_30", "0.1"), ("risk_100", "0.6")],
        [("risk_7", "0.0"), ("risk_30", ""), ("risk_100", "")],
    ]


def test_a_spreadsheet_keeps_every_id_as_it_is_written(view, estimate):
    plain = ["17", "GT-101", "E5", "March", '1"2']
    altered = ["017", "1E5", "3-4", "1.10", "MAR1", "1234567890123456"]
    cells = {row["engine"] for row in rows([view(estimate(name, 90)) for name in (*plain, *altered, "=1+1")])}
    assert cells == {*plain, *(f'="{name}"' for name in altered), "'=1+1"}
