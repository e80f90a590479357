"""What the daemon tells Prometheus, and its page.

The loop pays for two histogram entries a batch. All else is read at the time of a request, on the
request's thread, from values that the loop replaces and never changes in place.
"""

import logging
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version

import msgspec
from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric

from ruld.config import Settings
from ruld.daemon.processor import Processor, Totals
from ruld.domain.readings import Event
from ruld.errors import UserError
from ruld.history.corrections import Receipt
from ruld.model.spec import ModelSpec
from ruld.store.database import FILE_NAME
from ruld.views.metrics import render_fleet
from ruld.views.source import EngineView, Gateway
from ruld.web.access import Access
from ruld.web.app import App
from ruld.web.server import listen, serving

log = logging.getLogger(__name__)

LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 300)
BATCH_BUCKETS = (1, 4, 16, 64, 256, 1024, 4096)


@dataclass(frozen=True)
class DaemonView:
    state: str = "starting"
    connected: bool = False
    backlog: int = 0
    backend: str = ""
    fallback_reason: str | None = None
    model: str = ""
    reload_failed: bool = False
    reason: str | None = None  # what is wrong, in the status topic's words
    set_aside: int = 0
    warnings: Sequence[str] = ()
    heard_nothing_since: str | None = None


class Metrics:
    def __init__(self, settings: Settings) -> None:
        self.daemon = DaemonView()
        self._settings = settings
        self._version = version("ruld")
        self._processor: Processor | None = None
        self._submit: Callable[[str, Event], Receipt] | None = None
        self._restored = False
        self._registry = CollectorRegistry()
        self._registry.register(self)  # type: ignore[arg-type, unused-ignore]
        ProcessCollector(namespace="ruld", registry=self._registry)
        self._latency = Histogram(
            "ruld_latency_seconds",
            "From the arrival of a batch's oldest message until its estimates are sent.",
            buckets=LATENCY_BUCKETS,
            registry=self._registry,
        )
        self._batch = Histogram(
            "ruld_batch_messages", "Messages in a batch.", buckets=BATCH_BUCKETS, registry=self._registry
        )

    def follow(self, processor: Processor, submit: Callable[[str, Event], Receipt] | None = None) -> None:
        self._processor, self._submit = processor, submit

    def observe_batch(self, messages: int, seconds: float) -> None:
        self._batch.observe(messages)
        self._latency.observe(seconds)

    @contextmanager
    def serve(self) -> Iterator[None]:
        settings = self._settings
        if not settings.metrics_port:
            yield
            return
        with listen(settings.metrics_host, settings.metrics_port) as listener:
            host, port = listener.getsockname()[:2]
            access = Access(settings, host)
            if access.clients:
                log.info("the fleet's page is at http://%s:%d/", f"[{host}]" if ":" in host else host, port)
            else:
                log.info("port %d serves only /metrics; page_clients would open the fleet's page", port)
            with closing(App(settings, self, access)) as app, serving(listener, app):
                yield

    @property
    def specs(self) -> dict[str, ModelSpec]:
        return self._processor.specs if self._processor else {}

    def components(self, kind: str | None) -> Sequence[str]:
        return self._processor.components(kind) if self._processor else ()

    def views(self) -> list[EngineView]:
        return self._processor.views() if self._processor else []

    def versions(self) -> Mapping[str, tuple[int, int]]:
        return self._processor.versions() if self._processor else {}

    def submit(self, engine: str, event: Event) -> Receipt:
        if self._submit is None:
            raise UserError("The daemon is still starting, so nothing was recorded. Try again.")
        return self._submit(engine, event)

    def gateway(self) -> Gateway:
        daemon, processor = self.daemon, self._processor
        totals = processor.totals if processor else Totals()
        rejections = tuple(processor.recent_rejections) if processor else ()
        return Gateway(
            instance=self._settings.instance,
            version=self._version,
            state=daemon.state,
            reason=daemon.reason,
            warnings=daemon.warnings,
            heard_nothing_since=daemon.heard_nothing_since,
            broker=str(self._settings.address),
            state_dir=str(self._settings.state_dir),
            model=daemon.model,
            backend=daemon.backend,
            fallback_reason=daemon.fallback_reason,
            reload_failed=daemon.reload_failed,
            restoring=not self.restored,
            backlog=daemon.backlog,
            set_aside=daemon.set_aside,
            readings=totals.readings,
            rejected=totals.rejections,
            rejections=[msgspec.json.decode(payload) for payload in reversed(rejections)],
        )

    def render(self) -> Iterator[bytes]:
        yield generate_latest(self._registry)
        if self._processor is not None:
            whole = self.restored  # first, or the engines might be from before it was
            for piece in render_fleet(self.views(), time.time(), self._settings.metrics_max_engines, whole):
                yield piece.encode()

    @property
    def restored(self) -> bool:
        self._restored = self._restored or (self._processor is not None and not self._processor.pending)
        return self._restored

    def collect(self) -> Iterator[Metric]:
        yield from self._of_daemon(self.daemon)
        yield from self._of_disk()
        if self._processor is not None:
            yield from _of_stream(self._processor.totals)

    def _of_daemon(self, daemon: DaemonView) -> Iterator[Metric]:
        labels = {"name": self._settings.instance, "version": self._version}
        yield InfoMetricFamily(
            "ruld", "What runs.", labels | {"model": daemon.model, "backend": daemon.backend}
        )
        for name, description, value in (
            ("online", "1 while the status topic says online.", daemon.state == "online"),
            ("broker_connected", "1 while connected to the broker.", daemon.connected),
            ("backlog_messages", "Messages received and not yet processed.", daemon.backlog),
            (
                "backend_fallback",
                "1 when the CPU stands in for TensorRT.",
                daemon.fallback_reason is not None,
            ),
            ("set_aside_messages", "Messages kept because the broker will not take them.", daemon.set_aside),
            ("reload_failed", "1 when the last reload was refused.", daemon.reload_failed),
        ):
            yield GaugeMetricFamily(f"ruld_{name}", description, int(value))

    def _of_disk(self) -> Iterator[Metric]:
        folder = self._settings.state_dir
        with suppress(OSError):  # a failing disk must not take the other metrics with it
            yield GaugeMetricFamily(
                "ruld_disk_free_bytes", "Free space on the journal's disk.", shutil.disk_usage(folder).free
            )
            size = sum(file.stat().st_size for file in folder.glob(f"{FILE_NAME}*"))
            yield GaugeMetricFamily("ruld_journal_bytes", "Size of the journal's files.", size)


def _of_stream(totals: Totals) -> Iterator[Metric]:
    for name, description, count in (
        ("readings", "Readings accepted.", totals.readings),
        ("repeats", "Readings and events that had been seen before, and changed nothing.", totals.repeats),
        ("events", "Maintenance events applied.", totals.events),
        ("unknown_regime_readings", "Readings that fit no regime of the model.", totals.unknown_regimes),
        (
            "pruned_lives",
            "Ended lives dropped from the journal to keep it within its limits.",
            totals.pruned_lives,
        ),
    ):
        yield CounterMetricFamily(f"ruld_{name}", description, count)
    rejections = CounterMetricFamily("ruld_rejections", "Input that could not be used.", labels=["reason"])
    for reason, count in totals.rejections.items():
        rejections.add_metric([reason], count)
    yield rejections
