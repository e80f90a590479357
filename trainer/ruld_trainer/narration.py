"""What `ruld train` tells its user: decisions and results on stdout, progress on stderr."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import click
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from ruld.model.bundle import Bundle
from ruld.tables.table import listed
from ruld.training.run import say
from ruld_trainer.calibration.trial import Trial
from ruld_trainer.fitting.loop import training_device
from ruld_trainer.pipeline import Plan

CLEAN_SHARE = 0.05
PLAIN_REPORTS = 3

T = TypeVar("T")


def show_plan(plan: Plan) -> None:
    spec, runs = plan.spec, plan.runs
    failed = sum(run.seen_failing for run in runs)
    readings = sum(len(run.cycles) for run in runs)
    say("Lives", f"{len(runs)} ({failed} failed, {len(runs) - failed} not), {readings} readings")
    if plan.renewed:
        where = listed([f"{run.engine[1]} at cycle {run.cycles[0]}" for run in plan.renewed])
        say("Renewed", f"{where}: wear vanishes as after an overhaul, so earlier readings are left out")
    say("Settings", ", ".join(spec.settings) or "none")
    say("Sensors", ", ".join(spec.sensors))
    if spec.attributes:
        say("Fixed", ", ".join(spec.attributes))
    for reason in dict.fromkeys(plan.unused.values()):
        say("Dropped", f"{', '.join(name for name, why in plan.unused.items() if why == reason)} ({reason})")
    say("Regimes", str(len(spec.regimes.centroids)))
    advice = "" if plan.share_after < CLEAN_SHARE else f" (over {CLEAN_SHARE}: is a setting missing?)"
    shares = f"{plan.share_before:.3f} before normalising, {plan.share_after:.3f} after"
    say("Variance", f"between-regime share {shares}{advice}")
    say("RUL cap", f"{spec.rul_cap:g} cycles")
    say(
        "Health",
        f"degrading at {spec.degrading_below:g} or less, critical at {spec.critical_below:g} or less",
    )


def show_trial(bundle: Bundle, trial: Trial) -> None:
    spec, alerts = bundle.spec, bundle.spec.alerts
    if trial.learners:
        ranked = sorted(trial.learners.items(), key=lambda each: -each[1])
        say("Learners", ", ".join(f"{name} {share:.0%}" for name, share in ranked))
    say(
        "Held out",
        f"{trial.failures} failures: RMSE {trial.rmse:.1f} against capped labels, "
        f"coverage {trial.coverage:.2f}, mean width {trial.width:.1f}",
    )
    survivors = (
        f", and {trial.survivors_alerted:.1%} of the other lives critical" if spec.censored_ages else ""
    )
    say(
        "Alerts",
        f"warning at {alerts.on} {alerts.warning:g}, critical at {alerts.critical:g} "
        f"(held out: {trial.missed} of {trial.failures} failures missed{survivors})",
    )
    for at, line in enumerate(trial.verdict.lines()):
        say("" if at else "Verdict", line)


def track(stream: Iterable[T], stage: str, steps: int) -> Iterator[T]:
    """A progress bar, or a few plain lines where there is no terminal."""
    console, title = Console(stderr=True), f"Training the {stage} on {training_device().type}"
    if console.is_terminal:
        with Progress(
            *Progress.get_default_columns(), TimeElapsedColumn(), console=console, refresh_per_second=2
        ) as bar:
            yield from bar.track(stream, steps, description=title, update_period=0.5)
        return
    for step, batch in enumerate(stream, start=1):
        if step == 1 or step * PLAIN_REPORTS % steps < PLAIN_REPORTS:
            click.echo(f"{title}: {step / steps:.0%} ({step}/{steps})", err=True)
        yield batch
