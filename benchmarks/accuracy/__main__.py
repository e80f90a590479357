import multiprocessing
import os
import sys
import time
import traceback
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from benchmarks.accuracy.equipment import FOLDS
from benchmarks.accuracy.studies import Task, run, studies
from benchmarks.accuracy.workshop import Workshop

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
SLOW_IMPORTS = ["benchmarks.accuracy.studies", "ruld_trainer.api", "ruld_trainer.pipeline", "torch._dynamo"]
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def in_own_process(name: str, task: Task, workshop: Workshop) -> Any:
    """So that a crash loses one task, and a training's peak memory is its own."""
    start = time.monotonic()
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        result = process.submit(task, workshop)
        if error := result.exception():
            click.echo(f"{name} failed:\n{''.join(traceback.format_exception(error))}", err=True)
        else:
            click.echo(f"{name} took {time.monotonic() - start:.0f} s", err=True)
        return result.result()


@click.command()
@click.argument("only", nargs=-1, metavar="[STUDY]...")
@click.option("--cmapss", type=FOLDER, envvar="CMAPSS_DIR", required=True)
@click.option(
    "--data", type=FOLDER, help="Holds equipment/ and batteries/. [default: the folder above NASA's]"
)
@click.option("--keep", type=Path, help="Keep bundles and scores in this folder, and reuse those in it.")
@click.option("--jobs", type=click.IntRange(1), default=2, show_default=True, help="Tasks at once.")
@click.option("--splits", type=click.IntRange(1), default=FOLDS, show_default=True, help="Of each set.")
@click.option("--effort", type=float, help="Of every training. A small one rehearses the run.")
def main(
    only: tuple[str, ...],
    cmapss: Path,
    data: Path | None,
    keep: Path | None,
    jobs: int,
    splits: int,
    effort: float | None,
) -> None:
    """Train and score everything on the accuracy page, and print each study's tables as it ends."""
    known = studies(cmapss, data or cmapss.resolve().parent, splits)
    if not set(only) <= known.keys():
        raise click.UsageError(f"The studies are {', '.join(known)}.")
    chosen = [known[name] for name in only or known]
    tasks = {name: task for study in chosen for name, task in study.tasks.items()}
    os.environ.update(ONE_THREAD)
    multiprocessing.set_forkserver_preload(SLOW_IMPORTS)
    with TemporaryDirectory() as temporary, ThreadPoolExecutor(jobs) as pool:
        workshop = Workshop(keep or Path(temporary), ["--effort", effort] if effort else [])
        results: dict[str, Future[Any]] = {
            name: pool.submit(run, name, partial(in_own_process, name, task), workshop)
            for name, task in tasks.items()
        }
        try:
            for study in chosen:
                failed = [name for name in study.tasks if results[name].exception()]
                if scores := [results[name].result() for name in study.tasks if name not in failed]:
                    click.echo("\n".join(study.tables(scores)))
                if failed:
                    click.echo(f"Failed, and left out: {', '.join(failed)}\n")
        except KeyboardInterrupt:
            pool.shutdown(cancel_futures=True)
            raise
    sys.exit(any(result.exception() for result in results.values()))


if __name__ == "__main__":
    main()
