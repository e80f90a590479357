"""ruld's build code and exported graphs, through NVIDIA's real parser and builder (TensorRT-RTX's)."""

import json

import onnx
import onnx.parser
import pytest

from ruld.watching import learn
from ruld_trainer.networks.blend import Blend
from tests.support import nvidia
from tests.support.bundles import tiny_bundle

BUILD = """
import json, pathlib, sys
import tensorrt_rtx_libs, tensorrt_rtx_bindings as trt
from ruld.errors import BackendError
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
# TensorRT 8.6 stops at opset 17, and its parser cannot run here. These are in 8.5's table (onnx-tensorrt,
# docs/operators.md), but for LayerNormalization, which came with 8.6. Look a new operator up there first.
FLOATS_ONLY = {
    *("Clip", "Conv", "CumSum", "Erf", "Exp", "Floor", "Gemm", "LayerNormalization", "Log", "LogSoftmax"),
    *("LSTM", "MatMul", "Pow", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum", "Relu", "Sigmoid"),
    *("Softmax", "Softplus", "Sqrt", "Tanh", "Reciprocal"),
}
NUMBERS_ONLY = {
    *("Abs", "Add", "Div", "Equal", "Gather", "GatherElements", "Greater", "GreaterOrEqual", "Less"),
    *("LessOrEqual", "Max", "Min", "Mul", "Neg", "Pad", "Sign", "Sub"),
}
ANY_TYPE = {
    *("Cast", "Concat", "Constant", "ConstantOfShape", "Expand", "Flatten", "Identity", "Reshape", "Shape"),
    *("Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze", "Where"),
}
CONSTANT_INPUT = {"Conv": 1, "CumSum": 1, "Slice": 3, "Squeeze": 1, "Unsqueeze": 1}  # weights or axes
MOST_LAYERS = 2000  # against bloat: with every learner there are about 1,900


def unfit_for_8_6(model):
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {each.name: each.type.tensor_type.elem_type for each in (*graph.input, *graph.value_info)}
    types |= {each.name: each.data_type for each in graph.initializer}
    constants = {each.name for each in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" or (node.op_type == "Identity" and node.input[0] in constants):
            constants.add(node.output[0])
        kind, at = types.get(node.input[0]) if node.input else None, CONSTANT_INPUT.get(node.op_type, 99)
        if not (
            node.op_type in ANY_TYPE
            or (node.op_type in NUMBERS_ONLY and kind != onnx.TensorProto.BOOL)
            or (node.op_type in FLOATS_ONLY and kind == onnx.TensorProto.FLOAT)
        ):
            yield f"{node.op_type} of {onnx.TensorProto.DataType.Name(kind or 0)}"
        elif not constants.issuperset(node.input[at : at + 1]):
            yield f"{node.op_type} with a computed input {at}"


def build(path):
    return json.loads(nvidia.run_with("tensorrt-rtx", "-c", BUILD, path).splitlines()[-1])


def without_the_other_learners(blend):
    def init(self, spec, network, trends, learners, curves, shares):
        blend(self, spec, network, trends, learners, curves, shares._replace(rul={}, curve=shares.curve * 0))

    return init


@pytest.mark.parametrize("kind", ["shipped", "every learner", "network alone", "reference", "no RUL"])
def test_each_kind_of_graph_has_only_what_tensorrt_8_6_has_and_builds(kind, bundle, tmp_path, monkeypatch):
    if kind == "network alone":
        monkeypatch.setattr(Blend, "__init__", without_the_other_learners(Blend.__init__))
    if kind == "no RUL":
        learn.write(tmp_path, "pumps", bundle.spec, {})
    elif kind != "shipped":
        tiny_bundle("reference" if kind == "reference" else "default", tmp_path)
    path = (bundle.path if kind == "shipped" else tmp_path) / "model.onnx"
    model = onnx.load(path)
    assert [opset.version for opset in model.opset_import] == [17]
    assert set(unfit_for_8_6(model)) == set()

    built = build(path)
    assert built.get("bytes", 0) > path.stat().st_size / 4, built
    assert built["layers"] <= MOST_LAYERS


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("y = Hardmax(x)", "Hardmax of FLOAT"),
        ("y = ReduceMax(n)", "ReduceMax of INT64"),
        ("y = Unsqueeze(x, n)", "Unsqueeze with a computed input 1"),
    ],
)
def test_that_check_can_fail(line, fault):
    text = f'<ir_version: 8, opset_import: ["": 17]> g (float[2] x, int64[1] n) => (float[2] y) {{ {line} }}'
    assert list(unfit_for_8_6(onnx.parser.parse_model(text))) == [fault]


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
