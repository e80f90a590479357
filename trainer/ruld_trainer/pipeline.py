"""From files to a bundle: read, label, select, freeze, learn, calibrate, export."""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

from msgspec.structs import replace

from ruld.domain.channels import is_turbofan
from ruld.errors import UserError
from ruld.model.bundle import Bundle
from ruld.model.spec import ModelSpec
from ruld.tables import read_history
from ruld_trainer.augmentation.curriculum import Curriculum
from ruld_trainer.calibration.validation import Validation, validate
from ruld_trainer.config import TrainingSettings
from ruld_trainer.data.labels import choose_scale, labelled, require_failures
from ruld_trainer.data.renewals import since_renewal
from ruld_trainer.data.runs import Run, StackedRuns, in_folds
from ruld_trainer.data.selection import select
from ruld_trainer.export import export
from ruld_trainer.fitting.learning import FOLDS, Track, learn
from ruld_trainer.networks.presets import PRESETS, Preset
from ruld_trainer.normalisation.freezing import freeze
from ruld_trainer.normalisation.regimes import regime_shares

LEAKING_SHARE = 0.5
VECTORS = 24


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
    curriculum: Curriculum


def plan(
    files: Sequence[Path], settings: TrainingSettings, show: Callable[[Plan], None] = lambda _: None
) -> Plan:
    history = read_history(files, settings.layout())
    runs = labelled(history)
    require_failures(runs)
    selection = select(history.channels, in_folds(runs, FOLDS, settings.seed), settings)
    spec = freeze(selection, choose_scale(runs, history.channels, settings))
    spec = replace(spec, engine_column=history.engine_column, cycle_column=history.cycle_column)
    shares = regime_shares(spec.regimes, StackedRuns.of(selection.runs).values)
    names = tuple(file.name for file in files)
    preset = PRESETS[settings.preset]
    runs, renewed = since_renewal(spec, selection.runs)
    curriculum = Curriculum(spec, runs, preset.augment)
    decided = Plan(
        names, spec, runs, renewed, history.ignored | selection.dropped, *shares, preset, curriculum
    )
    show(decided)
    if decided.share_after > LEAKING_SHARE:
        raise UserError(
            f"{decided.share_after:.0%} of the sensors' variance lies between operating conditions even "
            "after normalising, and would drown the wear. Name the columns that give the condition with "
            "--settings"
        )
    return decided


def train(decided: Plan, settings: TrainingSettings, out: Path, track: Track) -> tuple[Bundle, Validation]:
    learnt = learn(decided.spec, decided.curriculum, decided.preset, settings.seed, settings.effort, track)
    spec, validation = validate(decided.spec, decided.runs, learnt.judges, decided.preset, settings.seed)
    record = {
        "ruld": version("ruld"),
        "files": decided.files,
        **settings.model_dump(include={"preset", "seed", "effort"}),
        "steps": learnt.steps,
        "lives": len(decided.runs),
        "regime_share": {"before": round(decided.share_before, 4), "after": round(decided.share_after, 4)},
        "validation": asdict(validation),
    }
    inputs = {
        "window": learnt.sample.window[:VECTORS].numpy(),
        "context": learnt.sample.context[:VECTORS].numpy(),
    }
    return export(out, settings.name or _family(decided), spec, learnt.network, inputs, record), validation


def _family(decided: Plan) -> str:
    if is_turbofan(decided.spec.channels):
        return "cmapss"
    return re.sub(r"[^a-z0-9]+", "-", Path(decided.files[0]).stem.lower())[:40].strip("-") or "model"
