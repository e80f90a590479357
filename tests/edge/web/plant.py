"""A gateway's page over a real processor and journal, in this process and with no broker."""

import json
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from http.client import HTTPConnection
from urllib.parse import quote

import msgspec

from ruld.config import Settings
from ruld.daemon.metrics import DaemonView, Metrics
from ruld.model.backends.cpu import CpuBackend
from ruld.model.bundle import SHIPPED, WEIGHTS, write_bundle
from ruld.model.catalog import read_catalog
from tests.support.mosquitto import PATIENCE, free_port
from tests.support.stream import Stream, event, life_of, reading, shipped

DAY = 86400
CYCLE_SECONDS = DAY / 2
ODD_ID = '=<img src=x onerror="alert(1)"> é?&%20'


class Plant:
    def __init__(self, folder, alerts=None, **settings):
        bundle, infer = shipped()
        self.stream = Stream(folder, infer, alerts=alerts, is_default=True)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.settings = Settings(state_dir=folder, metrics_port=self.port, instance="gateway-01", **settings)
        self.metrics = Metrics(self.settings)
        self.metrics.follow(self.stream.processor, self._submit)
        self._loop = threading.Lock()
        self.metrics.daemon = DaemonView("online", True, backend="cpu", model=bundle.name)

    def serve(self, folder):
        """Serve a folder of kinds from now on."""
        catalog = read_catalog(folder)
        infers = {bundle.onnx_sha256: CpuBackend(bundle).infer for bundle in catalog.bundles}
        self.stream.processor.switch(replace(self.stream.serving, catalog=catalog, infers=infers))

    def _submit(self, engine, event):
        with self._loop:
            self.stream.now = time.time()
            return self.stream.submit(engine, event)

    def run(self, engine, seed, left=0, ago=60, first=1, change=lambda cycle: {}):
        """A simulated life, two cycles a day, until `left` cycles before its failure, `ago` seconds ago."""
        self.stream.now, last = time.time(), len(life_of(seed)) - left
        documents = [
            reading(cycle, seed, time=self.stream.now - ago - (last - cycle) * CYCLE_SECONDS) | change(cycle)
            for cycle in range(first, last + 1)
        ]
        return self.stream.send(*documents, engine=engine)

    def go_on(self, engine, seed, first, left):
        """More of a life, all in the last minutes."""
        self.stream.now, last = time.time(), len(life_of(seed)) - left
        documents = [
            reading(cycle, seed, time=self.stream.now - last + cycle) for cycle in range(first, last + 1)
        ]
        return self.stream.send(*documents, engine=engine)

    def end(self, engine, seed, kind, left=0, ago=200 * DAY):
        """A life that ended long ago."""
        sent = self.run(engine, seed, left, ago)
        self.stream.send(event(kind, len(life_of(seed)) - left), engine=engine)
        return sent

    def record(self, engine, cycles=40):
        """Equipment that the model does not know."""
        self.stream.now = time.time()
        documents = [
            {"cycle": n, "flow": 12 + n % 3 / 10, "vibration": 1 + (n / 40) ** 4}
            for n in range(1, cycles + 1)
        ]
        return self.stream.send(*documents, engine=engine)

    def settle(self):
        self.stream.now = time.time()
        self.stream.maintain()

    def get(self, path, method="GET", **headers):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            connection.request(
                method, path, headers={name.replace("_", "-"): value for name, value in headers.items()}
            )
            response = connection.getresponse()
            response.body = response.read()
            return response

    def json(self, path):
        response = self.get(path)
        assert response.status == 200, response.body
        return json.loads(response.body)

    def engine(self, engine, query=""):
        return self.json(f"/api/engines/{quote(engine, safe='')}{query}")


def put_turbofan(folder, **changes):
    """The shipped model, with these changes to its spec."""
    usual, weights = shipped()[0], (SHIPPED / WEIGHTS).read_bytes()
    spec = msgspec.structs.replace(usual.spec, **changes)
    write_bundle(folder, folder.name, spec, usual.onnx, weights, usual.vectors, {})


@contextmanager
def serving(folder, **settings):
    plant = Plant(folder, **settings)
    with closing(plant.stream.journal), plant.metrics.serve():
        yield plant


def fill(plant):
    """An engine at each priority, two of them with an earlier life. Returns what each open life published."""
    plant.end("worn", 11, "failure")
    plant.end("017", 12, "overhaul", left=15)
    blind_from = len(life_of(3)) - 130
    sent = {
        "worn": plant.run("worn", 0, left=8),
        "blind": plant.run(
            "blind", 3, left=120, change=lambda cycle: {"setting_1": 500} if cycle > blind_from else {}
        ),
        "warned": plant.run("warned", 2, left=44),
        "quiet": plant.run("quiet", 5, left=150, ago=4 * DAY),
        "017": plant.run("017", 4, left=150),
        ODD_ID: plant.run(ODD_ID, 6, left=160),
        "pump": plant.record("pump"),
    }
    plant.stream.send(b"<script>alert(1)</script>", engine="worn")
    plant.settle()
    return sent
