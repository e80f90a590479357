"""Calibrates a trained model on held-out engines, sound and damaged."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, cycle

import numpy as np
from msgspec.structs import replace

from ruld.model.estimates import Evidence
from ruld.model.spec import IntervalTable, ModelSpec
from ruld_trainer.augmentation import damage
from ruld_trainer.calibration.alerting import AlertChoice, choose_alerts
from ruld_trainer.calibration.held_out import HeldOut
from ruld_trainer.calibration.intervals import calibrate
from ruld_trainer.data.runs import LATER, Run, machine_numbers
from ruld_trainer.evaluation.costs import LifeSpans
from ruld_trainer.fitting.trainer import Trained
from ruld_trainer.networks.presets import Preset

LARGE_FLEET = 100  # failures; with fewer, the widest of several calibrations would be mostly chance
STRUCK_ROWS = 100_000
STRUCK_COPIES = 10  # of each life, at most
STRUCK = {Evidence.DAMAGED: 1, Evidence.SHORT: 4}  # the weight of struck rows, for each of recorded ones


@dataclass(frozen=True)
class Validated:
    spec: ModelSpec
    lives: list[Run]  # that `run` in the rows refers to
    recorded: HeldOut
    later: HeldOut | None  # the lives that began last, by a model of the earlier ones
    spans: LifeSpans  # of the lives in `recorded`
    alerts: AlertChoice


def validate(spec: ModelSpec, runs: Sequence[Run], trained: Trained, preset: Preset, seed: int) -> Validated:
    fold_models = {fold: model for fold, model in trained.fold_models.items() if fold != LATER}
    held = [run for run in runs if run.fold in fold_models]
    # Alerts on rare failures need every reading; for the rest a few hundred of each life will do.
    most = min(preset.calibration_rows * 25, 300 * len(held))
    recorded, later = HeldOut.of(spec, held, fold_models, most, with_rivals=True), None
    if of_earlier_lives := trained.fold_models.get(LATER):
        later = HeldOut.of(spec, held, {LATER: of_earlier_lives}, most, with_rivals=True)

    tables = []
    for member in _fleets(held):
        fleet = list(compress(held, member))
        copies, copied = _struck(spec, fleet, seed)
        damaged = HeldOut.of(spec, copies, fold_models, min(preset.calibration_rows, 500 * len(fleet)))
        damaged = damaged.renumbered(copied)
        sound = recorded.where(member[recorded.run]).renumbered(member.cumsum() - 1)
        tables.append(intervals_of(spec.rul_cap, fleet, sound, damaged, trained.unproven))
    below, above = np.max([(table.below, table.above) for table in tables], axis=0)
    spec = replace(spec, intervals=replace(tables[0], below=below, above=above))
    judged = [held[at] for at in recorded.run[recorded.starts]]
    spans = _spans(judged)
    alerts = choose_alerts(spec, recorded, spans, np.array([run.fold for run in judged]))
    return Validated(replace(spec, alerts=alerts.policy), held, recorded, later, spans, alerts)


def _fleets(runs: Sequence[Run]) -> list[np.ndarray]:
    """Masks of all lives, and of each large file's: an easy fleet must not narrow a hard one's intervals."""
    sources = np.array([run.engine[0] for run in runs])
    failures = Counter(run.engine[0] for run in runs if run.failed)
    large = [sources == name for name, count in failures.items() if LARGE_FLEET <= count < failures.total()]
    return [np.ones(len(runs), bool), *large]


def _struck(spec: ModelSpec, runs: Sequence[Run], seed: int) -> tuple[list[Run], np.ndarray]:
    """Damaged copies, and the place of the life that each was made from."""
    random, struck = np.random.default_rng(seed), []
    budget = min(STRUCK_ROWS, STRUCK_COPIES * sum(len(run.cycles) for run in runs))
    for at in cycle(order := random.permutation(len(runs))):
        struck.append(damage.CALIBRATING[random.integers(len(damage.CALIBRATING))](spec, runs[at], random))
        if (budget := budget - len(struck[-1].cycles)) < 0:
            break
    return struck, np.resize(order, len(struck))


def intervals_of(
    cap: float, runs: Sequence[Run], recorded: HeldOut, damaged: HeldOut, unproven: float = 0
) -> IntervalTable:
    """A machine's lives err alike, so the evidence is counted and weighed by machines."""
    shares, failures = _shares(runs), len({run.engine for run in runs if run.failed})
    recorded, damaged = recorded.weighed(shares), damaged.weighed(shares)
    samples = {
        kind: recorded.of_kind(kind).beside(damaged.of_kind(kind), share) for kind, share in STRUCK.items()
    }
    samples[Evidence.SOUND] = recorded.of_kind(Evidence.SOUND)
    return calibrate(cap, samples, recorded, failures, unproven)


def _shares(runs: Sequence[Run]) -> np.ndarray:
    """For each life. No machine weighs more than the usual one does, unless a single life of it does."""
    machine, rows = machine_numbers(runs), np.array([len(run.cycles) for run in runs])
    totals = np.bincount(machine, rows)
    most = np.full(len(totals), np.median(totals))
    np.maximum.at(most, machine, rows)
    return np.minimum(1, most / totals)[machine]


def _spans(runs: Sequence[Run]) -> LifeSpans:
    """A record that stops well before its failure cannot show a miss, so it ends at its last reading."""
    ends = [run.last_age if run.seen_failing else int(run.cycles[-1]) - run.birth for run in runs]
    outcomes = np.array([(run.seen_failing, run.overhauled) for run in runs]).T
    return LifeSpans(np.array([run.entry for run in runs]), np.array(ends), *outcomes)
