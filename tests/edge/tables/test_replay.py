import pytest

from ruld.commands.replay import publish_all
from ruld.config import load_settings
from ruld.errors import UserError
from ruld.mqtt.client import connect
from tests.support.daemon import undisturbed
from tests.support.mosquitto import Collector, Mosquitto, free_port
from tests.support.tables import life_rows, parse, run, same_estimates, write_csv


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


@pytest.mark.parametrize("numbered", [False, True])
def test_the_daemon_answers_a_replay_as_predict_does(broker, bundle, tmp_path, numbered):
    spec = bundle.spec
    rows = [
        *life_rows(spec, "017", 1),
        *life_rows(spec, "017", 2, first_cycle=41),
        *life_rows(spec, "17", 3, 400),
    ]
    rows[5]["sensor_3"] = ""
    rows[60] |= {"event": "sensor_replaced", "sensor": "T50"}
    if numbered:
        rows = [row | {"life": 1 + (40 <= n < 80)} for n, row in enumerate(rows)]
    else:
        rows[39]["event"] = "overhaul"
    path = write_csv(tmp_path / "f.csv", rows)
    with Collector(broker, "engines/#") as collector:
        assert f"{len(rows)} readings and 2 events" in run(
            "replay", path, "--broker", broker.url, "--rate", 0
        )
        collector.wait_for("engines/#", len(rows) + 2)
    sent = [(topic, payload) for topic, payload, _ in collector.messages]
    assert [topic.split("/")[1] for topic, _ in sent[:4]] == ["017", "17", "017", "17"]
    published = {
        (p["engine"], p["life"], p["cycle"]): p
        for topic, p in undisturbed(bundle, tmp_path / "state", sent)
        if topic.endswith("/rul")
    }
    same_estimates(parse(run("predict", path)), [published[key] for key in sorted(published)])


def test_configured_topics_and_other_equipment(broker, tmp_path):
    (config := tmp_path / "ruld.toml").write_text('[topics]\ncycle = "plant/{engine}/in"')
    (path := tmp_path / "f.csv").write_text("cell,cycle,QD,cycle_life,time\nA,1.0,1.07,300,2027-01-05\n")
    with Collector(broker, "plant/#") as collector:
        run("replay", path, "--broker", broker.url, "--config", config)
        assert collector.wait_for("plant/A/in") == [
            {"cycle": 1, "QD": 1.07, "time": "2027-01-05T00:00:00.000Z"}
        ]


def test_what_goes_nowhere_is_reported(broker, bundle, tmp_path, caplog):
    path = write_csv(tmp_path / "f.csv", life_rows(bundle.spec, 1, 1, 5))
    run("replay", path, "--broker", broker.url)
    assert "nothing was subscribed to 5" in caplog.text
    with pytest.raises(UserError, match="cannot connect"):
        run("replay", path, "--broker", f"mqtt://127.0.0.1:{free_port()}")


def test_a_refused_publish_is_an_error(bundle, tmp_path):
    (acl := tmp_path / "acl").write_text("topic read #\n")
    path = write_csv(tmp_path / "f.csv", life_rows(bundle.spec, 1, 1, 5))
    with (
        Mosquitto(tmp_path, f"acl_file {acl}") as broker,
        pytest.raises(UserError, match="refused message 1"),
    ):
        run("replay", path, "--broker", broker.url)


def test_a_broker_that_goes_away_is_an_error(broker):
    client = connect(load_settings(broker=broker.url))
    broker.stop()
    try:
        with pytest.raises(UserError, match="stopped answering"):
            publish_all(client, [("engines/1/cycle", b"{}")], rate=0, patience=0.1)
    finally:
        client.disconnect()
        client.loop_stop()
