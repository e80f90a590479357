"""The charts of a stretch of one life. They share an axis, so an alert lines up with its sensors."""

from collections import Counter
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ruld.domain.estimates import Estimate
from ruld.domain.levels import LEVELS
from ruld.domain.readings import DAY, ChannelMap
from ruld.views import wording
from ruld.views.reasons import finding
from ruld.views.story import Story
from ruld.views.track_record import levels_at
from ruld.views.trends import Trend
from ruld.web.plots import Axis, Plot, Tick
from ruld.web.zoom import Zoom

SENSOR_POINTS = 300
MOST_SUSPECTS = 4
HEADROOM = 1.06
WIDE_COUNTER = 10_000  # from here, a phone has room for fewer labels
SMOOTHING = 30  # the bold line of a sensor is a mean over this part of the chart


class Suspect(NamedTuple):
    latest: Estimate  # the last that named it
    is_current: bool
    plot: Plot


class Charts(NamedTuple):
    remaining: Plot | None
    anomaly: Plot | None
    suspects: list[Suspect]
    sensors: list[tuple[Trend, Plot]]
    regime: int | None
    has_bands: bool
    is_thinned: bool


class LifeCharts:
    def __init__(self, story: Story, zoom: Zoom) -> None:
        self._story, self._zoom, self._life = story, zoom, zoom.life
        self._turns = [each for each in story.turns(zoom.life) if zoom.start <= (each.row or 0) < zoom.stop]
        # An alert's own reading is always drawn, however many others are left out.
        self._rows = np.union1d(zoom.rows(), np.array([each.row or 0 for each in self._turns], int))
        self._cycles = zoom.life.cycles.at(self._rows).astype(float)
        self._counters, self._times = zoom.life.counters.at(self._rows), zoom.life.times_at(self._rows)
        self._estimates = zoom.life.estimates_at(self._rows)
        failure = zoom.life.failure_cycle if zoom.reaches_the_end else None
        first, last = self._cycles[0], max(self._cycles[-1], failure or 0)
        self._x = Axis(first - 0.005 * (last - first), last + 0.015 * (last - first))

    def all(self) -> Charts:
        remaining, anomaly, rows = self._remaining(), self._anomaly(), self._zoom.rows(SENSOR_POINTS)
        is_only_watched = anomaly is not None and remaining is None
        suspects = self._suspects() if is_only_watched else []
        trends, named = self._story.trends(self._life, rows), {each.latest.suspect for each in suspects}
        # Load and weather move a watched machine's sensors, so its first readings are no measure of health.
        sensors = [
            (each, self._sensor(each, rows, not is_only_watched))
            for each in trends.sensors
            if each.sensor not in named
        ]
        is_thinned = len(self._rows) < len(self._zoom)
        return Charts(remaining, anomaly, suspects, sensors, trends.regime, not is_only_watched, is_thinned)

    def _remaining(self) -> Plot | None:
        rul, low, high = (self._column(name) for name in ("rul", "rul_low", "rul_high"))
        if np.isnan(rul).all():
            return None
        plot = self._published(rul, Axis(HEADROOM * float(np.nanmax(high)) or 1, 0))
        plot.band("interval", self._cycles, low, high)
        if (failure := self._life.failure_cycle) is not None:
            start, end = max(self._cycles[0], failure - plot.y.start), min(failure, self._x.end)
            ends = np.array((start, end) if start < end else (), float)
            plot.line("truth", ends, failure - ends)
        plot.paths["estimate"] = plot.paths.pop("estimate")  # in front
        return plot

    def _anomaly(self) -> Plot | None:
        anomaly, bound = self._column("anomaly"), self._story.anomaly_bound
        if np.isnan(anomaly).all():
            return None
        top = max(float(np.nanmax(anomaly)), 1.5 * (bound or 1))
        plot = self._published(anomaly, Axis(HEADROOM * top, 0), ticks=4)
        if bound:
            plot.line("truth", np.array((self._x.start, self._x.end)), np.full(2, bound))
        return plot

    def _suspects(self) -> list[Suspect]:
        """The newest estimate's suspect, then those that were named most often while an alert stood."""
        last, bound = self._estimates[-1], self._story.anomaly_bound or 1
        named = [each for each in self._estimates if each and each.suspect]
        often = Counter(each.suspect for each in named if (each.anomaly or 0) >= bound)
        order = [last and last.suspect, *(name for name, _ in often.most_common())]
        names = list(dict.fromkeys(name for name in order if name))[:MOST_SUSPECTS]
        sent = ChannelMap(names).matrix(self._life.readings_at(self._rows)) if names else np.zeros((0, 0))
        latest = {each.suspect: each for each in named}
        return [
            Suspect(latest[name], latest[name] is last, self._suspect(name, readings))
            for name, readings in zip(names, sent.T, strict=True)
        ]

    def _suspect(self, name: str, readings: np.ndarray) -> Plot:
        is_named = np.array([each is not None and each.suspect == name for each in self._estimates])
        value, expected = (
            np.where(is_named, self._column(field), np.nan) for field in ("suspect_reads", "suspect_expected")
        )
        plot = self._published(value, _around(readings, value, expected), ticks=5)
        plot.line("readings", self._cycles, readings)
        plot.band("excess", self._cycles, expected, value)
        plot.line("truth", self._cycles, expected)
        plot.paths["estimate"] = plot.paths.pop("estimate")
        return plot

    def _sensor(self, trend: Trend, rows: np.ndarray, with_band: bool) -> Plot:
        values, cycles, band = trend.values, self._life.cycles.at(rows).astype(float), (trend.low, trend.high)
        plot = self._plot(_around(values, np.array(band if with_band else trend.recent)), 5, 4, dated=False)
        if with_band:
            plot.band("healthy", np.array((self._x.start, self._x.end)), *(np.full(2, each) for each in band))
        plot.line("readings", cycles, values)
        plot.line("estimate", cycles, _smoothed(values.clip(plot.y.end, plot.y.start)))
        for entry in self._turns:
            if entry.logged and entry.logged.event.sensor == trend.sensor:
                plot.mark(self._life.cycles.at(entry.row or 0), entry.kind, entry.word)
        width = trend.high - trend.low
        texts = [
            f"Cycle {counter:,}: {wording.measured(value, width) if value == value else 'no value'}"
            for counter, value in zip(self._life.counters.at(rows).tolist(), values.tolist(), strict=True)
        ]
        plot.tell(cycles, values, texts)
        return plot

    def _published(self, values: np.ndarray, y: Axis, ticks: int = 7) -> Plot:
        """A figure as it was published, with the alerts, events and changes of model."""
        life, rows, cycles, estimates = self._life, self._rows, self._cycles, self._estimates
        plot = self._plot(y, 7 if self._counters[-1] >= WIDE_COUNTER else 11, ticks, dated=True)
        plot.line("estimate", cycles, values)
        readouts = map(_readout, self._counters.tolist(), self._times.tolist(), estimates)
        plot.tell(cycles, values, list(readouts))
        levels = levels_at(rows, life.alerts)
        for level in LEVELS[1:]:
            plot.shade(level, cycles, levels == LEVELS.index(level))
        is_unknown = [each is not None and each.health == "unknown" for each in estimates]
        plot.shade("unknown", cycles, np.array(is_unknown))
        published = [(cycle, each.model) for cycle, each in zip(cycles, estimates, strict=True) if each]
        for (_, old), (cycle, new) in pairwise(published):
            if new != old:
                plot.mark(cycle, "model", f"The model changed to {new}")
        for entry in self._turns:
            plot.mark(
                life.cycles.at(entry.row or 0), entry.kind, ": ".join(filter(None, (entry.word, entry.text)))
            )
        return plot

    def _plot(self, y: Axis, x_ticks: int, y_ticks: int, dated: bool) -> Plot:
        along = [
            Tick(float(self._x.at(cycle)), *self._labels(cycle)[: 1 + dated])
            for cycle, _ in self._x.round_values(x_ticks, least_step=1)
        ]
        up = [Tick(float(y.at(value)), text) for value, text in y.round_values(y_ticks)]
        return Plot(self._x, y, along, up)

    def _labels(self, cycle: float) -> tuple[str, str]:
        """The counter as the engine sent it, and the date."""
        at = min(int(self._cycles.searchsorted(int(cycle))), len(self._cycles) - 1)
        counter = cycle + (self._counters[at] - self._cycles[at] if self._counters[at] >= 0 else 0)
        days = (self._times[-1] - self._times[0]) / DAY
        form = "%b %Y" if days > 365 else "%-d %b" if days > 3 else "%H:%M"
        return f"{counter:,.0f}", wording.date(float(np.interp(cycle, self._cycles, self._times)), form)

    def _column(self, name: str) -> np.ndarray:
        figure = attrgetter(name)
        return np.array([each and figure(each) for each in self._estimates], float)


def _readout(counter: int, time: float, estimate: Estimate | None) -> str:
    where = f"Cycle {counter:,}, {wording.date(time)} UTC"
    if estimate is None:
        return f"{where}\nNothing was published"
    figures = wording.other_figures(estimate)
    if estimate.rul is not None:
        figures.insert(
            0, f"{wording.cycles_left(estimate)} cycles left ({wording.cycles_interval(estimate)})"
        )
    head, *rest = figures or ["No estimate"]
    notes = ", ".join([estimate.model, *wording.grouped(estimate.flags)])
    return "\n".join(filter(None, (where, head, ", ".join(rest), finding(estimate), notes)))


def _around(readings: np.ndarray, *others: np.ndarray) -> Axis:
    """An axis that holds all of the `others`, and the readings apart from their spikes."""
    known = readings[np.isfinite(readings)]
    ends = np.quantile(known, (0.005, 0.995), method="nearest") if len(known) else known
    everything = np.hstack((ends, *others))
    bottom, top = float(np.nanmin(everything)), float(np.nanmax(everything))
    margin = 0.08 * (top - bottom) or 0.01 * abs(top) or 1
    return Axis(top + margin, bottom - margin)


def _smoothed(values: np.ndarray) -> np.ndarray:
    """At each point, the mean of the known values around it."""
    known, rows = ~np.isnan(values), np.arange(len(values))
    reach = max(len(values) // (2 * SMOOTHING), 2)
    starts, stops = np.maximum(rows - reach, 0), np.minimum(rows + reach + 1, len(values))
    sums, counts = np.append(0, np.nancumsum(values)), np.append(0, np.cumsum(known))
    return np.where(
        known, (sums[stops] - sums[starts]) / np.maximum(counts[stops] - counts[starts], 1), np.nan
    )
