"""The daemon's settings: flags, then RULD_* variables, then a TOML file."""

import difflib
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
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    SettingsConfigDict,
    SettingsError,
    TomlConfigSettingsSource,
)

from ruld.core.settings import AlertSettings, Limits
from ruld.errors import UserError
from ruld.wire.address import BrokerAddress
from ruld.wire.feeds import FeedSettings
from ruld.wire.topics import ENGINE, TopicSettings

log = logging.getLogger(__name__)

ENV_PREFIX = "RULD_"
PATH_KEYS = ("model", "state_dir", "engine_cache", "password_file", "ca_file", "cert_file", "key_file")

UserPath = Annotated[Path, AfterValidator(lambda path: Path(os.path.expanduser(path)))]  # noqa: PTH111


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


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX, env_nested_delimiter="__", env_ignore_empty=True, extra="forbid", frozen=True
    )

    broker: str = "mqtt://localhost:1883"
    protocol: Literal["auto", "5", "3.1.1"] = "auto"
    keepalive_seconds: int = Field(default=30, ge=1, le=65535)
    client_id: str | None = Field(default=None, pattern=r"^[!-~]{1,128}$")
    username: str | None = Field(default=None, min_length=1, max_length=4096)
    password_file: UserPath | None = None
    instance: str = Field(default_factory=_default_instance)
    model: UserPath | None = None
    backend: Literal["auto", "cpu", "tensorrt"] = "auto"
    state_dir: UserPath = Field(default_factory=_default_state_dir)
    engine_cache: UserPath | None = None
    metrics_host: str = "127.0.0.1"
    metrics_port: int = Field(default=9478, ge=0, le=65535)
    metrics_max_engines: int = Field(default=20_000, ge=0)
    tls: TlsSettings = TlsSettings()
    topics: TopicSettings = TopicSettings()
    limits: Limits = Limits()
    alerts: AlertSettings = AlertSettings()
    feed: FeedSettings | None = None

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

    @model_validator(mode="after")
    def _agree(self) -> "Settings":
        if self.tls != TlsSettings() and not self.address.tls:
            raise ValueError("[tls] is set, but mqtt:// is not encrypted: begin the broker with mqtts://")
        if self.tls.key_file and not self.tls.cert_file:
            raise ValueError("tls.key_file needs tls.cert_file")
        if self.password_file and not self.username:
            raise ValueError("password_file needs a username")
        if ENGINE not in self.topics.cycle and not (self.feed and self.feed.names_engines):
            raise ValueError(
                f"topics.cycle needs {ENGINE}, unless [feed] says where a message names its engine"
            )
        return self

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


def load_settings(config_path: Path | None = None, **flags: Any) -> Settings:
    """A flag that is None was not given."""
    _warn_of_unknown_variables()
    from_file = _read_file(config_path) if config_path else {}
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        return Settings(**_overlay(_overlay(from_file, EnvSettingsSource(Settings)()), given))
    except SettingsError as error:
        raise UserError(f"bad {ENV_PREFIX}* variable: {error}") from None
    except ValidationError as error:
        where = f" (from flags, {ENV_PREFIX}* variables and {config_path})" if config_path else ""
        raise UserError(f"bad settings{where}: {'; '.join(map(_describe, error.errors()))}") from None


def _read_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"there is no config file at {path}")
    try:
        table = TomlConfigSettingsSource(Settings, path).toml_data
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}") from error
    if reserved := [key for key in table if key.startswith("_")]:  # BaseSettings would obey these
        raise UserError(f"{path}: {reserved[0]}: unknown key")
    # A path in the file is relative to the file, wherever the daemon is started.
    for section in (table, table.get("tls")):
        for key in PATH_KEYS:
            if isinstance(section, dict) and isinstance(value := section.get(key), str) and value[:1] != "~":
                section[key] = path.absolute().parent / value
    return table


def _overlay(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    merged = dict(lower)
    for key, value in upper.items():
        both_tables = isinstance(value, dict) and isinstance(lower.get(key), dict)
        merged[key] = _overlay(lower[key], value) if both_tables else value
    return merged


def _describe(problem: ErrorDetails) -> str:
    """Never quotes the value: it may be a secret under the wrong key."""
    key = ".".join(map(str, problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        tables = {
            name: getattr(field.annotation, "model_fields", ())
            for name, field in Settings.model_fields.items()
        }
        known = [*tables, *(f"{table}.{name}" for table, names in tables.items() for name in names)]
        message = "unknown key" + "".join(
            f" (did you mean {k}?)" for k in difflib.get_close_matches(key, known, 1)
        )
    return f"{key}: {message}" if key else message


def _warn_of_unknown_variables() -> None:
    # Not an error: container platforms invent RULD_PORT and the like for a service of this name.
    for variable in os.environ:
        key = variable.removeprefix(ENV_PREFIX).lower().split("__")[0]
        if variable.startswith(ENV_PREFIX) and key not in (*Settings.model_fields, "config"):
            log.warning("%s is not a setting, and is ignored", variable)
