"""What is trained for the page, and the figures that come of it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.accuracy import datasets
from benchmarks.accuracy.scoring import (
    SUBSETS,
    damaged,
    last_cycle,
    nasa_lives,
    pooled,
    screened_out,
    whole_lives,
)
from benchmarks.accuracy.workshop import Workshop
from ruld.model.bundle import load_bundle
from ruld.tables import Layout, read_history
from ruld_trainer.evaluation import score_age_only

SEEDS = (0, 1, 2)
BATTERY_CONFIG = Path(__file__).parents[2] / "configs" / "train-batteries.toml"
TRAIN = ["ruld", "train"]


@dataclass(frozen=True)
class Studies:
    cmapss: Path
    batteries: Path
    workshop: Workshop
    reference_effort: float

    def trainings(self) -> dict[str, list[object]]:
        table, fd004 = self.workshop.table, self.cmapss / "train_FD004.txt"
        commands: dict[str, list[object]] = {}
        for name, lives in datasets.censored(fd004).items():
            commands[name] = [*TRAIN, table(name, lives), "--rul-cap", 125]
        disguised, settings = datasets.disguised(fd004)
        hints = ["--settings", ",".join(settings), "--rul-cap", 125, "--all-failed"]
        commands["disguised"] = [*TRAIN, table("disguised", disguised), *hints]
        for split in datasets.BATTERY_SPLITS:
            for fold, (cells, _) in enumerate(datasets.battery_folds(self.batteries, split)):
                name = f"{split}-{fold}"
                commands[name] = [*TRAIN, table(name, cells), "--config", BATTERY_CONFIG]
        for seed in SEEDS:
            for subset in SUBSETS:
                commands[f"{subset}-{seed}"] = [*TRAIN, self.cmapss / f"train_{subset}.txt", "--seed", seed]
        for kind in ("global", "window"):
            commands[kind] = ["benchmarks.accuracy.ablations", kind, fd004]
        reference = ["--preset", "reference", "--effort", self.reference_effort]
        return commands | {"reference": [*TRAIN, self.cmapss / "train_FD001.txt", *reference]}

    def shipped(self) -> dict[str, Any]:
        bundle = load_bundle(None)
        lives = {subset: nasa_lives(bundle, self.cmapss, subset) for subset in SUBSETS}
        subsets = {subset: last_cycle(bundle, each) for subset, each in lives.items()}
        figures = list(subsets.values())
        card, estimates = whole_lives(bundle, [life for each in lives.values() for life in each])
        failures = read_history(
            [self.cmapss / f"train_{subset}.txt" for subset in SUBSETS], Layout(), bundle.spec
        )
        _, to_failure = whole_lives(bundle, failures.lives)
        return {
            "bundle": bundle,
            "subsets": subsets,
            "rmse": np.mean([each.rmse for each in figures]),
            "nasa_score": sum(each.nasa_score for each in figures),
            "coverage": pooled(figures, "coverage"),
            "width": pooled(figures, "width"),
            "planning": card.planning,
            "damaged": damaged(bundle, lives["FD004"]),
            "false_flags": [(screened_out(each), len(each)) for each in (estimates, to_failure)],
        }

    def trained(self) -> dict[str, Any]:
        def scored(name: str, subset: str, file: Path | None = None) -> Any:
            bundle = self.workshop.bundle(name)
            return last_cycle(bundle, nasa_lives(bundle, self.cmapss, subset, file))

        disguised = self.workshop.table(
            "disguised-test", datasets.disguised(self.cmapss / "test_FD004.txt")[0]
        )
        on_fd004 = ("censored", "dropped", "as-failures", "global", "window")
        return {
            "per_subset": {each: [scored(f"{each}-{seed}", each).rmse for seed in SEEDS] for each in SUBSETS},
            "fd004": {name: scored(name, "FD004") for name in (*on_fd004, "FD004-0")},
            "disguised": scored("disguised", "FD004", disguised),
            "reference": scored("reference", "FD001"),
            "reference_steps": self.workshop.bundle("reference").manifest.training["steps"],
            "minutes": {name: self.workshop.minutes(name) for name in ("timed", "reference")},
        }

    def cells(self, split: str) -> dict[str, Any]:
        """Every cycle of every cell, each scored by the model that never saw it."""
        folds = []
        for fold, (_, held) in enumerate(datasets.battery_folds(self.batteries, split)):
            bundle = self.workshop.bundle(f"{split}-{fold}")
            lives = read_history([self.workshop.table(f"held-{fold}", held)], Layout(), bundle.spec).lives
            cards = whole_lives(bundle, lives)[0], score_age_only(lives, bundle.spec)
            folds.append([card.accuracy.all_cycles for card in cards])

        def over_folds(errors: Any) -> dict[str, float]:
            weights = [each.rows for each in errors]
            return {
                "rmse": np.sqrt(np.average([each.rmse.value**2 for each in errors], weights=weights)),
                "coverage": np.average([each.coverage.value for each in errors], weights=weights),
                "width": np.average([each.width for each in errors], weights=weights),
                "by_fold": [each.rmse.value for each in errors],
            }

        model, age = map(over_folds, zip(*folds, strict=True))
        return {"model": model, "age": age, "cap": bundle.spec.rul_cap}
