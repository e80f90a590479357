import json
import os
import re
import socket
from pathlib import Path

import pytest

from ruld.config import Settings, load_settings
from ruld.config_sources import keys_of
from ruld.daemon.status import Status
from ruld.errors import UserError
from tests.support.manual import examples
from tests.support.mosquitto import Mosquitto

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "configs" / "ruld.toml"


@pytest.fixture
def load(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("RULD_")]:
        monkeypatch.delenv(name)

    def load(text, **flags):
        (tmp_path / "ruld.toml").write_text(text)
        return load_settings(tmp_path / "ruld.toml", **flags)

    return load


def test_the_example_states_the_defaults_and_its_commented_lines_work(load, tmp_path):
    assert load(EXAMPLE.read_text()) == load("")
    settings = load(re.sub(r"(?m)^# (\w+ = )", r"\1", EXAMPLE.read_text()), broker="mqtts://localhost")
    assert (settings.password_file, settings.tls.ca_file) == (tmp_path / "password", tmp_path / "ca.pem")
    assert settings.model == Path("/etc/ruld/model")


def test_every_setting_is_documented():
    docs = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    keys = [key for key in keys_of(Settings) if "feed." not in key]
    assert [key for key in keys if not re.search(rf"`\[?(\w+\.)?{key.rpartition('.')[2]}\b", docs)] == []


@pytest.mark.parametrize("name", ["aws-iot-core", "azure-event-grid", "emqx"])
def test_the_settings_for_other_brokers_load_and_say_that_they_are_untried(load, name):
    text = (ROOT / "configs" / f"{name}.toml").read_text()
    assert load(text).max_publish_rate
    assert text.startswith("# UNTRIED")


def test_the_manuals_examples_load_and_its_status_has_the_real_keys(load):
    for text in examples("docs/configuration.md", "toml") + examples("docs/brokers.md", "toml"):
        assert load(text) != load("")
    status = Status("online", None, "model", "cpu", None, None).message("topic", "name")
    assert (
        json.loads(examples("docs/configuration.md", "json")[0]).keys() == json.loads(status.payload).keys()
    )


def test_flags_beat_variables_which_beat_the_file(load, monkeypatch):
    monkeypatch.setenv("RULD_INSTANCE", "variable")
    monkeypatch.setenv("RULD_USERNAME", "variable")
    monkeypatch.setenv("RULD_LIMITS__MAX_GAP", "9")
    text = 'instance = "file"\nusername = "file"\nclient_id = "file"\n[limits]\nmax_gap = 7\nmax_lives = 3'
    settings = load(text, instance="flag", username=None)
    assert (settings.instance, settings.username, settings.client_id) == ("flag", "variable", "file")
    assert (settings.limits.max_gap, settings.limits.max_lives) == (9, 3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("brokr = 'x'", "did you mean broker?"),
        ("[limits]\nmax_engine = 1", "did you mean limits.max_engines?"),
        ("broker =", "not valid TOML"),
        ("broker = 'http://host'", "http:// is not supported"),
        ("broker = 'mqtt://host:port'", "the host or port is not valid"),
        ("broker = 'mqtt://me:hunter2@host'", "set username and password_file"),
        ("password = 'hunter2'", "did you mean password_file?"),
        ("metrics_port = 70000", "metrics_port"),
        ("[tls]\nca_file = 'ca.pem'", "mqtts://"),
        ("[topics]\ncycle = '$share/all/engines/{engine}/cycle'", "shared subscription"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is_quoted(load, text, cause):
    with pytest.raises(UserError, match=re.escape(cause)) as raised:
        load(text)
    assert "hunter2" not in str(raised.value)


def test_the_daemon_refuses_a_shared_subscription_saying_why(rig):
    daemon = rig.daemon(Mosquitto(rig.folder), config="[topics]\nfilters = ['$share/all/engines/+/cycle']")
    assert "each needs the whole history" in daemon.refusal()


def test_the_daemon_names_a_metrics_port_that_is_taken(rig):
    daemon = rig.daemon(Mosquitto(rig.folder))
    with socket.create_server(("127.0.0.1", daemon.metrics_port)):
        assert str(daemon.metrics_port) in daemon.refusal()
