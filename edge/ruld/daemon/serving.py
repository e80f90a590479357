"""A model, with the settings that a reload may change beside it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec
import numpy as np

from ruld.alerts.policy import AlertSettings
from ruld.alerts.rules import AlertRules
from ruld.config import Settings
from ruld.fleet.estimating import Appraiser
from ruld.fleet.records import LogStore
from ruld.fleet.reporting import Reporter
from ruld.model.backends.base import BackendError
from ruld.model.bundle import MANIFEST, SHIPPED, Bundle
from ruld.model.estimator import Estimator, Infer


@dataclass(frozen=True)
class Serving:
    bundle: Bundle
    infer: Infer
    alerts: AlertSettings = field(default_factory=AlertSettings)
    horizons: tuple[int, ...] = ()
    is_default: bool = False  # it is the shipped model, so it may not be for the equipment at all

    @classmethod
    def of(cls, settings: Settings, bundle: Bundle, infer: Infer) -> "Serving":
        shipped = msgspec.json.decode((SHIPPED / MANIFEST).read_bytes())["name"]
        return cls(bundle, infer, settings.alerts, settings.horizons, bundle.name == shipped)

    def _checked_infer(self, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        """A back end that is failing must not get every reading rejected."""
        try:
            return self.infer(inputs)
        except BackendError:
            raise
        except Exception as error:
            raise BackendError(f"inference failed: {error}") from error

    def reporter(self, store: LogStore) -> Reporter:
        spec, alerts = self.bundle.spec, self.alerts
        estimator = Estimator(spec, self._checked_infer, self.horizons)
        policy = alerts.policy(spec.alerts, estimator.horizons)
        rules = AlertRules(spec, policy, alerts.silent_after(), alerts.sensor_failed_after)
        return Reporter(store, Appraiser(estimator, self.bundle.name, self.is_default), rules)
