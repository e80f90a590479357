"""A whole plant on one real daemon and broker."""

import json
import shutil
from datetime import timezone

import polars as pl
import pytest

import ruld
from ruld.demo.machines import TRANSFORMER, TURBINE
from ruld.model.bundle import ONNX, SHIPPED
from tests.support.daemon import Daemon
from tests.support.kinds import TURBOFAN, hourly
from tests.support.mosquitto import Collector, Mosquitto, wait_until
from tests.support.tables import life_rows, parse, run, same_estimates

HOURS = 90
CONFIG = """
model = "models"

[kinds.turbine]
engines = ["WT*"]
topic = "wind/{engine}/{tag}"
feed = { format = "tags", tags = { kW = "power" } }
cycles = { every = "2h" }

[kinds.transformer]
engines = ["TX*"]
topic = "substation/data"
feed = { engine = "asset.id", time = "time", values = "data" }
cycles = { every = "1h" }
"""


def machines(kind, hours, seed):
    return pl.concat(hourly(kind, number, hours, seed) for number in (1, 2))


def train(kind, folder, every, **options):
    layout = ruld.Layout(none_failed=True, settings=kind.settings, every=every)
    ruld.train(machines(kind, 600, seed=0), folder / kind.name, layout=layout, quiet=True, **options)


def messages(turbines, transformers, turbofans, hour):
    for row in turbines.filter(pl.int_range(pl.len()).over("engine") == hour).iter_rows(named=True):
        time = row["time"].replace(tzinfo=timezone.utc).timestamp()
        for name in TURBINE.channels:
            yield f"wind/{row['engine']}/{name.replace('power', 'kW')}", {"value": row[name], "time": time}
    for row in transformers.filter(pl.int_range(pl.len()).over("engine") == hour).iter_rows(named=True):
        data = {name: row[name] for name in TRANSFORMER.channels}
        yield (
            "substation/data",
            {"asset": {"id": row["engine"]}, "time": f"{row['time'].isoformat()}Z", "data": data},
        )
    for row in turbofans.filter(cycle=hour + 1).iter_rows(named=True):
        yield f"engines/{row.pop('engine')}/cycle", row


def test_every_kind_gets_predicts_answers_through_kills_and_a_reload(tmp_path):
    fault = pl.when(pl.col("engine").str.ends_with("2"), pl.int_range(pl.len()).over("engine") > 60).then(20)
    plant = (
        machines(TURBINE, HOURS, seed=1).with_columns(pl.col("bearing_temp") + fault.otherwise(0)),
        machines(TRANSFORMER, HOURS, seed=1).with_columns(pl.col("oil_temp") + fault.otherwise(0)),
        pl.concat(pl.DataFrame(life_rows(TURBOFAN.spec, f"E{seed}", seed, HOURS)) for seed in (1, 2)),
    )
    last_cycles = {"WT": HOURS // 2 - 1, "TX": HOURS - 1, "E": HOURS}  # the last period has not ended
    files = [tmp_path / f"{number}.csv" for number in range(len(plant))]
    for table, file in zip(plant, files, strict=True):
        table.write_csv(file)

    with Mosquitto(tmp_path) as broker, Collector(broker, "engines/#", "ruld/#") as client:
        daemon = Daemon(tmp_path, broker, config=CONFIG)
        models = daemon.folder / "models"
        train(TURBINE, models, "2h")
        train(TRANSFORMER, models, "1h")
        shutil.copytree(SHIPPED, models / "turbofan")
        predicted = parse(run("predict", *files, "--model", models))

        def send(start, stop):
            for hour in range(start, stop):
                for topic, payload in messages(*plant, hour):
                    client.publish(topic, json.dumps(payload))

        with daemon:
            send(0, 20)
            client.wait_for("engines/E2/rul", cycle=15)
            daemon.kill()
            send(20, 35)
            daemon.start()
            train(TRANSFORMER, models, "1h", name="newer", false_alarms=10)
            predicted += parse(run("predict", files[1], "--model", models))
            graph = (models / "turbofan" / ONNX).read_bytes()
            (models / "turbofan" / ONNX).write_bytes(graph[:-1])
            daemon.reload()
            send(35, 70)
            wait_until(lambda: "turbofan" in (client.payloads(daemon.status_topic)[-1]["reload_error"] or ""))
            client.wait_for("engines/E2/rul", cycle=70)
            (models / "turbofan" / ONNX).write_bytes(graph)
            send(70, 80)
            daemon.kill()
            daemon.start()
            send(80, HOURS)
            engines = {f"{prefix}{n}": last for prefix, last in last_cycles.items() for n in (1, 2)}
            for engine, last in engines.items():
                client.wait_for(f"engines/{engine}/rul", cycle=last)
            levels = {
                engine: [each["level"] for each in client.payloads(f"engines/{engine}/alert")][-1:]
                for engine in ("WT1", "WT2", "TX1", "TX2")
            }

    expected = {(row["engine"], int(row["cycle"]), row["model"]): row for row in predicted}
    for engine, last in engines.items():
        published = client.payloads(f"engines/{engine}/rul")
        assert {each["cycle"] for each in published} == set(range(1, last + 1))
        rows = [expected[engine, each["cycle"], each["model"]] for each in published]
        same_estimates(rows, published)
        for row, each in zip(rows, published, strict=True):
            assert (row["kind"], row["suspect"] or None) == (each["kind"], each["suspect"])
            assert float(row["anomaly"] or 0) == pytest.approx(each["anomaly"] or 0, abs=0.011)
        assert published[-1]["model"].startswith("newer") == engine.startswith("TX")
    assert [engine for engine, level in levels.items() if level == ["critical"]] == ["WT2", "TX2"]
    assert client.payloads("ruld/test/rejected") == []
