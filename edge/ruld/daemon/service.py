"""Puts the daemon together. Quick checks come first, so a mistake is reported before a long build."""

import gc
import logging
import signal
from collections.abc import Callable
from contextlib import closing

from ruld.config import Settings
from ruld.daemon.loop import STOP_SIGNALS, Loop
from ruld.daemon.metrics import Metrics
from ruld.daemon.notify import Notifier
from ruld.daemon.processor import Processor
from ruld.daemon.reload import Reloader, open_model
from ruld.daemon.status import last_will
from ruld.daemon.waiting import Waiter
from ruld.mqtt.client import tls_context
from ruld.mqtt.link import Link
from ruld.mqtt.session import Session
from ruld.store.database import FILE_NAME
from ruld.store.journal import Journal

log = logging.getLogger(__name__)

ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000  # a batch's objects are then gone before the collector looks
UPGRADE_SECONDS = 3600  # for a journal of an older format


def serve(read_settings: Callable[[], Settings]) -> None:
    """Run until told to stop. The settings are read again at each SIGHUP."""
    waiter, notifier = Waiter(), Notifier()
    waiter.catch(signal.SIGHUP)
    settings = read_settings()
    _check_credentials(settings)
    topics, metrics = settings.all_topics(), Metrics(settings)
    if (settings.state_dir / FILE_NAME).exists():
        notifier.extend_timeout(UPGRADE_SECONDS)
    with Journal(settings.state_dir) as journal, metrics.serve():
        session = Session(settings, topics.filters)
        log.info("journal in %s, broker %s", settings.state_dir, settings.address)
        with closing(
            Reloader(open_model(settings, notifier), read_settings, notifier, waiter.wake)
        ) as reloader:
            processor = Processor(journal, reloader.model.serving)
            will = last_will(topics.status, settings.instance)
            link = Link(settings, session, topics, journal, will, waiter.wake)
            gc.freeze()
            gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
            waiter.catch(*STOP_SIGNALS)  # until now they end the process at once, even during a build
            Loop(settings, topics.status, journal, processor, link, reloader, metrics, notifier, waiter).run()


def _check_credentials(settings: Settings) -> None:
    if settings.address.tls:
        tls_context(settings.tls)
    if settings.username and settings.password() and not settings.address.tls:
        log.info("the password goes to the broker unencrypted; mqtts:// would protect it")
