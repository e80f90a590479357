"""The report's pictures, as data URIs.

They are bitmaps, so their size does not grow with the fleet. No user's text is drawn in them: names go
in the page's captions, where they are escaped and need no font of ours.
"""

import base64
import io
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ruld_trainer.evaluation.accuracy import Band
from ruld_trainer.evaluation.baseline import COVERAGE
from ruld_trainer.evaluation.planning import CRITICAL
from ruld_trainer.evaluation.risk import RiskScore
from ruld_trainer.evaluation.running import Evaluation
from ruld_trainer.evaluation.sheets import band_name
from ruld_trainer.evaluation.timeline import Forecast

MODEL, TRUTH, BAD, WARN, FAINT = "#1f66b0", "#1c2430", "#c0392b", "#d98e04", "#8792a2"
DOTS_PER_INCH = 170
THIRD, HALF = (3.7, 2.6), (5.6, 3.0)  # inches, for a picture that takes this much of the page's width
MOST_POINTS = 3000
HIGHEST_ANOMALY = 5


def sample(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)[:MOST_POINTS]


def life(evaluation: Evaluation, index: int) -> str:
    timeline, model, rules = evaluation.timeline, evaluation.model, evaluation.summary.rules
    rows = slice(timeline.first[index], timeline.last[index] + 1)
    age, end, cap = timeline.age[rows], timeline.length[index], rules.rul_cap
    style = "-" if timeline.exact[rows][0] else ":"
    axes = _axes(THIRD, "age, cycles", "cycles left" if model.comparison else "anomaly")
    if model.comparison:
        forecast = model.comparison.forecast
        axes.fill_between(age, forecast.low[rows], forecast.high[rows], color=MODEL, alpha=0.2, linewidth=0)
        corners = np.array([age[0], max(age[0], end - cap), end])
        axes.plot(corners, np.minimum(end - corners, cap), style, color=TRUTH, linewidth=1.1)
        line, top = forecast.rul[rows], cap
    else:
        assert model.anomaly is not None
        axes.axvline(end, color=TRUTH, linewidth=1.1, linestyle=style)
        axes.axhline(1, color=FAINT, linewidth=0.8)
        line, top = np.minimum(model.anomaly[rows], HIGHEST_ANOMALY), HIGHEST_ANOMALY
    axes.plot(age, line, color=MODEL, linewidth=1.2, marker="." if len(age) < 10 else "")
    unknown = age[~model.known[rows]]
    axes.plot(unknown, np.full(len(unknown), 0.03 * top), "|", color=WARN)
    for alerted in age[model.levels[rows] == CRITICAL][:1]:
        axes.axvline(alerted, color=BAD, linewidth=1.1, linestyle="--")
    axes.set_ylim(0, 1.06 * top)
    return _uri(axes)


def reliability(score: RiskScore) -> str:
    axes = _axes(THIRD, "risk given", "share that failed")
    axes.plot([0, 1], [0, 1], color=TRUTH, linewidth=1, linestyle="--")
    risks, shares = zip(*((each.mean_risk, each.failed_share) for each in score.bins), strict=True)
    axes.plot(risks, shares, "o-", color=MODEL, markersize=3.5, linewidth=1.3)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return _uri(axes)


def estimates(evaluation: Evaluation, forecast: Forecast) -> str:
    timeline, cap = evaluation.timeline, evaluation.summary.rules.rul_cap
    rows = np.flatnonzero(timeline.exact & forecast.known & (timeline.remaining <= 1.5 * cap))
    rows = rows[sample(len(rows))]
    truth = timeline.remaining[rows]
    covered = forecast.covers(timeline.remaining, cap)[rows]
    axes = _axes(THIRD, "true cycles left", "estimate")
    axes.scatter(truth, forecast.rul[rows], s=4, c=np.where(covered, MODEL, BAD), alpha=0.4, linewidths=0)
    axes.plot([0, cap, 1.5 * cap], [0, cap, cap], color=TRUTH, linewidth=1)
    return _uri(axes)


def coverage(bands: Sequence[Band]) -> str:
    axes = _axes(THIRD, "estimate, cycles", "truth inside the interval")
    places = np.arange(len(bands))
    axes.bar(places, [band.coverage for band in bands], color=MODEL, alpha=0.8, width=0.6)
    axes.axhline(COVERAGE, color=TRUTH, linewidth=1, linestyle="--")
    axes.set_xticks(places, [band_name(band).replace(" ", "\n", 1) for band in bands], fontsize=7)
    axes.set_ylim(0, 1)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _uri(axes)


def errors(evaluation: Evaluation) -> str:
    axes = _axes(THIRD, "mean true cycles left, capped", "RMSE, cycles")
    summary = evaluation.summary
    for card, label, colour in (
        (summary.model, "this model", MODEL),
        (summary.against, "second bundle", WARN),
        (summary.age_only, "age only", FAINT),
    ):
        if card and card.accuracy:
            truth, rmse = zip(*((band.mean_truth, band.rmse) for band in card.accuracy.by_truth), strict=True)
            axes.plot(truth, rmse, "o-", color=colour, label=label, markersize=3.5, linewidth=1.3)
    axes.set_ylim(bottom=0)
    axes.legend(fontsize=8, frameon=False)
    return _uri(axes)


def leads(evaluation: Evaluation) -> str:
    alerts, rules = evaluation.model.alerts, evaluation.summary.rules
    found = np.nan_to_num(alerts.lead[alerts.due])
    axes = _axes(THIRD, "cycles left at the first critical alert", "failures")
    right = 1.1 * max(rules.max_lead, found.max(), 1)
    axes.axvspan(0, rules.min_lead, color=BAD, alpha=0.12, linewidth=0)
    axes.axvspan(rules.max_lead, right, color=WARN, alpha=0.15, linewidth=0)
    axes.hist(found, bins=np.arange(0, right + 1, np.ceil(right / 30)).tolist(), color=MODEL, rwidth=0.9)
    axes.set_xlim(0, right)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    return _uri(axes)


def by_regime(remaining: np.ndarray, values: np.ndarray, regime: np.ndarray, unit: str) -> str:
    axes = _axes(HALF, "cycles before the end of life", unit)
    axes.scatter(remaining, values, s=5, c=colormaps["tab10"](regime % 10), alpha=0.6, linewidths=0)
    low, high = np.quantile(values, [0.002, 0.998])  # a sentinel value would flatten the rest
    if high > low:
        axes.set_ylim(low - 0.1 * (high - low), high + 0.1 * (high - low))
    axes.invert_xaxis()
    return _uri(axes)


def _axes(size: tuple[float, float], across: str, up: str) -> Axes:
    figure = Figure(size)
    axes = figure.add_axes((0.62 / size[0], 0.55 / size[1], 1 - 0.72 / size[0], 1 - 0.63 / size[1]))
    axes.set_xlabel(across, fontsize=8.5)
    axes.set_ylabel(up, fontsize=8.5)
    axes.tick_params(labelsize=8, color=FAINT)
    axes.grid(color="#e8ebef", linewidth=0.6)
    axes.set_axisbelow(True)
    for side, spine in axes.spines.items():
        spine.set(visible=side in ("left", "bottom"), color=FAINT)
    return axes


def _uri(axes: Axes) -> str:
    picture, figure = io.BytesIO(), axes.figure
    assert isinstance(figure, Figure)
    figure.savefig(picture, format="png", dpi=DOTS_PER_INCH, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
