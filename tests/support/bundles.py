"""Barely trained bundles, for tests that need a real graph of each preset."""

from unittest.mock import patch

import numpy as np

from ruld.training.settings import TrainingSettings
from ruld_trainer import pipeline
from ruld_trainer.fitting import weighting
from tests.support.pumps import pump_fleet


def tiny_bundle(preset, folder):
    """Of pumps. The default preset's graph holds every learner."""
    folder.mkdir(exist_ok=True)
    pump_fleet(6).write_csv(file := folder / "pumps.csv")
    settings = TrainingSettings(
        preset=preset, effort=0.002, engine_column="pump", all_failed=True, settings="load"
    )
    with patch.object(weighting, "shares", lambda errors, *_: np.full(len(errors), 1 / len(errors))):
        pipeline.train(pipeline.plan([file], settings), settings, folder)
    return folder
