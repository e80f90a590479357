"""The daemon's loop. One thread owns all state, and each turn takes a batch the whole way:

    receive -> commit it with all that it causes -> acknowledge -> publish -> PUBACK -> clear the outbox

- A batch is whatever has arrived when `Batching` says that it is time, up to its limit.
- Nothing is acknowledged before its commit, or on another connection than the one that brought it.
- While the journal fails, the batch in hand is tried again, and no other is taken.
- systemd's watchdog is fed only by a completed turn.
"""

import logging
import signal
import time
from collections.abc import Callable

from ruld.config import Settings
from ruld.daemon.batching import Batching
from ruld.daemon.commands import Commands
from ruld.daemon.learning import Learning
from ruld.daemon.metrics import DaemonView, Metrics
from ruld.daemon.notify import Notifier
from ruld.daemon.processor import NOT_THE_MESSAGES_FAULT, Processor
from ruld.daemon.reload import Reloader
from ruld.daemon.status import State, Status
from ruld.daemon.waiting import Waiter
from ruld.domain.readings import Event
from ruld.history.corrections import Receipt
from ruld.history.importing import Added
from ruld.mqtt.connection import Batch
from ruld.mqtt.link import Link
from ruld.mqtt.publisher import Publisher
from ruld.store.inbox import Inbox
from ruld.store.journal import Journal, JournalError
from ruld.wire.messages import OutboxBatch

log = logging.getLogger(__name__)

STOP_SIGNALS = frozenset({signal.SIGTERM, signal.SIGINT})
BATCH_BYTES = 1 << 22
IDLE_SECONDS, INBOX_SECONDS = 0.5, 0.1
JOURNAL_RETRY_SECONDS = 1.0
DRAIN_SECONDS, GOODBYE_SECONDS = 3.0, 2.0


class Loop:
    def __init__(
        self,
        settings: Settings,
        status_topic: str,
        journal: Journal,
        processor: Processor,
        link: Link,
        reloader: Reloader,
        metrics: Metrics,
        notifier: Notifier,
        waiter: Waiter,
    ) -> None:
        self._settings, self._status_topic = settings, status_topic
        self._journal, self._processor, self._link, self._reloader = journal, processor, link, reloader
        self._metrics, self._notifier, self._waiter = metrics, notifier, waiter
        self._publisher: Publisher | None = None
        self._batch: Batch | None = None
        self._batching = Batching(processor.takes_samples)
        self._inbox, self._inbox_checked = Inbox(settings.state_dir), 0.0
        self._commands = Commands(waiter.wake)
        self._learning = Learning(waiter.wake)
        metrics.follow(processor, self._commands.submit)
        self._journal_problem: str | None = None
        self._journal_retry_at = 0.0
        self._status: Status | None = None
        self._announced: Status | None = None

    def run(self) -> None:
        """Until SIGTERM or SIGINT. If it raises, the broker publishes the will."""
        self._notifier.ready()
        while not self._waiter.signals & STOP_SIGNALS:
            self._turn()
            self._notifier.heartbeat()
            self._wait(self._seconds_to_spare())
        self._notifier.stopping()
        self._learning.close()
        self._stop()

    def _turn(self) -> None:
        self._link.poll()
        self._follow_connection()
        if signal.SIGHUP in self._waiter.signals:
            self._waiter.signals.remove(signal.SIGHUP)
            self._reloader.request()
        self._reloader.step(self._processor)
        self._learning.step(self._processor, self._reloader)
        self._with_journal(self._work)
        self._report(*self._state())
        self._send()

    def _follow_connection(self) -> None:
        if self._publisher and not self._link.publisher:
            self._processor.lose_contact()
        self._publisher = self._link.publisher
        if self._publisher is None:
            self._announced = None

    def _with_journal(self, work: Callable[[], None]) -> None:
        if time.monotonic() < self._journal_retry_at:
            return
        try:
            work()
        except JournalError as error:
            self._journal_problem = str(error)
            self._journal_retry_at = time.monotonic() + JOURNAL_RETRY_SECONDS
        else:
            self._journal_problem = None

    def _work(self) -> None:
        publisher = self._publisher
        if publisher:
            publisher.restock()
            if publisher.take_retained_debt():
                self._processor.republish()
            if self._batch is None and self._seconds_to_batch() == 0:
                most = self._batching.most(publisher.window, len(self._reloader.model.catalog.kinds))
                self._batch = publisher.connection.receive(most, BATCH_BYTES)
        if self._batch:
            self._process(self._batch)
            self._batch = None
        self._commands.carry_out(self._enter)
        if not (publisher and publisher.congested):
            self._offer(self._processor.maintain(time.time()))
        if time.monotonic() - self._inbox_checked >= INBOX_SECONDS:
            self._take_import()
            self._inbox_checked = time.monotonic()

    def _enter(self, engine: str, event: Event) -> Receipt:
        receipt, outgoing = self._processor.submit(engine, event, time.time())
        self._offer(outgoing)
        return receipt

    def _seconds_to_batch(self) -> float:
        backlog = self._publisher.connection.backlog if self._publisher else 0
        return self._batching.seconds_to_wait(backlog, time.monotonic()) if backlog else IDLE_SECONDS

    def _take_import(self) -> None:
        try:
            if path := self._inbox.next():
                try:
                    added, outgoing = self._processor.add_lives(self._inbox.read(path), time.time())
                    self._offer(outgoing)
                except NOT_THE_MESSAGES_FAULT:
                    raise
                except Exception as error:
                    log.exception("%s cannot be imported", path)
                    added = Added(refused={"*": f"the daemon could not import them: {error}"})
                self._inbox.answer(path, added)
        except OSError as error:
            log.warning("cannot answer an import: %s", error)

    def _process(self, batch: Batch) -> None:
        if not batch.messages:
            return
        started, left = time.thread_time(), batch.connection.backlog
        outgoing = self._processor.process(batch.messages, time.time())
        self._batching.committed(len(batch.messages), time.thread_time() - started, left, time.monotonic())
        batch.connection.acknowledge(batch)
        self._offer(outgoing)
        self._send()
        self._metrics.observe_batch(len(batch.messages), max(0.0, time.time() - batch.messages[0].received))

    def _offer(self, outgoing: list[OutboxBatch]) -> None:
        if self._publisher:
            self._publisher.offer(outgoing)

    def _send(self) -> None:
        if self._publisher:
            self._publisher.send()
        if self._link.attempt:
            self._link.attempt.flush()

    def _state(self) -> tuple[State, str | None]:
        publisher = self._publisher
        if reason := "; ".join(filter(None, (self._journal_problem, self._link.problem))):
            return "degraded", reason
        return "online" if publisher and publisher.connection.subscribed else "starting", None

    def _report(self, state: State, reason: str | None) -> None:
        model, reload_error, publisher = self._reloader.model, self._reloader.error, self._publisher
        backend, name = model.backend, model.name
        self._link.say_if_listening(state != "stopped" and not self._journal_problem)
        of_input = self._link.heard_nothing_since, self._link.warnings, self._processor.recording
        status = Status(state, reason, name, backend.name, backend.fallback_reason, reload_error, *of_input)
        backlog = (publisher.connection.backlog if publisher else 0) + (
            len(self._batch.messages) if self._batch else 0
        )
        self._metrics.daemon = DaemonView(
            state,
            publisher is not None,
            backlog,
            backend.name,
            backend.fallback_reason,
            name,
            bool(reload_error),
            reason,
            self._link.set_aside,
            status.warnings,
            status.heard_nothing_since,
        )
        if status != self._status and state != "starting":
            status.log(before=self._status)
            self._status = status
            self._notifier.status(str(status))
        if publisher and status != self._announced and state != "starting":
            self._announced = status
            publisher.announce(status.message(self._status_topic, self._settings.instance))

    def _seconds_to_spare(self) -> float:
        publisher, attempt, now = self._publisher, self._link.attempt, time.monotonic()
        if attempt and attempt.error:
            return 0.0
        until_dial = IDLE_SECONDS if attempt else self._link.dial_at - now
        if self._journal_problem:
            return min(IDLE_SECONDS, until_dial, self._journal_retry_at - now)
        if self._processor.pending and not (publisher and publisher.congested):
            return 0.0
        return min(
            self._seconds_to_batch(), until_dial, publisher.seconds_to_spare if publisher else IDLE_SECONDS
        )

    def _wait(self, seconds: float) -> None:
        if seconds > 0:
            self._waiter.wait(self._link.attempt.packets if self._link.attempt else None, seconds)

    def _stop(self) -> None:
        """What is not delivered in time stays in the outbox; what is not processed, with the broker."""
        self._report("stopped", None)
        deadline = time.monotonic() + DRAIN_SECONDS
        if publisher := self._publisher:
            while not (publisher.idle or publisher.connection.error) and time.monotonic() < deadline:
                self._with_journal(publisher.restock)
                self._send()
                self._wait(0.05)
                publisher.connection.poll()
            # Unless `stopped` has gone out, the will must, or the status would stay `online`.
            publisher.connection.close(GOODBYE_SECONDS if publisher.has_announced else 0.0)
        self._with_journal(self._processor.prepare_to_stop)
