"""From one kind's history to its bundle."""

import re
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

import click
from msgspec import structs

from ruld.domain.channels import is_turbofan
from ruld.errors import UserError
from ruld.model.bundle import WEIGHTS, Bundle, publish_bundle
from ruld.tables import History
from ruld.terminal import printable
from ruld.training import health
from ruld.training.check import check
from ruld.training.health import FEWEST_FAILURES, Period
from ruld.training.provenance import with_provenance
from ruld.training.settings import TrainingSettings
from ruld.watching import learn
from ruld.watching.bundling import with_limit
from ruld.watching.history import Readings
from ruld.watching.limit import learn_limit, limited_sensor


def train_kind(
    history: History, settings: TrainingSettings, out: Path, quiet: bool, others: Sequence[str] = ()
) -> Bundle:
    """One model for machines of one kind: of remaining life if enough have failed, else of their normal.

    `others` are engines of other kinds, which --unhealthy may name too.
    """
    if not quiet:
        click.echo(history.summary(), err=True)
    health.refuse_unknown_outcomes(history)
    unhealthy, history = health.unhealthy_periods(history, settings, others), health.within(history, settings)
    settings = settings.model_copy(update={"name": settings.name or _family(history)})
    if sum(map(health.has_failed, history.lives)) >= FEWEST_FAILURES and not settings.watch_only:
        bundle = trainer().train(history, settings, out, quiet)
        bundle = _with_normals(bundle, history, settings, unhealthy, quiet)
    else:
        bundle = _train_to_watch(history, settings, out, unhealthy, quiet)
    if not quiet:
        say("Bundle", f"{bundle.name} in {bundle.path}")
    return bundle


def trainer() -> ModuleType:
    """The `api` of the package that adds `ruld evaluate`. The edge never imports it by name."""
    package = entry_points(group="ruld.commands")["evaluate"].module.partition(".")[0]
    return import_module(f"{package}.api")


def say(heading: str, text: str) -> None:
    click.echo(f"{heading:<9} {printable(text)}")


def _with_normals(
    bundle: Bundle, history: History, settings: TrainingSettings, unhealthy: Sequence[Period], quiet: bool
) -> Bundle:
    """Machines that run for months get the watcher's anomaly beside their remaining life."""
    if not health.runs_for_months(history.lives):
        return bundle
    spec, measured = bundle.spec, bundle.spec.settings + bundle.spec.sensors
    machines = health.machines(_of_channels(history, measured), unhealthy)
    try:
        watching = learn.learn(measured, machines, spec.settings, spec.sensors, settings.false_alarms)
    except UserError:  # every reading lies in the run-up to a failure
        return bundle
    if watching.spec.channels != measured or not watching.spec.watch or not watching.spec.watch.machines:
        return bundle
    for line in () if quiet else watching.hearing():
        say(*line)
    spec, weights = structs.replace(spec, watch=watching.spec.watch), (bundle.path / WEIGHTS).read_bytes()
    family, record = bundle.name.rpartition("-")[0], bundle.manifest.training
    return publish_bundle(bundle.path, family, spec, bundle.onnx, weights, bundle.vectors, record)


def _of_channels(history: History, channels: tuple[str, ...]) -> History:
    if channels == history.channels:
        return history
    columns = [history.channels.index(name) for name in channels]
    lives = [
        replace(
            life, values=life.values[:, columns], held=None if life.held is None else life.held[:, columns]
        )
        for life in history.lives
    ]
    return replace(history, channels=channels, lives=lives)


def _train_to_watch(
    history: History, settings: TrainingSettings, out: Path, unhealthy: Sequence[Period], quiet: bool
) -> Bundle:
    condition = settings.layout().failure_condition
    limited = None if settings.watch_only else limited_sensor(condition, history.channels)
    named = (*settings.sensors, *filter(None, [limited]))
    machines = health.machines(history, unhealthy)
    watching = learn.learn(history.channels, machines, settings.settings, named, settings.false_alarms)
    spec, lives = watching.spec, _of_channels(history, watching.spec.channels).lives
    if condition and limited:
        readings = [Readings(life.cycles, life.values) for life in lives]
        if limit := learn_limit(condition, spec.settings, spec.sensors, readings):
            scale = settings.rul_cap, settings.degrading_below, settings.critical_below
            spec = with_limit(spec, limit, *scale, settings.horizons)
    spec = with_provenance(spec, history)
    files = tuple(dict.fromkeys(Path(life.source).name for life in history.lives))
    record = {"files": files, "lives": len(history.lives), "false_alarms": settings.false_alarms}
    bundle = learn.write(out, settings.name or "watch", spec, record)
    if quiet:
        return bundle
    failed = sum(map(health.has_failed, history.lives))
    say(
        "Lives",
        f"{len(history.lives)} ({failed} failed, {len(history.lives) - failed} not), {history.rows} readings",
    )
    if spec.limit:
        say("RUL", f"the cycles until {settings.fails_at}, from each machine's own wear so far")
        say("RUL cap", f"{spec.rul_cap:g} cycles")
    else:
        say(
            "RUL", f"none, as {_why_no_rul(settings)}. This bundle tells when a machine leaves its own normal"
        )
    for line in replace(watching, spec=spec, dropped=history.ignored | watching.dropped).lines():
        say(*line)
    del watching
    for line in check(bundle, lives):
        say(*line)
    return bundle


def _why_no_rul(settings: TrainingSettings) -> str:
    if not settings.watch_only:
        return f"that takes {FEWEST_FAILURES} failures, or a limit in --fails-at"
    return "that is estimated for each component" if settings.by_component else "--watch-only was given"


def _family(history: History) -> str:
    if is_turbofan(history.channels):
        return "cmapss"
    stem = Path(history.lives[0].source).stem.lower()
    return re.sub(r"[^a-z0-9]+", "-", stem)[:40].strip("-") or "model"
