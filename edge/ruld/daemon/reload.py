"""The model that serves, and the preparing of the next one on another thread."""

import logging
import queue
import threading
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from ruld.config import Settings
from ruld.daemon.notify import Notifier
from ruld.daemon.processor import Processor
from ruld.daemon.serving import Serving
from ruld.errors import UserError
from ruld.model.backends.choice import ChosenBackend, open_backend
from ruld.model.catalog import Catalog

log = logging.getLogger(__name__)

RELOADABLE = ("model", "backend", "engine_cache", "alerts", "horizons", "learn")
ENGINE_BUILD_SECONDS = 1800


@dataclass(frozen=True)
class LoadedModel:
    settings: Settings
    catalog: Catalog
    backends: Mapping[str, ChosenBackend]  # by the checksum of each graph
    errors: Mapping[str, str]  # by kind

    @property
    def serving(self) -> Serving:
        return Serving(self.settings, self.catalog, {key: each.infer for key, each in self.backends.items()})

    @property
    def name(self) -> str:
        bundles = self.catalog.bundles
        return bundles[0].name if len(bundles) == 1 else f"{len(bundles)} models"

    @property
    def backend(self) -> ChosenBackend:
        """One that has fallen back, if any has."""
        return max(self.backends.values(), key=lambda each: each.fallback_reason is not None)

    @property
    def error(self) -> str | None:
        return "; ".join(f"{kind}: {why}" for kind, why in self.errors.items()) or None

    def close(self) -> None:
        for backend in self.backends.values():
            backend.close()


def open_model(settings: Settings, notifier: Notifier, before: Catalog | None = None) -> LoadedModel:
    """Checked, and verified against their test vectors. Only backend = "tensorrt" waits for a build.

    A kind that fails keeps the models that it had `before`, if any. If all fail, that is an error.
    """
    backends: dict[str, ChosenBackend] = {}

    def opened(catalog: Catalog) -> Catalog:
        for name, kind in catalog.kinds.items():
            for part, bundle in kind.parts.items():
                notifier.extend_timeout(ENGINE_BUILD_SECONDS)
                try:
                    backends[bundle.onnx_sha256] = backends.get(bundle.onnx_sha256) or open_backend(
                        bundle, settings.backend, settings.engine_cache_dir, wait=False
                    )
                except UserError as error:
                    if catalog.plain:
                        raise
                    catalog = catalog.with_kind(catalog.kinds[name].without(part, error))
        return catalog

    catalog = opened(settings.catalog())
    errors = catalog.errors
    model = LoadedModel(settings, catalog, backends, errors)
    if not catalog.bundles:
        model.close()
        raise UserError(model.error)
    for kind, why in errors.items():
        log.error("the model of kind %s is unusable: %s", kind, why)
    return replace(model, catalog=opened(catalog.falling_back_on(before))) if before else model


class Reloader:
    """Whatever goes wrong with a new model, the old one stays and `error` says why."""

    def __init__(
        self,
        model: LoadedModel,
        read_settings: Callable[[], Settings],
        notifier: Notifier,
        wake: Callable[[], None],
    ) -> None:
        self.model = model
        self.error = model.error
        self._started_with = model.settings
        self._read_settings, self._notifier, self._wake = read_settings, notifier, wake
        self._outcomes: queue.SimpleQueue[LoadedModel | Exception] = queue.SimpleQueue()
        self._requested = self._preparing = False

    def request(self) -> None:
        """One that comes during a reload is carried out after it, since the files may have changed again."""
        self._requested = True

    def step(self, processor: Processor) -> None:
        if not self._outcomes.empty():
            self._preparing = False
            self._conclude(self._outcomes.get(), processor)
            self._notifier.ready()
        if self._requested and not self._preparing:
            self._requested, self._preparing = False, True
            log.info("reloading; meanwhile serving %s", self.model.name)
            self._notifier.reloading()
            threading.Thread(target=self._prepare, name="reload", daemon=True).start()

    def follow_learnt(self, processor: Processor, relearnt: Collection[str] = ()) -> None:
        """Serve the learnt models as they now are. They are small, and ask no back end."""
        catalog = self.model.catalog.with_learnt(self.model.settings.learnt_models_dir, relearnt)
        model = replace(self.model, catalog=catalog)
        self._requested |= self._preparing  # the reload under way may have missed them
        try:
            processor.switch(model.serving)
        except UserError as error:
            return self._refuse(error)
        self.model = model
        return None

    def close(self) -> None:
        self.model.close()

    def _prepare(self) -> None:
        try:
            self._outcomes.put(open_model(self._read_settings(), self._notifier, self.model.catalog))
        except Exception as error:
            self._outcomes.put(error)
        self._wake()

    def _conclude(self, outcome: LoadedModel | Exception, processor: Processor) -> None:
        if isinstance(outcome, Exception):
            return self._refuse(outcome)
        try:
            processor.switch(outcome.serving)
        except UserError as error:
            outcome.close()
            return self._refuse(error)
        self.close()
        old = {name: kind.fingerprint for name, kind in self.model.catalog.kinds.items()}
        for name, kind in outcome.catalog.kinds.items() if not outcome.catalog.plain else ():
            if kind.parts and kind.fingerprint != old.get(name):
                log.info("kind %s has a new model", name)
        self.model, self.error = outcome, outcome.error
        log.info("reloaded: now serving %s", outcome.name)
        before, after = _fixed(self._started_with), _fixed(outcome.settings)
        if ignored := [key for key in before | after if before.get(key) != after.get(key)]:
            log.warning("a change to %s takes effect only at a restart", ", ".join(ignored))
        return None

    def _refuse(self, error: Exception) -> None:
        self.error = str(error) or repr(error)
        unexpected = None if isinstance(error, UserError) else error
        log.error("reload refused, still serving %s: %s", self.model.name, error, exc_info=unexpected)


def _fixed(settings: Settings) -> dict[str, object]:
    """The settings that a reload does not change."""
    fixed = {key: value for key, value in settings if key not in (*RELOADABLE, "kinds")}
    for name, kind in settings.kinds.items():
        fixed |= {f"kinds.{name}.{key}": value for key, value in kind if key not in (*RELOADABLE, "engines")}
    return fixed
