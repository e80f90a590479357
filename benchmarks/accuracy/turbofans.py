"""The studies on NASA's simulated turbofans. Its test files only score; nothing is chosen on them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.accuracy import datasets, equipment, rivals
from benchmarks.accuracy.faults import cases
from benchmarks.accuracy.measured import Scores, train_on, trained_scores
from benchmarks.accuracy.workshop import Workshop
from ruld.alerts.scoring import interval_held
from ruld.model.backends.cpu import CpuBackend
from ruld.model.bundle import Bundle, load_bundle
from ruld.model.estimator import estimator_for
from ruld.tables import Layout, Life, read_history
from ruld_trainer.evaluation.accuracy import nasa_score
from ruld_trainer.evaluation.truth import with_truth

SUBSETS = ("FD001", "FD002", "FD003", "FD004")
CAP = 125
HORIZONS = (25, 50, 100, 200)
OVERHAUL_AGE = 200


def nasa_lives(bundle: Bundle, cmapss: Path, subset: str) -> list[Life]:
    lives = read_history(cmapss / f"test_{subset}.txt", Layout(), bundle.spec).lives
    return with_truth(lives, cmapss / f"RUL_{subset}.txt")


def last_cycle(bundle: Bundle, lives: Sequence[Life]) -> Scores:
    """An unknown estimate is scored as the cap, the worst that it could be taken for, and covers nothing."""
    spec = bundle.spec
    estimator = estimator_for(bundle, CpuBackend(bundle).infer)
    opened = [estimator.open(life.origin, life.replacements) for life in lives]
    slots = np.repeat(opened, [len(life.cycles) for life in lives])
    cycles, values = (
        np.concatenate([getattr(life, part) for life in lives]) for part in ("cycles", "values")
    )
    last = estimator.advance(slots, cycles, values, np.diff(slots, append=-1) != 0)
    remaining = np.array([life.failure_cycle - life.cycles[-1] for life in lives])
    errors = np.nan_to_num(last.rul, nan=spec.rul_cap) - np.minimum(remaining, spec.rul_cap)
    return {
        "rmse": float(np.sqrt(np.mean(errors**2))),
        "nasa_score": nasa_score(errors),
        "coverage": float(interval_held(last.low, last.high, remaining, spec.rul_cap).mean()),
        "width": float(np.nanmean(last.high - last.low)),
        "unknown": int(np.isnan(last.rul).sum()),
        "called_normal": int(((last.rul > spec.degrading_below) & (remaining <= spec.critical_below)).sum()),
    }


def shipped(cmapss: Path, _: Workshop) -> Scores:
    bundle = load_bundle(None)
    subsets = {subset: last_cycle(bundle, nasa_lives(bundle, cmapss, subset)) for subset in SUBSETS}
    return {"name": bundle.name, "subsets": subsets}


def damaged(cmapss: Path, _: Workshop) -> Scores:
    """For each case, the worst figures of its variants."""
    bundle, random, scores = load_bundle(None), np.random.default_rng(0), {}
    lives = nasa_lives(bundle, cmapss, "FD004")
    for case, (_, faults) in cases(bundle.spec).items():
        variants = [last_cycle(bundle, [fault(life, random) for life in lives]) for fault in faults]
        scores[case] = {
            key: (min if key == "coverage" else max)(each[key] for each in variants) for key in variants[0]
        }
    return scores


def few_failures(cmapss: Path, count: int, seed: int, workshop: Workshop) -> Scores:
    name = f"FD001-from-{count}-{seed}"
    training = train_on(
        name, datasets.drawn(datasets.nasa_failures(cmapss, "FD001"), count, seed), CAP, workshop
    )
    bundle = workshop.bundle(name)
    return last_cycle(bundle, nasa_lives(bundle, cmapss, "FD001")) | {"failures": count, "training": training}


def unseen_third(cmapss: Path, number: int, overhaul_age: int | None, workshop: Workshop) -> Scores:
    """Trained on two thirds of FD004's lives, perhaps overhauled, and scored on the others, whole."""
    train, test = equipment.hold_out(datasets.nasa_failures(cmapss, "FD004"), number)
    if overhaul_age:
        train = datasets.overhauled(train, overhaul_age)
    split = equipment.Split(f"FD004-{number}-{overhaul_age or 'whole'}", train, test, CAP, HORIZONS)
    scores = trained_scores(split, workshop)
    bundle = workshop.bundle(split.name)
    return scores | {
        "overhaul_age": overhaul_age,
        "failures": int(equipment.units(train)["failed"].sum()),
        "age": rivals.risks("age", split),
        "nasa": last_cycle(bundle, nasa_lives(bundle, cmapss, "FD004")),
    }
