"""Runs ruld's build and run code, holding each TensorRT call to the signature in the real bindings.

The bindings import without TensorRT's libraries, but cannot make a builder or a runtime. So the fake
does the work, and every argument and result that passes through it is compared with the real type.
"""

import json
import re
import sys
from pathlib import Path

import tensorrt as real

from ruld.model.backends.choice import open_backend
from ruld.model.bundle import load_bundle
from tests.support.nvidia.fake_tensorrt import MEMBERS, FakeGpu

PYTHON_TYPES = {"buffer": bytes, "Buffer": bytes, "SupportsInt": int, "SupportsIndex": int}


def fits(value, annotation):
    name = re.split(r"\.|::", annotation)[-1].replace("IParserError", "ParserError")
    if name in PYTHON_TYPES:
        return isinstance(value, PYTHON_TYPES[name])
    return value is None if name == "None" else name in [kind.__name__ for kind in type(value).__mro__]


def overloads(member):
    """pybind11 puts each signature in the docstring, as `name(self: T, a: int = 0) -> bool`."""
    text = member.fget.__doc__ if isinstance(member, property) else member.__doc__
    for listed, returned in re.findall(r"^(?:\d+\. )?\w*\((?:self|arg0): [^,)]+(.*)\) -> (\S+)$", text, re.M):
        yield re.findall(r", \w+: (\S+?)( = [^,]+)?(?=,|$)", listed), returned


def accepts(name, arguments, result):
    owner, member = name.split(".")
    return any(
        sum(not default for _, default in parameters) <= len(arguments) <= len(parameters)
        and all(fits(value, kind) for value, (kind, _) in zip(arguments, parameters, strict=False))
        and fits(result, returned)
        for parameters, returned in overloads(getattr(getattr(real, owner), member))
    )


def main(cache_dir):
    verdicts = {}

    def observe(name, arguments, result):
        verdicts[name] = verdicts.get(name, True) and accepts(name, arguments, result)

    gpu, bundle = FakeGpu(real).install(), load_bundle(None)
    gpu.observe = observe
    gpu.faults.fail_always("OnnxParser.parse")
    refusal = open_backend(bundle, "auto", cache_dir).fallback_reason
    gpu.faults.fail_always("nothing")
    open_backend(bundle, "tensorrt", cache_dir).close()

    flags = real.NetworkDefinitionCreationFlag.__members__
    report = {
        "version": real.__version__,
        "refusal": refusal,
        "mismatched": [name for name, fine in verdicts.items() if not fine],
        "unchecked": sorted(MEMBERS - set(verdicts)),
        "flags": [name for name, bit in flags.items() if gpu.builds[0].network_flags >> int(bit) & 1],
        "wrong_calls_accepted": [
            accepts("IExecutionContext.execute_async_v3", (), True),
            accepts("IExecutionContext.execute_async_v3", (1, 2), True),
            accepts("IExecutionContext.execute_async_v3", ("1",), True),
            accepts("IExecutionContext.execute_async_v3", (1,), None),
        ],
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
