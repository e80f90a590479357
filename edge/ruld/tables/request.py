"""What one call of the reader asks for."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ruld.domain.cycle_rule import Condition, CycleRule
from ruld.model.spec import ModelSpec
from ruld.tables.history import Account
from ruld.tables.layout import EVERY_ROW, Layout
from ruld.tables.schema.roles import called
from ruld.wire.feed_settings import FeedSettings

if TYPE_CHECKING:
    from ruld.config import Settings


@dataclass(frozen=True)
class Request:
    layout: Layout
    spec: ModelSpec | None = None
    needs_labels: bool = True  # so a doubtful one is an error, and not a warning
    is_recording: bool = False  # all columns are kept, as a daemon would journal them
    feed: FeedSettings = field(default_factory=FeedSettings)
    feed_rule: CycleRule | None = None
    account: Account = field(default_factory=Account)
    merges_components: bool = False  # the end of any component's life ends the machine's
    daemon: "Settings | None" = None  # of `--feed-config`

    @classmethod
    def of(
        cls, layout: Layout, spec: ModelSpec | None = None, labels: bool = False, is_recording: bool = False
    ) -> "Request":
        """What `--feed-config` says of a feed holds for its files too, wherever no option says otherwise."""
        layout.check()
        feed, rule, settings = FeedSettings(), None, None
        if layout.feed_config:
            from ruld.config import load_settings

            settings = load_settings(layout.feed_config)
            feed, rule = settings.feed or feed, settings.cycles.rule if settings.cycles else None
            shared = {name: getattr(feed, name) for name in ("timezone", "date_order", "tag_pattern")}
            codes = {name: list(map(str, getattr(feed, name))) for name in ("good_quality", "missing")}
            layout = layout.over(shared | codes)
        needs_labels = (labels or spec is None) and not is_recording
        return cls(layout, spec, needs_labels, is_recording, feed, rule, daemon=settings)

    def for_kind(self, engine: str, kind: str | None = None) -> "Request":
        """With the tags and the cycle rule that the daemon has for this engine."""
        if not (self.daemon and self.daemon.kinds):
            return self
        own = self.daemon.of_engine(engine, kind)
        rule = own.cycles.rule if own.cycles else None
        return replace(self, feed=own.feed or FeedSettings(), feed_rule=rule)

    def remembering(self, *fields: str) -> Layout:
        """With what the bundle remembers of these."""
        remembered = self.spec.layout if self.spec else {}
        return self.layout.over({name: remembered[name] for name in fields if name in remembered})

    def trusts(self, names: Sequence[str], at: int = 0) -> bool:
        """Ask only once that name is in doubt, since this is what gives --trust an effect."""
        trusted = [name for name in self.layout.trust if at in called(names, name)]
        self.account.heeded.update(("trust", name) for name in trusted)
        return bool(trusted)

    @property
    def given_rule(self) -> CycleRule | None:
        return None if self.layout.every == EVERY_ROW else self.layout.rule or self.feed_rule

    @property
    def trained_rule(self) -> CycleRule | None:
        return self.spec.cycles if self.spec and self.layout.every != EVERY_ROW else None

    @property
    def rule(self) -> CycleRule | None:
        return self.given_rule or self.trained_rule

    @property
    def running(self) -> Condition | None:
        return Condition.parse(self.rule.running) if self.rule and self.rule.running else None

    @property
    def counter(self) -> str | None:
        """The name that the daemon's config or the bundle has for it."""
        return self.feed_rule.counter if self.feed_rule else self.spec.cycle_column if self.spec else None

    @property
    def channels(self) -> tuple[str, ...]:
        """Those that the bundle or the user names."""
        return self.spec.inputs if self.spec else self.layout.channels

    @property
    def attributes(self) -> tuple[str, ...]:
        return (self.spec or self.layout).attributes

    @property
    def reads_all(self) -> bool:
        """Whether columns are read that neither the bundle nor the user names."""
        return self.is_recording or not (self.spec or self.layout.sensors)
