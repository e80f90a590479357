"""The dashboards' queries, against a real Prometheus that scrapes real daemons.

Grafana itself is not run, but its own code makes the tables from the answers.
"""

import json
import re
import shutil
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from deploy.grafana.build import render
from ruld.alerts.state import Acknowledgement
from ruld.demo.simulation import simulate_life
from ruld.views.metrics import render_fleet
from ruld.web import server
from tests.deploy.monitoring import DEPLOY, prometheus
from tests.edge.planner.conftest import NOON, make_alert, make_estimate, make_view
from tests.support.daemon import Daemon, reading
from tests.support.mosquitto import Collector, Mosquitto, wait_until

DASHBOARDS = {path.name: path.read_text() for path in (DEPLOY / "grafana" / "dashboards").iterdir()}
ODD_ID = "017 \"} or up{a='.*`$&"
OF_A_MIXED_PLANT = 'suspect|acknowledged|component!=""'
FIND_GRAFANA = "require.resolve('@grafana/data')"
VARIABLES = {
    "$gateway": ".+",
    "$kind": ".*",
    "$horizon": "7",
    "$__rate_interval": "1m",
    "${engine:doublequote}": '"' + ODD_ID.replace('"', '\\"') + '"',
}


def panels():
    return [panel for text in DASHBOARDS.values() for panel in json.loads(text)["panels"]]


def filled(expression):
    for variable, value in VARIABLES.items():
        expression = expression.replace(variable, value)
    return expression


def transformed(panel, ask):
    """The rows of the one table that Grafana makes of a panel."""
    if (
        not shutil.which("node")
        or subprocess.run(["node", "-p", FIND_GRAFANA], capture_output=True).returncode
    ):
        pytest.skip("Grafana's code is absent: run .ci/servers, and set NODE_PATH")
    results = {
        target["refId"]: [
            {"labels": labels, "value": str(value)} for labels, value in ask(filled(target["expr"]))
        ]
        for target in panel["targets"]
    }
    script = Path(__file__).with_name("grafana_transform.js")
    asked = json.dumps({"transformations": panel["transformations"], "results": results})
    [rows] = json.loads(
        subprocess.run(["node", script], input=asked, text=True, stdout=subprocess.PIPE, check=True).stdout
    )
    return rows


def titled(title):
    return next(panel for panel in panels() if panel["title"] == title)


def query_of(title, column=0):
    return titled(title)["targets"][column]["expr"]


def test_the_shipped_dashboards_are_what_the_builder_writes():
    assert render() == DASHBOARDS


def test_provisioning_and_links_point_at_what_is_shipped():
    provisioned = yaml.safe_load((DEPLOY / "grafana/provisioning/datasources/ruld.yml").read_text())
    boards = [json.loads(text) for text in DASHBOARDS.values()]
    sources = {board["templating"]["list"][0]["current"]["value"] for board in boards}
    assert sources == {provisioned["datasources"][0]["uid"]}
    linked = set(re.findall(r'"/d/([\w-]+)', "".join(DASHBOARDS.values())))
    assert linked and linked <= {board["uid"] for board in boards}


def test_every_panel_has_data_and_no_engine_drops_off_the_worklist(tmp_path, bundle):
    spec, life = bundle.spec, simulate_life(bundle.spec, 1)

    def send(engine, cycles, ago=0, **changes):
        times = {cycle: time.time() - ago - 3600 * (cycles[-1] - cycle) for cycle in cycles}
        documents = [reading(spec, life, cycle) | {"time": times[cycle]} | changes for cycle in cycles]
        client.publish(f"engines/{engine}/cycle", documents)

    def query(expression):
        return ask(filled(expression))

    def worklist():
        rows = sorted(query(query_of("Worklist")), key=lambda row: -row[1])
        return [(labels["engine"], labels["instance"], int(urgency)) for labels, urgency in rows]

    def has_data(expression):
        return any(value == value for _, value in query(expression))

    with (
        Mosquitto(tmp_path) as broker,
        Collector(broker) as client,
        Daemon(tmp_path, broker, instance="a", config="horizons = [7, 30]") as first,
        Daemon(tmp_path, broker, instance="b", config='[topics]\nfilters = ["engines/twice/+"]') as second,
        prometheus(tmp_path, {"a": first, "b": second}) as ask,
    ):
        send("worn", range(1, len(life) + 1), ago=10**6)
        client.publish("engines/worn/event", {"event": "failure", "cycle": len(life)})
        send("worn", range(1, len(life) - 2))
        send("blind", [1], setting_1=500)
        send("quiet", range(1, 36), ago=10**6)
        send(ODD_ID, range(1, 26))
        wait_until(lambda: len(worklist()) == 4, worklist)
        assert worklist() == [("worn", "a", 5), ("blind", "a", 4), ("quiet", "a", 2), (ODD_ID, "a", 0)]
        send("twice", range(1, 11))  # between scrapes, so that every rate is a number

        expressions = [target["expr"] for panel in panels() for target in panel["targets"]]
        expressions = [each for each in expressions if not re.search(OF_A_MIXED_PLANT, each)]
        assert len(expressions) > 40
        for expression in expressions:
            wait_until(lambda expression=expression: has_data(expression), expression)
        for board in DASHBOARDS.values():
            for variable in json.loads(board)["templating"]["list"][1:]:
                if variable["name"] == "kind":
                    continue
                selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
                assert all(label in labels for labels, _ in query(selector) or pytest.fail(selector))
        assert query(query_of("Cycle")) == [({}, 25)]
        [(claimed, _)] = wait_until(lambda: query('ALERTS{alertname="EngineClaimedTwice"}'))
        assert claimed["engine"] == "twice"

        for title in ("Gateways", "Models and back ends"):
            assert [row["Gateway"] for row in transformed(titled(title), ask)] in (["a", "b"], ["b", "a"])

        first.kill()
        wait_until(lambda: (ODD_ID, "a", 2) in worklist(), worklist)
        assert worklist()[:2] == [("worn", "a", 5), ("blind", "a", 4)]
        assert len(worklist()) == 6
        wait_until(
            lambda: (
                ODD_ID
                not in [labels["engine"] for labels, left in query(query_of("Worklist", 2)) if left == left]
            )
        )
        assert query(query_of("Gateways offline")) == [({}, 1)]
        assert {labels["instance"]: state for labels, state in query(query_of("Gateways"))} == {
            "a": 0,
            "b": 2,
        }


def test_grafana_makes_one_row_for_each_engine_of_a_mixed_plant(tmp_path):
    answer = Acknowledgement(by="Ana", time="2027-01-01T12:00:00.000Z", note=None)
    hot = make_estimate(ODD_ID, 9, suspect="oil", suspect_reads=71.0, suspect_expected=63.0)
    alert = make_alert(ODD_ID, "critical", acknowledged=answer, stale=True)
    parts = {"gearbox": make_view(make_estimate(ODD_ID, 9), alert, kind="turbine")}
    worn = make_view(hot, alert, kind="turbine", components=parts)
    views = [worn, *(make_view(make_estimate(f"{number:03}", 120), kind="fan") for number in range(200))]
    text = "".join(render_fleet(views, NOON, 1000, whole=True)).encode()

    def metrics(_, start_response):
        start_response("200 OK", [("Content-Type", "text/plain")])
        return [text]

    with (
        server.listen("127.0.0.1", 0) as listener,
        server.serving(listener, metrics),
        prometheus(tmp_path, {"a": SimpleNamespace(metrics_port=listener.getsockname()[1])}) as ask,
    ):
        expressions = [target["expr"] for panel in panels() for target in panel["targets"]]
        for expression in filter(re.compile(OF_A_MIXED_PLANT).search, expressions):
            wait_until(
                lambda expression=expression: any(value == value for _, value in ask(filled(expression))),
                expression,
            )
        assert [ask(filled(query_of(title))) for title in ("Critical", "Silent", "Ok")] == [
            [({}, 1)],
            [({}, 1)],
            [({}, 200)],
        ]
        worklist = titled("Worklist")
        # No engine here has days left. A column with no rows makes Grafana compare each row with every other.
        assert {len(ask(filled(target["expr"]))) for target in worklist["targets"]} == {len(views)}
        rows = {row["Engine"]: row for row in transformed(worklist, ask)}
        assert len(ask(query_of("Worklist").replace("$kind", "turbine").replace("$gateway", "a"))) == 1
    assert len(rows) == len(views)
    assert list(rows["017"])[:5] == ["Engine", "Kind", "Gateway", "Priority", "Low"]
    assert (rows["017"]["Cycles left"], rows["017"]["Days left"], rows["017"]["Kind"]) == (120, None, "fan")
    assert (rows[ODD_ID]["Cycles left"], rows[ODD_ID]["Acknowledged"]) == (9, 1000 * NOON)
