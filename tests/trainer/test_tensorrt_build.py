"""ruld's build code and exported graphs, through NVIDIA's real parser and builder (TensorRT-RTX's)."""

import json

import onnx
import pytest

from tests.support import nvidia
from tests.support.bundles import tiny_bundle

BUILD = """
import json, pathlib, sys
import tensorrt_rtx_libs, tensorrt_rtx_bindings as trt
from ruld.model.backends.base import BackendError
from ruld.model.backends.trt_build import build_plan
from ruld.model.backends.trt_library import TensorRT

tensorrt, graph = TensorRT(trt), pathlib.Path(sys.argv[1]).read_bytes()
try:
    plan = build_plan(tensorrt, graph)
except BackendError as error:
    print(json.dumps({"error": str(error)}))
else:
    builder = trt.Builder(tensorrt.logger)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, tensorrt.logger)
    parser.parse(graph)
    print(json.dumps({"bytes": len(plan), "layers": network.num_layers}))
"""
# TensorRT 8.6 stops at opset 17, and its parser cannot run here. Look a new operator up in its table first.
FIT_FOR_8_6 = {
    *("Add", "Cast", "Clip", "Concat", "Constant", "ConstantOfShape", "Conv", "Div", "Expand", "Flatten"),
    *(
        "Gather",
        "Gemm",
        "Identity",
        "LSTM",
        "LayerNormalization",
        "MatMul",
        "Max",
        "Min",
        "Mul",
        "ReduceMean",
    ),
    *("ReduceSum", "Relu", "Reshape", "Shape", "Sigmoid", "Slice", "Softmax", "Softplus", "Split", "Squeeze"),
    *("Sub", "Tanh", "Transpose", "Unsqueeze"),
}
MOST_LAYERS = 400  # nn.MultiheadAttention alone takes the default network past 500


def build(path):
    return json.loads(nvidia.run_with("tensorrt-rtx", "-c", BUILD, path).splitlines()[-1])


@pytest.mark.parametrize("preset", ["shipped", "default", "reference"])
def test_the_graph_is_lean_and_builds(preset, bundle, tmp_path):
    path = (bundle.path if preset == "shipped" else tiny_bundle(preset, tmp_path)) / "model.onnx"
    model = onnx.load(path)
    assert [opset.version for opset in model.opset_import] == [17]
    assert {node.op_type for node in model.graph.node} <= FIT_FOR_8_6

    built = build(path)
    assert built.get("bytes", 0) > path.stat().st_size / 2, built
    assert built["layers"] <= MOST_LAYERS


def test_an_unknown_operator_is_named(bundle, tmp_path):
    model = onnx.load_from_string(bundle.onnx)
    model.graph.node[-1].op_type = "Divination"
    onnx.save(model, tmp_path / "model.onnx")
    error = build(tmp_path / "model.onnx")["error"]
    assert "the parser refused the graph" in error
    assert "Divination" in error


def test_a_fixed_batch_size_is_refused(bundle, tmp_path):
    model = onnx.load_from_string(bundle.onnx)
    for tensor in model.graph.input:
        tensor.type.tensor_type.shape.dim[0].dim_value = 1
    onnx.save(model, tmp_path / "model.onnx")
    assert "must vary in its first dimension" in build(tmp_path / "model.onnx")["error"]
