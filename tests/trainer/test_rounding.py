"""Another back end rounds the last bit another way. That must move no answer."""

import numpy as np
import pytest
import torch

from benchmarks.accuracy import equipment, measured
from ruld.errors import UserError
from ruld.training.settings import TrainingSettings
from ruld_trainer import pipeline
from ruld_trainer.export import export
from ruld_trainer.fitting import weighting


def test_no_bearing_moves_whichever_learner_answers(shared, tmp_path, monkeypatch):
    monkeypatch.setattr(weighting, "shares", lambda errors, *_: np.full(len(errors), 1 / len(errors)))
    split, settings = equipment.split(shared, "bearings", 0), TrainingSettings(effort=0.02)
    bundle, _ = pipeline.train(pipeline.plan(split.train, settings), settings, tmp_path)
    assert measured.bundle_scores(split, bundle)["moved_by_rounding"] == 0
    assert 0 < bundle.manifest.training["rounding"]["most_cycles"] < 0.1


class Jumping(torch.nn.Module):
    def forward(self, window, context):
        return 50 * (context[:, :3] > 1).to(context.dtype)


def test_export_refuses_a_graph_that_jumps(bundle, tmp_path):
    inputs = {name: np.ones_like(values) for name, values in bundle.vectors.inputs.items()}
    with pytest.raises(UserError, match="rounding moves this model's answers by 50 cycles"):
        export(tmp_path, "jumping", bundle.spec, Jumping(), inputs, {})
    assert list(tmp_path.iterdir()) == []
