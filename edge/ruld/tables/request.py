"""What one call of the reader asks for."""

from dataclasses import dataclass
from functools import cached_property

from ruld.domain.cycle_rule import CycleRule
from ruld.model.spec import ModelSpec
from ruld.tables.columns import Wanted
from ruld.tables.layout import EVERY_ROW, Layout
from ruld.wire.feed_settings import FeedSettings


@dataclass(frozen=True)
class Request:
    layout: Layout
    spec: ModelSpec | None
    needs_labels: bool  # so a doubtful one is an error, and not a warning
    is_recording: bool  # all columns are kept, as a daemon would journal them

    @cached_property
    def _configured(self) -> tuple[FeedSettings, CycleRule | None]:
        if self.layout.feed_config is None:
            return FeedSettings(), None
        from ruld.config import load_settings

        settings = load_settings(self.layout.feed_config)
        return settings.feed or FeedSettings(), settings.cycles.rule if settings.cycles else None

    @property
    def feed(self) -> FeedSettings:
        return self._configured[0]

    @property
    def given_rule(self) -> CycleRule | None:
        return None if self.layout.every == EVERY_ROW else self.layout.rule or self._configured[1]

    @property
    def trained_rule(self) -> CycleRule | None:
        return self.spec.cycles if self.spec and self.layout.every != EVERY_ROW else None

    @property
    def wanted(self) -> Wanted:
        spec, layout, rule = self.spec, self.layout, self.given_rule or self.trained_rule
        counter = self._configured[1].counter if self._configured[1] else None
        if spec is None:
            return Wanted(layout.channels, layout.attributes, None, counter, rule)
        return Wanted(spec.channels, spec.attributes, spec.engine_column, counter or spec.cycle_column, rule)

    @property
    def reads_all(self) -> bool:
        """Whether columns are read that neither the bundle nor the user names."""
        return self.is_recording or not (self.spec or self.layout.sensors)
