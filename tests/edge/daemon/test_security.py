import signal
import subprocess
from pathlib import Path

import pytest

from ruld.config import load_settings
from ruld.doctor.broker import check_broker
from ruld.errors import UserError
from ruld.mqtt.client import connect
from tests.support.mosquitto import KEEP_BACKLOG, Collector, find_mosquitto, wait_until

ACL = Path(__file__).parents[3] / "deploy/mosquitto/acl.example"
SECRET = "correct horse é"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")

    def issue(name, *options):
        key = f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key"
        command = f"openssl req -x509 -days 2 {key} -subj /CN={name} -out {name}.crt".split()
        subprocess.run([*command, *options], cwd=folder, check=True, capture_output=True)

    for authority in ("ca", "other-ca"):
        issue(authority, "-addext", "keyUsage=critical,keyCertSign")
    signed = ("-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE")
    issue("broker", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    issue("impostor", *signed, "-addext", "subjectAltName=DNS:impostor.invalid")
    issue("gateway", *signed)
    return folder


def tls_broker(rig, keys, name="broker"):
    files = (f"cafile {keys}/ca.crt", f"certfile {keys}/{name}.crt", f"keyfile {keys}/{name}.key")
    broker = rig.broker(*files, "require_certificate true", KEEP_BACKLOG)
    broker.url = broker.url.replace("mqtt://", "mqtts://")
    return broker


def tls_files(keys, ca="ca"):
    return {
        "ca_file": f"{keys}/{ca}.crt",
        "cert_file": f"{keys}/gateway.crt",
        "key_file": f"{keys}/gateway.key",
    }


def tls_table(files):
    return "[tls]\n" + "".join(f'{key} = "{path}"\n' for key, path in files.items())


def test_tls_with_a_client_certificate_carries_a_burst(rig, keys):
    broker = tls_broker(rig, keys)
    client = rig.client(broker, prepare=lambda paho: paho.tls_set(*tls_files(keys).values()))
    daemon = rig.daemon(broker, config=tls_table(tls_files(keys))).start()
    for engine in range(30):
        rig.send(client, engine, *range(1, 101), wait=False)
    client.publish("engines/1/cycle", b" " * (3 << 20))
    client.wait_for("engines/+/rul", 3000)
    client.wait_for("ruld/test/rejected", reason="too_large")
    assert daemon.stop() == 0
    assert client.wait_for(daemon.status_topic, 2)[-1]["state"] == "stopped"


@pytest.mark.parametrize(
    ("certificate", "authority", "message"),
    [("broker", "other-ca", "is not trusted"), ("impostor", "ca", "not valid for '127.0.0.1'")],
)
def test_a_broker_that_cannot_prove_who_it_is_is_not_used(rig, keys, certificate, authority, message):
    broker = tls_broker(rig, keys, certificate)
    daemon = rig.daemon(broker, config=tls_table(tls_files(keys, authority))).start(wait=False)
    daemon.wait_for_log(message)
    assert "connected to" not in daemon.log


def test_other_tls_mistakes_are_named(rig, keys):
    broker, files = tls_broker(rig, keys), tls_files(keys)
    for url, tls, message in [
        (broker.url, {}, "is not trusted"),
        (broker.url, {"ca_file": files["ca_file"]}, "certificate"),
        (broker.url, files | {"key_file": f"{keys}/broker.key"}, "cannot load tls.cert_file"),
        (broker.url, {"ca_file": f"{keys}/absent.crt"}, "cannot load tls.ca_file"),
        (broker.url.replace("mqtts", "mqtt"), {}, r"may need TLS \(mqtts://\)"),
    ]:
        with pytest.raises(UserError, match=message):
            connect(load_settings(broker=url, tls=tls))


class Plant:
    """A broker with the shipped ACL, and a daemon that logs in to it."""

    def __init__(self, rig, acl, *lines):
        passwords, self.acl = rig.folder / "passwords", rig.folder / "acl"
        passwords.write_text("".join(f"{user}:{SECRET}\n" for user in ("ruld", "logger", "planner")))
        beside_mosquitto = Path(find_mosquitto()).parents[1] / "bin/mosquitto_passwd"
        subprocess.run(
            [beside_mosquitto if beside_mosquitto.exists() else "mosquitto_passwd", "-U", passwords],
            check=True,
        )
        self.acl.write_text(acl)
        self.broker = rig.broker(
            f"password_file {passwords}", f"acl_file {self.acl}", *lines, anonymous=False
        )
        self.logger = rig.stack.enter_context(Collector(self.broker, prepare=self.login("logger")))
        self.planner = rig.client(self.broker, prepare=self.login("planner"))
        self.daemon = rig.daemon(self.broker, config='username = "ruld"\npassword_file = "password"')
        self.password_file = self.daemon.folder / "password"
        self.password_file.write_bytes(f"{SECRET}\n".encode())

    def login(self, user):
        return lambda paho: paho.username_pw_set(user, SECRET)


def test_a_refused_login_is_named_a_mended_password_is_picked_up_and_neither_is_shown(rig):
    plant = Plant(rig, ACL.read_text())
    plant.password_file.write_text("wrong horse")
    daemon = plant.daemon.start(wait=False)
    daemon.wait_for_log("refused the connection (Not authorized): check username and password_file")
    plant.password_file.write_bytes(f"{SECRET}\r\n".encode())
    daemon.wait_for_log("state: online")

    plant.logger.publish("engines/forged/rul", {"rul": 125})
    plant.logger.publish("engines/1/cycle", b"bad")
    rig.send(plant.logger, "1", 1)
    for topic in ("engines/1/rul", "engines/1/alert", "ruld/test/rejected", daemon.status_topic):
        plant.planner.wait_for(topic)
    assert plant.planner.payloads("engines/forged/rul") == []
    assert "horse" not in daemon.log + daemon.metrics() + str(plant.planner.messages)


def test_a_denied_subscription_shows_as_heard_nothing_to_doctor_under_the_shipped_acl(rig):
    acl = ACL.read_text().replace("topic read engines/+/cycle", "")
    plant = Plant(rig, acl, "max_queued_messages 1", "sys_interval 1")
    daemon, planner = plant.daemon.start(), plant.planner
    Collector(plant.broker, "engines/+/alert", prepare=plant.login("planner")).close()
    rig.send(plant.logger, "1", 1)
    daemon.wait_for_log("heard nothing since subscribing")
    settings = load_settings(daemon.config_path, broker=plant.broker.url, instance="test")

    def findings():
        return {finding.check: finding for finding in check_broker(settings)}

    assert "heard nothing" in wait_until(lambda: findings().get("input")).detail
    assert findings()["daemon"].status == "ok"

    plant.acl.write_text(ACL.read_text())
    plant.broker.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "Reloading config" in plant.broker.log)
    for engine in "123":
        rig.send(plant.logger, engine, 1)
        rig.expect(planner, engine, 1)
    wait_until(lambda: "input" not in findings())
    wait_until(lambda: "has dropped" in findings()["broker"].detail)  # the absent planner's alerts


def test_a_denied_publish_is_reported_holds_nothing_up_and_is_sent_once_allowed(rig):
    plant = Plant(rig, ACL.read_text().replace("topic write engines/+/alert", ""))
    daemon, planner, cycles = plant.daemon.start(), plant.planner, range(1, len(rig.life) + 1)
    rig.send(plant.logger, "1", *cycles)
    rig.expect(planner, "1", *cycles)
    assert (
        "engines/1/alert (Not authorized)"
        in planner.wait_for(daemon.status_topic, state="degraded")[0]["reason"]
    )

    daemon.stop()  # what was refused outlasts a restart
    daemon.start(wait=False).wait_for_log("refuses our messages")
    plant.acl.write_text(ACL.read_text())
    plant.broker.process.send_signal(signal.SIGHUP)
    for level in ("ok", "warning", "critical"):
        planner.wait_for("engines/1/alert", level=level)
    wait_until(lambda: planner.payloads(daemon.status_topic)[-1]["state"] == "online")
    wait_until(lambda: planner.payloads("engines/1/alert")[-1]["level"] == "critical")
    assert len(planner.wait_for("engines/1/rul", cycle=1)) == 1
