"""Trains the default with one idea taken out."""

from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from ruld_trainer import narration, pipeline
from ruld_trainer.config import TrainingSettings
from ruld_trainer.data.labels import Scale
from ruld_trainer.data.selection import Selection
from ruld_trainer.networks.presets import Lesson
from ruld_trainer.normalisation.freezing import freeze


def with_global_normalisation(plan: pipeline.Plan) -> pipeline.Plan:
    """One z-score for each channel. The network still sees the settings, and the same lives."""
    spec, rows = plan.spec, sum(len(run.cycles) for run in plan.runs)
    one_regime = Selection((), spec.channels, {}, plan.runs, np.zeros(rows, int))
    return replace(
        plan, spec=freeze(one_regime, Scale(spec.rul_cap, spec.degrading_below, spec.critical_below))
    )


def with_a_bare_window(plan: pipeline.Plan) -> pipeline.Plan:
    """No life context, so no committee: the network gets its time."""
    committee = plan.preset.committee
    assert committee is not None
    lesson = Lesson(
        committee.steps + plan.preset.lesson.steps, committee.learning_rate, committee.weight_decay
    )
    return replace(plan, preset=replace(plan.preset, committee=None, lesson=lesson))


ABLATIONS = {"global": with_global_normalisation, "window": with_a_bare_window}


@click.command()
@click.argument("kind", type=click.Choice(list(ABLATIONS)))
@click.argument("file", type=Path)
@click.option("--out", type=Path, required=True)
def main(kind: str, file: Path, out: Path) -> None:
    settings = TrainingSettings()
    pipeline.train(ABLATIONS[kind](pipeline.plan([file], settings)), settings, out, narration.track)


if __name__ == "__main__":
    main()
