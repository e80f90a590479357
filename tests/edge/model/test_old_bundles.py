"""Each folder holds the bundle that a release shipped, and that release's answers for a simulated life."""

from pathlib import Path

import numpy as np
import pytest

from ruld.model.backends.base import verify
from ruld.model.backends.cpu import CpuBackend
from ruld.model.bundle import load_bundle
from ruld.model.estimator import Estimator

HERE = Path(__file__).parent
HISTORIES = ["whole", "gappy", "late"]


def answers_now_and_then(folder, history):
    bundle, life = load_bundle(HERE / folder), np.load(HERE / "format-1" / "answers.npz")
    verify(backend := CpuBackend(bundle), bundle)
    estimator, cycles = Estimator(bundle.spec, backend.infer, (30,)), life[f"{history}_cycles"]
    found = estimator.advance(np.full(len(cycles), estimator.open()), cycles, life["values"][cycles - 1])
    return found, np.load(HERE / folder / "answers.npz")[history]


@pytest.mark.parametrize("history", HISTORIES)
def test_a_bundle_of_format_1_gives_the_answers_that_it_gave_and_no_risk(history):
    found, then = answers_now_and_then("format-1", history)
    np.testing.assert_allclose(np.c_[found.rul, found.low, found.high], then, atol=0.101)
    assert np.isnan(found.risk).all()


@pytest.mark.parametrize("history", HISTORIES)
def test_a_bundle_of_format_2_gives_the_answers_that_it_gave(history):
    found, then = answers_now_and_then("format-2", history)
    np.testing.assert_allclose(np.c_[found.rul, found.low, found.high], then[:, :3], atol=0.101)
    np.testing.assert_allclose(np.c_[found.risk, found.anomaly], then[:, 3:], atol=0.011)
