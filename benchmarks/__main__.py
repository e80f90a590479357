"""Measures each path beside its yardstick, and prints a Markdown table.

With no part named, it runs all but release, scripts and training.
"""

import os
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from benchmarks import (
    commands,
    feeds,
    history,
    kinds,
    large_fleet,
    late,
    latency,
    long_tables,
    old_plant,
    own_models,
    page,
    release,
    throughput,
)
from benchmarks.bench import CORES, ROOT, Bench, compile_as_installed, on_core
from benchmarks.report import HEADING, Measurement, conditions, write_page


def training(bench: Bench) -> Iterator[Measurement]:
    from benchmarks.training import torch_share

    share = torch_share(bench.cmapss)
    yield Measurement("Training time inside torch", f"{share:.0%}")


PARTS: dict[str, Callable[[Bench], Iterator[Measurement]]] = {
    "throughput": throughput.measure,
    "models": own_models.serving,
    "year": own_models.year,
    "latency": latency.measure,
    "samples": feeds.by_tag,
    "feeds": feeds.formats,
    "late": late.measure,
    "history": history.measure,
    "fleet": large_fleet.measure,
    "kinds": kinds.measure,
    "page": page.measure,
    "old-plant": old_plant.measure,
    "commands": commands.measure,
    "python": commands.python_api,
    "tables": long_tables.measure,
    "migration": release.migration,
    "release": release.throughput,
    "scripts": throughput.usual_scripts,
    "training": training,
}
ONLY_BY_NAME = ("release", "scripts", "training")


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--backend", type=click.Choice(["cpu", "tensorrt"]), default="cpu", show_default=True)
@click.option(
    "--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies the sizes: try 10."
)
@click.option(
    "--model",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="A bundle, whose equipment is then simulated.  [default: the shipped one]",
)
@click.option(
    "--disk",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=ROOT,
    help="A folder on the disk that journals go to.  [default: the repository]",
)
@click.option(
    "--cmapss",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    envvar="CMAPSS_DIR",
    help="NASA's data, for the training row.",
)
@click.option("--write", is_flag=True, help="Also bring up to date the rows in docs/speed.md.")
def main(
    parts: tuple[str, ...],
    backend: str,
    scale: float,
    model: Path | None,
    disk: Path,
    cmapss: Path | None,
    write: bool,
) -> None:
    if write and (model or scale != 1):
        raise click.UsageError("--write needs the usual sizes and the shipped bundle")
    for code in (ROOT / "edge", ROOT / "trainer", Path(sysconfig.get_path("purelib"))):
        compile_as_installed(code)
    with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=disk) as folder, on_core(CORES[0]):
        bench, rows = Bench(Path(folder).absolute(), backend, scale, cmapss, model), []
        click.echo(f"{conditions(bench)}\n\n{HEADING}")
        for part in parts or [each for each in PARTS if each not in ONLY_BY_NAME]:
            started, others = time.monotonic(), os.getloadavg()[0]
            for row in PARTS[part](bench):
                click.echo(row)
                rows.append(row)
            click.echo(
                f"{part} took {time.monotonic() - started:.0f} s, from a load of {others:.1f}", err=True
            )
            if write:
                unmeasured = write_page(bench, rows)
    if write and unmeasured:
        click.echo(f"Left as they were in the page: {'; '.join(unmeasured)}", err=True)


if __name__ == "__main__":
    main()
