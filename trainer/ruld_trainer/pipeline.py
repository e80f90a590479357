"""From files to a bundle: read, label, select, freeze, learn, calibrate, export."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from ruld.domain.lives import Origin
from ruld.errors import UserError
from ruld.model.bundle import Bundle
from ruld.model.extrapolation import LimitTable
from ruld.model.scale import usual_horizons
from ruld.model.spec import ModelSpec, RiskTable
from ruld.tables import History, read_history
from ruld.training.provenance import with_provenance
from ruld.training.settings import TrainingSettings
from ruld.watching.history import Readings
from ruld.watching.limit import learn_limit
from ruld_trainer.calibration.trial import Trial, tried
from ruld_trainer.calibration.validation import validate
from ruld_trainer.data.labels import choose_scale, labelled
from ruld_trainer.data.renewals import since_renewal
from ruld_trainer.data.runs import FOLDS, Run, StackedRuns, in_folds
from ruld_trainer.data.selection import select
from ruld_trainer.export import export
from ruld_trainer.fitting.sampling import recorded_inputs
from ruld_trainer.fitting.trainer import Track, Trainer, untracked
from ruld_trainer.networks.bands import knots_for
from ruld_trainer.networks.presets import PRESETS, Preset
from ruld_trainer.normalisation.freezing import freeze
from ruld_trainer.normalisation.regimes import LEAKING_SHARE, regime_shares


@dataclass(frozen=True)
class Plan:
    """All that is decided before any network is trained."""

    files: tuple[str, ...]
    spec: ModelSpec
    runs: list[Run]
    renewed: list[Run]
    unused: dict[str, str]  # column: why
    share_before: float
    share_after: float
    preset: Preset


def plan(tables: object, settings: TrainingSettings, show: Callable[[Plan], None] = lambda _: None) -> Plan:
    """`tables` may be a history that has been read already."""
    history = tables if isinstance(tables, History) else read_history(tables, settings.layout())
    runs = labelled(history)
    selection = select(history.channels, in_folds(runs, FOLDS, settings.seed), settings, history.texts)
    spec = freeze(selection, choose_scale(selection.runs, history.channels, settings))
    spec = with_provenance(spec, history)
    counted_by_ruld = history.cycle_rule and not history.cycle_column
    if counted_by_ruld and any(run.origin is Origin.EVENT for run in runs):
        # These machines outlast their parts, so where ruld begins to count says nothing of a part's age.
        spec = replace(spec, features=replace(spec.features, counts_from_new=False))
    spec = replace(spec, limit=_limit(spec, selection.runs, settings))
    shares = regime_shares(spec.regimes, StackedRuns.of(selection.runs).values)
    names = tuple(dict.fromkeys(Path(life.source).name for life in history.lives))
    preset = PRESETS[settings.preset]
    runs, renewed = since_renewal(spec, selection.runs)
    decided = Plan(names, spec, runs, renewed, history.ignored | selection.dropped, *shares, preset)
    show(decided)
    if decided.share_after > LEAKING_SHARE and settings.settings is not None:
        raise UserError(
            f"{decided.share_after:.0%} of the sensors' variance lies between operating conditions even "
            "after normalising, and would drown the wear. Name the columns that give the condition with "
            "--settings"
        )
    return decided


def _limit(spec: ModelSpec, runs: list[Run], settings: TrainingSettings) -> LimitTable | None:
    lives, condition = [Readings(run.cycles, run.values) for run in runs], settings.layout().failure_condition
    limit = condition and learn_limit(condition, spec.settings, spec.sensors, lives)
    return replace(limit.table, alone=False) if limit else None


def train(
    decided: Plan, settings: TrainingSettings, out: Path, track: Track = untracked
) -> tuple[Bundle, Trial]:
    family = settings.name or "model"
    record = {
        "ruld": version("ruld"),
        "files": decided.files,
        "lives": len(decided.runs),
        "regime_share": {"before": round(decided.share_before, 4), "after": round(decided.share_after, 4)},
    }
    spec, preset = replace(decided.spec, failure_cost=settings.failure_cost), decided.preset
    trainer = Trainer(spec, decided.runs, settings.seed, settings.effort, track)
    if preset.ensemble:
        trained = trainer.stacked(preset, settings.learners)
        horizons = settings.horizons or usual_horizons(spec.rul_cap)
        spec = replace(spec, risk=RiskTable(tuple(sorted(set(horizons))), knots_for(spec.rul_cap)))
    else:
        trained = trainer.alone(preset)
    validated = validate(spec, decided.runs, trained, preset, settings.seed)
    trial = tried(validated, trained)
    record |= settings.model_dump(include={"preset", "seed", "effort"})
    record |= {"steps": trained.steps, "validation": asdict(trial)}
    rows = preset.calibration_rows // 5
    inputs = recorded_inputs(spec, decided.runs, rows, np.random.default_rng(settings.seed))
    return export(out, family, validated.spec, trained.graph, inputs, record), trial
