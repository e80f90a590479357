"""Briefly trained bundles, for tests that need a real graph of each preset."""

from dataclasses import replace

import numpy as np

from ruld.bundle import load_bundle
from ruld.core.history import context_size
from ruld_trainer.export import export
from ruld_trainer.network import Network
from ruld_trainer.presets import PRESETS
import torch


def tiny_bundle(preset, folder):
    shipped = load_bundle(None)
    inputs = {k: v[:8] for k, v in shipped.vectors.inputs.items()}
    recipe = PRESETS[preset]
    network = Network(shipped.spec, recipe, torch.from_numpy(inputs["context"]) if recipe.committee else None).eval()
    export(folder, preset, shipped.spec, network, inputs, {})
    return folder
