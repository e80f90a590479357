"""Each kind's scorers and alert settings, and which kind an engine is."""

import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version

import numpy as np

from ruld.alerts.limits import ChannelLimits
from ruld.alerts.policy import BOUNDS, AlertSettings
from ruld.alerts.rules import AlertRules
from ruld.alerts.scoring import ModelBounds
from ruld.domain.levels import ON_ANOMALY
from ruld.domain.readings import ANY_COMPONENT, Reading, texts_in
from ruld.errors import BackendError, UserError
from ruld.model.bundle import Bundle
from ruld.model.catalog import Catalog
from ruld.model.estimator import Infer, estimator_for
from ruld.scoring.records import KindKey
from ruld.scoring.scorer import Recorder, Scorer

SettingsOf = Callable[[str | None], tuple[AlertSettings, Sequence[int]]]  # a kind's alerts and horizons


@dataclass(eq=False)
class Kind:
    key: KindKey
    basis: int  # stands for its models and settings, and for the code that runs them
    scorers: list[Scorer | Recorder]  # the whole machine's first
    alerts: AlertSettings
    named: tuple[str, ...]  # the components that an event may name, with a model or not
    unusable: Mapping[str | None, str]  # why a part is blind, though the others are served

    def __post_init__(self) -> None:
        self.components = [scorer.rules.component for scorer in self.scorers]
        # Whose events end each scorer's lives. The machine's watcher starts afresh after any repair.
        self.ended_by = self.components[:]
        if self.named and isinstance(self.scorers[0], Scorer):
            self.ended_by[0] = ANY_COMPONENT
        self.has_parts = len(self.scorers) > 1
        self.limits = ChannelLimits(self.alerts.limits, self.alerts.sensor_failed_after)


class Kinds:
    def __init__(
        self,
        catalog: Catalog,
        infers: Mapping[str, Infer],
        settings_of: SettingsOf,
        before: "Kinds | None" = None,
    ) -> None:
        """`infers` are by the checksum of each graph. Raises UserError if settings do not fit a model.

        A kind that was the same `before` keeps what its scorers know of each engine.
        """
        self.catalog, self._settings_of, self._version = catalog, settings_of, version("ruld")
        self._infers: dict[str, Infer] = before._infers if before else {}
        self._kinds: dict[KindKey, Kind] = {}
        self._kept = {kind.basis: kind for kind in before._kinds.values()} if before else {}
        names = dict.fromkeys([*catalog.kinds, *catalog.patterns, None])
        self._kinds = {key: self._make(key) for key in map(self._own_key, names)}
        members = [(sorted(kind.engines), kind.channels) for kind in catalog.kinds.values()]
        bases = [kind.basis for kind in self._kinds.values()]
        self.basis = _checksum(bases, members, catalog.patterns, catalog.catch_all)
        self._infers.update(infers)

    def _own_key(self, name: str | None) -> KindKey:
        kind = self.catalog.kinds.get(name or "")
        return KindKey(name, name if kind and kind.parts else None, None)

    @property
    def bounds(self) -> dict[str, ModelBounds]:
        """By the name of each model in use."""
        return {each.model: ModelBounds.of(each.estimator.spec, each.rules.policy) for each in self.scorers}

    @property
    def scorers(self) -> list[Scorer]:
        return [
            each for kind in list(self._kinds.values()) for each in kind.scorers if isinstance(each, Scorer)
        ]

    def choose(self, engine: str, readings: Iterable[Reading]) -> Kind:
        """By its id, and by the channels of its latest readings."""
        choice = self.catalog.choose(engine, _channels(readings))
        return self._of(KindKey(choice.name, choice.kind.name if choice.kind else None, choice.reason))

    def remembered(self, key: KindKey | None) -> Kind | None:
        """None if its models have gone."""
        if key is None or (key.models and not self._own_key(key.models).models):
            return None
        return self._of(key)

    def _of(self, key: KindKey) -> Kind:
        if key not in self._kinds:
            self._kinds[key] = self._make(key)
        return self._kinds[key]

    def _make(self, key: KindKey) -> Kind:
        alerts, horizons = self._settings_of(key.name)
        bundles = self.catalog.kinds[key.models].parts if key.models else {}
        named = self.catalog.kinds[key.models].components if key.models else ()
        damaged = self.catalog.kinds[key.models].damaged if key.models else {}
        contents = [(name, bundle.name, bundle.manifest.sha256) for name, bundle in bundles.items()]
        basis = _checksum(key, contents, named, damaged, alerts.model_dump(), horizons, self._version)
        if basis in self._kept:
            return self._kept[basis]
        shared = self._settings_of(None)[0]
        is_own = any(getattr(alerts, bound) != getattr(shared, bound) for bound in BOUNDS)
        watching = alerts if self.catalog.plain or (is_own and len(bundles) == 1) else alerts.for_watching()
        scorers: list[Scorer | Recorder] = [
            self._scorer(bundle, key.name, component, alerts if bundle.spec.gives_rul else watching, horizons)
            for component, bundle in bundles.items()
        ]
        unusable = {part: f"its model is unusable: {why}" for part, why in damaged.items()}
        for part in dict.fromkeys((None, *damaged)):
            if part not in bundles:
                rules = AlertRules(None, ON_ANOMALY, alerts.sensor_failed_after, key.name, part)
                scorers.append(Recorder(rules, unusable.get(part, key.reason)))
        scorers.sort(key=lambda scorer: scorer.rules.component or "")
        return Kind(key, basis, scorers, alerts, named, unusable)

    def _scorer(
        self,
        bundle: Bundle,
        kind: str | None,
        part: str | None,
        alerts: AlertSettings,
        horizons: Sequence[int],
    ) -> Scorer:
        estimator = estimator_for(bundle, partial(_infer, self._infers, bundle.onnx_sha256), horizons)
        try:
            policy = alerts.policy(bundle.spec.alerts, estimator.horizons)
        except UserError as error:
            raise UserError(str(error) if self.catalog.plain else f"kind {kind}: {error}") from error
        rules = AlertRules(bundle.spec, policy, alerts.sensor_failed_after, kind, part)
        return Scorer(rules, estimator, bundle.name)


def _infer(infers: Mapping[str, Infer], graph: str, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
    """A back end that is failing must not get every reading rejected."""
    try:
        return infers[graph](inputs)
    except BackendError:
        raise
    except Exception as error:
        raise BackendError(f"inference failed: {error}") from error


def _channels(readings: Iterable[Reading]) -> Collection[str]:
    names: dict[str, None] = {}
    for reading in readings:
        names |= dict.fromkeys((*reading.names, *(texts_in(reading.extra) if reading.extra else ())))
    return names


def _checksum(*facts: object) -> int:
    return zlib.crc32(repr(facts).encode())
