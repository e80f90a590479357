"""Calibrates a trained model on held-out engines, sound and damaged, and scores it there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
from msgspec.structs import replace

from ruld.model.estimates import Evidence, calibrated
from ruld.model.estimator import Infer
from ruld.model.spec import ModelSpec
from ruld_trainer.augmentation import damage
from ruld_trainer.calibration.alerting import choose_alerts
from ruld_trainer.calibration.intervals import HORIZON, HeldOut, calibrate
from ruld_trainer.data.runs import Run
from ruld_trainer.networks.presets import Preset

MOST_ROWS = 300_000  # more would take time and move nothing
DAMAGED_ROWS = 100_000
LATE_JOINS = 2000
MISS = 0.1
MEMBER_MISS = (
    0.115  # on unseen engines, a committee's member misses this often where its network misses a tenth
)


@dataclass(frozen=True)
class Validation:
    """On the held-out failures, from HORIZON caps before their end, with labels capped."""

    failures: int
    rmse: float
    coverage: float
    width: float
    late_alerts: int
    early_alerts: int


def validate(
    spec: ModelSpec, runs: Sequence[Run], judges: Mapping[int, Infer], preset: Preset, seed: int
) -> tuple[ModelSpec, Validation]:
    random = np.random.default_rng(seed)
    held = [runs[at] for at in random.permutation(len(runs)) if runs[at].fold in judges]
    held = _first_rows(sorted(held, key=lambda run: not run.seen_failing), MOST_ROWS)
    failures = sum(run.failed for run in held)
    mean_rows = sum(len(run.cycles) for run in held) / len(held)

    def strike(kinds: Sequence[damage.Damage], lives: int) -> HeldOut:
        lives = min(lives, 20 * len(held))
        struck = [
            kinds[int(random.integers(len(kinds)))](spec, run, random) for run in islice(cycle(held), lives)
        ]
        rows = sum(len(run.cycles) for run in struck)
        return HeldOut.of(spec, struck, judges, every=rows // preset.calibration_rows + 1)

    sound = HeldOut.of(spec, held, judges)
    samples = {
        Evidence.SOUND: sound,
        Evidence.DAMAGED: strike(damage.FLAGGED, max(len(held), int(DAMAGED_ROWS / mean_rows))),
        Evidence.SHORT: strike(damage.SHORTENING, LATE_JOINS),
    }
    spec = replace(
        spec, intervals=calibrate(spec.rul_cap, samples, failures, MEMBER_MISS if preset.committee else MISS)
    )
    alerts = choose_alerts(spec, sound)

    scored = sound.where(sound.failed & (sound.remaining < HORIZON * spec.rul_cap))
    rul, low, high = calibrated(spec, scored.outputs, scored.evidence).T
    label = np.minimum(scored.remaining, spec.rul_cap)
    return replace(spec, alerts=alerts.policy), Validation(
        failures=failures,
        rmse=round(float(np.sqrt(np.mean((rul - label) ** 2))), 2),
        coverage=round(float(np.mean((low <= label) & (label <= high))), 3),
        width=round(float(np.mean(high - low)), 1),
        late_alerts=alerts.late,
        early_alerts=alerts.early,
    )


def _first_rows(runs: list[Run], rows: int) -> list[Run]:
    return runs[: int(np.searchsorted(np.cumsum([len(run.cycles) for run in runs]), rows)) + 1]
