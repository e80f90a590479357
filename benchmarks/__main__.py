"""Measures each path beside its yardstick, and prints a Markdown table."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from benchmarks import commands, large_fleet, latency, throughput
from benchmarks.bench import CORES, ROOT, Bench, on_core
from benchmarks.report import HEADING, Row, conditions, write_page


def training(bench: Bench) -> Iterator[Row]:
    from benchmarks.training import torch_share

    share = torch_share(bench.cmapss)
    yield Row("Training time inside torch", f"{share:.0%}", "", "80%", share >= 0.8)


PARTS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "throughput": throughput.measure,
    "latency": latency.measure,
    "late": latency.late_reading,
    "fleet": large_fleet.measure,
    "commands": commands.measure,
    "training": training,
}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--backend", type=click.Choice(["cpu", "tensorrt"]), default="cpu", show_default=True)
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies the sizes.")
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
@click.option("--write", is_flag=True, help="Also put the table in docs/speed.md.")
def main(
    parts: tuple[str, ...], backend: str, scale: float, disk: Path, cmapss: Path | None, write: bool
) -> None:
    if write and (parts or scale != 1):
        raise click.UsageError("--write needs a whole run at full size")
    with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=disk) as folder, on_core(CORES[0]):
        bench, rows = Bench(Path(folder).absolute(), backend, scale, cmapss), []
        click.echo(f"{conditions(bench)}\n\n{HEADING}")
        for part in parts or PARTS:
            for row in PARTS[part](bench):
                click.echo(row)
                rows.append(row)
    if write:
        write_page(bench, rows)


if __name__ == "__main__":
    main()
