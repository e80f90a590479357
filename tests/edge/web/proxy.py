"""The manual's reverse proxy, on a real nginx."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

from ruld.config import load_settings
from tests.edge.web.plant import serving
from tests.support.manual import examples
from tests.support.mosquitto import free_port, wait_until

NAME = "gateway.plant.example"
READER = {"username": "reader", "password": "word"}


@contextmanager
def behind_nginx(folder, change=lambda site: site):
    """Yields the plant, and the proxy's port."""
    path = f"{os.environ['PATH']}:/usr/sbin"
    nginx = shutil.which("nginx", path=path) or pytest.skip("nginx is not installed")
    [toml], [site] = examples("docs/page.md", "toml"), examples("docs/page.md", "nginx")
    (folder / "ruld.toml").write_text(toml)
    settings = load_settings(folder / "ruld.toml").model_dump(include={"page_clients", "page_hosts"})
    (folder / "ruld.htpasswd").write_text("{username}:{{PLAIN}}{password}\n".format(**READER))
    certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=gateway"
    certify += " -keyout gateway.key -out gateway.crt"
    subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)
    port = free_port()

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with serving(folder / "state", **settings) as plant:
        site = change(site).replace("9478", str(plant.port)).replace("listen 443", f"listen 127.0.0.1:{port}")
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        folders = "".join(f"{kind}_temp_path {folder};" for kind in kinds)
        top = f"daemon off; master_process off; pid {folder}/pid; error_log stderr; events {{}}"
        http = f"access_log off; {folders} {site.replace('/etc/nginx', str(folder))}"
        (folder / "nginx.conf").write_text(f"{top} http {{ {http} }}")
        with subprocess.Popen([nginx, "-p", folder, "-c", folder / "nginx.conf"]) as process:
            try:
                wait_until(listening)
                yield plant, port
            finally:
                process.kill()
