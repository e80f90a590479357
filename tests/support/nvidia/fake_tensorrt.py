"""A stand-in for `tensorrt` whose engines run on ONNX Runtime, in the fake driver's memory.

It has only what ruld calls, under TensorRT's own names. check_bindings.py holds each of them to the
real bindings, whose enums, `Dims` and `ILogger` then replace the plain ones here.
"""

import enum
import functools
import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import onnxruntime

from tests.support.nvidia.fake_cuda import FakeDriver, Faults

MEMBERS = set()


class PlainLogger:
    Severity = enum.Enum("Severity", "INTERNAL_ERROR ERROR WARNING INFO VERBOSE")


PLAIN_NAMES = SimpleNamespace(
    __version__="10.3.0",
    BuilderFlag=enum.Enum("BuilderFlag", "TF32"),
    DataType=enum.Enum("DataType", "FLOAT HALF"),
    Dims=tuple,
    ILogger=PlainLogger,
    MemoryPoolType=enum.Enum("MemoryPoolType", "WORKSPACE"),
    NetworkDefinitionCreationFlag=enum.IntEnum("Flag", "EXPLICIT_BATCH STRONGLY_TYPED", start=0),
    TensorIOMode=enum.Enum("TensorIOMode", "INPUT OUTPUT"),
)


@functools.cache
def session(onnx):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(onnx, options)


@functools.lru_cache(maxsize=64)
def answer(onnx, inputs):
    feed = {name: np.frombuffer(data, np.float32).reshape(shape) for name, shape, data in inputs}
    return session(onnx).run(None, feed)[0]


def shapes_of(tensors):
    return {each.name: [size if isinstance(size, int) else -1 for size in each.shape] for each in tensors}


class FakeGpu:
    """The machine. `bias` is added to every answer of the engines that are built from now on."""

    def __init__(self, names=PLAIN_NAMES):
        self.names = names
        self.faults = Faults()
        self.driver = FakeDriver(self.faults)
        self.bias = 0.0
        self.builds, self.freed = [], []
        self.observe = lambda name, arguments, result: None
        self.module = ModuleType("tensorrt")
        vars(self.module).update({name: getattr(names, name) for name in vars(PLAIN_NAMES)})
        for maker in (Builder, OnnxParser, Runtime):
            setattr(self.module, maker.__name__, functools.partial(self._construct, maker))

    def install(self, setitem=dict.__setitem__):
        setitem(sys.modules, "tensorrt", self.module)
        setitem(sys.modules, "cuda.bindings.driver", self.driver)
        return self

    def _construct(self, maker, *arguments):
        name = f"{maker.__name__}.__init__"
        if self.faults.next(name) or not self.driver.has_context:
            raise TypeError("pybind11::init(): factory function returned nullptr")
        self.logger = arguments[-1]
        self.observe(name, arguments, None)
        return maker(self, made_from=arguments[0])


def api(failure=RuntimeError):
    """A member of the API, and what it returns or raises when it fails."""

    def decorate(method):
        name = method.__qualname__
        MEMBERS.add(name)

        def call(self, *arguments):
            gpu = self.gpu
            how = gpu.faults.next(name)
            if how == "silent":
                return True
            if how:
                gpu.logger.log(gpu.names.ILogger.Severity.ERROR, f"Error Code 1 in {name}")
                if failure is RuntimeError:
                    raise RuntimeError(name)
                return failure
            result = method(self, *arguments)
            gpu.observe(name, arguments, result)
            return result

        return call

    return decorate


class Part:
    def __init__(self, gpu, **state):
        vars(self).update(state, gpu=gpu)


class Owner(Part):
    def __del__(self):
        self.gpu.freed.append(type(self).__name__)


class IHostMemory(bytes):
    pass


class Builder(Part):
    @api(None)
    def create_network(self, flags):
        return INetworkDefinition(self.gpu, flags=flags)

    @api(None)
    def create_builder_config(self):
        return IBuilderConfig(self.gpu, flags={self.gpu.names.BuilderFlag.TF32})

    @api(None)
    def create_optimization_profile(self):
        return IOptimizationProfile(self.gpu, largest={})

    @api(None)
    def build_serialized_network(self, network, config):
        self.gpu.builds.append(SimpleNamespace(network_flags=network.flags, flags=config.flags))
        assert config.profile.largest.keys() == network.inputs.keys()
        (largest,) = set(config.profile.largest.values())
        return IHostMemory(f"{largest} {self.gpu.bias} ".encode() + network.onnx)


class INetworkDefinition(Part):
    @property
    @api()
    def num_inputs(self):
        return len(self.inputs)

    @api(None)
    def get_input(self, index):
        return ITensor(self.gpu, tensor=list(self.inputs.items())[index])


class ITensor(Part):
    @property
    @api()
    def name(self):
        return self.tensor[0]

    @property
    @api()
    def shape(self):
        return self.gpu.names.Dims(self.tensor[1])


class OnnxParser(Part):
    @api(False)
    def parse(self, onnx):
        self.made_from.onnx, self.made_from.inputs = onnx, shapes_of(session(onnx).get_inputs())
        return True

    @property
    @api()
    def num_errors(self):
        return 1

    @api()
    def get_error(self, index):
        return ParserError(self.gpu)


class ParserError(Part):
    @api()
    def __str__(self):
        return "no importer for this op"


class IBuilderConfig(Part):
    @api()
    def clear_flag(self, flag):
        self.flags.discard(flag)

    @api()
    def set_memory_pool_limit(self, pool, size):
        assert size > 0

    @api(-1)
    def add_optimization_profile(self, profile):
        self.profile = profile
        return 0


class IOptimizationProfile(Part):
    @api()
    def set_shape(self, name, smallest, usual, largest):
        assert 1 == smallest[0] <= usual[0] <= largest[0]
        self.largest[name] = largest[0]


class Runtime(Owner):
    @api(None)
    def deserialize_cuda_engine(self, plan):
        largest, bias, onnx = plan.split(b" ", 2)
        inputs, outputs = shapes_of(session(onnx).get_inputs()), shapes_of(session(onnx).get_outputs())
        built = SimpleNamespace(largest=int(largest), bias=float(bias), onnx=onnx, inputs=inputs)
        return ICudaEngine(self.gpu, built=built, shapes={**outputs, **inputs})


class ICudaEngine(Owner):
    @api(None)
    def create_execution_context(self):
        return IExecutionContext(self.gpu, built=self.built, addresses={}, shapes={})

    @property
    @api()
    def num_io_tensors(self):
        return len(self.shapes)

    @api(None)
    def get_tensor_name(self, index):
        return list(self.shapes)[index]

    @api()
    def get_tensor_mode(self, name):
        modes = self.gpu.names.TensorIOMode
        return modes.INPUT if name in self.built.inputs else modes.OUTPUT

    @api()
    def get_tensor_shape(self, name):
        return self.gpu.names.Dims(self.shapes[name])

    @api(None)
    def get_tensor_dtype(self, name):
        return self.gpu.names.DataType.FLOAT


class IExecutionContext(Owner):
    @api(False)
    def set_tensor_address(self, name, address):
        self.addresses[name] = address
        return True

    @api(False)
    def set_input_shape(self, name, shape):
        self.shapes[name] = tuple(shape)
        return 1 <= shape[0] <= self.built.largest and list(shape)[1:] == self.built.inputs[name][1:]

    @api(())
    def get_tensor_shape(self, name):
        rows, *_ = next(iter(self.shapes.values()))
        feed = tuple((n, (1, *row), bytes(4 * np.prod(row))) for n, (_, *row) in self.built.inputs.items())
        return self.gpu.names.Dims([rows, answer(self.built.onnx, feed).shape[1]])

    @api(False)
    def execute_async_v3(self, stream):
        driver, built, shapes = self.gpu.driver, self.built, dict(self.shapes)
        memory = {name: driver.device_memory[address] for name, address in self.addresses.items()}

        def run():
            feed = tuple((n, shape, memory[n][: np.prod(shape)].tobytes()) for n, shape in shapes.items())
            result = answer(built.onnx, feed).ravel() + built.bias
            memory["rul"][: result.size] = result

        driver.streams[stream].append(run)
        return driver.has_context
