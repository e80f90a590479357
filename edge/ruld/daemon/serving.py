"""The models that serve, with the settings that a reload may change beside them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ruld.alerts.policy import AlertSettings
from ruld.config import Settings
from ruld.model.bundle import Bundle
from ruld.model.catalog import Catalog
from ruld.model.estimator import Infer
from ruld.scoring.kinds import Kinds


@dataclass(frozen=True)
class Serving:
    settings: Settings
    catalog: Catalog
    infers: Mapping[str, Infer]  # by the checksum of each graph

    @classmethod
    def of_bundle(cls, bundle: Bundle, infer: Infer, **settings: Any) -> "Serving":
        """One model for every engine."""
        return cls(
            Settings.model_construct(**settings), Catalog.of_bundle(bundle), {bundle.onnx_sha256: infer}
        )

    def kinds(self, before: Kinds | None = None) -> Kinds:
        def settings_of(kind: str | None) -> tuple[AlertSettings, Sequence[int]]:
            settings = self.settings.of_kind(kind)
            return settings.alerts, settings.horizons

        return Kinds(self.catalog, self.infers, settings_of, before)
