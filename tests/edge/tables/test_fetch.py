import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from ruld.commands.fetch_cmapss import FILES, fetch
from ruld.errors import UserError
from tests.support.tables import run


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A local server's address, and the size and checksum of its stand-in archive."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (root := tmp_path / "site").mkdir()
    with zipfile.ZipFile(root / "good.zip", "w") as archive:
        for name in (*FILES, "../outside.txt"):
            archive.writestr(name, f"this is {name}")
    content = (root / "good.zip").read_bytes()
    (root / "short.zip").write_bytes(content[:-1])
    (root / "long.zip").write_bytes(content + b"more")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", len(content), hashlib.sha256(content).hexdigest()
        server.shutdown()


def test_the_first_sound_source_is_unpacked_and_only_the_known_files(site, tmp_path):
    url, size, checksum = site
    fetch(tmp_path / "data", [f"{url}/{name}.zip" for name in ("absent", "short", "good")], size, checksum)
    assert {path.name: path.read_text() for path in (tmp_path / "data").iterdir()} == {
        name: f"this is {name}" for name in FILES
    }
    assert not (tmp_path / "outside.txt").exists()


def test_each_fault_is_named_and_nothing_is_written(site, tmp_path):
    url, size, checksum = site
    with pytest.raises(UserError, match=r"absent.zip: File not found.*long.zip: the checksum is wrong"):
        fetch(tmp_path / "data", [f"{url}/absent.zip", f"{url}/long.zip"], size, checksum)
    assert not list((tmp_path / "data").iterdir())


def test_the_command_holds_a_mirror_or_a_file_to_nasas_checksum(site, tmp_path):
    for source in (f"{site[0]}/good.zip", tmp_path / "site" / "good.zip"):
        with pytest.raises(UserError, match="checksum is wrong"):
            run("fetch-cmapss", tmp_path / "data", "--from", source)
