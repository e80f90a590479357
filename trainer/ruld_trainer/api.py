"""What `ruld train` and `ruld evaluate` do, for the commands and for `ruld.api` alike."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ruld.config import load_settings
from ruld.config_sources import load_layers
from ruld.errors import UserError, needs_extra
from ruld.model.bundle import Bundle
from ruld.tables import Layout
from ruld.tables.results import checked_horizons
from ruld_trainer.config import TrainingSettings
from ruld_trainer.evaluation import running

if TYPE_CHECKING:
    from ruld.api import FilePath, Model


def train(
    tables: Any, out: Path, config: Path | None, layout: Layout, flags: Mapping[str, Any], quiet: bool = False
) -> Bundle:
    """`flags` are fields of TrainingSettings, and None where the user gave none."""
    given = {
        field.name: value
        for field in fields(Layout)
        if (value := getattr(layout, field.name)) != field.default
    }
    given["rename"] = dict(given.pop("renames", ()))
    settings = load_layers(TrainingSettings, config, {**flags, **given})
    _refuse_bad_place(out)
    with needs_extra("train"):
        from ruld.model.backends.choice import compile_where_possible
        from ruld_trainer import narration, pipeline
        from ruld_trainer.fitting.trainer import untracked

    decided = pipeline.plan(tables, settings, (lambda _: None) if quiet else narration.show_plan)
    bundle, result = pipeline.train(decided, settings, out, untracked if quiet else narration.track)
    if not quiet:
        narration.show_result(bundle, result)
    with suppress(UserError):  # a mistake in the daemon's settings is not training's
        compile_where_possible(bundle, load_settings().engine_cache_dir)
    return bundle


def evaluate(
    table: object,
    model: "Model",
    against: "Model | None",
    truth: "FilePath | None",
    layout: Layout,
    horizons: Sequence[int],
    config: "FilePath | None",
    rules: Mapping[str, float | None],
    limits: Mapping[str, float] | None = None,
) -> running.Evaluation:
    """`rules` are fields of Rules, and None where the user gave none."""
    settings = load_settings(None if config is None else Path(config))
    chosen = {**rules, "horizons": checked_horizons(horizons) or settings.horizons or None}
    request = running.EvaluationRequest(
        table=table,
        bundle=model.bundle,
        truth=None if truth is None else Path(truth),
        against=against.bundle if against else None,
        layout=layout,
        alerts=settings.alerts,
        rules={name: value for name, value in chosen.items() if value is not None},
        limits=limits or {},
    )
    return running.evaluate(request)


def _refuse_bad_place(out: Path) -> None:
    """Before the minutes of training, not after."""
    nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not nearest.is_dir():
        raise UserError(f"cannot write the bundle to {out}: {nearest} is a file, not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise UserError(f"cannot write the bundle to {out}: {nearest} is not writable")
