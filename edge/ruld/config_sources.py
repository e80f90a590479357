"""Settings in layers: flags, then RULD_* variables, then a TOML file."""

import difflib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError, TomlConfigSettingsSource

from ruld.errors import UserError

ENV_PREFIX = "RULD_"

T = TypeVar("T", bound=BaseSettings)


def load_layers(kind: type[T], config_path: Path | None, flags: Mapping[str, Any]) -> T:
    """A flag that is None was not given. A path in the file is relative to the file."""
    from_file = _read_file(kind, config_path) if config_path else {}
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        return kind(**_overlay(_overlay(from_file, EnvSettingsSource(kind)()), given))
    except SettingsError as error:
        raise UserError(f"bad {ENV_PREFIX}* variable: {error}") from None
    except ValidationError as error:
        where = f" (from flags, {ENV_PREFIX}* variables and {config_path})" if config_path else ""
        problems = "; ".join(_describe(kind, problem) for problem in error.errors())
        raise UserError(f"bad settings{where}: {problems}") from None


def keys_of(kind: type[BaseModel]) -> Iterator[str]:
    """Every key and table, as `table.key`."""
    for name, field in kind.model_fields.items():
        yield name
        if table := _find(BaseModel, field.annotation):
            yield from (f"{name}.{key}" for key in keys_of(table))


def _find(wanted: type, annotation: Any) -> Any:
    """The subclass of `wanted` that an annotation names, alone or in a union."""
    if parts := get_args(annotation):
        return next(filter(None, (_find(wanted, part) for part in parts)), None)
    return annotation if isinstance(annotation, type) and issubclass(annotation, wanted) else None


def _read_file(kind: type[BaseSettings], path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"there is no config file at {path}")
    try:
        table = TomlConfigSettingsSource(kind, path).toml_data
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}") from error
    if reserved := [key for key in table if key.startswith("_")]:  # BaseSettings would obey these
        raise UserError(f"{path}: {reserved[0]}: unknown key")
    _anchor_paths(kind, table, path.absolute().parent)
    return table


def _anchor_paths(kind: type[BaseModel], table: dict[str, Any], folder: Path) -> None:
    for name, field in kind.model_fields.items():
        value = table.get(name)
        if isinstance(value, str) and _find(Path, field.annotation) and not value.startswith("~"):
            table[name] = folder / value
        elif isinstance(value, dict) and (inner := _find(BaseModel, field.annotation)):
            tables = value.values() if get_origin(field.annotation) is dict else [value]
            for each in tables:
                if isinstance(each, dict):
                    _anchor_paths(inner, each, folder)


def _overlay(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    merged = dict(lower)
    for key, value in upper.items():
        both_tables = isinstance(value, dict) and isinstance(lower.get(key), dict)
        merged[key] = _overlay(lower[key], value) if both_tables else value
    return merged


def _describe(kind: type[BaseModel], problem: ErrorDetails) -> str:
    """Never quotes the value: it may be a secret under the wrong key."""
    key = ".".join(map(str, problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        known_keys = list(keys_of(kind))
        if problem["loc"][0] == "kinds" and len(problem["loc"]) > 2:
            known_keys = [each.replace("kinds.", f"kinds.{problem['loc'][1]}.") for each in known_keys]
        close = difflib.get_close_matches(key, known_keys, 1)
        message = "unknown key" + "".join(f" (did you mean {known}?)" for known in close)
    return f"{key}: {message}" if key else message
