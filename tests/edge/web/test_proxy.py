"""The manual's reverse proxy, on a real nginx."""

import os
import shutil
import socket
import ssl
import subprocess
from base64 import b64encode
from contextlib import closing
from http.client import HTTPSConnection

import pytest

from ruld.config import load_settings
from tests.edge.web.plant import serving
from tests.support.manual import examples
from tests.support.mosquitto import PATIENCE, free_port, wait_until

NAME = "gateway.plant.example"


def test_the_manuals_proxy_asks_for_a_login_and_then_serves_the_page(tmp_path):
    nginx = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip(
        "nginx is not installed"
    )
    [toml], [site] = examples("docs/monitoring.md", "toml"), examples("docs/monitoring.md", "nginx")
    (tmp_path / "ruld.toml").write_text(toml)
    settings = load_settings(tmp_path / "ruld.toml").model_dump(include={"page_clients", "page_hosts"})
    (tmp_path / "ruld.htpasswd").write_text("planner:{PLAIN}word\n")
    certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=gateway"
    certify += " -addext subjectAltName=IP:127.0.0.1 -keyout gateway.key -out gateway.crt"
    subprocess.run(certify.split(), cwd=tmp_path, check=True, capture_output=True)
    port, trust = free_port(), ssl.create_default_context(cafile=tmp_path / "gateway.crt")

    def status(path, **headers):
        with closing(HTTPSConnection("127.0.0.1", port, timeout=PATIENCE, context=trust)) as connection:
            connection.request("GET", path, headers={"Host": NAME} | headers)
            return connection.getresponse().status

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with serving(tmp_path / "state", **settings) as plant:
        site = site.replace("443", f"127.0.0.1:{port}").replace("9478", str(plant.port))
        folders = "".join(
            f"{kind}_temp_path {tmp_path};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        top = f"daemon off; master_process off; pid {tmp_path}/pid; error_log stderr; events {{}}"
        http = f"access_log off; {folders} {site.replace('/etc/nginx', str(tmp_path))}"
        (tmp_path / "nginx.conf").write_text(f"{top} http {{ {http} }}")
        with subprocess.Popen([nginx, "-p", tmp_path, "-c", tmp_path / "nginx.conf"]) as process:
            try:
                wait_until(listening)
                login = {"Authorization": f"Basic {b64encode(b'planner:word').decode()}"}
                assert [status("/api/engines"), status("/api/engines", **login), status("/", **login)] == [
                    401,
                    200,
                    200,
                ]
                assert status("/", **login, Host="rebound.example") == 403
            finally:
                process.kill()
