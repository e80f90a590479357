"""A summary as tables of plain text, which the terminal and the report both show."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ruld.alerts.scoring import Spread
from ruld.domain.levels import AlertPolicy
from ruld.terminal import printable
from ruld_trainer.evaluation.accuracy import Band
from ruld_trainer.evaluation.bootstrap import CONFIDENCE, Bounded
from ruld_trainer.evaluation.checks import at
from ruld_trainer.evaluation.convergence import LAMBDAS
from ruld_trainer.evaluation.findings import MOST_FINDINGS, LifeFinding
from ruld_trainer.evaluation.risk import RiskScore
from ruld_trainer.evaluation.scorecard import Scorecard
from ruld_trainer.evaluation.summary import FleetCounts, Summary

ABSENT = "-"
CYCLES, SIGNED, COUNT, SHARE = ",.1f", "+,.1f", ",.0f", ".1%"
Line = tuple[str, Callable[[Scorecard], Bounded | Spread | float | None], str]  # label, figure, format


@dataclass(frozen=True)
class Sheet:
    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]


def shown(figure: Bounded | Spread | float | None, form: str) -> str:
    if figure is None:
        return ABSENT
    if isinstance(figure, Spread):
        return f"{figure.median:{form}} ({figure.least:{form}} to {figure.most:{form}})"
    if isinstance(figure, Bounded):
        bounds = "" if figure.low is None else f" [{figure.low:{form}}, {figure.high:{form}}]"
        return f"{figure.value:{form}}{bounds}"
    return f"{figure:.2e}" if figure >= 1e9 else f"{figure:{form}}"


def fleet_in_words(fleet: FleetCounts) -> str:
    kinds = {
        "run to failure": fleet.run_to_failure,
        "stopped before a known failure": fleet.stopped_early,
        "censored": fleet.censored,
    }
    lives = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
    return f"Readings: {fleet.rows:,}. Engines: {fleet.engines:,}. Lives: {lives}."


def bound_in_words(policy: AlertPolicy, level: str = "critical") -> str:
    return f"{policy.on} at or {'over' if policy.rising else 'under'} {getattr(policy, level):g}"


def lead_in_words(lead: float | None, censored: bool) -> str:
    return "none" if lead is None else f"{'at least ' * censored}{lead:,.0f}"


def sheets(summary: Summary) -> dict[str, Sheet]:
    """In reading order. A sheet with nothing to show is left out."""
    accuracy = summary.model.accuracy
    made = {
        "accuracy": _accuracy(summary) if accuracy else None,
        "by_truth": _bands("By true remaining life", _TRUTH_CAPTION, accuracy.by_truth) if accuracy else None,
        "by_estimate": _bands("By estimate", _ESTIMATE_CAPTION, accuracy.by_estimate) if accuracy else None,
        "convergence": _convergence(summary) if accuracy else None,
        "risk": _risk(summary),
        "risk_bins": _risk_bins(summary.model.risk),
        "censored": _censored(summary),
        "planning": _planning(summary, "planning", "critical"),
        "warnings": None if summary.model.alpha_lambda else _planning(summary, "warnings", "warning"),
        "findings": _findings(summary.findings),
        "checks": _checks(summary),
    }
    return {key: sheet for key, sheet in made.items() if sheet and sheet.rows}


_TRUTH_CAPTION = "Where in a life the errors lie. Intervals promise 90% for an estimate, not for a truth."
_ESTIMATE_CAPTION = (
    "What an estimate of this size turned out to mean. Coverage should be near 90% in each row."
)


def _side_by_side(summary: Summary, title: str, caption: str, lines: Sequence[Line], last: str = "") -> Sheet:
    names = [printable(card.name) for card in summary.cards]
    rows = [[label, *(shown(figure(card), form) for card in summary.cards)] for label, figure, form in lines]
    return Sheet(title, caption, ["", *names[:-1], last or names[-1]], rows)


def _accuracy(summary: Summary) -> Sheet:
    lines: list[Line] = []
    for key, name in (("all_cycles", "All cycles"), ("last_cycle", "Last cycle")):
        lines += [
            (f"{name}: RMSE", at(f"accuracy.{key}.rmse"), CYCLES),
            ("  RMSE, uncapped", at(f"accuracy.{key}.rmse_uncapped"), CYCLES),
            ("  bias (+ is optimistic)", at(f"accuracy.{key}.bias"), SIGNED),
            ("  90% interval: coverage", at(f"accuracy.{key}.coverage"), SHARE),
            ("  90% interval: width", at(f"accuracy.{key}.width"), CYCLES),
            ("  unknown estimates", at(f"accuracy.{key}.unknown"), COUNT),
        ]
    lines += [
        ("  NASA score", at("accuracy.nasa_score"), COUNT),
        ("  NASA score, uncapped", at("accuracy.nasa_score_uncapped"), COUNT),
        ("Failing lives called normal", at("accuracy.called_normal.lives"), COUNT),
    ]
    caption = (
        f"In cycles, against labels capped at {summary.rules.rul_cap:g} unless it says uncapped. "
        f"Brackets are {CONFIDENCE:.0%} bounds from resampling engines."
    )
    for card, change in (
        (summary.against, summary.rmse_less_against),
        (summary.age_only, summary.rmse_less_age_only),
    ):
        if card and change:
            caption += f" All-cycle RMSE less that of {printable(card.name)}: {shown(change, SIGNED)}."
    return _side_by_side(summary, "Accuracy", caption, lines)


def band_name(band: Band) -> str:
    return f"{band.at_least:g} or more" if band.below is None else f"{band.at_least:g} to <{band.below:g}"


def _bands(title: str, caption: str, bands: Sequence[Band]) -> Sheet:
    columns = {
        "readings": ("rows", COUNT),
        "estimate": ("mean_rul", CYCLES),
        "truth": ("mean_truth", CYCLES),
        "RMSE": ("rmse", CYCLES),
        "coverage": ("coverage", SHARE),
        "width": ("width", CYCLES),
    }
    rows = [
        [band_name(band), *(shown(getattr(band, key), form) for key, form in columns.values())]
        for band in bands
    ]
    return Sheet(title, caption, ["cycles", *columns], rows)


def _convergence(summary: Summary) -> Sheet:
    def accuracy_at(index: int) -> Line:
        point = summary.model.alpha_lambda[index]
        label = f"Within alpha at lambda {point.at:g} (n={point.lives:,})"
        return label, lambda card: card.alpha_lambda[index].accuracy if card.alpha_lambda else None, SHARE

    rules, horizon = summary.rules, summary.model.horizon
    lines = [*map(accuracy_at, range(len(LAMBDAS)))]
    lines.append((f"Prognostic horizon (n={horizon.lives if horizon else 0:,})", at("horizon"), COUNT))
    caption = (
        f"Lives whose estimate was within {rules.alpha:.0%} of the truth, lambda of the way through the last "
        f"{rules.rul_cap:g} cycles. The horizon is the cycles left once estimates stay within "
        f"{rules.horizon_tolerance:g} of the truth: median (range)."
    )
    return _side_by_side(summary, "Convergence", caption, lines)


def _censored(summary: Summary) -> Sheet | None:
    if not (censored := summary.model.censored):
        return None
    lines = [
        ("Outlived the interval", at("censored.outlived"), SHARE),
        ("RMSE is at least", at("censored.rmse_at_least"), CYCLES),
        (f"RMSE a cap before the end (n={censored.rows_at_cap:,})", at("censored.rmse_at_cap"), CYCLES),
        ("Unknown estimates", at("censored.unknown"), COUNT),
    ]
    caption = (
        f"{censored.rows:,} readings of lives that lasted at least as long as their record. They can show an "
        "estimate to be too low, never too high. Sound intervals are outlived about 5% of the time or less."
    )
    return _side_by_side(summary, "Censored lives", caption, lines)


def _risk(summary: Summary) -> Sheet:
    def of(horizon: int, figure: str) -> Callable[[Scorecard], float | None]:
        return lambda card: next(
            (getattr(each, figure) for each in card.risk if each.horizon == horizon), None
        )

    lines: list[Line] = []
    for each in summary.model.risk:
        lines += [
            (f"Within {each.horizon:,} cycles: Brier score", of(each.horizon, "brier"), ".4f"),
            ("  gap between risk and outcome", of(each.horizon, "calibration_gap"), SHARE),
            ("  AUC", of(each.horizon, "auc"), ".3f"),
        ]
    caption = (
        "The Brier score is the mean squared error of the risk: less is better. Readings are weighted to "
        "stand for those whose life was censored within the horizon."
    )
    return _side_by_side(summary, "Risk of failure", caption, lines)


def _risk_bins(scores: Sequence[RiskScore]) -> Sheet:
    cells = [
        {
            each.at_least: f"{each.mean_risk:.1%} / {each.failed_share:.1%} ({each.rows:,})"
            for each in score.bins
        }
        for score in scores
    ]
    rows = [
        [f"{edge:.0%} and up", *(column.get(edge, ABSENT) for column in cells)]
        for edge in sorted(set().union(*cells))
    ]
    caption = "The mean risk / the share that then failed (readings). The two should agree."
    return Sheet(
        "Risk and outcome", caption, ["risk", *(f"within {each.horizon:,}" for each in scores)], rows
    )


def _planning(summary: Summary, key: str, level: str) -> Sheet:
    rules, due = summary.rules, summary.model.planning.failures_due
    of_failures = [
        (f"Failures missed, of {due:,}", at(f"{key}.missed"), COUNT),
        ("  with no alert at all", at(f"{key}.never_alerted"), COUNT),
        ("Lead: median (range)", at(f"{key}.lead"), COUNT),
        ("Life thrown away: mean cycles", at(f"{key}.thrown_away"), CYCLES),
        ("  share of life", at(f"{key}.thrown_away_share"), SHARE),
    ]
    lines = [
        *(of_failures if due else ()),
        (f"Lives pulled, of {summary.fleet.lives:,}", at(f"{key}.alerted"), COUNT),
        (f"  false: over {rules.max_lead:g} cycles left", at(f"{key}.false_alerts"), COUNT),
        (f"  {level} more than once", at(f"{key}.repeated"), COUNT),
        ("Alerts per life", at(f"{key}.alerts_per_life"), ".2f"),
    ]
    caption = (
        f"If each engine is pulled at its first {level} alert ({bound_in_words(rules.alerts, level)}), which "
        f"must come at least {rules.min_lead:g} cycles before failure."
    )
    if summary.age_only:
        caption += " Beside it, replacing every engine at a fixed age, which needs no notice."
    last = f"at age {rules.replace_at}" if summary.age_only else ""
    return _side_by_side(summary, key.capitalize(), caption, lines, last)


def _findings(findings: Sequence[LifeFinding]) -> Sheet:
    rows = [
        [printable(found.engine), str(found.life), found.problem, lead_in_words(found.lead, found.censored)]
        for found in findings
    ]
    caption = (
        f"The most serious first{f', and only the first {MOST_FINDINGS}' * (len(rows) == MOST_FINDINGS)}."
    )
    return Sheet("Lives to look at", caption, ["engine", "life", "problem", "alert's lead"], rows)


def _checks(summary: Summary) -> Sheet:
    rows = [
        [
            result.what,
            result.as_given,
            "cannot be measured" if result.value is None else f"{result.value:.5g}",
            "passed" if result.passed else "FAILED",
        ]
        for result in summary.checks
    ]
    caption = "Every limit is met." if summary.passed else "Not every limit is met."
    return Sheet("Limits", caption, ["figure", "limit", "value", "result"], rows)
