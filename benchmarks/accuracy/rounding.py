"""The same graph as another back end might round it. This shares no code with the proof in export."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import onnx

from ruld.model.backends.cpu import CpuBackend
from ruld.model.bundle import Bundle
from ruld.model.estimator import Infer


def otherwise_rounded(bundle: Bundle) -> Infer:
    """Each division is a product with the reciprocal, and each input but zero is off by its last bit."""
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(bundle.onnx))
    floats = {
        each.name
        for each in model.graph.value_info
        if each.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
    }
    nodes = []
    for node in model.graph.node:
        if node.op_type == "Div" and node.output[0] in floats:
            reciprocal = f"{node.output[0]}_reciprocal"
            nodes.append(onnx.helper.make_node("Reciprocal", node.input[1:], [reciprocal]))
            node = onnx.helper.make_node("Mul", [node.input[0], reciprocal], node.output)
        nodes.append(node)
    graph = onnx.helper.make_graph(
        nodes, "rounded", model.graph.input, model.graph.output, model.graph.initializer
    )
    model.graph.CopyFrom(graph)
    backend, random = CpuBackend(replace(bundle, onnx=model.SerializeToString())), np.random.default_rng(0)

    def infer(inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        ends = {
            name: values * random.choice(np.float32((0, 2)), values.shape) for name, values in inputs.items()
        }
        return backend.infer({name: np.nextafter(values, ends[name]) for name, values in inputs.items()})

    return infer
