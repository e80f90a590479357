"""Compiles an ONNX graph into a TensorRT engine, on TensorRT 8.6, 10 or 11."""

from typing import Any

from ruld.model.backends.trt_library import TensorRT

TUNED_BATCH = 64
MAX_BATCH = 256  # larger batches run in pieces, which bounds the memory that a Jetson shares with its CPU
WORKSPACE_BYTES = 1 << 30
# Part of the cache key: change it with anything below that changes the engine.
BUILD_OPTIONS = f"fp32-b{TUNED_BATCH}-{MAX_BATCH}"


def build_plan(tensorrt: TensorRT, onnx: bytes) -> bytes:
    """The serialised engine. It is not yet known to give right answers."""
    trt = tensorrt.api
    with tensorrt.step("build an engine"):
        builder = trt.Builder(tensorrt.logger)
        network = tensorrt.require(builder.create_network(_network_flags(tensorrt)), "create_network")
        parser = trt.OnnxParser(network, tensorrt.logger)  # owns the weights, so it outlives the build
        if not parser.parse(onnx):
            faults = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
            raise ValueError(f"the parser refused the graph: {faults}")

        config = tensorrt.require(builder.create_builder_config(), "create_builder_config")
        # TF32 is on by default, and its 10-bit mantissa would let estimates stray from the CPU's.
        config.clear_flag(trt.BuilderFlag.TF32)
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
        if config.add_optimization_profile(_batch_profile(tensorrt, builder, network)) < 0:
            raise ValueError("add_optimization_profile failed")
        plan = builder.build_serialized_network(network, config)
        return bytes(tensorrt.require(plan, "build_serialized_network"))


def _network_flags(tensorrt: TensorRT) -> int:
    """Each version's ordinary mode for ONNX. With no lower precision enabled, all keep to float32."""
    flags, major = tensorrt.api.NetworkDefinitionCreationFlag, tensorrt.version.partition(".")[0]
    if major == "10":
        return 0
    return 1 << int(flags.EXPLICIT_BATCH if major == "8" else flags.STRONGLY_TYPED)


def _batch_profile(tensorrt: TensorRT, builder: Any, network: Any) -> Any:
    profile = tensorrt.require(builder.create_optimization_profile(), "create_optimization_profile")
    for index in range(network.num_inputs):
        tensor = tensorrt.require(network.get_input(index), "get_input")
        batch, *row = tensor.shape
        if batch != -1 or -1 in row:
            raise ValueError(f"input {tensor.name} must vary in its first dimension, and no other")
        shapes = (tensorrt.api.Dims([rows, *row]) for rows in (1, TUNED_BATCH, MAX_BATCH))
        profile.set_shape(tensor.name, *shapes)
    return profile
