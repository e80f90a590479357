"""The dashboards' queries, against a real Prometheus that scrapes real daemons. Grafana itself is not run."""

import json
import re
import time

import pytest
import yaml

from deploy.grafana.build import render
from ruld.demo.simulation import simulate_life
from tests.deploy.monitoring import DEPLOY, prometheus
from tests.support.daemon import Daemon, reading
from tests.support.mosquitto import Collector, Mosquitto, wait_until

DASHBOARDS = {path.name: path.read_text() for path in (DEPLOY / "grafana" / "dashboards").iterdir()}
ODD_ID = "017 \"} or up{a='.*`$&"
VARIABLES = {
    "$gateway": ".+",
    "$horizon": "7",
    "$__rate_interval": "1m",
    "${engine:doublequote}": '"' + ODD_ID.replace('"', '\\"') + '"',
}


def panels():
    return [panel for text in DASHBOARDS.values() for panel in json.loads(text)["panels"]]


def query_of(title, column=0):
    return next(panel for panel in panels() if panel["title"] == title)["targets"][column]["expr"]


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
        for variable, value in VARIABLES.items():
            expression = expression.replace(variable, value)
        return ask(expression)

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
        assert len(expressions) > 40
        for expression in expressions:
            wait_until(lambda expression=expression: has_data(expression), expression)
        for board in DASHBOARDS.values():
            for variable in json.loads(board)["templating"]["list"][1:]:
                selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
                assert all(label in labels for labels, _ in query(selector) or pytest.fail(selector))
        assert query(query_of("Cycle")) == [({}, 25)]
        [(claimed, _)] = wait_until(lambda: query('ALERTS{alertname="EngineClaimedTwice"}'))
        assert claimed["engine"] == "twice"

        first.kill()
        wait_until(lambda: (ODD_ID, "a", 2) in worklist(), worklist)
        assert worklist()[:2] == [("worn", "a", 5), ("blind", "a", 4)]
        assert len(worklist()) == 6
        wait_until(lambda: ODD_ID not in [labels["engine"] for labels, _ in query(query_of("Worklist", 2))])
        assert query(query_of("Gateways offline")) == [({}, 1)]
        assert {labels["instance"]: state for labels, state in query(query_of("Gateways"))} == {
            "a": 0,
            "b": 2,
        }
