"""Chooses what the page shows, and fills its template."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import jinja2
import numpy as np

from ruld.domain.channels import label
from ruld.model.regimes import NO_REGIME, normalise
from ruld.terminal import printable
from ruld_trainer.evaluation import sheets
from ruld_trainer.evaluation.findings import find
from ruld_trainer.evaluation.report import charts
from ruld_trainer.evaluation.running import Evaluation
from ruld_trainer.normalisation.regimes import regime_shares

WORST_LIVES = 3
OTHER_LIVES = 6
REGIME_ROWS = 50_000


@dataclass(frozen=True)
class Picture:
    uri: str
    title: str
    caption: str


def write_report(path: Path, evaluation: Evaluation) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(shown=sheets.shown, printable=printable)
    summary = evaluation.summary
    worst, others = _lives(evaluation)
    page = environment.get_template("page.html").render(
        summary=summary,
        gives_rul=evaluation.spec.gives_rul,
        version=version("ruld"),
        fleet=sheets.fleet_in_words(summary.fleet),
        sheets=sheets.sheets(summary),
        worst=worst,
        others=others,
        calibration=_calibration(evaluation),
        risks=[
            Picture(
                charts.reliability(score),
                f"Within {score.horizon:,} cycles",
                "Points should lie on the line.",
            )
            for score in summary.model.risk
        ],
        leads=_leads(evaluation),
        regimes=_regimes(evaluation),
    )
    path.write_text(page, encoding="utf-8")


def _lives(evaluation: Evaluation) -> tuple[list[Picture], list[Picture]]:
    """The worst lives, and others evenly spaced by error, so that the choice cannot flatter."""
    timeline, model = evaluation.timeline, evaluation.model
    leads, findings = model.alerts.lead, find(timeline, model)
    rmse = model.comparison.rmse_per_life() if model.comparison else np.zeros(len(leads))
    ranked = list(
        dict.fromkeys([*list(findings)[: WORST_LIVES - 1], *np.argsort(-rmse, kind="stable").tolist()])
    )
    worst, rest = ranked[:WORST_LIVES], ranked[WORST_LIVES:]
    # A record that stops while the truth is still at the cap has little to show.
    telling = timeline.followed_to(evaluation.summary.rules.degrading_below)
    if telling[rest].sum() >= OTHER_LIVES:
        rest = [at for at in rest if telling[at]]
    count = min(OTHER_LIVES, len(rest))
    others = [rest[(2 * step + 1) * len(rest) // (2 * count)] for step in range(count)]

    def picture(at: int) -> Picture:
        life = timeline.lives[at]
        censored = life.failure_cycle is None
        title = f"Engine {printable(life.engine)[:60]}" + f", life {life.number}" * (life.number > 1)
        facts = ["Censored."] * censored
        if model.comparison:
            facts.append(f"RMSE {'at least ' * censored}{rmse[at]:.1f}.")
        if not np.isnan(leads[at]):
            facts.append(f"Critical with {sheets.lead_in_words(leads[at], censored)} left.")
        if at in findings:
            facts.append(f"{findings[at].problem.capitalize()}.")
        return Picture(charts.life(evaluation, at), title, " ".join(facts))

    return [*map(picture, worst)], [*map(picture, others)]


def _calibration(evaluation: Evaluation) -> list[Picture]:
    accuracy, comparison = evaluation.summary.model.accuracy, evaluation.model.comparison
    if not (accuracy and accuracy.by_estimate and comparison):
        return []
    return [
        Picture(charts.coverage(accuracy.by_estimate), "Coverage", "The dashed line is the 90% promised."),
        Picture(
            charts.estimates(evaluation, comparison.forecast),
            "Estimate and truth",
            "A sample. Red: the interval missed.",
        ),
        Picture(charts.errors(evaluation), "Error through life", "Failure is at the left."),
    ]


def _leads(evaluation: Evaluation) -> Picture | None:
    if not evaluation.summary.model.planning.failures_due:
        return None
    return Picture(
        charts.leads(evaluation), "Lead", "Red is too late, amber too early. No alert counts as 0."
    )


def _regimes(evaluation: Evaluation) -> list[Picture]:
    """The sensor that wears most, of those in the file, before and after normalising."""
    timeline, spec = evaluation.timeline, evaluation.spec
    chosen = range(0, len(timeline.lives), len(timeline.life) // REGIME_ROWS + 1)
    spans = [np.arange(timeline.first[at], timeline.last[at] + 1) for at in chosen]
    values = np.concatenate(
        [timeline.lives[at].values[: len(span)] for at, span in zip(chosen, spans, strict=True)]
    )
    rows = normalise(spec.regimes, values)
    present = np.isfinite(rows.sensors)
    if not present.any():
        return []
    wear = np.abs(spec.typical.course[-1] - spec.typical.course[0])
    sensor = int(np.argmax((wear + 1e-9) * present.mean(axis=0)))
    drawn = np.flatnonzero(present[:, sensor])
    drawn = drawn[charts.sample(len(drawn))]
    remaining, regime = timeline.remaining[np.concatenate(spans)][drawn], rows.regime[drawn]
    name = printable(label(spec.sensors[sensor], among=spec.channels))
    before, after = regime_shares(spec.regimes, values)
    seen = len(np.unique(rows.regime[rows.regime != NO_REGIME]))
    return [
        Picture(
            charts.by_regime(remaining, values[drawn, len(spec.settings) + sensor], regime, "as measured"),
            f"{name}: before normalising",
            f"Regimes: {seen} of the bundle's {len(spec.regimes.centroids)} occur, and "
            f"{np.mean(rows.regime == NO_REGIME):.1%} of readings fit none. They explain {before:.1%} of the "
            "sensors' variance.",
        ),
        Picture(
            charts.by_regime(
                remaining, rows.sensors[drawn, sensor], regime, "deviations from the regime's mean"
            ),
            f"{name}: after normalising",
            f"Regimes now explain {after:.1%}. Under 5% is right; over 50% hides wear.",
        ),
    ]
