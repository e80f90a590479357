"""Runs the stream's tests on other brokers than Mosquitto. What is known not to hold must go on failing."""

from contextlib import ExitStack

import pytest

from tests.brokers.servers import Aedes, Nats, RabbitMq
from tests.edge.daemon.conftest import Rig

DOES_NOT_HOLD = {
    ("rabbitmq", "test_a_wildcard_subscriber_gets_the_retained_estimate"): "only exact topics get them",
    ("aedes", "test_a_backlog_outlasts_a_restart_of_the_broker"): "its default store is in memory",
}
# These fail by chance: after a crash, newer readings can come before the unacknowledged ones.
NEED_ORDER = {
    ("nats", "test_abort_at_each_step"),
    ("nats", "test_kills_under_load"),
    ("aedes", "test_kills_under_load"),
}


@pytest.fixture(scope="session")
def rabbitmq(tmp_path_factory):
    """Shared, since it is slow to start."""
    with RabbitMq(tmp_path_factory.mktemp("rabbitmq")) as broker:
        yield broker


@pytest.fixture(params=["nats", "rabbitmq", "aedes"])
def rig(request, tmp_path, bundle):
    if why := DOES_NOT_HOLD.get((request.param, request.node.originalname)):
        request.applymarker(pytest.mark.xfail(reason=why, strict=True))
    if (request.param, request.node.originalname) in NEED_ORDER:
        request.applymarker(pytest.mark.xfail(reason="it redelivers out of order"))
    with ExitStack() as stack:
        if request.param == "rabbitmq":
            broker = request.getfixturevalue("rabbitmq")
        else:
            broker = stack.enter_context({"nats": Nats, "aedes": Aedes}[request.param](tmp_path))
        rig = Rig(tmp_path, stack, bundle.spec)
        rig.broker = lambda *mosquitto_settings: broker
        yield rig
