"""Turns a trained network into a bundle, and checks it as a gateway will."""

import io
import warnings
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from ruld.errors import UserError
from ruld.model.backends.base import disagreement, tolerance, verify
from ruld.model.backends.cpu import CpuBackend
from ruld.model.bundle import Bundle, TestVectors, publish_bundle
from ruld.model.spec import ModelSpec
from ruld_trainer.fitting.loop import infer_with

OPSET = 17  # the newest that TensorRT 8.6 parses
VECTORS, SENSITIVE_VECTORS = 16, 8


def to_onnx(network: torch.nn.Module, inputs: Mapping[str, np.ndarray]) -> bytes:
    graph = io.BytesIO()
    with warnings.catch_warnings():
        # The newer exporter cannot write opset 17. This one warns of its age, and of any LSTM.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            tuple(torch.from_numpy(values[:2]) for values in inputs.values()),
            graph,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=["rul"],
            dynamic_axes={name: {0: "batch"} for name in (*inputs, "rul")},
            opset_version=OPSET,
            dynamo=False,
        )
    return graph.getvalue()


def moved_by_rounding(network: torch.nn.Module, inputs: Mapping[str, np.ndarray], cap: float) -> np.ndarray:
    """How far each row's answer moves if each input's last bit changes, and no step after that rounds."""
    random = np.random.default_rng(0)
    nudged = {
        name: values + np.spacing(values).astype(float) * random.choice((-1, 1), values.shape)
        for name, values in inputs.items()
    }
    usual, exact = infer_with(network)(inputs), infer_with(deepcopy(network).double())(nudged)
    return disagreement(usual, exact, cap)


def export(
    folder: Path,
    family: str,
    spec: ModelSpec,
    network: torch.nn.Module,
    inputs: dict[str, np.ndarray],
    training: dict[str, Any],
) -> Bundle:
    """`inputs` are training rows. Those that rounding moves most become the test vectors."""
    movement = moved_by_rounding(network, inputs, spec.rul_cap)
    if not movement.max() <= tolerance(spec.rul_cap):
        raise UserError(
            f"rounding moves this model's answers by {movement.max():.3g} cycles, so a GPU could disagree "
            "with the CPU. Train again with another --seed, or with fewer --learners"
        )
    evenly = np.linspace(0, len(movement) - 1, VECTORS).astype(int)
    rows = np.union1d(evenly, np.argsort(movement)[-SENSITIVE_VECTORS:])
    inputs = {name: values[rows] for name, values in inputs.items()}
    vectors = TestVectors(inputs, infer_with(network)(inputs))
    training = training | {
        "rounding": {"rows": len(movement), "most_cycles": round(float(movement.max()), 5)}
    }
    weights = safetensors.torch.save(network.state_dict())
    onnx = to_onnx(network, inputs)
    return publish_bundle(folder, family, spec, onnx, weights, vectors, training, _verify)


def _verify(bundle: Bundle) -> None:
    verify(CpuBackend(bundle), bundle)
