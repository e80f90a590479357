import csv
import io

from ruld.fleet.records import EngineView
from ruld.web.worklist import Selection, Worklist, as_csv


def worklist(*estimates):
    return Worklist([EngineView(each.engine, each, None, 1000.0, None) for each in estimates], 0)


def test_risk_and_anomaly_sort_the_highest_first_and_ids_sort_naturally(estimate):
    engines = worklist(
        estimate("A10", 100, risk={"10": 0.0, "30": 0.1}, anomaly=0.9),
        estimate("A2", 110, risk={"10": 0.0, "30": 0.3}, anomaly=0.2),
        estimate("A1", 90),
    )
    orders = {
        sort: [each.engine for each in engines.select(Selection(sort=sort))]
        for sort in ("risk", "anomaly", "engine")
    }
    assert orders == {
        "risk": ["A2", "A10", "A1"],
        "anomaly": ["A10", "A2", "A1"],
        "engine": ["A1", "A2", "A10"],
    }


def test_the_csv_has_a_column_for_every_horizon(estimate):
    engines = worklist(estimate("a", 90, risk={"30": 0.1, "100": 0.6}), estimate("b", 99, risk={"7": 0.0}))
    rows = list(csv.DictReader(io.StringIO(as_csv(engines.engines).decode())))
    risks = [[(key, value) for key, value in row.items() if key.startswith("risk")] for row in rows]
    assert risks == [
        [("risk_7", ""), ("risk_30", "0.1"), ("risk_100", "0.6")],
        [("risk_7", "0.0"), ("risk_30", ""), ("risk_100", "")],
    ]
