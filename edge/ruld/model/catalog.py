"""Every model that serves a plant, and the choice of one kind for each engine.

A kind's folder holds the bundle of the whole machine, or one for each component under `components/`,
or both. Its `kind.json` says what it was trained on. A model folder is one kind's folder, or holds
one for each kind. A folder is named after its kind or component.
"""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache, partial
from pathlib import Path
from urllib.parse import quote, unquote

import msgspec

from ruld.domain.channels import ChannelIndex
from ruld.errors import UserError
from ruld.model.bundle import FILES, MANIFEST, SHIPPED, Bundle, load_bundle

DEFAULT = "default"  # the kind of a plain bundle
MOST_KINDS, MOST_COMPONENTS = 64, 32
MEMBERS, COMPONENTS = "kind.json", "components"
LEARNT = "models"  # in the state folder
NO_MODEL = "no model was trained on its channels"
LACKING_SHARE = 0.25  # of a kind's channels, which one of its engines may be without
LONGEST_FOLDER_NAME = 200  # bytes


class Members(msgspec.Struct, frozen=True):
    """What `kind.json` holds."""

    engines: tuple[str, ...] = ()  # that it was trained on
    channels: tuple[str, ...] = ()  # that they had, whether a model reads them or not
    components: tuple[str, ...] = ()  # that their lists named, whether one has a model or not


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    path: Path
    engines: frozenset[str] = frozenset()
    channels: tuple[str, ...] = ()
    components: tuple[str, ...] = ()  # that an event may name. Those with too few failures have no part.
    parts: Mapping[str | None, Bundle] = field(default_factory=dict)  # by component; None is the machine
    damaged: Mapping[str | None, str] = field(default_factory=dict)  # why each other part cannot be used
    is_learnt: bool = False  # by the daemon, for the engines that it names and no others

    @property
    def error(self) -> str | None:
        return "; ".join(self.damaged.values()) or None

    def without(self, part: str | None, error: UserError) -> "Kind":
        parts = {name: bundle for name, bundle in self.parts.items() if name != part}
        return replace(self, parts=parts, damaged={**self.damaged, part: str(error)})

    @cached_property
    def fingerprint(self) -> str:
        """The same for as long as its models are."""
        contents = [(name, bundle.manifest.sha256) for name, bundle in self.parts.items()]
        return hashlib.sha256(msgspec.json.encode(contents)).hexdigest()[:16]

    @cached_property
    def needed(self) -> tuple[str, ...]:
        """The settings and sensors that its models read."""
        specs = [bundle.spec for bundle in self.parts.values()]
        return (
            tuple(dict.fromkeys(name for spec in specs for name in spec.settings + spec.sensors))
            or self.channels
        )

    def fits(self, channels: Collection[str]) -> bool:
        had = self._needed_index.found(channels)
        if self.path == SHIPPED and self.parts:  # a turbofan with few sensors is still a turbofan
            has_setting = any(position < len(self.parts[None].spec.settings) for position in had)
            if has_setting and 2 * len(had) >= len(channels):
                return True
        return bool(had) and len(had) >= (1 - LACKING_SHARE) * len(self.needed)

    def distance(self, channels: Collection[str]) -> int:
        """How many channels only the engine has, or only the kind."""
        return len(self.channels) + len(channels) - 2 * len(self._channel_index.found(channels))

    @cached_property
    def _needed_index(self) -> ChannelIndex:
        return ChannelIndex(self.needed)

    @cached_property
    def _channel_index(self) -> ChannelIndex:
        return ChannelIndex(self.channels)


@dataclass(frozen=True)
class Choice:
    name: str | None  # what the engine's estimates give as `kind`
    kind: Kind | None = None  # whose models serve it
    reason: str | None = None  # why none does, so that the engine is only recorded
    may_learn: bool = False  # it fits no kind, as opposed to several or a damaged one


@dataclass(frozen=True)
class Catalog:
    kinds: Mapping[str, Kind]
    patterns: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the config's `engines`, by kind
    catch_all: str | None = None  # a plain bundle that is the only model serves every engine

    @classmethod
    def of_bundle(cls, bundle: Bundle) -> "Catalog":
        """In which it serves every engine."""
        kind = Kind(DEFAULT, bundle.path, channels=bundle.spec.inputs, parts={None: bundle})
        return cls({DEFAULT: kind}, catch_all=DEFAULT)

    @property
    def errors(self) -> dict[str, str]:
        return {name: kind.error for name, kind in self.kinds.items() if kind.error}

    @property
    def plain(self) -> Bundle | None:
        """The only bundle, where there are no kinds or components to tell apart."""
        is_plain = self.kinds.keys() == {DEFAULT} and not self.kinds[DEFAULT].components
        return self.kinds[DEFAULT].parts[None] if is_plain else None

    @property
    def bundles(self) -> list[Bundle]:
        return [bundle for kind in self.kinds.values() for bundle in kind.parts.values()]

    @property
    def graphs(self) -> list[Bundle]:
        """One bundle for each ONNX graph. Those that only watch all have the same."""
        return list({bundle.onnx_sha256: bundle for bundle in self.bundles}.values())

    def choose(self, engine: str, channels: Collection[str]) -> Choice:
        """The kind that the config names, else that it was trained in, else whose channels it has."""
        named = kind_named_for(engine, self.patterns)
        if certain := self.kinds.get(named or "") or self.kinds.get(self.catch_all or ""):
            found = [certain]
        else:
            trained_in = self._trained_in.get(engine, [])
            own = [kind for kind in trained_in if not kind.is_learnt]
            # Ids such as "1" recur between kinds, so an id alone does not outweigh other channels.
            found = _closest(own, channels) or self._closest_trained(frozenset(channels)) or own or trained_in
        if not found:
            return Choice(named, reason=NO_MODEL, may_learn=True)
        if len(found) > 1:
            names = ", ".join(kind.name for kind in found)
            return Choice(named, reason=f"it fits the kinds {names}: list it in `engines` of one in [kinds]")
        [kind] = found
        if not kind.parts:
            return Choice(named or kind.name, reason=f"the model of {kind.name} is unusable: {kind.error}")
        return Choice(named or kind.name, kind)

    def with_kind(self, kind: Kind) -> "Catalog":
        return replace(self, kinds={**self.kinds, kind.name: kind})

    def with_learnt(self, folder: Path, relearnt: Collection[str] = ()) -> "Catalog":
        """With the models that a daemon has learnt, and keeps there. Those of `relearnt` engines are new."""
        folders = kind_folders(folder)
        kinds = {
            name: kind
            for name, kind in self.kinds.items()
            if not kind.is_learnt or (name in folders and kind.engines.isdisjoint(relearnt))
        }
        kinds |= {
            name: read_kind(name, path, is_learnt=True) for name, path in folders.items() if name not in kinds
        }
        has_learnt = any(kind.is_learnt for kind in kinds.values())
        return replace(self, kinds=kinds, catch_all=None if has_learnt else self.catch_all)

    def falling_back_on(self, older: "Catalog") -> "Catalog":
        """For a reload: a kind that can no longer be read keeps the models that it had."""
        kept = {name: older.kinds[name] for name in self.errors if name in older.kinds.keys() - older.errors}
        return replace(self, kinds={**self.kinds, **kept})

    @cached_property
    def _closest_trained(self) -> Callable[[frozenset[str]], list[Kind]]:
        """Most engines have the channels of many others, and comparing them with every kind's is slow."""
        trained = [kind for kind in self.kinds.values() if not kind.is_learnt]
        return lru_cache(4 * MOST_KINDS)(partial(_closest, trained))

    @cached_property
    def _trained_in(self) -> dict[str, list[Kind]]:
        kinds: dict[str, list[Kind]] = {}
        for kind in self.kinds.values():
            for engine in kind.engines:
                kinds.setdefault(engine, []).append(kind)
        return kinds


def kind_named_for(engine: str, patterns: Mapping[str, Sequence[str]]) -> str | None:
    """The first kind that lists the id, or else has a pattern such as `TX*` that it fits."""
    exact = (name for name, own in patterns.items() if engine in own)
    fitting = (name for name, own in patterns.items() if any(fnmatchcase(engine, each) for each in own))
    return next(exact, None) or next(fitting, None)


def _closest(kinds: Iterable[Kind], channels: Collection[str]) -> list[Kind]:
    distances = {kind: kind.distance(channels) for kind in kinds if kind.fits(channels)}
    return [kind for kind, distance in distances.items() if distance == min(distances.values())]


def read_catalog(
    model: Path | None,
    models: Mapping[str, Path] | None = None,
    patterns: Mapping[str, Sequence[str]] | None = None,
    learnt: Path | None = None,
    is_learning: bool = False,
) -> Catalog:
    """`model` is a model folder, by default the shipped one. `models` are kinds' folders that lie elsewhere.

    A kind that cannot be read only has an `error`, unless no other can be read either.
    """
    model = SHIPPED if model is None else Path(model)
    folders = kind_folders(model) or {DEFAULT: model}
    folders |= {name: kind_folders(path).get(name, path) for name, path in (models or {}).items()}
    if len(folders) > MOST_KINDS:
        raise UserError(f"{model} and [kinds] have {len(folders)} kinds, past the limit of {MOST_KINDS}")
    kinds = {name: read_kind(name, folder) for name, folder in folders.items()}
    if not any(kind.parts for kind in kinds.values()):
        raise UserError("; ".join(kind.error or "" for kind in kinds.values()))
    is_alone = folders == {DEFAULT: model} and model != SHIPPED and not is_learning
    catalog = Catalog(kinds, patterns or {}, DEFAULT if is_alone else None)
    return catalog.with_learnt(learnt) if learnt else catalog


def read_kind(name: str, folder: Path, is_learnt: bool = False) -> Kind:
    """A part that cannot be read is listed as `damaged`, and the others still serve."""
    kind = Kind(name, folder, is_learnt=is_learnt)
    try:
        members = _read_members(folder / MEMBERS)
        kind = replace(kind, engines=frozenset(members.engines), channels=members.channels)
        components = _subfolders(folder / COMPONENTS)
        if len(components) > MOST_COMPONENTS:
            raise UserError(f"{folder} has {len(components)} components, past the limit of {MOST_COMPONENTS}")
        folders: dict[str | None, Path] = {None: folder} if _holds_bundle(folder) or not components else {}
        folders |= {checked_component(component): path for component, path in components.items()}
    except UserError as error:
        return kind.without(None, error)
    for part, path in folders.items():
        try:
            kind = replace(kind, parts={**kind.parts, part: load_bundle(path)})
        except UserError as error:
            kind = kind.without(part, error)
    inputs = tuple(dict.fromkeys(name for bundle in kind.parts.values() for name in bundle.spec.inputs))
    named = tuple(dict.fromkeys((*components, *members.components)))
    return replace(kind, channels=members.channels or inputs, components=named)


def kind_folders(model: Path) -> dict[str, Path]:
    """Empty, if `model` is itself a kind's folder."""
    if _is_a_kind(model):
        return {}
    return {name: folder for name, folder in _subfolders(model).items() if _is_a_kind(folder)}


def write_members(
    folder: Path, engines: Iterable[str], channels: Iterable[str], components: Iterable[str] = ()
) -> None:
    members = Members(tuple(engines), tuple(channels), tuple(components))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MEMBERS).write_bytes(msgspec.json.encode(members) + b"\n")


def checked_component(name: str) -> str:
    if not name.isprintable() or not set("/+#\\").isdisjoint(name):
        raise UserError(
            f"the component {name!r} cannot be part of a topic: name it with no /, +, # or backslash"
        )
    return name


def folder_name(name: str) -> str:
    """For a kind or component. Whatever the user called it, this is one visible folder."""
    safe = "".join(each if each.isalnum() or each in " -_" else quote(each, safe="") for each in name)
    safe = "%2E" + safe[1:] if safe.startswith(".") else safe
    if safe in (COMPONENTS, MEMBERS, MANIFEST, *FILES):  # it would make the folder above look like a kind's
        safe = f"%{ord(safe[0]):02X}{safe[1:]}"
    if not 0 < len(safe.encode()) <= LONGEST_FOLDER_NAME:
        raise UserError(f"{name[:40]!r} is too long, or too short, to name a model's folder")
    return safe


def learnt_folder(engine: str) -> str:
    """For the model that a daemon learns for one engine. The prefix keeps it apart from the user's kinds."""
    return folder_name(f"learnt-{engine}")


def _holds_bundle(folder: Path) -> bool:
    return any((folder / file).exists() for file in (MANIFEST, *FILES))


def _is_a_kind(folder: Path) -> bool:
    try:
        return _holds_bundle(folder) or (folder / MEMBERS).exists() or (folder / COMPONENTS).is_dir()
    except OSError:  # reading it will say why
        return True


def _subfolders(folder: Path) -> dict[str, Path]:
    """Hidden ones are still being written."""
    try:
        found = sorted(folder.iterdir()) if folder.is_dir() else []
    except OSError as error:
        raise UserError(f"cannot read the folder {folder}: {error.strerror}") from error
    return {unquote(each.name): each for each in found if each.is_dir() and not each.name.startswith(".")}


def _read_members(file: Path) -> Members:
    try:
        return msgspec.json.decode(file.read_bytes(), type=Members) if file.exists() else Members()
    except OSError as error:
        raise UserError(f"cannot read {file}: {error.strerror}") from error
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise UserError(f"{file} is damaged: {error}") from error
