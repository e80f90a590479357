"""A real Prometheus, on the shipped files."""

import json
import shutil
import subprocess
import urllib.error
import urllib.parse
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import yaml

from tests.support.mosquitto import PATIENCE, free_port

DEPLOY = Path(__file__).parents[2] / "deploy"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def prometheus(folder, daemons, alertmanager=None):
    """With the shipped config, but faster and for these targets. Yields a function that runs a query."""
    folder = shutil.copytree(DEPLOY / "prometheus", folder / "prometheus")
    config = folder / "prometheus.yml"
    managers = json.dumps([alertmanager] if alertmanager else [])
    config.write_text(config.read_text().replace("15s", "500ms").replace('["127.0.0.1:9093"]', managers))
    [shipped] = yaml.safe_load((folder / "gateways.yml").read_text())
    targets = [
        json.loads(json.dumps(shipped).replace("9478", str(daemon.metrics_port)).replace("local", name))
        for name, daemon in daemons.items()
    ]
    (folder / "gateways.yml").write_text(yaml.safe_dump(targets))
    address = f"127.0.0.1:{free_port()}"

    def query(expression):
        url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        try:
            result = json.load(DIRECT.open(url, timeout=PATIENCE))["data"]["result"]
        except urllib.error.URLError as error:
            assert getattr(error, "code", 503) == 503, f"{expression}: {error.read()}"
            return []  # still starting
        return [(each["metric"], float(each["value"][1])) for each in result]

    flags = [
        f"--config.file={config}",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address={address}",
    ]
    with subprocess.Popen(["prometheus", "--log.level=warn", *flags]) as process:
        try:
            yield query
        finally:
            process.kill()
