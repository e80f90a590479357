"""Each feed format, samples by tag beside the echo, and what samples cost in disk and memory."""

from collections.abc import Callable, Iterator
from itertools import islice

import msgspec

from benchmarks.bench import ROOT, Bench, bytes_written, megabytes, wait_until_idle
from benchmarks.report import Measurement, against
from benchmarks.sender import Sender, encode
from benchmarks.simulation import Message
from benchmarks.throughput import Load, cpu_rows, of_daemon, of_yardstick, with_cpu
from ruld.domain.readings import timestamp
from tests.support import plant

Samples = list[tuple[int, str, str, float]]  # second, engine, tag, value

RULE = '[cycles]\nrunning = "running"\nsettle = "10s"\n'
TAGS = RULE + '[topics]\ncycle = "plant/{engine}/{tag}"\n[feed]\nformat = "tags"'
INFLUX = RULE + '[topics]\ncycle = "lines"\n[feed]\nformat = "influx"'
ENGINES, ECHO_MESSAGES = 200, 60_000
STEADY_RATE, STEADY_SECONDS = 1000, 25

_json = msgspec.json.encode


def _config(name: str) -> str:
    return (ROOT / "configs" / f"{name}.toml").read_text()


def samples(bench: Bench, engines: int, cycles: int) -> Samples:
    """A run an hour for each engine, with start-up and idle time, sent by exception, in order of time."""
    fleet, rows = bench.fleet, []
    for engine in range(1, engines + 1):
        rows += plant.runs(str(engine), fleet.channels, fleet.history(engine, cycles), engine)
    return sorted(rows, key=lambda row: row[0])


def _packets(messages: list[tuple[str, str | bytes]]) -> list[bytes]:
    return encode((topic, body.encode() if isinstance(body, str) else body) for topic, body in messages)


def _sample_load(rows: Samples, cycles: int, config: str, write: Callable[[Samples], list]) -> Load:
    """No window: an estimate comes a second or two after its samples, which would set the pace."""
    return Load(_packets(write(rows)), cycles, len(rows), config, window=None)


def by_tag(bench: Bench) -> Iterator[Measurement]:
    cycles = bench.size(25, least=2)
    load = _sample_load(samples(bench, ENGINES, cycles), ENGINES * cycles, TAGS, plant.as_tags)
    first = load.packets[:ECHO_MESSAGES]
    echo = of_yardstick(bench, Load(first, len(first), len(first), window=None), "echo", "plant/+/+")
    ours = of_daemon(bench, load)
    yield against("Samples, a topic for each tag", ours.rate, "the echo", echo.rate)
    yield from cpu_rows("sample", ours, "the echo", echo)

    steady = load.packets[: STEADY_RATE * bench.size(STEADY_SECONDS)]
    with bench.gateway(TAGS) as (_, pid, port), Sender(port) as sender:
        before = bytes_written(pid)
        sender.paced(steady, STEADY_RATE)
        a_day = (bytes_written(pid) - before) / len(steady) * STEADY_RATE * 86_400
    yield Measurement(f"Written at {STEADY_RATE:,} samples/s", f"{a_day / 1e9:.1f} GB a day")
    yield open_cycle(bench)


def open_cycle(bench: Bench) -> Measurement:
    """One engine that runs and never stops. Its lines come at a pace at which none wait in memory."""
    fleet, lines_a_step, steps, sizes = bench.fleet, bench.size(4000, least=10), 10, []
    values = fleet.history(1, 1000).tolist()
    fields = [",".join(f"{k}={v}" for k, v in zip(fleet.channels, row, strict=True)) for row in values]
    lines = (f"m,engine=1 running=1,{fields[n % 1000]} {plant.DAWN + n}" for n in range(steps * lines_a_step))
    with bench.gateway(INFLUX) as (_, pid, port), Sender(port) as sender:
        for _ in range(steps):
            for _ in range(0, lines_a_step, 4000):
                sender.deliver(_packets([("lines", line) for line in islice(lines, min(4000, lines_a_step))]))
                wait_until_idle(pid)
            sizes.append(megabytes(pid))
    count = steps * lines_a_step * (len(fleet.channels) + 1)
    halves = max(sizes[: steps // 2]), max(sizes[steps // 2 :])
    return Measurement(
        f"Memory, one open cycle of {count:,} samples", "{:.0f} MB by halfway, {:.0f} after".format(*halves)
    )


def _as_opcua(rows: Samples) -> list[Message]:
    def record(second: int, engine: str, tags: dict[str, float]) -> object:
        stamp = timestamp(second)
        payload = {tag: {"Value": value, "SourceTimestamp": stamp} for tag, value in tags.items()}
        return {"DataSetWriterName": engine, "Timestamp": stamp, "Payload": payload}

    documents = ({"MessageType": "ua-data", "Messages": [record(*scan)]} for scan in plant.scans(rows))
    return [("opcua/json/data/plant", _json(each)) for each in documents]


def _as_kepware(engine: int, second: int, reading: dict[str, float]) -> Message:
    values = [
        {
            "id": f"Plant.{engine}.{'Cycle' if tag == 'cycle' else tag}",
            "v": value,
            "q": True,
            "t": 1000 * second,
        }
        for tag, value in reading.items()
    ]
    return "iotgateway/plant", _json({"timestamp": 1000 * second, "values": values})


def _as_telegraf(engine: int, second: int, reading: dict[str, float]) -> Message:
    metric = {"name": "engine", "tags": {"engine": str(engine)}, "timestamp": second, "fields": reading}
    return "telegraf/plant", _json({"metrics": [metric]})


def _as_thingsboard(engine: int, second: int, reading: dict[str, float]) -> Message:
    return "v1/gateway/telemetry", _json({str(engine): [{"ts": 1000 * second, "values": reading}]})


def _as_timed_reading(engine: int, second: int, reading: dict[str, float]) -> Message:
    return f"engines/{engine}/cycle", _json({"time": timestamp(second), **reading})


def _without_mapping(config: str, kept: str = "") -> str:
    """The examples take some channels from other tags than the simulation's."""
    return f"{config.partition('[feed.tags]')[0]}\n[feed.tags]\n{kept}"


def formats(bench: Bench) -> Iterator[Measurement]:
    cycles, plain = bench.size(100, least=2), None
    for what, config, write in (
        ("Readings with times", "", _as_timed_reading),
        ("Telegraf's readings", _without_mapping(_config("telegraf")), _as_telegraf),
        ("Kepware's readings", _without_mapping(_config("kepware"), 'Cycle = "cycle"'), _as_kepware),
        ("ThingsBoard's readings", _config("thingsboard"), _as_thingsboard),
    ):
        packets = encode(
            write(engine, plant.DAWN + 3600 * cycle, bench.fleet.reading(engine, cycle, cycles))
            for cycle in range(1, cycles + 1)
            for engine in range(1, ENGINES + 1)
        )
        cost = of_daemon(bench, Load(packets, len(packets), len(packets), config))
        plain = plain or cost
        yield with_cpu(against(what, cost.rate, "ruld's own JSON", plain.rate), cost)

    cycles, plain = bench.size(25, least=2), None
    rows = samples(bench, ENGINES, cycles)
    opcua = _without_mapping(_config("opcua")).replace('[cycles]\nrunning = "Running"\n', RULE)
    for what, config, write_all in (
        ("Samples in JSON", RULE, plant.as_json),
        ("Samples in line protocol", INFLUX, plant.as_influx),
        ("Samples in Sparkplug B", RULE + '[feed]\nformat = "sparkplug"', plant.as_sparkplug),
        ("Samples in OPC UA's JSON", opcua, _as_opcua),
    ):
        cost = of_daemon(bench, _sample_load(rows, ENGINES * cycles, config, write_all))
        plain = plain or cost
        yield with_cpu(against(what, cost.rate, "ruld's own JSON", plain.rate), cost)
