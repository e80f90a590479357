"""Many kinds of few engines, beside one kind of as many engines in all."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec

from benchmarks.bench import Bench, megabytes
from benchmarks.report import Measurement, against
from benchmarks.sender import encode, flood
from benchmarks.simulation import message
from benchmarks.throughput import CYCLES, Load, in_turns, of_daemon
from ruld.model.bundle import WEIGHTS, load_bundle, write_bundle

KINDS, ENGINES_OF_A_KIND = 20, 50
DOC_STRING = 6 << 3 | 2  # the protobuf key of that field of an ONNX model


def plant(bench: Bench, folder: Path, kinds: int, engines: int) -> tuple[Bench, Load]:
    """Each kind is the one bundle with other channels. Its graph differs too, so that none is shared."""
    bundle = load_bundle(bench.model)
    spec, weights = bundle.spec, (bundle.path / WEIGHTS).read_bytes()
    measured = spec.settings + spec.sensors
    names = [[f"kind{kind:02}_{name}" for name in measured] for kind in range(kinds)]
    for kind, own in enumerate(names):
        settings, sensors = own[: len(spec.settings)], own[len(spec.settings) :]
        renamed = msgspec.structs.replace(
            spec, settings=tuple(settings), sensors=tuple(sensors), constants=None
        )
        graph = bundle.onnx + bytes((DOC_STRING, 2)) + b"%02d" % kind
        write_bundle(folder / f"kind-{kind}", "kind", renamed, graph, weights, bundle.vectors, {})
    columns = [bench.fleet.names.index(name) for name in measured]

    def reading(engine: int, cycle: int) -> dict[str, float]:
        values = bench.fleet.history(engine, CYCLES)[cycle - 1, columns].tolist()
        return {"cycle": cycle, **dict(zip(names[engine % kinds], values, strict=True))}

    packets = encode(
        message(engine, reading(engine, cycle)) for cycle in range(1, CYCLES + 1) for engine in range(engines)
    )
    return replace(bench, model=folder), Load(packets, len(packets), len(packets), engines=engines)


def measure(bench: Bench) -> Iterator[Measurement]:
    each = bench.size(ENGINES_OF_A_KIND)
    with bench.scratch() as folder:
        many, one = (plant(bench, folder / str(kinds), kinds, KINDS * each) for kinds in (KINDS, 1))
        ours, theirs = in_turns(lambda: of_daemon(*many), lambda: of_daemon(*one))
        yield against(
            f"{KINDS} kinds of {each} engines", ours.rate, "one kind of as many in all", theirs.rate
        )
        yield Measurement(
            f"CPU for each reading, with {KINDS} kinds",
            f"{ours.microseconds:.0f} µs; with one {theirs.microseconds:.0f}",
        )
        served, load = many
        with served.gateway() as running:
            flood(running.port, load.packets, load.answers)
            yield Measurement(f"Memory, {KINDS} kinds", f"{megabytes(running.pid):.0f} MB")
