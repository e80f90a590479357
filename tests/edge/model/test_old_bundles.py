"""`format-1` holds the bundle that ruld 0.1.0 shipped, and that release's answers for a simulated life."""

from pathlib import Path

import numpy as np
import pytest

from ruld.model.backends.base import verify
from ruld.model.backends.cpu import CpuBackend
from ruld.model.bundle import load_bundle
from ruld.model.estimator import Estimator

FOLDER = Path(__file__).parent / "format-1"


@pytest.mark.parametrize("history", ["whole", "gappy", "late"])
def test_a_bundle_of_format_1_gives_the_answers_that_it_gave_and_no_risk(history):
    bundle, answers = load_bundle(FOLDER), np.load(FOLDER / "answers.npz")
    verify(backend := CpuBackend(bundle), bundle)
    estimator, cycles = Estimator(bundle.spec, backend.infer, (30,)), answers[f"{history}_cycles"]
    found = estimator.advance(np.full(len(cycles), estimator.open()), cycles, answers["values"][cycles - 1])
    np.testing.assert_allclose(np.c_[found.rul, found.low, found.high], answers[history], atol=0.101)
    assert np.isnan(found.risk).all()
