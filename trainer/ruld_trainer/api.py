"""The trainer's part in `ruld train` and `ruld evaluate`, for the commands and for `ruld.api` alike."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ruld.config import load_settings
from ruld.errors import UserError, needs_extra
from ruld.model.bundle import Bundle
from ruld.tables import History, Layout
from ruld.tables.results import checked_horizons
from ruld.training.settings import TrainingSettings
from ruld_trainer.evaluation import running
from ruld_trainer.evaluation.parts import parts_to_score
from ruld_trainer.evaluation.results import Evaluations

if TYPE_CHECKING:
    from ruld.api import FilePath, Model


def train(history: History, settings: TrainingSettings, out: Path, quiet: bool) -> Bundle:
    """A bundle of remaining life, from a history with enough failures."""
    try:
        with needs_extra("train"):
            from ruld_trainer import narration, pipeline
            from ruld_trainer.fitting.trainer import untracked
    except UserError as error:
        raise UserError(f"{error}. Or pass --watch-only, to learn no remaining life") from error

    decided = pipeline.plan(history, settings, (lambda _: None) if quiet else narration.show_plan)
    bundle, trial = pipeline.train(decided, settings, out, untracked if quiet else narration.track)
    if not quiet:
        narration.show_trial(bundle, trial)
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
) -> Evaluations:
    """`rules` are fields of Rules, and None where the user gave none."""
    settings, found = load_settings(None if config is None else Path(config)), {}
    given = checked_horizons(horizons)
    for part in parts_to_score(table, layout, model.catalog, against.catalog if against else None):
        own = settings.of_kind(part.kind)
        chosen = {**rules, "horizons": given or own.horizons or None}
        as_set = part.bundle.spec.gives_rul or model.catalog.plain
        options = running.Options(
            truth=None if truth is None else Path(truth),
            layout=layout,
            alerts=own.alerts if as_set else own.alerts.for_watching(),
            rules={name: value for name, value in chosen.items() if value is not None},
            limits=limits or {},
        )
        found[part.kind, part.component] = running.evaluate(part, options)
    return Evaluations(found)
