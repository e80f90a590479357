import os
import random
import resource
import shutil
import subprocess

import pytest

from tests.support.daemon import RULD
from tests.support.relay import PUBACK, Relay, kind


def limit_file_size(daemon, size):
    """Writes past this offset fail in the kernel, as on a full disk."""
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_a_full_disk_acknowledges_nothing_says_degraded_and_recovers(rig):
    broker, acknowledged = rig.broker(), []
    relay, client = rig.stack.enter_context(Relay(broker)), rig.client(broker)
    daemon = rig.daemon(relay).start()
    unbroken = rig.round_trip(client, "unbroken", *range(1, 11))
    rig.round_trip(client, "1", *range(1, 6))
    relay.to_broker = lambda packet: acknowledged.append(kind(packet) == PUBACK) or packet

    limit_file_size(daemon, 4096)
    rig.send(client, "1", *range(6, 11))
    assert "journal" in client.wait_for(daemon.status_topic, state="degraded")[0]["reason"]
    assert "ruld_online 0" in daemon.metrics()
    assert not any(acknowledged)
    assert len(client.payloads("engines/1/rul")) == 5

    limit_file_size(daemon, resource.RLIM_INFINITY)
    assert rig.expect(client, "1", *range(6, 11))[-1]["rul"] == pytest.approx(unbroken[-1]["rul"], abs=0.101)
    client.wait_for(daemon.status_topic, 2, state="online")
    assert sum(acknowledged) == 5


def test_a_stop_while_the_disk_is_full_leaves_the_readings_with_the_broker(rig):
    broker = rig.broker()
    client, daemon = rig.client(broker), rig.daemon(broker).start()
    limit_file_size(daemon, 4096)
    rig.send(client, "1", 1, 2)
    client.wait_for(daemon.status_topic, state="degraded")
    assert daemon.stop() == 0
    daemon.start()
    rig.expect(client, "1", 1, 2)


def test_a_read_only_or_corrupt_journal_is_refused_and_left_as_it_is(rig):
    broker = rig.broker()
    client, daemon = rig.client(broker), rig.daemon(broker).start()
    rig.round_trip(client, "1", 1)
    daemon.stop()
    journal = max(daemon.state_dir.iterdir(), key=lambda file: file.stat().st_size)
    sound = journal.read_bytes()

    for damaged in (random.Random(0).randbytes(len(sound)), sound[: len(sound) // 2]):
        journal.write_bytes(damaged)
        assert str(journal) in daemon.refusal()
        assert journal.read_bytes() == damaged

    journal.write_bytes(sound)
    journal.chmod(0o444)
    bound_by_permissions = ("setpriv", "--bounding-set=-dac_override") if os.geteuid() == 0 else ()
    if bound_by_permissions and not shutil.which("setpriv"):
        pytest.skip("root ignores permissions, and setpriv is not there to change that")
    assert str(journal) in daemon.refusal((*bound_by_permissions, *RULD))
    assert journal.read_bytes() == sound


def test_a_second_daemon_on_one_folder_is_refused_and_the_first_is_undisturbed(rig):
    broker = rig.broker()
    client, first = rig.client(broker), rig.daemon(broker).start()
    assert str(first.state_dir) in rig.daemon(broker).refusal()
    rig.round_trip(client, "1", 1)
    assert {status["state"] for status in client.payloads(first.status_topic)} == {"online"}


def test_a_backup_taken_while_running_carries_on_elsewhere(rig):
    broker = rig.broker()
    client, daemon = rig.client(broker), rig.daemon(broker).start()
    unbroken = rig.round_trip(client, "unbroken", *range(1, 41))
    rig.round_trip(client, "1", *range(1, 40))
    spare = rig.daemon(broker, instance="spare")
    spare.state_dir.mkdir()
    subprocess.run(
        [*RULD, "backup", spare.state_dir / "journal.sqlite3", "--state-dir", daemon.state_dir], check=True
    )
    daemon.kill()
    spare.start()
    assert rig.round_trip(client, "1", 40)[0]["rul"] == pytest.approx(unbroken[-1]["rul"], abs=0.101)
