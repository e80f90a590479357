"""`ruld evaluate`: scores a bundle on whole lives."""

import math
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click
import msgspec

from ruld.api import Model, load_model
from ruld.commands.daemon_options import Command, config_option, model_option
from ruld.commands.predict import horizons_option
from ruld.commands.table_options import table_options
from ruld.config import load_settings
from ruld.errors import UserError, needs_extra
from ruld.model.bundle import SHIPPED
from ruld.tables import Layout
from ruld_trainer import api
from ruld_trainer.evaluation.checks import FAIL_IF_WORSE, LIMITS
from ruld_trainer.evaluation.terminal import print_summary

LIMIT_NOT_MET = 3  # 1 is a fault in the input, and 2 a fault in the command line


class Number(click.FloatRange):
    """As FloatRange, which lets "nan" through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number.", param, ctx)


def limit_options(command: Command) -> Command:
    for limit in reversed(LIMITS):
        side = "under" if limit.is_floor else "over"
        command = click.option(
            limit.option,
            type=Number(0, 1 if limit.is_share else None),
            metavar="SHARE" if limit.is_share else "N",
            help=f"Exit with {LIMIT_NOT_MET} if this is {side} the limit: {limit.what}.",
        )(command)
    return command


@click.command("evaluate")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="FILE...")
@click.option(
    "--truth",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="What each engine had left after its last reading: line N is engine N.",
)
@model_option
@click.option(
    "--against", type=click.Path(path_type=Path), metavar="DIR", help="A second bundle, to compare."
)
@click.option(
    FAIL_IF_WORSE,
    is_flag=True,
    help=f"Exit with {LIMIT_NOT_MET} if the bundle is worse than that of --against.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write one self-contained HTML page.",
)
@config_option
@horizons_option
@click.option(
    "--failure-cost",
    type=Number(1),
    metavar="X",
    help="What a failure costs, in planned replacements. [default: as in training]",
)
@click.option(
    "--min-lead",
    type=Number(0),
    metavar="CYCLES",
    help="A critical alert with fewer cycles left is a miss. [default: half the bundle's critical bound]",
)
@click.option(
    "--max-lead",
    type=Number(0),
    metavar="CYCLES",
    help="One with more left is false. [default: the bundle's degrading bound]",
)
@click.option(
    "--replace-at",
    type=click.IntRange(1, 10**9),
    metavar="AGE",
    help="The age at which you replace machines now. The alerts' cost is compared with that.",
)
@click.option("--alpha", type=Number(0, 1), metavar="SHARE", help="Of alpha-lambda accuracy. [default: 0.2]")
@click.option(
    "--horizon-tolerance",
    type=Number(0),
    metavar="CYCLES",
    help="Of the prognostic horizon. [default: a tenth of the cap]",
)
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), metavar="N", help="Of the bootstrap. [default: 0]")
@limit_options
@table_options
def command(
    files: tuple[Path, ...],
    truth: Path | None,
    model: str | None,
    against: Path | None,
    fail_if_worse: bool,
    as_json: bool,
    horizons: tuple[int, ...],
    report: Path | None,
    config_path: Path | None,
    layout: Layout,
    **numbers: float | None,
) -> None:
    """Score a bundle on the lives in each FILE, and say whether it beats age alone.

    The model and the alert bounds are the daemon's: those of --config and of RULD_* variables apply.
    """
    if fail_if_worse and not against:
        raise click.UsageError(f"{FAIL_IF_WORSE} needs --against.")
    if report:
        _refuse_bad_place(report, inputs=(*files, truth, config_path, layout.failures, layout.overhauls))
        with needs_extra("train"):
            import_module("ruld_trainer.evaluation.report.page")  # before the work, not after

    given = {limit.option: numbers.pop(limit.option[2:].replace("-", "_")) for limit in LIMITS}
    limits = {option: bound for option, bound in given.items() if bound is not None}
    if fail_if_worse:
        limits[FAIL_IF_WORSE] = 0
    settings = load_settings(config_path, model=model)
    ours = Model(settings.catalog(), settings.model or SHIPPED)
    other = load_model(against) if against else None
    evaluations = api.evaluate(files, ours, other, truth, layout, horizons, config_path, numbers, limits)
    if report:  # first, so that a pipe closing early cannot lose it
        evaluations.write_report(report)
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(evaluations.figures)))
    else:
        for title, evaluation in evaluations.titled.items():
            print_summary(evaluation.summary, title)
    if failed := [
        f"{result.as_given} for {title}" if title else result.as_given
        for title, evaluation in evaluations.titled.items()
        for result in evaluation.summary.checks
        if not result.passed
    ]:
        click.echo(f"Not met: {', '.join(failed)}", err=True)
        sys.exit(LIMIT_NOT_MET)


def _refuse_bad_place(report: Path, inputs: tuple[Path | None, ...]) -> None:
    if not report.parent.is_dir():
        raise UserError(f"cannot write the report: there is no folder {report.parent}")
    if report.resolve() in [path.resolve() for path in inputs if path]:
        raise UserError(f"the report would overwrite {report}, which is an input")
