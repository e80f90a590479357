"""Briefly trained bundles, for tests that need a real graph of each preset."""

import torch

from ruld.bundle import load_bundle
from ruld.demo.simulation import simulate_life
from ruld_trainer.batches import batches
from ruld_trainer.export import export
from ruld_trainer.fitting import fit
from ruld_trainer.network import Network
from ruld_trainer.presets import PRESETS
from ruld_trainer.runs import Run


def tiny_bundle(preset, folder):
    import numpy as np

    spec, recipe = load_bundle(None).spec, PRESETS[preset]
    lives = [simulate_life(spec, seed) for seed in range(8)]
    runs = [Run(("", str(n)), np.arange(1, len(v) + 1), v, len(v), True) for n, v in enumerate(lives)]
    torch.manual_seed(0)
    stream = batches(spec, runs, recipe, 0)
    network = fit(Network(spec, recipe), stream, recipe, 2, lambda: None)
    batch = next(stream)
    export(folder, preset, spec, network, {"window": batch.window[:8], "context": batch.context[:8]}, {})
    return folder
