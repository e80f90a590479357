"""From tables to a model for each kind of machine and component, for the command and `ruld.api` alike."""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruld.config import load_settings
from ruld.config_sources import load_layers
from ruld.errors import UserError
from ruld.model.backends.choice import compile_where_possible
from ruld.model.bundle import FILES, MANIFEST, Bundle
from ruld.model.catalog import (
    COMPONENTS,
    DEFAULT,
    MEMBERS,
    checked_component,
    folder_name,
    kind_folders,
    read_kind,
    write_members,
)
from ruld.tables import History, Kind, Layout, read_kinds
from ruld.training import health, run
from ruld.training.health import FEWEST_FAILURES
from ruld.training.settings import TrainingSettings
from ruld.watching.report import some

_NAMED = ("settings", "sensors", "attributes")


def train(
    tables: Any, out: Path, config: Path | None, layout: Layout, flags: Mapping[str, Any], quiet: bool = False
) -> None:
    """`flags` are fields of TrainingSettings, and None where the user gave none."""
    given = layout.given
    given["rename"] = dict(given.pop("renames", ()))
    settings = load_layers(TrainingSettings, config, {**flags, **given})
    if settings.by_component and settings.component:
        raise UserError("--by-component and --component contradict each other: pass one")
    _refuse_bad_place(out)
    kinds = read_kinds(tables, settings.layout(), settings.by_component)
    for component in (name for kind in kinds for name in kind.components):
        folder_name(checked_component(component))
    training = _Training(settings, [engine for kind in kinds for engine in kind.engines], quiet)
    if [kind.name for kind in kinds] == [DEFAULT]:
        history = _whole(kinds[0], settings).history()
        kind = kinds.pop() if settings.by_component else kinds.pop().without_tables()
        training.train_kind(kind, history, out)
    else:
        training.train_kinds(kinds, out)
    with suppress(UserError):  # a mistake in the daemon's settings is not training's
        for bundle in training.bundles:
            compile_where_possible(bundle, load_settings().engine_cache_dir)
    if training.problems:
        done = f". The other models are in {out}" if training.bundles else ""
        raise UserError("; ".join(training.problems) + done)


class _Training:
    """A kind or component that cannot be trained costs the others nothing, and goes into `problems`."""

    def __init__(self, settings: TrainingSettings, engines: Sequence[str], quiet: bool) -> None:
        self._settings, self._engines, self._quiet = settings, engines, quiet
        self.bundles: list[Bundle] = []
        self.problems: list[str] = []

    def train_kinds(self, kinds: Sequence[Kind], out: Path) -> None:
        folders = {kind.name: out / folder_name(kind.name) for kind in kinds}
        for kind in kinds:
            self._say("Found", f"{kind.name}: {some(kind.engines)}, with {some(kind.channels)}")
        histories = [
            _checked_history(_whole(kind, self._settings)) for kind in kinds
        ]  # before the minutes of training
        trained = []
        for kind, history in zip(kinds, histories, strict=True):
            self._say("", "")
            self._say("Kind", kind.name)
            try:
                self.train_kind(kind, history, folders[kind.name])
                trained.append(kind)
            except UserError as error:
                self.problems.append(f"kind {kind.name} ({some(kind.engines)}) got no model: {error}")
        if trained:
            _remove_bundle(out)  # it would hide the kinds' folders
            _remove_components(out, kept=())
            (out / MEMBERS).unlink(missing_ok=True)
            self._set_aside_older(out, trained)

    def train_kind(self, kind: Kind, history: History, out: Path) -> None:
        settings = self._settings_for(kind)
        read = {life.engine for life in history.lives}
        if silent := [engine for engine in kind.engines if engine not in read]:
            self._say("Unlearnt", f"{some(silent)}: no readings")
        modelled = self._train_components(kind, settings, out) if settings.by_component else []
        if modelled and modelled == kind.components:
            _remove_bundle(out)
        elif settings.by_component and kind.components:
            self._watch_the_machine(history, settings, out, is_needed=not modelled)
        else:
            self._train(history, settings, out)
        _remove_components(out, kept=modelled)
        components = kind.components if settings.by_component else ()
        write_members(out, [engine for engine in kind.engines if engine in read], kind.channels, components)

    def _train_components(self, kind: Kind, settings: TrainingSettings, out: Path) -> list[str]:
        modelled = []
        for name in kind.components:
            history = kind.of_component(name).history()
            failures = sum(map(health.has_failed, health.within(history, settings).lives))
            if failures < FEWEST_FAILURES or settings.watch_only:
                why = f"too few failures for remaining life: {failures}, and it takes {FEWEST_FAILURES}"
                why = "--watch-only was given" if settings.watch_only else why
                self._say("Component", f"{name}: {why}. The machine's anomaly covers it")
                continue
            self._say("Component", name)
            try:
                self._train(history, settings, out / COMPONENTS / folder_name(name))
                modelled.append(name)
            except UserError as error:
                self.problems.append(f"component {name} of {some(kind.engines)} got no model: {error}")
        return modelled

    def _watch_the_machine(
        self, history: History, settings: TrainingSettings, out: Path, is_needed: bool
    ) -> None:
        """For the components that have no model of their own."""
        self._say("Machine", "as a whole")
        try:
            self._train(history, settings.model_copy(update={"watch_only": True}), out)
        except UserError as error:
            if is_needed:
                raise
            _remove_bundle(out)
            self._say("Machine", f"{error}. So its anomaly comes from its components' models")

    def _train(self, history: History, settings: TrainingSettings, out: Path) -> None:
        self.bundles.append(run.train_kind(history, settings, out, self._quiet, self._engines))

    def _settings_for(self, kind: Kind) -> TrainingSettings:
        """A column that an option names applies to the kinds that have it."""
        own: dict[str, Any] = {name: getattr(kind.layout, name) for name in ("fails_at", "none_failed")}
        for option in _NAMED:
            names = getattr(kind.layout, option)
            if lacking := [name for name in getattr(self._settings, option) or () if name not in names]:
                self._say("Lacks", f"{', '.join(lacking)}, which --{option} names for another kind")
                own[option] = names or TrainingSettings.model_fields[option].default
        return self._settings.model_copy(update=own)

    def _set_aside_older(self, out: Path, trained: Sequence[Kind]) -> None:
        """A kind may have been given another name since the last training. Other kinds stay."""
        names = {kind.name for kind in trained}
        for name, folder in kind_folders(out).items():
            if name in names:
                continue
            older = read_kind(name, folder)
            taken = {engine for kind in trained if older.fits(kind.channels) for engine in kind.engines}
            if older.engines and older.engines <= taken:
                shutil.rmtree(aside := folder.with_name(f".replaced-{folder.name}"), ignore_errors=True)
                folder.rename(aside)
                self._say("Replaced", f"the older kind {name}, which is now in {aside}")
            else:
                self._say("Kept", f"the older kind {name}")

    def _say(self, heading: str, text: str) -> None:
        if not self._quiet:
            run.say(heading, text)


def _whole(kind: Kind, settings: TrainingSettings) -> Kind:
    return kind.as_a_whole() if settings.by_component else kind


def _checked_history(kind: Kind) -> History:
    try:
        health.refuse_unknown_outcomes(history := kind.history())
    except UserError as error:
        raise UserError(f"kind {kind.name} ({some(kind.engines)}): {error}") from error
    return history


def _remove_bundle(folder: Path) -> None:
    if (folder / MANIFEST).exists():
        for file in (*FILES, MANIFEST):
            (folder / file).unlink(missing_ok=True)


def _remove_components(folder: Path, kept: Sequence[str]) -> None:
    """Those of an earlier training. Only a bundle's own files are removed."""
    for each in (folder / COMPONENTS).glob("*/"):
        if each.name not in map(folder_name, kept):
            _remove_bundle(each)
            with suppress(OSError):
                each.rmdir()
    with suppress(OSError):
        (folder / COMPONENTS).rmdir()


def _refuse_bad_place(out: Path) -> None:
    """Before the minutes of training, not after."""
    nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not nearest.is_dir():
        raise UserError(f"cannot write the bundle to {out}: {nearest} is a file, not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise UserError(f"cannot write the bundle to {out}: {nearest} is not writable")
