"""`ruld compile`: build the TensorRT engine ahead of the daemon's start, and time it."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ruld.commands.daemon_options import config_option, model_option, state_dir_option

if TYPE_CHECKING:
    from ruld.model.backends.trt_engine import Platform
    from ruld.model.bundle import Bundle

TIMED_BATCHES = (1, 16, 256)


@click.command("compile")
@model_option
@config_option
@state_dir_option
@click.option("--engine-cache", metavar="DIR", help="Where engines are kept.  [default: STATE_DIR/engines]")
@click.option(
    "--if-possible",
    is_flag=True,
    help='For scripts: succeed whatever happens to the GPU, skip the timing, and obey backend = "cpu".',
)
def command(if_possible: bool, **options: Any) -> None:
    """Build, verify and cache each model's TensorRT engine, and print its speed beside the CPU's."""
    from ruld.config import load_settings
    from ruld.errors import UserError
    from ruld.model.backends.choice import compile_where_possible
    from ruld.model.backends.cuda import NoGpuError
    from ruld.model.backends.trt_engine import find_platform

    settings = load_settings(**options)
    catalog, cache_dir = settings.catalog(), settings.engine_cache_dir
    problems = [f"kind {name}: {error}" for name, error in catalog.errors.items()]
    if if_possible:
        for bundle in catalog.graphs if settings.backend != "cpu" else ():
            compile_where_possible(bundle, cache_dir)
    else:
        try:
            platform = find_platform()
        except NoGpuError as error:
            raise UserError(
                f"{error}. The daemon needs no engine to run on the CPU; see `ruld doctor`"
            ) from error
        for bundle in catalog.graphs:
            try:
                _compile_and_time(platform, bundle, cache_dir)
            except UserError as error:
                problems.append(f"{bundle.name}: {error}")
    if problems:
        raise UserError("; ".join(problems))


def _compile_and_time(platform: "Platform", bundle: "Bundle", cache_dir: Path) -> None:
    from ruld.model.backends.cpu import CpuBackend
    from ruld.model.backends.speed import power_mode, windows_per_second
    from ruld.model.backends.trt_engine import open_engine

    with closing(open_engine(platform, bundle, cache_dir, must_cache=True)) as gpu:
        click.echo(f"{bundle.name} is verified with {platform}")
        click.echo(f"Engine: {platform.engine_path(bundle, cache_dir)}")
        if not bundle.spec.asks_graph:  # its graph has no work worth timing
            return
        click.echo("Warming up and timing, for up to a minute", err=True)
        by_backend = [
            [windows_per_second(each, bundle, size) for size in TIMED_BATCHES]
            for each in (gpu, CpuBackend(bundle))
        ]
    speeds = list(zip(*by_backend, strict=True))
    click.echo(f"Power mode: {power_mode() or 'unknown, since nvpmodel does not say'}\n")
    click.echo(f"{'windows/s':<10}{'TensorRT':>12}{'CPU, 1 core':>14}{'ratio':>8}")
    for size, (on_gpu, on_cpu) in zip(TIMED_BATCHES, speeds, strict=True):
        click.echo(f"{f'batch {size}':<10}{on_gpu:>12,.0f}{on_cpu:>14,.0f}{on_gpu / on_cpu:>8.2f}")
    if all(on_gpu < on_cpu for on_gpu, on_cpu in speeds):
        click.echo('\nThe CPU is faster here at every size: consider backend = "cpu".')
