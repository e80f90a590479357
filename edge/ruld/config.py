"""The daemon's settings."""

import logging
import os
import re
import socket
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    IPvAnyNetwork,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from ruld.alerts.policy import BOUNDS, AlertSettings
from ruld.config_sources import ENV_PREFIX, load_layers
from ruld.errors import UserError
from ruld.history.limits import Limits
from ruld.model.catalog import DEFAULT, LEARNT, MOST_KINDS, Catalog, kind_named_for, read_catalog
from ruld.wire.address import BrokerAddress
from ruld.wire.feed_settings import (
    SPARKPLUG_TOPICS,
    CycleSettings,
    FeedSettings,
    Seconds,
    Spellings,
    topics_for,
)
from ruld.wire.topics import ENGINE, Topics, TopicSettings

log = logging.getLogger(__name__)

UserPath = Annotated[Path, AfterValidator(lambda path: Path(os.path.expanduser(path)))]  # noqa: PTH111
Horizons = Annotated[tuple[Annotated[int, Field(ge=1, le=10**6)], ...], Field(max_length=16)]
KindName = Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,128}$")]
SPARKPLUG_ROOT = SPARKPLUG_TOPICS.removesuffix("#")


def _default_state_dir() -> Path:
    if from_systemd := os.environ.get("STATE_DIRECTORY"):
        return Path(from_systemd.split(":")[0])
    return Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state") / "ruld"


def _default_instance() -> str:
    return re.sub(r"[^\w.-]", "-", socket.gethostname())[:64] or "ruld"


class TlsSettings(BaseModel):
    """The broker's certificate and name are always verified."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    ca_file: UserPath | None = None
    cert_file: UserPath | None = None
    key_file: UserPath | None = None


class LearnSettings(BaseModel):
    """The `[learn]` table: an engine that fits no model gets one from its own first readings."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    after: Seconds = 30 * 86_400.0
    settings: Spellings | None = None  # the operating conditions, of which an engine may have only some


class KindSettings(BaseModel):
    """One `[kinds.NAME]` table. What it leaves out is as at the top level."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    engines: Spellings = ()
    model: UserPath | None = None
    horizons: Horizons | None = None
    topic: str | None = None
    feed: FeedSettings | None = None
    cycles: CycleSettings | None = None
    alerts: AlertSettings = AlertSettings()
    learn: LearnSettings | None = None

    @model_validator(mode="before")
    @classmethod
    def _may_spell_its_topic_as_the_top_level_does(cls, table: Any) -> Any:
        topics = table.get("topics") if isinstance(table, dict) and "topic" not in table else None
        if isinstance(topics, dict) and topics.keys() == {"cycle"}:
            return {key: table[key] for key in table.keys() - {"topics"}} | {"topic": topics["cycle"]}
        return table

    def alerts_over(self, shared: AlertSettings) -> AlertSettings:
        own = {key: getattr(self.alerts, key) for key in self.alerts.model_fields_set}
        inherited = shared.model_fields_set - (BOUNDS if BOUNDS & own.keys() else set())
        merged = {key: getattr(shared, key) for key in inherited}
        for key, value in own.items():
            merged[key] = merged.get(key, {}) | value if isinstance(value, dict) else value
        return AlertSettings().model_copy(update=merged)

    def topics_over(self, shared: TopicSettings, feed: FeedSettings | None) -> TopicSettings:
        given = shared.model_dump(exclude_unset=True)
        if self.topic:
            given["cycle"] = self.topic
        elif self.feed and (self.feed.format == "sparkplug") != shared.cycle.startswith(SPARKPLUG_ROOT):
            given.pop("cycle", None)  # Sparkplug has its own topics, which carry nothing else
        return topics_for(feed, TopicSettings(**given))


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX, env_nested_delimiter="__", env_ignore_empty=True, extra="forbid", frozen=True
    )

    broker: str = "mqtt://localhost:1883"
    protocol: Literal["auto", "5", "3.1.1"] = "auto"
    keepalive_seconds: int = Field(default=30, ge=1, le=65535)
    max_publish_rate: float | None = Field(default=None, ge=0.1, le=10**6)  # messages a second
    max_in_flight: int | None = Field(default=None, ge=1, le=65535)
    max_packet_bytes: int | None = Field(default=None, ge=128, le=2**28)
    client_id: str | None = Field(default=None, pattern=r"^[!-~]{1,128}$")
    username: str | None = Field(default=None, min_length=1, max_length=4096)
    password_file: UserPath | None = None
    instance: str = Field(default_factory=_default_instance)
    model: UserPath | None = None
    horizons: Horizons = ()
    backend: Literal["auto", "cpu", "tensorrt"] = "auto"
    state_dir: UserPath = Field(default_factory=_default_state_dir)
    engine_cache: UserPath | None = None
    metrics_host: str = "127.0.0.1"
    metrics_port: int = Field(default=9478, ge=0, le=65535)
    metrics_max_engines: int = Field(default=20_000, ge=0)
    page_clients: tuple[IPvAnyNetwork, ...] | None = None  # None: this machine, if served on loopback
    page_hosts: tuple[str, ...] = ()
    page_private_networks: tuple[IPvAnyNetwork, ...] = ()
    tls: TlsSettings = TlsSettings()
    feed: FeedSettings | None = None
    cycles: CycleSettings | None = None
    topics: TopicSettings = Field(default=TopicSettings(), validate_default=True)  # after `feed`
    limits: Limits = Limits()
    alerts: AlertSettings = AlertSettings()
    learn: LearnSettings | None = None
    kinds: dict[KindName, KindSettings] = Field(default={}, max_length=MOST_KINDS)

    @field_validator("broker")
    @classmethod
    def _is_an_address(cls, url: str) -> str:
        BrokerAddress.parse(url)
        return url

    @field_validator("protocol", mode="before")
    @classmethod
    def _as_text(cls, version: object) -> str:
        return str(version)

    @field_validator("instance")
    @classmethod
    def _fits_a_topic(cls, name: str) -> str:
        if not re.fullmatch(r"[\w.-]{1,64}", name):
            raise ValueError("use 1 to 64 letters, digits, dots, dashes or underscores")
        return name

    @field_validator("topics")
    @classmethod
    def _fit_the_feed(cls, topics: TopicSettings, info: ValidationInfo) -> TopicSettings:
        return topics_for(info.data["feed"], topics) if "feed" in info.data else topics

    @model_validator(mode="after")
    def _agree(self) -> "Settings":
        if self.tls != TlsSettings() and not self.address.tls:
            raise ValueError("[tls] is set, but mqtt:// is not encrypted: begin the broker with mqtts://")
        if self.tls.key_file and not self.tls.cert_file:
            raise ValueError("tls.key_file needs tls.cert_file")
        if self.password_file and not self.username:
            raise ValueError("password_file needs a username")
        return self

    @model_validator(mode="after")
    def _kinds_can_be_told_apart(self) -> "Settings":
        feeds = {self.topics.cycle: _decoding(self.feed)}
        for name in self.kinds:
            try:
                own = self.of_kind(name)
            except ValidationError as error:
                problem = error.errors()[0]["msg"].removeprefix("Value error, ")
                raise ValueError(f"kinds.{name}.topic: {problem}") from None
            except ValueError as error:
                raise ValueError(f"kinds.{name}: {str(error).replace('topics.cycle', 'topic')}") from None
            topic, decoding = own.topics.cycle, _decoding(own.feed)
            if feeds.setdefault(topic, decoding) != decoding and ENGINE not in topic:
                raise ValueError(
                    f"kinds.{name} has a feed of its own on a topic that others use: "
                    f"give it its own topic, or one with {ENGINE}"
                )
        if len({feed.host_id for feed in self.sparkplug_feeds} - {None}) > 1:
            raise ValueError("one daemon is one primary host, so all its feeds have the same host_id")
        return self

    def of_kind(self, name: str | None) -> "Settings":
        """These settings, with those of one `[kinds]` table in place of the top level's."""
        if (kind := self.kinds.get(name or DEFAULT)) is None:
            return self
        own = {key: getattr(kind, key) for key in ("model", "horizons", "feed", "cycles", "learn")}
        own = {key: value for key, value in own.items() if value is not None}
        own["topics"] = kind.topics_over(self.topics, kind.feed or self.feed)
        return self.model_copy(update=own | {"alerts": kind.alerts_over(self.alerts)})

    def of_engine(self, engine: str, kind: str | None = None) -> "Settings":
        """Of the table whose `engines` has it, or else of the one that is named after its model's `kind`."""
        return self.of_kind(kind_named_for(engine, self.engine_patterns) or kind)

    def all_topics(self) -> Topics:
        return Topics(self.topics, self.instance, [self.of_kind(name).topics.cycle for name in self.kinds])

    @property
    def sparkplug_feeds(self) -> list[FeedSettings]:
        feeds = (self.feed, *(kind.feed for kind in self.kinds.values()))
        return [feed for feed in feeds if feed and feed.format == "sparkplug"]

    @property
    def engine_patterns(self) -> dict[str, tuple[str, ...]]:
        return {name: kind.engines for name, kind in self.kinds.items() if kind.engines}

    @property
    def is_learning(self) -> bool:
        return bool(self.learn) or any(kind.learn for kind in self.kinds.values())

    @property
    def learnt_models_dir(self) -> Path:
        return self.state_dir / LEARNT

    def catalog(self) -> Catalog:
        """Reads every model that a daemon with these settings would serve."""
        models = {name: kind.model for name, kind in self.kinds.items() if kind.model}
        return read_catalog(
            self.model, models, self.engine_patterns, self.learnt_models_dir, self.is_learning
        )

    @property
    def address(self) -> BrokerAddress:
        return BrokerAddress.parse(self.broker)

    @property
    def engine_cache_dir(self) -> Path:
        return self.engine_cache or self.state_dir / "engines"

    def password(self) -> bytes | None:
        """Read on each use, so that no settings object holds it and a changed one is picked up."""
        path = self.password_file
        if path is None and (credentials := os.environ.get("CREDENTIALS_DIRECTORY")):
            path = next(Path(credentials).glob("password"), None)
        if path is None:
            return None
        try:
            with path.open("rb") as file:
                return file.readline(65535).rstrip(b"\r\n") or None
        except OSError as error:
            raise UserError(f"cannot read the password file {path}: {error.strerror}") from error


def _decoding(feed: FeedSettings | None) -> dict[str, Any]:
    """Those keys of a feed that must be known before a message's engine is."""
    return (feed or FeedSettings()).model_dump(exclude={"tags", "keep_samples"})


def load_settings(config_path: Path | None = None, **flags: Any) -> Settings:
    """A flag that is None was not given."""
    _warn_of_unknown_variables()
    return load_layers(Settings, config_path, flags)


def _warn_of_unknown_variables() -> None:
    # Not an error: container platforms invent RULD_PORT and the like for a service of this name.
    for variable in os.environ:
        key = variable.removeprefix(ENV_PREFIX).lower().split("__")[0]
        if variable.startswith(ENV_PREFIX) and key not in (*Settings.model_fields, "config"):
            log.warning("%s is not a setting, and is ignored", variable)
