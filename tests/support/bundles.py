"""Untrained bundles, for tests that need a real graph of each preset."""

import torch

from ruld.model.bundle import load_bundle
from ruld_trainer.export import export
from ruld_trainer.networks.network import Network
from ruld_trainer.networks.presets import PRESETS


def tiny_bundle(preset, folder):
    shipped, recipe = load_bundle(None), PRESETS[preset]
    inputs = {name: values[:8] for name, values in shipped.vectors.inputs.items()}
    context = torch.from_numpy(inputs["context"]) if recipe.committee else None
    export(folder, preset, shipped.spec, Network(shipped.spec, recipe, context).eval(), inputs, {})
    return folder
